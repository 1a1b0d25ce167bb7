"""Functions' keyed state."""
