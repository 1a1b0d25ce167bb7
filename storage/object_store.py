"""A JetStream object store, laid out so that `nats object` can read it.

nats-py's own client reads in quadratic time, hangs when the server restarts, and reads files on
the event loop.
"""

import base64
import secrets
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import datetime

import orjson

from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.bus.kv import EXPECTED
from fissile.bus.subjects import subject_counts
from fissile.model.errors import Conflict, FissileError, Full, NotFound, Unavailable
from fissile.service.backoff import Backoff

_REPLACE = {"Nats-Rollup": "sub"}
_CHUNK_SIZE = 512 << 10


class Incomplete(NotFound):
    """An object has an entry, and lacks some of its chunks."""


@dataclass(frozen=True)
class Entry:
    """The message that describes an object. It is written after the chunks."""

    fields: Json
    sequence: int
    # When it was written, in seconds since the epoch.
    time: float

    @property
    def name(self) -> str:
        return str(self.fields["name"])

    @property
    def upload(self) -> str:
        """Names the object's chunks."""
        return str(self.fields["nuid"])

    @property
    def size(self) -> int:
        return int(self.fields.get("size", 0))

    @property
    def deleted(self) -> bool:
        """NATS's own clients leave such a tombstone."""
        return bool(self.fields.get("deleted"))


class ObjectStore:
    def __init__(self, bus: Bus, stream: str, *, has_size_limit: bool = False) -> None:
        self._bus = bus
        self._stream = stream
        self._has_size_limit = has_size_limit
        self._bucket = stream.removeprefix("OBJ_")
        self._chunks = f"$O.{self._bucket}.C."
        self._entries = f"$O.{self._bucket}.M."

    @property
    def chunk_size(self) -> int:
        return min(_CHUNK_SIZE, self._bus.connection.max_payload // 2)

    async def put(
        self,
        name: str,
        read: Callable[[int], Awaitable[bytes]],
        size: int,
        sha256: bytes,
        **fields: str,
    ) -> None:
        """The object appears whole or not at all. One that has the name already stays."""
        chunk_size = self.chunk_size
        # A lone chunk goes by the object's name, so that reading it takes one round trip.
        lone = size <= chunk_size
        upload = name if lone else secrets.token_hex(11)
        count = -(-size // chunk_size)
        try:
            for _ in range(count):
                chunk = await read(chunk_size)
                await self._store(self._chunks + upload, _REPLACE if lone else {}, chunk)
        except BaseException:
            if not lone:
                with suppress(FissileError):
                    await self.delete_upload(upload)
            raise
        entry = {
            "name": name,
            "bucket": self._bucket,
            "nuid": upload,
            "size": size,
            "chunks": count,
            "digest": f"SHA-256={base64.urlsafe_b64encode(sha256).decode()}",
            **fields,
        }
        try:
            stored = await self._create(entry)
        except Full:
            if not lone:
                await self.delete_upload(upload)
            raise
        if stored != upload:
            await self.delete_upload(upload)

    async def entry(self, name: str) -> Entry | None:
        entry = await self._latest(name)
        return None if entry is None or entry.deleted else entry

    async def entries(self, start: int = 1) -> AsyncGenerator[Entry]:
        """Those written at this sequence or later, tombstones included."""
        async for stored in self._bus.reader.scan(self._stream, f"{self._entries}>", start):
            yield Entry(orjson.loads(stored.data), stored.sequence, stored.time)

    async def update(self, name: str, **fields: str) -> bool:
        """Writes the entry again, with these fields changed. Returns whether there is one."""
        while entry := await self.entry(name):
            with suppress(Conflict):
                await self._swap(entry.fields | fields, entry.sequence)
                return True
        return False

    async def read_lone_chunk(self, name: str) -> bytes | None:
        """The whole object, if `put` stored it as one chunk."""
        message = await self._last(self._chunks + name)
        return base64.b64decode(message["data"]) if message else None

    async def read(self, entry: Entry, outage_timeout: float = 0) -> AsyncGenerator[bytes]:
        """It goes on after an outage of the bus that is shorter than `outage_timeout` seconds."""
        left, start, progressed = entry.size, 1, time.monotonic()
        backoff = Backoff(0.1, 0.5)
        while left:
            try:
                chunks = self._bus.reader.scan(self._stream, self._chunks + entry.upload, start)
                async with aclosing(chunks):
                    async for chunk in chunks:
                        left, start = left - len(chunk.data), chunk.sequence + 1
                        yield chunk.data
                        progressed = time.monotonic()
            except Unavailable:
                if time.monotonic() - progressed >= outage_timeout:
                    raise
                await backoff.sleep()
            else:
                if left:
                    raise Incomplete(f"{entry.name} is incomplete")

    async def delete_entry(self, sequence: int) -> None:
        await self._bus.jetstream.delete_message(self._stream, sequence)

    async def delete_upload(self, upload: str) -> None:
        subject = self._chunks + upload
        if not self._has_size_limit:
            await self._bus.jetstream.call(f"STREAM.PURGE.{self._stream}", {"filter": subject})
            return
        # An old server goes on counting purged chunks against the limit, until it restarts.
        async for chunk in self._bus.reader.scan(self._stream, subject, headers_only=True):
            await self._bus.jetstream.delete_message(self._stream, chunk.sequence)

    async def uploads(self) -> set[str]:
        """Every upload that has chunks, finished or not."""
        counts = await subject_counts(self._bus.jetstream, self._stream, f"{self._chunks}>")
        return {subject.removeprefix(self._chunks) for subject in counts}

    async def last_chunk_time(self, upload: str) -> float | None:
        message = await self._last(self._chunks + upload)
        return _time_of(message) if message else None

    async def _create(self, fields: Json) -> str:
        """Returns the object's upload, which is another's if the name was taken."""
        sequence = 0
        while True:
            with suppress(Conflict):
                await self._swap(fields, sequence)
                return str(fields["nuid"])
            present = await self._latest(fields["name"])
            if present and not present.deleted:
                return present.upload
            sequence = present.sequence if present else 0

    async def _latest(self, name: str) -> Entry | None:
        message = await self._last(self._entry_subject(name))
        if message is None:
            return None
        return Entry(
            orjson.loads(base64.b64decode(message["data"])), message["seq"], _time_of(message)
        )

    async def _swap(self, fields: Json, sequence: int) -> None:
        headers = _REPLACE | {EXPECTED: str(sequence)}
        await self._store(self._entry_subject(fields["name"]), headers, orjson.dumps(fields))

    async def _store(self, subject: str, headers: dict[str, str], data: bytes) -> None:
        try:
            await self._bus.writer.stored(subject, headers, data)
        except NotFound as error:
            raise Unavailable("the bus is not available: it is still starting") from error

    async def _last(self, subject: str) -> Json | None:
        return await self._bus.jetstream.message(self._stream, {"last_by_subj": subject})

    def _entry_subject(self, name: str) -> str:
        return self._entries + base64.urlsafe_b64encode(name.encode()).decode()


def _time_of(message: Json) -> float:
    return datetime.fromisoformat(message["time"]).timestamp()
