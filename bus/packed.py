"""Two ways to keep a copy of a bucket: as models, or as it is stored."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")

# As a model, a resource takes ten times the room of its JSON.
_UNPACKED = 512


class Unpacked(dict[str, T]):
    def put(self, key: str, data: bytes, value: T) -> None:
        self[key] = value

    def discard(self, key: str) -> None:
        self.pop(key, None)


class Packed(Mapping[str, T]):
    """Only the values in use are models. To go through all of them is to decode them anew."""

    def __init__(self, decode: Callable[[str, bytes], T | None]) -> None:
        self._decode = decode
        self._stored: dict[str, bytes] = {}
        self._unpacked: OrderedDict[str, T] = OrderedDict()
        self._latest: tuple[str, T | None] = ("", None)

    def __len__(self) -> int:
        return len(self._stored)

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __contains__(self, key: object) -> bool:
        return key in self._stored

    def __getitem__(self, key: str) -> T:
        value = self._unpacked.get(key)
        if value is None:
            data, (latest, value) = self._stored[key], self._latest
            if key != latest:
                value = self._decode(key, data)
            assert value is not None
            self._remember(key, value)
        return value

    def put(self, key: str, data: bytes, value: T) -> None:
        self._stored[key] = data
        self._unpacked.pop(key, None)
        # Apart from the others, so that a load of thousands frees each model while it is still in
        # the processor's cache, and pushes out none that is in use.
        self._latest = key, value

    def discard(self, key: str) -> None:
        self._stored.pop(key, None)
        self._unpacked.pop(key, None)

    def _remember(self, key: str, value: T) -> None:
        self._unpacked[key] = value
        if len(self._unpacked) > _UNPACKED:
            self._unpacked.popitem(last=False)
