"""The connection to NATS JetStream: typed events, key-value, streams, leases and members."""
