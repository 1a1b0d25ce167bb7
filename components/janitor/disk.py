"""Keeps the bus's disk from filling up, because nats-server stops storing altogether then."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from fissile.bus.bus import Bus
from fissile.components.janitor.stream_cache import StreamCache
from fissile.components.janitor.volumes import Measure
from fissile.model.errors import NotFound
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure, Lane, Plan, Revision
from fissile.storage.logs.room import give_up_logs
from fissile.storage.topics import Topics

log = logging.getLogger(__name__)

_MIB = 1 << 20
_LARGEST_RESERVE = 512 * _MIB
# Room counts as back at this multiple of the reserve, so that refusals do not flap.
_RECOVERED = 1.25
_REMOVAL_TIME = 2
_MOST_HALVINGS = 4


class DiskGuard:
    def __init__(
        self,
        bus: Bus,
        measure: Measure,
        reserve: int | None,
        plans: Mapping[str, Plan],
        stream_cache: StreamCache,
        free_some: Callable[[], Awaitable[bool]],
    ) -> None:
        self._bus = bus
        self._topics = Topics(bus)
        self._measure = measure
        self._reserve = reserve
        self._plans = plans
        self._stream_cache = stream_cache
        self._free_some = free_some

    async def check(self) -> None:
        refusing = DISK_PRESSURE_KEY in self._plans
        disk = await self._measure()
        reserve = self._reserve or min(_LARGEST_RESERVE, disk.total // 5)
        enough, free = reserve * _RECOVERED, disk.free
        if refusing or free < reserve:
            await self._free_logs(enough)
            # With a publisher as fast as the trimming, this would go on while the disk fills.
            for _ in range(_MOST_HALVINGS):
                if await self._free() >= enough or not await self._free_some():
                    break
            free = await self._free()
        if free < (enough if refusing else reserve):
            await self._refuse(enough)
        else:
            await self._close_only(set())
            if refusing:
                log.info("the bus's disk has room again")
                await self._bus.plans.change(DISK_PRESSURE_KEY, DiskPressure, lambda _: None)

    async def _free_logs(self, enough: float) -> None:
        """Logs go first, so that they never cost an event its room."""
        if (free := await self._free()) >= enough:
            return
        # The server answers a purge before it has removed the files.
        coming = await give_up_logs(self._bus.jetstream)
        deadline = time.monotonic() + _REMOVAL_TIME
        while coming and await self._free() < min(free + 0.9 * coming, enough):
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(0.01)

    async def _refuse(self, enough: float) -> None:
        if DISK_PRESSURE_KEY not in self._plans:
            # Callers of public routes read this too, so it names no path.
            message = (
                "the bus's disk is nearly full, so new events are refused until it has "
                f"{enough / _MIB:.0f} MiB free; free some space, let triggers catch up, or purge "
                "dead letters"
            )
            log.error("%s: %s", (await self._measure()).place, message)
            await self._bus.plans.change(
                DISK_PRESSURE_KEY, DiskPressure, lambda _: DiskPressure(message=message)
            )
        # An old server rewrites a stream's settings in place, and loses them if that fails.
        if await self._free() > _MIB:
            await self._close_only(
                {topic.name for topic in self._stream_cache.topics} - self._outputs()
            )

    async def _close_only(self, closed: set[str]) -> None:
        for topic in self._stream_cache.topics:
            if topic.closed != (topic.name in closed):
                with suppress(NotFound):
                    await self._topics.set_closed(topic.name, not topic.closed)
                self._stream_cache.invalidate()

    def _outputs(self) -> set[str]:
        """These stay open: a lane that cannot store its outcome settles nothing to trim."""
        outputs: set[str] = set()
        for plan in self._plans.values():
            if isinstance(plan, Lane):
                outputs |= {plan.response_topic, plan.error_topic}
            elif isinstance(plan, Revision):
                outputs.update(plan.publishes)
                outputs.update(each.topic for each in (plan.on_success, plan.on_failure) if each)
        return outputs

    async def _free(self) -> int:
        return (await self._measure()).free
