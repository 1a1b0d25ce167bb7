"""Keeps consumers equal to the planned lanes, and retires the async lanes of deleted functions."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.components.janitor.grace import GracePeriod
from fissile.model.errors import NotFound
from fissile.model.plans import Lane, Parking, Plan, Redrive, Source, parking_key
from fissile.model.resources.function import Function
from fissile.storage.lanes import parked
from fissile.storage.lanes.calls import Calls
from fissile.storage.lanes.consumers import CONSUMER_PREFIX, ConsumerDamaged, Lanes, state_file
from fissile.storage.topics import STREAM_PREFIX

log = logging.getLogger(__name__)

_OWN_STREAMS = (layout.WORK, layout.TICKS, layout.WATCHES)


class LaneReconciler:
    def __init__(
        self, bus: Bus, plans: Mapping[str, Plan], grace: float, bus_dir: Path | None = None
    ) -> None:
        self._bus = bus
        self._bus_dir = bus_dir
        self._jetstream = bus.jetstream
        self._plans = plans
        self._lanes = Lanes(bus)
        self._calls = Calls(bus)
        self._orphans: GracePeriod[tuple[str, str]] = GracePeriod(grace)
        self._unused: GracePeriod[str] = GracePeriod(grace)
        self._unpaired: GracePeriod[str] = GracePeriod(grace)
        self._retired: list[Lane] = []
        # By stream: how it looked when its consumers were last found to be the planned ones.
        self._in_order: dict[str, object] = {}

    def resync(self) -> None:
        """Equal counts can hide one missing consumer behind one orphan."""
        self._in_order.clear()

    async def sweep(self, streams: Mapping[str, Json]) -> None:
        planned: dict[str, dict[str, Lane | Redrive]] = defaultdict(dict)
        for plan in self._plans.values():
            if isinstance(plan, Lane | Redrive):
                planned[plan.source.stream][plan.source.consumer] = plan
        orphans = []
        for name, stream in streams.items():
            if name.startswith(STREAM_PREFIX) or name in planned or name in _OWN_STREAMS:
                with suppress(NotFound):
                    orphans += [(name, each) for each in await self._compare(stream, planned[name])]
        await self._delete_orphans(self._orphans.overdue(orphans))
        await self._tidy_parking(streams, {name for it in planned.values() for name in it})
        await self._retire_async_lanes()

    async def _compare(self, stream: Json, planned: Mapping[str, Lane | Redrive]) -> set[str]:
        """Makes the missing consumers, and returns the orphans."""
        name, count = stream["config"]["name"], stream["state"]["consumer_count"]
        look = (stream["created"], count, set(planned))
        if self._in_order.get(name) == look or not (count or planned):
            return set()
        present = await self._consumer_names(name)
        if present == planned.keys() and count == len(present):
            self._in_order[name] = look
        for consumer in planned.keys() - present:
            plan = planned[consumer]
            if await self._bus.plans.get(plan.key, type(plan)) == plan:
                log.warning("the consumer of %s was missing; making it again", plan.key)
                try:
                    await self._rebuild(plan.source)
                except ConsumerDamaged as error:
                    log.warning("%s: %s", plan.key, error)
        return present - planned.keys()

    async def _rebuild(self, source: Source) -> None:
        try:
            await self._lanes.ensure_consumer(source)
        except ConsumerDamaged:
            if self._bus_dir is None:
                raise
            log.warning("the state of %s is damaged; delivering its events again", source.consumer)
            found = self._bus_dir.glob(f"jetstream/*/{state_file(source)}")
            for path in await asyncio.to_thread(list, found):
                await asyncio.to_thread(path.unlink, missing_ok=True)
            await self._lanes.ensure_consumer(source)

    async def _consumer_names(self, stream: str) -> set[str]:
        names: list[str] = []
        while True:
            page = await self._jetstream.call(f"CONSUMER.NAMES.{stream}", {"offset": len(names)})
            names += page["consumers"] or ()
            if not page["consumers"] or len(names) >= page["total"]:
                return {name for name in names if name.startswith(CONSUMER_PREFIX)}

    async def _delete_orphans(self, orphans: list[tuple[str, str]]) -> None:
        if not orphans:
            return
        sources = (await self._planned_consumers()).values()
        for stream, consumer in set(orphans) - {(each.stream, each.consumer) for each in sources}:
            with suppress(NotFound):
                await self._jetstream.call(f"CONSUMER.DELETE.{stream}.{consumer}")

    async def _tidy_parking(self, streams: Mapping[str, Json], consumers: set[str]) -> None:
        """Removes parked events whose consumer is gone, and a plan whose stream is."""
        prefix = parked.STREAM_PREFIX
        stored = {name.removeprefix(prefix) for name in streams if name.startswith(prefix)}
        planned = {plan.consumer for plan in self._plans.values() if isinstance(plan, Parking)}
        for consumer in self._unpaired.overdue((stored - consumers) | (planned - stored)):
            events = parked.ParkedEvents(self._bus, consumer)
            request = {"subject": events.subject(None)}
            if consumer not in await self._planned_consumers():
                await events.remove()
            elif not (await self._jetstream.call("STREAM.NAMES", request))["streams"]:
                await self._bus.plans.delete(parking_key(consumer))

    async def _planned_consumers(self) -> dict[str, Source]:
        """As they are stored now."""
        lanes = await self._bus.plans.load("lanes.>", Lane)
        redrives = await self._bus.plans.load("redrives.>", Redrive)
        plans: list[Lane | Redrive] = [*lanes.values(), *redrives.values()]
        return {plan.source.consumer: plan.source for plan in plans}

    async def _retire_async_lanes(self) -> None:
        # A router may have stored a call just as the lane went.
        while self._retired:
            if await self._calls.wait_in(self._retired[-1]):
                await self._lanes.declare(self._retired[-1])
            self._retired.pop()
        orphans = {
            plan.key: plan
            for plan in self._plans.values()
            if isinstance(plan, Lane)
            and plan.kind == "async"
            and plan.target.key not in self._plans
        }
        for key in self._unused.overdue(orphans):
            lane = orphans[key]
            function = Function.key_for(lane.namespace, lane.trigger)
            pinned = lane.target.alias or lane.target.version
            exists = not pinned and await self._bus.resources.get(function, Function)
            if exists or await self._calls.wait_in(lane):
                continue
            # `Lanes.remove` would drop such a call. The consumer goes later, as an orphan.
            self._retired.append(lane)
            await self._bus.plans.delete(key)
