"""Key-value buckets of models, and live local copies of them."""

import asyncio
import base64
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Generic, TypeVar

from pydantic import BaseModel

from fissile.bus.jetstream import JetStream, Json
from fissile.bus.packed import Packed, Unpacked
from fissile.bus.reader import Reader
from fissile.bus.writer import Writer
from fissile.model.errors import Conflict, FissileError, NotFound, Unavailable
from fissile.model.record import Record

log = logging.getLogger(__name__)

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

_DELETED = {"KV-Operation": "DEL"}
EXPECTED = "Nats-Expected-Last-Subject-Sequence"


class Bucket:
    """Laid out as NATS clients lay out a bucket, so `nats kv` can read it."""

    def __init__(self, name: str, jetstream: JetStream, reader: Reader, writer: Writer) -> None:
        self.stream = f"KV_fissile_{name}"
        self.prefix = f"$KV.fissile_{name}."
        self.jetstream = jetstream
        self.reader = reader
        self._writer = writer

    async def get(self, key: str, model: type[M]) -> M | None:
        return (await self.entry(key, model))[0]

    async def entry(self, key: str, model: type[M]) -> tuple[M | None, int]:
        """The value if there is one, and the version to give to `swap`."""
        message = await self._last(key)
        if message is None:
            return None, 0
        data = base64.b64decode(message.get("data", ""))
        return model.model_validate_json(data) if data else None, message["seq"]

    async def put(self, key: str, value: BaseModel) -> int:
        return await self._write(key, {}, _encode(value))

    async def swap(self, key: str, value: BaseModel | None, version: int) -> int:
        """Writes, or deletes for None. Raises Conflict if the key is no longer at `version`."""
        headers = {EXPECTED: str(version)}
        if value is None:
            return await self._write(key, headers | _DELETED, b"")
        return await self._write(key, headers, _encode(value))

    async def change(
        self, key: str, model: type[M], edit: Callable[[M | None], M | None]
    ) -> M | None:
        """Applies `edit` to the latest value, again if someone else wrote meanwhile."""
        while True:
            old, version = await self.entry(key, model)
            new = edit(old)
            try:
                if new != old:
                    await self.swap(key, new, version)
            except Conflict:
                continue
            return new

    async def delete(self, key: str) -> int:
        return await self._write(key, _DELETED, b"")

    async def load(self, pattern: str, model: type[M]) -> dict[str, M]:
        found: dict[str, M] = {}
        async for stored in self.reader.scan(self.stream, self.prefix + pattern):
            key = stored.subject.removeprefix(self.prefix)
            if stored.data:
                found[key] = model.model_validate_json(stored.data)
            else:
                found.pop(key, None)
        return found

    def watch(
        self,
        pattern: str,
        model: type[M],
        on_change: Callable[[str, M | None, M | None], None] | None = None,
    ) -> "WatchCache[M]":
        return WatchCache(self, pattern, lambda _, data: model.model_validate_json(data), on_change)

    async def last_version(self) -> int:
        return await self.jetstream.last_sequence(self.stream)

    async def forget_deletions(self, age: float) -> None:
        """Removes the markers that deletions left more than `age` seconds ago."""
        async for stored in self.reader.scan(self.stream, f"{self.prefix}>", headers_only=True):
            if stored.time > time.time() - age:
                continue
            if "KV-Operation" in stored.headers:
                await self.jetstream.delete_message(self.stream, stored.sequence)

    async def _last(self, key: str) -> Json | None:
        return await self.jetstream.message(self.stream, {"last_by_subj": self.prefix + key})

    async def _write(self, key: str, headers: dict[str, str], data: bytes) -> int:
        try:
            return (await self._writer.stored(self.prefix + key, headers, data)).sequence
        except NotFound as error:
            raise Unavailable("the bus is not available: it is still starting") from error


def _encode(value: BaseModel) -> bytes:
    # In a record None may differ from the default. In a resource it always means "unset".
    return value.model_dump_json(by_alias=True, exclude_none=not isinstance(value, Record)).encode()


class WatchCache(Generic[T]):
    """The keys that match a pattern, kept current while `run` runs, and kept through outages.

    `on_change(key, old, new)` is called after `items` has changed, and must not block.
    """

    def __init__(
        self,
        bucket: Bucket,
        pattern: str,
        decode: Callable[[str, bytes], T | None],
        on_change: Callable[[str, T | None, T | None], None] | None = None,
        *,
        packed: bool = False,
    ) -> None:
        self.items: Packed[T] | Unpacked[T] = Packed(decode) if packed else Unpacked()
        self.loaded = asyncio.Event()
        self._bucket = bucket
        self._pattern = pattern
        self._decode = decode
        self._on_change = on_change
        self._versions: dict[str, int] = {}
        self._position = 0
        self._moved = asyncio.Event()

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except FissileError as error:
                log.debug("lost %s: %s", self._bucket.stream, error)
                await asyncio.sleep(0.05)

    async def reach(self, version: int) -> None:
        """Waits until a write to one of the watched keys, or a later one, has been applied."""
        while self._position < version:
            self._moved.clear()
            await self._moved.wait()

    async def _follow(self) -> None:
        bucket = self._bucket
        start = await bucket.last_version()
        unseen: set[str] | None = set(self._versions)
        reading = bucket.reader.read(bucket.stream, bucket.prefix + self._pattern)
        async with aclosing(reading):
            async for stored in reading:
                if stored is not None:
                    key = stored.subject.removeprefix(bucket.prefix)
                    self._apply(key, stored.data, stored.sequence)
                    start = max(start, stored.sequence)
                    if unseen is not None:
                        unseen.discard(key)
                        continue
                elif unseen is not None:
                    for key in unseen:
                        self._apply(key, b"", 0)
                    unseen = None
                    self.loaded.set()
                self._position = start
                self._moved.set()

    def _apply(self, key: str, data: bytes, version: int) -> None:
        if self._versions.get(key) == version:
            return
        try:
            new = self._decode(key, data) if data else None
        except ValueError as error:
            log.error("ignoring unreadable %s (%s)", key, type(error).__name__)
            return
        old = self.items[key] if key in self._versions else None
        if new is None:
            self.items.discard(key)
            self._versions.pop(key, None)
        else:
            self.items.put(key, data, new)
            self._versions[key] = version
        # To compare a model with None is slow.
        if self._on_change and (new is not None if old is None else old != new):
            self._on_change(key, old, new)
