"""Debouncing: each key's last event waits in the store of due times, and replaces the one before.

When it is due, it comes back through the lane's second source.
"""

import asyncio
import time
from contextlib import suppress

from fissile.bus.bus import Bus
from fissile.model.errors import NotFound
from fissile.model.plans import Lane
from fissile.router.budget import Budget
from fissile.router.dispatch.delivery import Delivery
from fissile.router.dispatch.flow_control import line_key
from fissile.router.dispatch.in_flight import InFlight
from fissile.router.dispatch.outcomes import Outcomes
from fissile.router.dispatch.settler import Settler
from fissile.service.tasks import persist
from fissile.storage.lanes.consumers import DEBOUNCED
from fissile.storage.schedule import Item, Key, Schedule


class Debouncer:
    def __init__(
        self, bus: Bus, in_flight: InFlight, settler: Settler, outcomes: Outcomes, budget: Budget
    ) -> None:
        self._schedule = Schedule(bus)
        self._in_flight = in_flight
        self._settler = settler
        self._outcomes = outcomes
        self._budget = budget
        # By key, while a task works for it: the events that have come since it last looked.
        self._arrived: dict[str, list[Delivery]] = {}

    @property
    def _lane(self) -> Lane:
        return self._settler.lane

    def add(self, delivery: Delivery, quiet: float) -> None:
        key = line_key(self._lane, delivery.envelope)
        if key not in self._arrived:
            self._arrived[key] = []
            self._settler.start(None, self._serve(key, quiet))
        self._arrived[key].append(delivery)

    async def _serve(self, key: str, quiet: float) -> None:
        events: list[Delivery] = []
        try:
            while events := self._arrived[key]:
                self._arrived[key] = []
                await self._debounce(key, quiet, events)
        except Exception:
            for delivery in (*events, *self._arrived[key]):
                self._settler.try_later(delivery)
            raise
        finally:
            del self._arrived[key]

    async def _debounce(self, key: str, quiet: float, arrived: list[Delivery]) -> None:
        events = [it for it in arrived if it.claimed]
        for delivery in arrived:
            if not delivery.claimed:
                self._in_flight.release(delivery)
        if not events:
            return
        place = Key(DEBOUNCED, self._lane.id, key)
        item = await persist(lambda: self._schedule.get(place))
        last = max(events, key=_arrival)
        earlier = Delivery.from_parked((0, 0), item.envelope, 0) if item else None
        # After a takeover, an event may come again when it or a later one is already there.
        if earlier and _arrival(earlier) >= _arrival(last):
            last = earlier
        else:
            if item and earlier:
                await self._replace(item, earlier, last)
            await self._settler.retry_store(lambda: self._put(place, quiet, last))
        await self._supersede([it for it in events if it.invocation != last.invocation], last)
        await self._in_flight.acknowledge_all(events)

    async def _replace(self, item: Item, earlier: Delivery, later: Delivery) -> None:
        if await persist(lambda: self._withdraw(item)):
            await self._supersede([earlier], later)

    async def _withdraw(self, item: Item) -> bool:
        """False if it was due first, and runs. A claim must follow a fresh look at its item."""
        fresh = await self._schedule.at(item.sequence)
        return (
            fresh is not None and (await self._schedule.claim(fresh, "cancel")).intent == "cancel"
        )

    async def _supersede(self, events: list[Delivery], by: Delivery) -> None:
        lane, outcomes = self._lane, self._outcomes
        if lane.kind == "async":
            await self._settler.retry_store(
                lambda: asyncio.gather(*(outcomes.store_superseded(it) for it in events))
            )
        for delivery in events:
            outcomes.recorder.superseded(lane, delivery.facts(lane), by.invocation)

    async def _put(self, place: Key, quiet: float, delivery: Delivery) -> None:
        source = await self._outcomes.second_source(self._lane)
        await self._outcomes.note_moved([delivery], self._lane)
        event = delivery.moved(delivery.envelope.body)
        try:
            if delivery.unloaded:
                await delivery.reserve(self._budget, "body").grow(delivery.envelope.size)
                event.blob = delivery.envelope.blob
                with suppress(NotFound):
                    event = delivery.moved(await self._outcomes.body(delivery))
            event.id = f"{delivery.run}.debounced"
            event.due = max(time.time(), delivery.due) + quiet
            if event.delay:
                event.delay += event.due - delivery.due
            await self._schedule.put(place, event.due, source.stream, source.subject, event)
        finally:
            delivery.unreserve()


def _arrival(delivery: Delivery) -> tuple[float, int]:
    sequence, accepted = delivery.first
    return accepted, sequence
