"""Keeps one key's backlog from holding up the others, at a fixed cost in memory.

When a lane holds all that it may and moves slowly, the waiting events are copied to a stream with
a subject for each key, and acknowledged. They are read back, a few at a time, in their key's turn.

- An event is acknowledged only once its copy is stored, so a kill leaves one or both. Both have the
  same position, and become one again when the copy is read or the event is to be parked.
- A key's copies are stored oldest first. An event that is older than the last copy stays in memory.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from fissile.bus.bus import Bus
from fissile.bus.writer import Receipt
from fissile.model.errors import FissileError, NotFound
from fissile.model.plans import Lane
from fissile.router.budget import Budget
from fissile.router.dispatch.delivery import MAIN, NO_ATTEMPTS, Delivery, Line
from fissile.router.dispatch.in_flight import InFlight
from fissile.router.dispatch.outcomes import Outcomes
from fissile.router.dispatch.queues import MOST_READ_AHEAD, ByKey
from fissile.service.tasks import persist
from fissile.storage.lanes.attempts import Attempts
from fissile.storage.lanes.parked import Parked, ParkedEvents

log = logging.getLogger(__name__)

# Parking costs more than it saves while a full lane settles this many fetched events a second.
FAST = 1000
_MEASURE_FOR = 0.25
_LONG_LINE = 8
_MOST_LOADING = 16
_READ_AHEAD = 32
# More answers at once could exceed what nats-server lets wait for one client.
_MOST_READS = 24
# A larger body is dropped again, and read when its event starts.
_LARGEST_KEPT = 16 << 10
_AFTER_FAILURE = 1.0
# Seconds for which an unordered lane gives back an event that it cannot park.
_GIVE_BACK_FOR = 5.0
_RELIST_EVERY = 60.0


@dataclass(slots=True)
class _Store:
    events: ParkedEvents
    # The stream's last sequence when this router took over.
    inherited: int
    # An event from below this is not parked, because its topic may be trimmed up to here.
    floor: int
    is_open: bool = False


class Parker:
    def __init__(
        self,
        bus: Bus,
        lane: Lane,
        in_flight: InFlight,
        queue: ByKey,
        outcomes: Outcomes,
        budget: Budget,
        *,
        owns_lane: Callable[[], bool],
        wake_in: Callable[[float], None],
    ) -> None:
        self.lane = lane
        # Why events cannot be parked or read, while that is so.
        self.problem = ""
        self._bus = bus
        self._in_flight = in_flight
        self._queue = queue
        self._outcomes = outcomes
        self._budget = budget
        self._owns_lane = owns_lane
        self._wake_in = wake_in
        self._tasks: set[asyncio.Task[None]] = set()
        # By source, once its parked keys are known.
        self._stores: dict[int, _Store] = {}
        self._writer = os.urandom(6).hex()
        self._reading = asyncio.Semaphore(_MOST_READS)
        self._listing = self._parking = False
        self._loading = 0
        self._listed_at = self._retry_at = 0.0
        # While the lane is full: when that was last seen, and its speed since a moment.
        self._full_at = self._measured_at = 0.0
        self._measured = 0
        self._is_slow = False

    def reset(self) -> None:
        """Another router may serve the lane now."""
        for task in self._tasks:
            task.cancel()
        self._stores, self._writer = {}, os.urandom(6).hex()
        self._listing = self._parking = False
        self._loading = 0

    def knows_keys(self) -> bool:
        """Until it does, any event may have an older one that is parked."""
        if len(self._stores) == len(self._in_flight.sources):
            return True
        if not self._listing and monotonic() >= self._retry_at:
            self._listing = True
            self._start(self._list())
        return False

    def advance(self, window: int, now: float) -> None:
        queue, in_flight = self._queue, self._in_flight
        if self._parking:
            self._full_at = now
        elif not (in_flight.is_full(window) and in_flight.wants_more_keys(window)):
            self.problem = self.problem if now < self._retry_at + _AFTER_FAILURE else ""
        elif self.lane.parks and self._is_held_up(now):
            if now >= self._retry_at:
                self._park_waiting()
            if now < self._retry_at:
                self._wake_in(self._retry_at - now)
        most_loaded = MOST_READ_AHEAD + 2 * window
        while queue.to_load and self._loading < _MOST_LOADING and queue.loaded < most_loaded:
            line = queue.to_load.popitem(last=False)[0]
            line.busy = True
            self._loading += 1
            self._start(self._load(line))

    def tidy(self, now: float) -> None:
        """For a lane that has a stream of parked events. It is called about once a second."""
        is_needed = self.lane.orders_or_limits_keys
        if is_needed and now < self._listed_at + _RELIST_EVERY:
            return
        self._listed_at = now
        lines = self._queue.lines.values()
        if self._stores and not self._tasks and not any(line.cursors for line in lines):
            self._start(self._look_for_strays(remove=not is_needed))

    def _is_held_up(self, now: float) -> bool:
        if now - self._full_at > 4 * _MEASURE_FOR:
            self._is_slow, self._measured_at, self._measured = False, now, self._in_flight.released
        elif (seconds := now - self._measured_at) >= _MEASURE_FOR:
            self._is_slow = self._in_flight.released - self._measured < FAST * seconds
            self._measured_at, self._measured = now, self._in_flight.released
        self._full_at = now
        if not self._is_slow:
            self._wake_in(self._measured_at + _MEASURE_FOR - now)
        return self._is_slow

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, name=f"lane.{self.lane.trigger}.parking")
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._failed(error)
        self._in_flight.on_change()

    def _failed(self, error: BaseException) -> None:
        if not isinstance(error, FissileError):
            log.error("could not park events of %s", self.lane.key, exc_info=error)
        self.problem = str(error) if isinstance(error, FissileError) else "see the router's log"
        self._retry_at = monotonic() + _AFTER_FAILURE
        asyncio.get_running_loop().call_later(_AFTER_FAILURE + 0.01, self._in_flight.on_change)

    # What is parked

    async def _list(self) -> None:
        try:
            for number, source in list(self._in_flight.sources.items()):
                if number not in self._stores:
                    events = ParkedEvents(self._bus, source.consumer)
                    keys, last = await persist(events.keys)
                    newest = await persist(partial(events.last, None)) if keys else None
                    self._stores[number] = _Store(events, last, newest.floor if newest else 0)
                    for key in keys:
                        self._queue.note_parked(key, number)
        except Exception as error:
            self._failed(error)
        self._listing, self._listed_at = False, monotonic()

    async def _look_for_strays(self, remove: bool) -> None:
        """A router that was frozen may store copies long after it has lost the lane."""
        for number, store in list(self._stores.items()):
            keys, _ = await store.events.keys()
            for key in keys:
                self._queue.note_parked(key, number)
            if remove and not keys:
                await store.events.remove()

    def _is_stray(self, store: _Store, event: Parked) -> bool:
        """Its writer had lost the lane, and so never acknowledged the event itself."""
        return event.writer != self._writer and event.sequence > store.inherited

    # Reading

    async def _load(self, line: Line) -> None:
        try:
            # Redriven events come first.
            source = min(number for number, it in line.cursors.items() if it.has_more)
            await self._read(line, source)
        except Exception as error:
            self._failed(error)
            await asyncio.sleep(_AFTER_FAILURE)
        self._loading -= 1
        line.busy = False
        self._queue.review(line)

    async def _read(self, line: Line, source: int) -> None:
        cursor, store = line.cursors[source], self._stores[source]
        is_brisk = line.interval < 0.1 and self._queue.loaded < MOST_READ_AHEAD
        wanted = _READ_AHEAD if is_brisk else 1
        while wanted > 0 and cursor.has_more:
            # A busy key's events lie side by side, so the next few can be asked for at once.
            starts = range(cursor.start, cursor.start + min(cursor.stride, wanted))
            found = await asyncio.gather(*(self._next(store, line.key, it) for it in starts))
            events = list({event.sequence: event for event in found if event}.values())
            small = sum(len(event.envelope.body) <= _LARGEST_KEPT for event in events)
            cursor.stride = min(2 * small, _READ_AHEAD) if small == len(starts) else 1
            deliveries = await asyncio.gather(*(self._delivery(source, it) for it in events))
            for event, delivery in zip(events, deliveries, strict=True):
                if not await self._take_in(line, store, event, delivery):
                    return
                cursor.start = event.sequence + 1
            cursor.has_more = found[-1] is not None
            wanted -= len(events)
            self._queue.review(line)
            self._in_flight.on_change()

    async def _next(self, store: _Store, key: str, start: int) -> Parked | None:
        async with self._reading:
            return await persist(lambda: store.events.next(key, start))

    async def _delivery(self, source: int, event: Parked) -> Delivery:
        delivery = Delivery.from_parked((source, event.origin), event.envelope, event.sequence)
        if len(delivery.envelope.body) > _LARGEST_KEPT:
            delivery.drop_body(self._stores[source].events.stream)
        if delivery.envelope.ticket:
            # It is looked up in its turn, when its run is asked too.
            return delivery
        attempts = await persist(lambda: self._bus.attempts.get(delivery.run, Attempts))
        delivery.attempts = attempts or NO_ATTEMPTS
        return delivery

    async def _take_in(self, line: Line, store: _Store, event: Parked, delivery: Delivery) -> bool:
        """False if it must be read again."""
        if self._is_stray(store, event):
            await persist(lambda: store.events.delete(event.sequence))
            return True
        if (twin := self._in_flight.held.get(delivery.position)) is None:
            self._in_flight.hold(delivery)
            self._queue.add_parked(line, delivery)
        elif twin.claimed and twin.parked != event.sequence:
            await persist(lambda: store.events.delete(event.sequence))
        else:
            # It is on its way out, or runs since before a takeover. Its end decides.
            await asyncio.sleep(0.05)
            return False
        cursor = line.cursors[delivery.position[0]]
        cursor.read_to = max(cursor.read_to, delivery.position)
        return True

    # Parking

    def _park_waiting(self) -> None:
        queue, held = self._queue, self._in_flight.held.values()
        groups: dict[tuple[Line, int], list[Delivery]] = {}
        unparkable: list[Delivery] = []
        for line in {it.line for it in held if it.line and not it.line.busy}:
            # A lane that is full of short lines which move is simply busy.
            is_moving = max(line.retry_at, line.next_start) <= monotonic() and not line.cursors
            if is_moving and len(line.waiting) < _LONG_LINE:
                continue
            waiting = sorted(entry for entry in line.waiting if not entry[1].parked)
            # An event that is about to start stays.
            is_starting = line in queue.ready and not line.waiting[0][1].parked
            for position, delivery in waiting[is_starting:]:
                cursor = line.cursors.get(position[0])
                if position[1] < self._stores[position[0]].floor:
                    delivery.parkable = False
                if not delivery.parkable:
                    unparkable.append(delivery)
                elif cursor is None or position > cursor.read_to:
                    groups.setdefault((line, position[0]), []).append(delivery)
        if not self.lane.ordered:
            self._give_back(unparkable)
        if not groups:
            if not self._loading:
                self._retry_at = monotonic() + _MEASURE_FOR
            return
        if refusal := self._outcomes.disk_pressure():
            self._failed(refusal)
            return
        if self.lane.topic:
            fetched = (it for it in held if it.position[0] == MAIN and not it.parked)
            store = self._stores[MAIN]
            lowest = min((it.position[1] for it in fetched if it.parkable), default=0)
            store.floor = max(store.floor, lowest)
        for line, source in groups:
            line.busy = True
            queue.note_parked(line.key, source)
        self._parking = True
        self._start(self._park(groups))

    def _give_back(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            line = delivery.line
            assert line
            self._queue.remove(line, [delivery])
            self._queue.review(line)
            self._in_flight.postpone(delivery, _GIVE_BACK_FOR)

    async def _park(self, groups: dict[tuple[Line, int], list[Delivery]]) -> None:
        parked: list[Delivery] = []
        try:
            for source in {source for _, source in groups}:
                if not (store := self._stores[source]).is_open:
                    await store.events.open(self.lane.id)
                    store.is_open = True
            work = (self._store(*place, events, parked) for place, events in groups.items())
            failures = [it for it in await asyncio.gather(*work, return_exceptions=True) if it]
            if failures:
                raise failures[0]
            self.problem = ""
        except Exception as error:
            self._failed(error)
            for store in self._stores.values():
                store.is_open = False
        # The next router takes what was stored after its takeover for strays.
        if parked and self._owns_lane():
            stored = set(parked)
            for (line, _), events in groups.items():
                self._queue.remove(line, [it for it in events if it in stored])
            await self._in_flight.acknowledge_parked(parked)
        for line in {line for line, _ in groups}:
            line.busy = False
            self._queue.review(line)
        self._parking = False

    async def _store(
        self, line: Line, source: int, events: list[Delivery], parked: list[Delivery]
    ) -> None:
        """Adds to `parked` each event that has a copy."""
        store = self._stores[source]
        while (last := await store.events.last(line.key)) and self._is_stray(store, last):
            await store.events.delete(last.sequence)
        older = [it for it in events if last and it.position[1] <= last.origin]
        if last and older:
            copy = await store.events.search(line.key, older[0].position[1], last.sequence)
            for delivery in older:
                origin = delivery.position[1]
                if copy and copy.origin < origin:
                    copy = await store.events.next(line.key, copy.sequence + 1)
                if copy and copy.origin < origin:
                    copy = await store.events.search(line.key, origin, last.sequence)
                if copy and copy.origin == origin and not self._is_stray(store, copy):
                    parked.append(delivery)
                else:
                    delivery.parkable = False
        events = events[len(older) :]
        await self._outcomes.note_moved(events, self.lane)
        subject, run = store.events.subject(line.key), list[Delivery]()
        for delivery in events:
            if delivery.unloaded:
                await self._store_run(store, subject, run, parked)
                await self._store_large(store, subject, delivery)
                parked.append(delivery)
                run = []
            else:
                run.append(delivery)
        await self._store_run(store, subject, run, parked)

    def _store_run(
        self, store: _Store, subject: str, run: list[Delivery], parked: list[Delivery]
    ) -> Awaitable[None]:
        """They are sent without waiting, so one that fails may be left behind in memory."""
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        failures: list[FissileError] = []
        left = len(run) + 1

        def note(delivery: Delivery | None, result: Receipt | FissileError | None) -> None:
            nonlocal left
            left -= 1
            if isinstance(result, FissileError):
                failures.append(result)
            elif delivery:
                parked.append(delivery)
            if not left and not done.done():
                done.set_exception(failures[0]) if failures else done.set_result(None)

        writer, signer = self._bus.writer, self._bus.signer
        for delivery in run:
            copy = delivery.moved(delivery.envelope.body)
            copy.parked = (delivery.position[1], store.floor, self._writer)
            writer.store(subject, copy.pack(subject, signer), copy.body, partial(note, delivery))
        note(None, None)
        return done

    async def _store_large(self, store: _Store, subject: str, delivery: Delivery) -> None:
        """A blob goes with its message, so the copy gets one of its own."""
        envelopes = self._outcomes.envelopes
        try:
            await delivery.reserve(self._budget, "body").grow(delivery.envelope.size)
            copy = delivery.moved(b"")
            # Without a body it still names the blob, and becomes a dead letter in its turn.
            copy.blob = delivery.envelope.blob
            with suppress(NotFound):
                copy = delivery.moved(await self._outcomes.body(delivery))
            copy.parked = (delivery.position[1], store.floor, self._writer)
            await envelopes.send(store.events.stream, subject, copy)
        finally:
            delivery.unreserve()
