"""Bodies that are too large for one message. Each blob belongs to exactly one message."""

import io
import os
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from hashlib import sha256

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.errors import Full, NotFound, Unavailable
from fissile.model.record import Record
from fissile.storage.object_store import Entry, ObjectStore

# Seconds that a blob may go without its message before the janitor takes it for abandoned.
GRACE = 300


class BlobStoreFull(Full):
    pass


class Owner(Record):
    """The message that refers to a blob. The blob is written first, so `sequence` comes later."""

    stream: str
    subject: str
    # The stream's last sequence when the blob was written.
    after: int
    sequence: int | None = None


@dataclass(frozen=True)
class Blob:
    name: str
    # Names its chunks.
    upload: str
    size: int
    # None for the tombstone that NATS clients leave of a deleted object.
    owner: Owner | None
    # Of the message that says all this.
    sequence: int


class Blobs:
    def __init__(self, bus: Bus) -> None:
        self._objects = ObjectStore(bus, layout.BLOBS, has_size_limit=True)

    async def put(self, body: bytes, owner: Owner) -> str:
        name, content, started = os.urandom(16).hex(), io.BytesIO(body), time.time()

        async def read(size: int) -> bytes:
            return content.read(size)

        try:
            await self._objects.put(
                name, read, len(body), sha256(body).digest(), description=owner.model_dump_json()
            )
        except Full as error:
            raise BlobStoreFull(
                f"the store for large events is full; let triggers catch up, or purge dead "
                f"letters, and try again ({error})"
            ) from error
        if time.time() - started > GRACE / 2:
            raise Unavailable("the bus took too long over a large event; send it again")
        return name

    async def get(self, name: str) -> bytes:
        entry = await self._objects.entry(name)
        if entry is None:
            raise NotFound(f"blob {name} is gone")
        body = io.BytesIO()
        async for chunk in self._objects.read(entry):
            body.write(chunk)
        return body.getvalue()

    async def assign(self, name: str, owner: Owner) -> None:
        await self._objects.update(name, description=owner.model_dump_json())

    async def delete(self, name: str) -> None:
        if entry := await self._objects.entry(name):
            await self.discard(_blob(entry))

    async def discard(self, blob: Blob) -> None:
        # The entry goes last, so that whoever finds it can finish the job.
        await self.delete_upload(blob.upload)
        await self._objects.delete_entry(blob.sequence)

    async def delete_upload(self, upload: str) -> None:
        await self._objects.delete_upload(upload)

    async def written(self, start: int) -> AsyncGenerator[Blob]:
        """The blobs that were stored or assigned at this sequence or later."""
        async for entry in self._objects.entries(start):
            yield _blob(entry)

    async def uploads(self) -> set[str]:
        return await self._objects.uploads()


def _blob(entry: Entry) -> Blob:
    owner = None if entry.deleted else Owner.model_validate_json(entry.fields["description"])
    return Blob(entry.name, entry.upload, entry.size, owner, entry.sequence)
