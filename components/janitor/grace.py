"""Tells what is abandoned from what someone is still setting up."""

import time
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class GracePeriod(Generic[K]):
    """Goes by its own clock, so that no other machine's matters."""

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._since: dict[K, float] = {}

    def overdue(self, candidates: Iterable[K]) -> list[K]:
        """Those that were passed to every call for the whole period, and to two calls at least."""
        now, earlier = time.monotonic(), self._since
        self._since = {key: earlier.get(key, now) for key in candidates}
        return [key for key in self._since if key in earlier and now - earlier[key] >= self._grace]
