"""Function code on this machine's disk, unpacked once for each digest."""

import asyncio
import hashlib
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import NamedTuple

from fissile.fetcher import layers
from fissile.fetcher.archives import remove, unpack, unpack_plain
from fissile.fetcher.formats import is_plain
from fissile.fetcher.roots import (
    innermost,
    is_wrapper,
    root_for_entrypoint,
    with_installed_packages,
)
from fissile.fetcher.worker import SMALL, SMALL_ARCHIVE, unpack_async
from fissile.model.errors import Full, TooLarge
from fissile.model.names import token
from fissile.model.plans import Code, File
from fissile.storage.archives import Archives
from fissile.storage.archives.archives import check_digest, check_intact
from fissile.storage.archives.files import save_chunks

log = logging.getLogger(__name__)

_UNFINISHED = "unfinished-"
_EVICT_EVERY = 60
_HOUR = 3600
# A single file of at most this size is written sooner than a thread would wake.
_WRITTEN_AT_ONCE = 64 << 10


class Parts(NamedTuple):
    # What the entry point starts from: a folder, or a single file.
    root: Path
    # The same, but below any top folder.
    project: Path
    layer: Path | None
    # The version that its build recorded, if any.
    python: str


class CodeCache:
    """Each entry is a folder with `code` and `size` in it, and appears by one rename."""

    def __init__(
        self,
        folder: Path,
        archives: Archives,
        *,
        size_limit: int = 8 << 30,
        lifetime: float = 7 * 24 * _HOUR,
        grace: float = 600,
    ) -> None:
        """`grace` covers the time between `get` and the moment when an instance uses the code."""
        self._folder = folder.resolve()
        self._archives = archives
        self._size_limit = size_limit
        self._lifetime = lifetime
        self._grace = grace
        self._roots: dict[str, dict[str, Parts]] = {}
        self._used: dict[str, float] = {}
        self._fetches: dict[str, asyncio.Task[None]] = {}

    async def get(self, code: Code) -> Path:
        """A folder with the dependencies beside the source, or a single file."""
        parts = await self.parts(code)
        if parts.layer is None:
            return parts.root
        entry = self.entry_of(parts.root)
        whole = entry / f"whole-{token(code.entrypoint)}"
        if not whole.exists():
            draft, source = self._scratch(), entry / "code" / layers.CODE
            await asyncio.to_thread(layers.combine, source, parts.layer, draft, code.entrypoint)
            # Fails only if another caller was quicker.
            with suppress(OSError):
                draft.rename(whole)
        return await _root(whole, code.entrypoint, entry)

    async def parts(self, code: Code) -> Parts:
        """The code apart from its dependency layer, for a runtime that can take them so."""
        key = _key(code)
        self._used[key] = time.time()
        parts = self._roots.get(key, {}).get(code.entrypoint)
        if parts and parts.root.exists() and parts.layer is None:
            return parts
        tree, layer = await self.tree(code), None
        entry = tree.parent
        if not tree.is_dir():
            parts = self._roots.setdefault(key, {})[code.entrypoint] = Parts(tree, tree, None, "")
            return parts
        if digest := layers.layer_in_tree(tree):
            tree, layer = tree / layers.CODE, await self.tree(Code(digest=digest))
        project = innermost(tree)
        root = await _root(tree, code.entrypoint, entry)
        parts = Parts(root, project, layer, layers.python_needed_by(layer or project))
        self._roots.setdefault(key, {})[code.entrypoint] = parts
        return parts

    async def file(self, file: File) -> Path:
        code = Code(digest=file.digest, keep_archive=not file.unpack)
        if file.url and not (self._folder / _key(code)).exists():
            await self._archives.mirror(file.url, file.digest)
        return await self.tree(code)

    async def tree(self, code: Code) -> Path:
        """The archive as it unpacks, with any top folder."""
        check_digest(code.digest)
        key = _key(code)
        tree = self._folder / key / "code"
        self._used[key] = time.time()
        if not tree.exists():
            if key not in self._fetches:
                fetch = asyncio.create_task(self._fetch(code, key), name="cache.fetch")
                fetch.add_done_callback(lambda _: self._fetched(key))
                self._fetches[key] = fetch
            # One caller's timeout must not end the fetch that others wait for.
            await asyncio.shield(self._fetches[key])
            self._used[key] = time.time()
        return tree

    def entry_of(self, code: Path) -> Path:
        """The folder around a path from `get`. What is derived from the code can go with it."""
        return self._folder / code.relative_to(self._folder).parts[0]

    async def keep_tidy(self, in_use: Callable[[], Iterable[Path]]) -> None:
        """Evicts now and then, until cancelled."""
        while True:
            await asyncio.sleep(_EVICT_EVERY)
            try:
                await self.evict(in_use)
            except OSError as error:
                log.warning("cannot tidy %s: %s", self._folder, error)

    async def evict(self, in_use: Callable[[], Iterable[Path]]) -> None:
        """Removes entries that are past their lifetime, then the oldest until the rest fit.

        `in_use` gives the code of every running instance, as paths from `get` or links to them. It
        runs in a thread.
        """
        entries = await asyncio.to_thread(self._scan, in_use)
        total = sum(size for _, size in entries.values())
        for key, (stamp, size) in sorted(entries.items(), key=lambda item: item[1]):
            idle = time.time() - max(stamp, self._used.get(key, 0))
            if idle >= self._grace and (idle >= self._lifetime or total > self._size_limit):
                total -= size
                self._used.pop(key, None)
                self._roots.pop(key, None)
                evicted = (self._folder / key).rename(self._scratch())
                await asyncio.to_thread(remove, evicted)

    def _scan(self, in_use: Callable[[], Iterable[Path]]) -> dict[str, tuple[float, int]]:
        """When each entry was last used, infinity for now, and its size."""
        paths = [path.resolve() for path in in_use()]
        inside = [path for path in paths if self._folder in path.parents]
        busy = {path.relative_to(self._folder).parts[0] for path in inside}
        entries = {}
        for entry in self._folder.glob("*"):
            with suppress(FileNotFoundError, NotADirectoryError):
                stamp = entry.stat().st_mtime
                if entry.name.startswith(_UNFINISHED):
                    if stamp < time.time() - _HOUR:
                        remove(entry)
                    continue
                # The folder's own time carries its last use across a restart.
                used = time.time() if entry.name in busy else self._used.get(entry.name, 0)
                if used > stamp:
                    os.utime(entry, (used, used))
                size = int((entry / "size").read_text() or 0)
                entries[entry.name] = float("inf") if entry.name in busy else max(stamp, used), size
        return entries

    def _fetched(self, key: str) -> None:
        fetch = self._fetches.pop(key)
        if not fetch.cancelled() and (error := fetch.exception()):
            log.debug("could not fetch %s: %s", key, error)

    async def _fetch(self, code: Code, key: str) -> None:
        scratch = self._scratch()
        try:
            async with aclosing(self._archives.read(code.digest)) as chunks:
                head = b""
                async for chunk in chunks:
                    head += chunk
                    if len(head) > SMALL_ARCHIVE:
                        break
                else:
                    if len(head) <= _WRITTEN_AT_ONCE and is_plain(head) and not code.keep_archive:
                        self._install_plain(code, head, scratch, key)
                        return
                    if await asyncio.to_thread(self._install_small, code, head, scratch, key):
                        return
                await self._install_large(code, _chain(head, chunks), scratch, key)
        except BaseException as error:
            await asyncio.to_thread(remove, scratch)
            if isinstance(error, OSError):
                raise Full(f"cannot write code to {self._folder}: {error.strerror}") from error
            raise

    def _install_plain(self, code: Code, content: bytes, scratch: Path, key: str) -> None:
        check_intact(hashlib.sha256(content).hexdigest(), code.digest)
        scratch.mkdir(parents=True)
        self._publish(scratch, key, unpack_plain(content, scratch / "code"))

    def _install_small(self, code: Code, content: bytes, scratch: Path, key: str) -> bool:
        check_intact(hashlib.sha256(content).hexdigest(), code.digest)
        scratch.mkdir(parents=True)
        archive = scratch / ("code" if code.keep_archive else "archive")
        size = archive.write_bytes(content)
        if not code.keep_archive:
            try:
                size = unpack(archive, scratch / "code", SMALL)
            except TooLarge:
                return False
        self._publish(scratch, key, size)
        return True

    async def _install_large(
        self, code: Code, chunks: AsyncIterator[bytes], scratch: Path, key: str
    ) -> None:
        await asyncio.to_thread(scratch.mkdir, parents=True, exist_ok=True)
        archive = scratch / ("code" if code.keep_archive else "archive")
        check_intact(await save_chunks(chunks, archive), code.digest)
        size = archive.stat().st_size
        if not code.keep_archive:
            size = await unpack_async(archive, scratch / "code")
        await asyncio.to_thread(self._publish, scratch, key, size)

    def _publish(self, scratch: Path, key: str, size: int) -> None:
        (scratch / "archive").unlink(missing_ok=True)
        (scratch / "size").write_text(str(size))
        entry = self._folder / key
        try:
            scratch.rename(entry)
        except OSError:
            # Another process was quicker, or something took the code out of its entry.
            if (entry / "code").exists():
                remove(scratch)
            else:
                remove(entry)
                scratch.rename(entry)

    def _scratch(self) -> Path:
        return self._folder / f"{_UNFINISHED}{secrets.token_hex(8)}"


def _key(code: Code) -> str:
    return f"{code.digest}-packed" if code.keep_archive else code.digest


async def _root(tree: Path, entrypoint: str, entry: Path) -> Path:
    root = root_for_entrypoint(tree, entrypoint)
    if is_wrapper(root):
        return await asyncio.to_thread(with_installed_packages, root, entry)
    return root


async def _chain(head: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield head
    async for chunk in rest:
        yield chunk
