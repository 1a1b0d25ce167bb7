"""The janitor. Each job is safe to repeat, to interrupt, and to run beside another janitor."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from pydantic import BaseModel, Field

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.events.resources import TopicsChanged
from fissile.bus.kv import Bucket, WatchCache
from fissile.components.janitor.blobs import BlobCollector
from fissile.components.janitor.disk import DiskGuard
from fissile.components.janitor.duplicates import DuplicateWindows
from fissile.components.janitor.lanes import LaneReconciler
from fissile.components.janitor.runs import RunTrimmer
from fissile.components.janitor.state import ExpiredKeys, ReceiptCollector
from fissile.components.janitor.stream_cache import StreamCache
from fissile.components.janitor.ticks import TickTrimmer
from fissile.components.janitor.topics import TopicTrimmer
from fissile.components.janitor.volumes import Measure, measuring
from fissile.components.janitor.work_queues import WorkQueueTrimmer
from fissile.model.errors import Invalid, Unavailable
from fissile.model.plans import Plan, Revision, decode_plan
from fissile.service.tasks import to_next_beat, together
from fissile.storage import blobs
from fissile.storage.lanes import bridges
from fissile.storage.topics import Topics

log = logging.getLogger(__name__)

Job = Callable[[], Awaitable[None]]

_SOME_REVISION = Revision.model_construct(id="", namespace="", name="")
_WARN_EVERY = 60


class Settings(BaseModel):
    # Where nats-server stores its data, if that is on this machine.
    bus_dir: Path | None = None
    # Or the URLs of the sidecars that measure it, one for each server.
    nats_sidecars: list[str] = []
    # The authorities to trust for those.
    nats_sidecar_ca_file: Path | None = None
    # Bytes to keep free there. By default a fifth of the disk, up to 512 MiB.
    disk_reserve: int | None = Field(None, gt=0)
    # Seconds between checks of free space and blobs.
    watch_interval: float = Field(0.5, gt=0)
    # Seconds between sweeps for everything else.
    sweep_interval: float = Field(15, gt=0)
    # Seconds for which something must look abandoned before it is removed. Less than the default
    # can delete a large body that a slow publisher is still sending.
    abandoned_after: float = Field(blobs.GRACE, gt=0)
    # How many event ids a stream may keep in the server's memory.
    most_ids: int = Field(2_000_000, gt=0)


async def run(settings: Settings, bus: Bus) -> None:
    if settings.bus_dir and not settings.bus_dir.is_dir():
        raise Invalid(f"no folder {settings.bus_dir}; give nats-server's store, or leave it out")
    sidecars, authorities = settings.nats_sidecars, settings.nats_sidecar_ca_file
    async with measuring(settings.bus_dir, sidecars, authorities) as measure:
        await _Janitor(settings, bus, measure).run()


def _outline(key: str, data: bytes) -> Plan | None:
    """The janitor needs no route, and of most revisions only that they exist."""
    plan = None if key.startswith("routes.") else decode_plan(key, data)
    if isinstance(plan, Revision) and not (plan.publishes or plan.on_success or plan.on_failure):
        return _SOME_REVISION
    return plan


class _Janitor:
    def __init__(self, settings: Settings, bus: Bus, measure: Measure | None) -> None:
        self._settings = settings
        self._bus = bus
        self._plans = WatchCache(bus.plans, ">", _outline)
        plans, topics, grace = self._plans.items, Topics(bus), settings.abandoned_after
        self._stream_cache = StreamCache(bus, settings.sweep_interval)
        self._topics = TopicTrimmer(topics, self._stream_cache)
        self._blobs = BlobCollector(bus, topics, grace)
        self._ticks = TickTrimmer(bus, plans, grace)
        self._runs = RunTrimmer(bus, plans)
        self._lanes = LaneReconciler(bus, plans, grace, settings.bus_dir)
        self._work_queues = WorkQueueTrimmer(bus, plans)
        self._expired_keys = ExpiredKeys(bus)
        self._receipts = ReceiptCollector(bus, plans)
        self._windows = DuplicateWindows(bus, settings.most_ids)
        self._disk = measure and DiskGuard(
            bus, measure, settings.disk_reserve, plans, self._stream_cache, self._free_some
        )
        self._listed = asyncio.Event()
        self._next_warning: dict[str, float] = {}

    async def run(self) -> None:
        await self._bus.on(TopicsChanged, self._topics_changed)
        await self._bus.share_queue("janitor")
        await together({"janitor.plans": self._plans.run(), "janitor": self._work()})

    async def _work(self) -> None:
        await self._plans.loaded.wait()
        await self._bus.serve("janitor")
        settings = self._settings
        watch, sweep = settings.watch_interval, settings.sweep_interval
        # Apart, so that slow jobs never keep a full topic or disk waiting.
        jobs = {
            "room": self._repeat(watch, self._list_streams, self._topics.keep_room),
            "listed": self._repeat(0, self._follow_listing),
            "blobs": self._repeat(2 * watch, self._blobs.collect),
            "sweep": self._repeat(
                sweep, self._blobs.collect_abandoned, self._ticks.sweep, self._sweep_lanes
            ),
            "queues": self._repeat(sweep, self._trim_work_queues),
            "keys": self._repeat(sweep, self._remove_expired_keys),
            "receipts": self._repeat(sweep, self._collect_receipts),
            "runs": self._repeat(sweep, self._runs.sweep),
            "markers": self._repeat(settings.abandoned_after, self._forget_deletions),
        }
        if self._disk:
            jobs["disk"] = self._repeat(watch / 2, self._disk.check)
        await together({f"janitor.{name}": job for name, job in jobs.items()})

    async def _repeat(self, interval: float, *jobs: Job) -> None:
        while True:
            for job in jobs:
                await self._attempt(job)
            await asyncio.sleep(to_next_beat(interval))

    async def _attempt(self, job: Job) -> None:
        name = job.__qualname__
        try:
            await job()
        except Unavailable as error:
            log.debug("%s waits for the bus: %s", name, error)
        except Exception:
            if time.monotonic() >= self._next_warning.get(name, 0):
                self._next_warning[name] = time.monotonic() + _WARN_EVERY
                log.exception("%s failed, and will be tried again", name)

    async def _topics_changed(self, _: TopicsChanged) -> None:
        self._stream_cache.invalidate()

    async def _list_streams(self) -> None:
        if await self._stream_cache.refresh():
            self._listed.set()

    async def _follow_listing(self) -> None:
        await self._listed.wait()
        self._listed.clear()
        for job in (self._topics.expire, self._collect_topics_blobs, self._adjust_windows):
            await self._attempt(job)

    async def _collect_topics_blobs(self) -> None:
        await self._blobs.collect(self._stream_cache.streams)

    async def _adjust_windows(self) -> None:
        await self._windows.adjust(self._stream_cache.streams)

    async def _sweep_lanes(self) -> None:
        await self._lanes.sweep(self._stream_cache.streams)
        if any(name.startswith(bridges.STREAM_PREFIX) for name in self._stream_cache.streams):
            await bridges.BridgeStreams(self._bus).remove_orphans()

    async def _trim_work_queues(self) -> None:
        await self._work_queues.sweep(self._stream_cache.streams)

    async def _remove_expired_keys(self) -> None:
        await self._expired_keys.sweep(self._stream_cache.streams)

    async def _collect_receipts(self) -> None:
        await self._receipts.collect(self._stream_cache.streams)

    async def _free_some(self) -> bool:
        if not await self._topics.halve_all():
            return False
        await self._blobs.collect_trimmed()
        return True

    async def _forget_deletions(self) -> None:
        bus = self._bus
        self._lanes.resync()
        # Claims are many, and expire without ever being deleted.
        # Without its marker, a killed nats-server would restore a deleted resource or plan.
        for name in layout.BUCKETS.keys() - {"claims", "resources", "plans"}:
            bucket = Bucket(name, bus.jetstream, bus.reader, bus.writer)
            await bucket.forget_deletions(self._settings.abandoned_after)
