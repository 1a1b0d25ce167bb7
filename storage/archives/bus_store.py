"""Archives in the bus's object store, each named by its digest."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import BinaryIO

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.errors import NotFound
from fissile.service.tasks import persist
from fissile.storage.archives.store import StoredArchive
from fissile.storage.object_store import Incomplete, ObjectStore

# Seconds that a read waits for a bus that went away under it.
_OUTAGE_TIMEOUT = 30


class BusStore:
    def __init__(self, bus: Bus) -> None:
        self._objects = ObjectStore(bus, layout.ARCHIVES)

    async def put(self, digest: str, content: BinaryIO, size: int) -> None:
        read = partial(asyncio.to_thread, content.read)
        await self._objects.put(digest, read, size, bytes.fromhex(digest))

    async def read(self, digest: str) -> AsyncGenerator[bytes]:
        if lone := await persist(lambda: self._objects.read_lone_chunk(digest), _OUTAGE_TIMEOUT):
            yield lone
            return
        entry = await persist(lambda: self._objects.entry(digest), _OUTAGE_TIMEOUT)
        if entry is None:
            raise NotFound(f"no archive {digest} is stored; upload it again")
        try:
            async with aclosing(self._objects.read(entry, _OUTAGE_TIMEOUT)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except Incomplete as error:
            raise NotFound(f"archive {error}; delete it and upload it again") from None

    async def info(self, digest: str) -> StoredArchive | None:
        entry = await self._objects.entry(digest)
        return StoredArchive(digest, entry.size, entry.time) if entry else None

    async def touch(self, digest: str) -> bool:
        return await self._objects.update(digest)

    async def delete(self, digest: str) -> None:
        if entry := await self._objects.entry(digest):
            await self._objects.delete_entry(entry.sequence)
            # Whoever touched it meanwhile was told that it is there.
            if await self._objects.entry(digest) is None:
                await self._objects.delete_upload(entry.upload)

    async def sweep(self, before: float) -> None:
        uploads = await self._objects.uploads()
        owned = {entry.upload async for entry in self._objects.entries() if not entry.deleted}
        for upload in uploads - owned:
            if (written := await self._objects.last_chunk_time(upload)) and written < before:
                await self._objects.delete_upload(upload)

    async def list(self) -> list[StoredArchive]:
        found = {
            entry.name: StoredArchive(entry.name, entry.size, entry.time)
            async for entry in self._objects.entries()
            if not entry.deleted
        }
        return [*found.values()]
