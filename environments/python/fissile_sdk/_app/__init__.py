"""Apps: handlers declared with decorators, which compile to resources and answer calls."""
