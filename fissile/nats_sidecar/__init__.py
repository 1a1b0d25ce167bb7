"""Runs beside nats-server in its pod, for what `fissile up` does to its own nats-server."""
