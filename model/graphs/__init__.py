"""Runs a workflow's graph. Nothing here does I/O or reads a clock."""
