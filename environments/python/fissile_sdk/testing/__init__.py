"""Runs an app's handlers in a unit test, with no server."""

from .fake import FakeFissile, Published

__all__ = ["FakeFissile", "Published"]
