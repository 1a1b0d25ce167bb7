"""What any component needs: tasks, backoff, a work queue, listening and TLS."""
