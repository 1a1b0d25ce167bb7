"""Workflows in code. `fissile_sdk` exports the names that users need."""
