"""Lets go of earlier deploys' code once no run needs it. The builder then collects its archive."""

import asyncio
import logging
import time
from collections import defaultdict
from datetime import datetime

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.components.workflows.plans import LazyPlans
from fissile.model.errors import FissileError
from fissile.model.plans import Revision, revision_key
from fissile.storage.runs import Runs
from fissile.storage.runs.pins import pin_of

log = logging.getLogger(__name__)

# A namespace, and a pin in it.
Pin = tuple[str, str]


class PinCollector:
    def __init__(self, bus: Bus, runs: Runs, plans: LazyPlans, grace: float) -> None:
        self._bus = bus
        self._runs = runs
        self._plans = plans
        self._grace = grace
        self._unused_since: dict[Pin, float] = {}
        self._released: dict[Pin, list[Revision]] = {}

    async def run(self) -> None:
        while True:
            self._plans.revised.clear()
            outdated = self._outdated()
            try:
                await self._collect(outdated)
            except FissileError as error:
                log.warning("cannot release the code of finished runs: %s", error)
            if not (outdated or self._released):
                await self._plans.revised.wait()
            await asyncio.sleep(self._grace / 2)

    def _outdated(self) -> dict[Pin, list[Revision]]:
        """Each pin's copies, unless a new run would take that pin."""
        plans, found, current = self._plans.items, defaultdict(list), set()
        for key in self._plans.copies:
            copy = plans[key]
            assert isinstance(copy, Revision)
            pin = (copy.namespace, copy.version)
            found[pin].append(copy)
            original = plans.get(revision_key(copy.namespace, copy.name))
            if isinstance(original, Revision) and pin_of(original) == copy.version:
                current.add(pin)
        return {pin: copies for pin, copies in found.items() if pin not in current}

    async def _collect(self, outdated: dict[Pin, list[Revision]]) -> None:
        for pin, copies in list(self._released.items()):
            # A run on a version, or after a rollback, may have taken the pin just as it went.
            if await self._runs.index.uses(*pin):
                for copy in copies:
                    await self._bus.plans.put(copy.key, copy)
            del self._released[pin]
        now, earlier = time.time(), self._unused_since
        oldest_command = await self._oldest_command()
        self._unused_since = {
            pin: earlier.get(pin, now) for pin in outdated if not await self._runs.index.uses(*pin)
        }
        for pin, since in self._unused_since.items():
            # A run that is not in the index yet has its start in the inbox.
            if now - since >= self._grace and oldest_command > since + self._grace / 2:
                self._released[pin] = outdated[pin]
                for copy in outdated[pin]:
                    await self._bus.plans.delete(copy.key)

    async def _oldest_command(self) -> float:
        state = (await self._bus.jetstream.stream(layout.INBOX))["state"]
        if not state["messages"]:
            return float("inf")
        return datetime.fromisoformat(state["first_ts"]).timestamp()
