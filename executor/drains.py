"""Asks the routers, for many instances at once, when they have no call left in them."""

import asyncio
from contextlib import suppress

from fissile.bus.bus import Bus
from fissile.bus.events.instances import InstanceDraining
from fissile.model.errors import FissileError
from fissile.service.backoff import Backoff

_ANSWER_TIMEOUT = 1.0


class Drains:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._pending: dict[str, asyncio.Future[bool]] = {}
        self._added = asyncio.Event()

    async def finish(self, instance: str) -> bool:
        """Wait until no router names the instance as busy. False if some router was silent."""
        self._pending[instance] = asyncio.get_running_loop().create_future()
        self._added.set()
        try:
            return await self._pending[instance]
        finally:
            del self._pending[instance]

    async def run(self) -> None:
        backoff = Backoff(0.005, 0.25)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(backoff.next() if self._pending else None):
                    await self._added.wait()
            if self._added.is_set():
                backoff.reset()
            self._added.clear()
            if self._pending and self._bus.connection.is_connected:
                with suppress(FissileError):
                    await self._ask(dict(self._pending))

    async def _ask(self, asked: dict[str, asyncio.Future[bool]]) -> None:
        question = InstanceDraining(instances=tuple(asked))
        answers = await self._bus.ask(question, "router", timeout=_ANSWER_TIMEOUT)
        busy = {instance for answer in answers.given for instance in answer.instances}
        for instance, outcome in asked.items():
            if instance not in busy and not outcome.done():
                outcome.set_result(not answers.silent)
