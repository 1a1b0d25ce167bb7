"""A copy of the plans that is made once there is a run, so that other installations pay nothing."""

import asyncio

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.kv import WatchCache
from fissile.model.plans import Plan, Revision, decode_plan
from fissile.service.tasks import persist


class LazyPlans:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._cache = WatchCache(bus.plans, ">", decode_plan, self._changed, packed=True)
        self.items = self._cache.items
        self.wanted = asyncio.Event()
        # The keys of the revisions that are kept for runs.
        self.copies: set[str] = set()
        self.revised = asyncio.Event()

    async def run(self) -> None:
        if not await persist(lambda: self._bus.jetstream.last_sequence(layout.INBOX)):
            await self.wanted.wait()
        await self._cache.run()

    def _changed(self, key: str, old: Plan | None, new: Plan | None) -> None:
        if isinstance(new, Revision) and new.copy_of:
            self.copies.add(key)
        else:
            self.copies.discard(key)
        if self.copies and not key.startswith(("lanes.", "routes.")):
            self.revised.set()
