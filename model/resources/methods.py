"""HTTP methods, as a route lists them."""

from collections.abc import Iterable

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE")
_EVERY = ("ANY", "ALL", "*")


def expand_methods(texts: Iterable[str]) -> list[str]:
    """Each method once, from texts such as `GET`, `get,post` and `ANY`. It checks no name."""
    names = (name.strip().upper() for text in texts for name in text.split(","))
    groups = (METHODS if name in _EVERY else (name,) for name in names)
    return list(dict.fromkeys(method for group in groups for method in group))
