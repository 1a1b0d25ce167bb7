"""Checks and hashes archives on their way into a store."""

import asyncio
import hashlib
import io
import re
import tempfile
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import BinaryIO

from fissile.bus.bus import Bus
from fissile.model.errors import FissileError, Invalid
from fissile.model.resources.archive import STORE_PREFIX
from fissile.storage.archives.bus_store import BusStore
from fissile.storage.archives.files import check_checksum, check_size, save_chunks
from fissile.storage.archives.store import StorageSettings, Store, StoredArchive

_SHA256 = re.compile("[0-9a-f]{64}")
# A zip whose first member has this name; see fetcher/layers.py.
_LAYERED = re.compile(rb"PK\x03\x04.{26}\.dependencies-([0-9a-f]{64})", re.DOTALL)
_HEAD = 128


def archive_url(digest: str) -> str:
    return STORE_PREFIX + check_digest(digest)


def digest_of(url: str) -> str | None:
    """The digest in one of the store's own URLs; None for any other URL."""
    digest = url.removeprefix(STORE_PREFIX)
    return digest if digest != url and _SHA256.fullmatch(digest) else None


def check_digest(digest: str) -> str:
    if not _SHA256.fullmatch(digest):
        raise Invalid(f"{digest[:80]!r} is not an archive id, which is 64 lower-case hex digits")
    return digest


class Archives:
    def __init__(self, bus: Bus, settings: StorageSettings | None = None) -> None:
        settings = settings or StorageSettings()
        self.size_limit = settings.max_archive_bytes
        self._store = _s3_store(settings) if settings.s3_bucket else BusStore(bus)
        self._downloads: dict[str, asyncio.Task[None]] = {}

    async def put_bytes(self, data: bytes) -> str:
        return await self._put(io.BytesIO(data), len(data))

    async def put_file(self, path: Path) -> str:
        with await asyncio.to_thread(path.open, "rb") as content:
            return await self._put(content, content.seek(0, io.SEEK_END))

    async def receive(
        self,
        chunks: AsyncIterable[bytes],
        expected: str | None = None,
        check: Callable[[Path], object] | None = None,
    ) -> str:
        """Stores an upload, unless its SHA-256 is not `expected` or `check` raises.

        `check` gets the whole upload as a file, and runs in a thread.
        """
        folder = tempfile.TemporaryDirectory(prefix="fissile-upload-")
        try:
            path = Path(folder.name, "archive")
            digest = await save_chunks(chunks, path, self.size_limit)
            check_checksum(digest, expected)
            if check:
                await asyncio.to_thread(check, path)
            with await asyncio.to_thread(path.open, "rb") as content:
                return await self._put(content, content.seek(0, io.SEEK_END), digest)
        finally:
            await asyncio.shield(asyncio.to_thread(folder.cleanup))

    async def mirror(self, url: str, digest: str) -> None:
        """Stores the file at the URL, unless it is stored. That goes on if a caller gives up."""
        if digest not in self._downloads and await self.touch(digest):
            return
        if digest not in self._downloads:
            task = asyncio.create_task(self._download(url, digest), name="archives.download")
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            self._downloads[digest] = task
        await asyncio.shield(self._downloads[digest])

    async def _download(self, url: str, digest: str) -> None:
        # Imported here, because aiohttp would slow the start of whatever only reads archives.
        from fissile.storage.archives.downloads import download

        try:
            with tempfile.TemporaryDirectory(prefix="fissile-download-") as folder:
                path = Path(folder, "file")
                check_checksum(await download(url, path, self.size_limit, checked=True), digest)
                await self.put_file(path)
        finally:
            del self._downloads[digest]

    async def layer_of(self, digest: str) -> str:
        """The digest of the dependency layer that a stored archive names. Empty if it has none."""
        start = b""
        async with aclosing(self.read(digest)) as chunks:
            while len(start) < _HEAD and (chunk := await anext(chunks, b"")):
                start += chunk[:_HEAD]
        found = _LAYERED.match(start)
        return found[1].decode() if found else ""

    def read(self, digest: str) -> AsyncGenerator[bytes]:
        """Raises NotFound before the first chunk."""
        return self._store.read(check_digest(digest))

    async def download(self, digest: str, path: Path) -> None:
        """Writes the archive to a file, and checks it against its digest."""
        async with aclosing(self.read(digest)) as chunks:
            check_intact(await save_chunks(chunks, path), digest)

    async def info(self, digest: str) -> StoredArchive | None:
        return await self._store.info(check_digest(digest))

    async def exists(self, digest: str) -> bool:
        return await self.info(digest) is not None

    async def touch(self, digest: str) -> bool:
        """Like `exists`, but gives the archive a new grace period before it may be collected."""
        return await self._store.touch(check_digest(digest))

    async def delete(self, digest: str) -> None:
        await self._store.delete(check_digest(digest))

    async def sweep(self, before: float) -> None:
        await self._store.sweep(before)

    async def _put(self, content: BinaryIO, size: int, digest: str = "") -> str:
        check_size(size, self.size_limit)
        digest = digest or await asyncio.to_thread(_hash, content)
        if not await self._store.touch(digest):
            content.seek(0)
            await self._store.put(digest, content, size)
        return digest

    async def list(self) -> list[StoredArchive]:
        return sorted(await self._store.list(), key=lambda stored: stored.digest)


def check_intact(found: str, digest: str) -> None:
    if found != digest:
        raise Invalid(f"archive {digest} is damaged in the store; delete it and upload it again")


def _hash(content: BinaryIO) -> str:
    content.seek(0)
    sha256 = hashlib.sha256()
    while block := content.read(1 << 20):
        sha256.update(block)
    return sha256.hexdigest()


def _s3_store(settings: StorageSettings) -> Store:
    try:
        from fissile.storage.archives.s3 import S3Store
    except ImportError as error:
        raise FissileError("archives in S3 need an extra: pip install 'fissile[s3]'") from error
    return S3Store(settings)
