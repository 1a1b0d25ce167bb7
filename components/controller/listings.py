"""Resources as JSON, kept while their lists are being read.

An open console asks every few seconds, and to decode and write out a resource takes 0.2 ms.
"""

import asyncio
from collections.abc import Callable

import orjson

_KEPT_FOR = 60.0


class Listings:
    def __init__(self) -> None:
        self._written: dict[str, tuple[object, orjson.Fragment]] = {}
        self._expiry: asyncio.TimerHandle | None = None

    def note(self, key: str, old: object, new: object) -> None:
        self._written.pop(key, None)

    def keep(self) -> None:
        """Call it for each list that is read. A minute after the last, the memory is freed."""
        if self._expiry:
            self._expiry.cancel()
        self._expiry = asyncio.get_running_loop().call_later(_KEPT_FOR, self._written.clear)

    def get(self, key: str, live: object, write: Callable[[], object]) -> orjson.Fragment:
        """`live` is whatever `write` reads beside the stored resource."""
        found = self._written.get(key)
        if found is None or found[0] != live:
            found = self._written[key] = (live, orjson.Fragment(orjson.dumps(write())))
        return found[1]
