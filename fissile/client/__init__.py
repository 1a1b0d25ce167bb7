"""A client for Fissile's API, on the standard library alone.

    client = Client.discover()
    client.topics.publish("words.in", b"hello")

Resources are plain JSON. Failures are the errors of `fissile.model.errors`.
"""

from fissile.client.client import Client

__all__ = ["Client"]
