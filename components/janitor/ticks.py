"""Trims timers' settled ticks. Each timer's last tick is its checkpoint, and stays."""

import random
from collections.abc import Mapping
from contextlib import aclosing, suppress

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.subjects import subject_counts
from fissile.components.janitor.grace import GracePeriod
from fissile.model.errors import NotFound
from fissile.model.plans import Lane, Plan, Source
from fissile.storage.lanes.consumers import first_unsettled

# Trimming a timer has a fixed cost, so among many timers each is trimmed less often.
_MOST_TIMERS = 100


class TickTrimmer:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan], grace: float) -> None:
        self._jetstream = bus.jetstream
        self._reader = bus.reader
        self._plans = plans
        self._unread: GracePeriod[str] = GracePeriod(grace)

    async def sweep(self) -> None:
        counts = await subject_counts(self._jetstream, layout.TICKS, ">")
        lanes = (plan for plan in self._plans.values() if isinstance(plan, Lane))
        sources = {lane.source.subject: lane.source for lane in lanes}
        crowded = [sources[name] for name, count in counts.items() if count > 1 and name in sources]
        for source in random.sample(crowded, min(len(crowded), _MOST_TIMERS)):
            with suppress(NotFound):
                await self._trim(source)
        for subject in self._unread.overdue(counts.keys() - sources.keys()):
            await self._jetstream.call(f"STREAM.PURGE.{layout.TICKS}", {"filter": subject})

    async def _trim(self, source: Source) -> None:
        consumer = await self._jetstream.call(f"CONSUMER.INFO.{source.stream}.{source.consumer}")
        owed = first_unsettled(consumer)
        earlier = 0
        # One by one: a purge by subject makes an old server forget what is unacknowledged.
        ticks = self._reader.scan(source.stream, source.subject, headers_only=True)
        async with aclosing(ticks):
            async for tick in ticks:
                if earlier:
                    await self._jetstream.delete_message(source.stream, earlier)
                if tick.sequence >= owed:
                    return
                earlier = tick.sequence
