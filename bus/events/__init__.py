"""Typed events between components. An event says where to look; the state is in a bucket."""
