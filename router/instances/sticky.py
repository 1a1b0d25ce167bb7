"""Sticky routing: calls with the same key prefer the same instance, at every router."""

import hashlib
from collections.abc import Iterable
from urllib.parse import parse_qsl

from fissile.model.plans import Keyspace
from fissile.router.instances.upstream import Upstream


def sticky_key(head: bytes, keyspace: Keyspace) -> bytes:
    """Empty if the call has none."""
    if keyspace.sticky_header:
        start = head.lower().find(b"\r\n%b:" % keyspace.sticky_header.lower().encode())
        return b"" if start < 0 else head[start + 2 :].split(b"\r\n")[0].partition(b":")[2].strip()
    query = head.split(b" ", 2)[1].partition(b"?")[2].decode(errors="replace")
    found = (value for name, value in parse_qsl(query) if name == keyspace.sticky_parameter)
    return next(found, "").encode()


def owner(key: bytes, upstreams: Iterable[Upstream]) -> Upstream | None:
    """By rendezvous hashing, so an instance that comes or goes moves only its own keys."""

    def weight(upstream: Upstream) -> bytes:
        return hashlib.blake2b(upstream.instance.id.encode() + key, digest_size=8).digest()

    return max((each for each in upstreams if not each.retired), key=weight, default=None)
