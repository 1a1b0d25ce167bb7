"""Advances runs of workflows."""
