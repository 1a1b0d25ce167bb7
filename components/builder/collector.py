"""Deletes archives that nothing refers to, and the logs of packages that are gone."""

import asyncio
import hashlib
import logging
import re
import time
from collections.abc import Iterator
from contextlib import suppress

import orjson

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.components.builder.results import results_bucket
from fissile.model.errors import FissileError, Invalid
from fissile.model.resources.fields import decode_base64
from fissile.model.resources.package import Package
from fissile.storage.archives import Archives
from fissile.storage.builds import log_subject

log = logging.getLogger(__name__)

_DIGEST = re.compile(rb'["/:]([0-9a-f]{64})"')
_LITERAL = re.compile(rb'"literal":\s*("[^"]*")')
_LONGEST_PAUSE = 600
# An upload that has stored nothing for this long is dead, however short the grace period.
_STALLED_UPLOAD = 3600


class Collector:
    def __init__(self, bus: Bus, archives: Archives, grace: float) -> None:
        self._bus = bus
        self._archives = archives
        self._grace = grace
        self._unused_since: dict[str, float] = {}
        self._layers: dict[str, str] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(min(self._grace / 4, _LONGEST_PAUSE))
            try:
                await self.collect(time.time())
            except FissileError as error:
                log.warning("cannot collect archives: %s", error)

    async def collect(self, now: float) -> None:
        """An archive goes once it was neither used nor uploaded for a whole grace period."""
        stored = {archive.digest for archive in await self._archives.list()}
        # A layer outlasts every archive that names it, so that none is ever left incomplete.
        self._layers = {digest: await self._layer_of(digest) for digest in stored}
        unused = stored - await self._in_use() - set(self._layers.values())
        self._unused_since = {digest: self._unused_since.get(digest, now) for digest in unused}
        for digest, since in self._unused_since.items():
            if now - since >= self._grace:
                archive = await self._archives.info(digest)
                if archive and now - archive.time >= self._grace:
                    await self._archives.delete(digest)
                    log.info("collected archive %s (%d bytes)", digest, archive.size)
        await self._archives.sweep(now - max(self._grace, _STALLED_UPLOAD))
        await self._drop_orphaned_logs()

    async def _layer_of(self, digest: str) -> str:
        if digest in self._layers:
            return self._layers[digest]
        return await self._archives.layer_of(digest)

    async def _in_use(self) -> set[str]:
        """Goes by the stored text, so a field that this release does not know still counts."""
        bus = self._bus
        found: set[str] = set()
        for bucket in (bus.resources, bus.plans, results_bucket(bus)):
            async for stored in bus.reader.scan(bucket.stream, f"{bucket.prefix}>"):
                found.update(_digests(stored.data))
        return found

    async def _drop_orphaned_logs(self) -> None:
        jetstream = self._bus.jetstream
        every_log = {"subjects_filter": log_subject("*", "*")}
        info = await jetstream.call(f"STREAM.INFO.{layout.BUILDS}", every_log)
        for subject in info["state"].get("subjects") or ():
            namespace, name = subject.split(".")[-2:]
            with suppress(ValueError):
                if not await self._bus.resources.get(Package.key_for(namespace, name), Package):
                    await jetstream.call(f"STREAM.PURGE.{layout.BUILDS}", {"filter": subject})


def _digests(record: bytes) -> Iterator[str]:
    for digest in _DIGEST.findall(record):
        yield digest.decode()
    for literal in _LITERAL.findall(record):
        with suppress(Invalid, orjson.JSONDecodeError):
            yield hashlib.sha256(decode_base64(orjson.loads(literal))).hexdigest()
