"""What Fissile talks about: resources, plans, envelopes, names and errors. No I/O."""
