"""What is kept on the bus: topics, lanes, blobs, archives, logs and telemetry."""
