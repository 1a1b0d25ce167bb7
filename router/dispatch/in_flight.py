"""The events that a router holds for a lane: fetched, kept by heartbeat, and released."""

import asyncio
import hashlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from time import monotonic, time

from fissile.bus.bus import Bus
from fissile.bus.jetstream import SECOND
from fissile.bus.wire import Message, delivery_facts
from fissile.model.cloudevents import identity_if_valid
from fissile.model.envelope import Envelope
from fissile.model.errors import FissileError, NotFound
from fissile.model.plans import Lane, Source
from fissile.router.budget import LANES, Budget, Reservation
from fissile.router.dispatch.delivery import MAIN, NO_ATTEMPTS, REDRIVEN, Delivery
from fissile.router.dispatch.lines import Position
from fissile.router.dispatch.queues import MOST_KEYS, ByKey, Queue, Unordered
from fissile.router.dispatch.takeover import Takeover
from fissile.service.tasks import persist, run_finally
from fissile.storage.lanes.parked import ParkedEvents
from fissile.storage.lanes.pull_consumer import PullBudget, PullConsumer

MOST_BYTES = 32 << 20
# A lane may always hold this much, so that the others cannot shut it out.
_FEW_BYTES = 256 << 10
# A keyed lane also holds this many events that wait for their keys, before it parks any.
MOST_WAITING = 1024
_FEW_KEYS = 128
_MOST_SETTLED_KEPT = 10_000
_HEAD_START = 2.0


class InFlight:
    def __init__(
        self, bus: Bus, lane: Lane, budget: Budget, pulls: PullBudget, on_change: Callable[[], None]
    ) -> None:
        self.by_key = ByKey(lane, monotonic, self._forget) if lane.is_keyed else None
        self.queue: Queue = self.by_key or Unordered()
        # Where a fetched event goes.
        self.admit: Callable[[Delivery], None] = self.queue.add
        self.held: dict[Position, Delivery] = {}
        self.sources = {MAIN: lane.source}
        # How many fetched events a keyed lane has settled.
        self.released = 0
        self.takeover = Takeover(lane.ordered)
        self.cloudevents = lane.cloudevents
        self.on_change = on_change
        self._bus = bus
        self._ordered = lane.ordered
        self._main = PullConsumer(bus, lane.source, pulls, self._receive, on_change)
        self._consumers = [self._main]
        self._id_hash = hashlib.blake2b(lane.source.consumer.encode(), digest_size=16)
        self._bytes = 0
        # How many were parked in the last go, if no fetched event has been settled since.
        self._just_parked = 0
        self._budget = budget
        self._pulls = pulls
        self._reservation = Reservation(budget)
        # For an ordered lane: what it acknowledged lately, which a restarted server may have
        # forgotten. The newer set replaces the older when it is full.
        self._settled: set[Position] = set()
        self._settled_earlier: set[Position] = set()
        # The same for parked events, of any lane: their positions and sequences.
        self._deleted: deque[tuple[Position, int]] = deque(maxlen=_MOST_SETTLED_KEPT)
        # Those that came during a resync, so that earlier ones may still be missing.
        self._unchecked: set[Position] = set()
        self._has_reconnected = False
        self._second_was_repeat = True
        # A server that was killed may have forgotten that it delivered what it stored before this.
        self._connected_at = time()
        self._reconnected_at = -inf
        self._needs_attention = asyncio.Event()

    async def run(self) -> None:
        self._bus.on_reconnect.add(self._reconnected)
        await run_finally(self._attend(), self._close)

    async def _attend(self) -> None:
        while True:
            self._needs_attention.clear()
            for consumer in self._consumers:
                await consumer.open()
            if self._has_reconnected:
                self._has_reconnected = False
                with suppress(FissileError):
                    await self._delete_again()
            with suppress(FissileError):
                await self._look_for_missing()
            if self.takeover.state != "resyncing":
                await self._needs_attention.wait()
            else:
                await asyncio.sleep(0.1)

    async def _close(self) -> None:
        self._bus.on_reconnect.discard(self._reconnected)
        for consumer in self._consumers:
            await consumer.close()

    def add_source(self, source: Source) -> None:
        if REDRIVEN not in self.sources:
            self.sources[REDRIVEN] = source
            self._consumers.append(
                PullConsumer(self._bus, source, self._pulls, self._receive, self.on_change)
            )
            self.resync()
            self._needs_attention.set()

    def fill(self, window: int) -> None:
        """Asks for events until `window` of them are running, being settled or ready to run."""
        if self._bytes > _FEW_BYTES or self._reservation.size:
            self._count_bytes()
            if not self._has_room():
                return
        if self.takeover.state == "active":
            room = window - len(self.held)
            if queue := self.by_key:
                if not self.wants_more_keys(window):
                    return
                # The more that wait for their keys, the more are asked for to find other keys.
                fetched = len(self.held) - queue.loaded
                room = min(max(window, fetched, self._just_parked), window + MOST_WAITING - fetched)
            for consumer in self._consumers:
                consumer.want(room)

    def wants_more_keys(self, window: int) -> bool:
        """With enough keys ready, the lane is simply busy. Keys with parked events do not count."""
        queue = self.by_key
        assert queue
        is_busy = len(queue.ready) - queue.loaded >= max(window, _FEW_KEYS)
        return not is_busy and len(queue.lines) < MOST_KEYS

    def is_full(self, window: int) -> bool:
        """For a keyed lane: it can fetch little or nothing more."""
        assert self.by_key
        fetched = len(self.held) - self.by_key.loaded
        return fetched >= window + MOST_WAITING * 7 // 8 or not self._has_room()

    def hold(self, delivery: Delivery) -> None:
        self.held[delivery.position] = delivery
        self._bytes += len(delivery.envelope.body)

    def _has_room(self) -> bool:
        if self._bytes <= _FEW_BYTES:
            return True
        # Half of the lanes' share, so that the answers to these events find room.
        return self._bytes < MOST_BYTES and self._budget.has_room(0, LANES / 2)

    def _count_bytes(self) -> None:
        self._reservation.resize(self._bytes if self._bytes > _FEW_BYTES else 0)

    def resync(self) -> None:
        """Someone else may have been given events, or some were lost on their way here."""
        if self.takeover.resync():
            self._needs_attention.set()

    def heartbeat(self) -> None:
        self._count_bytes()
        for delivery in self.held.values():
            if delivery.claimed and delivery.reply:
                self._bus.writer.post(delivery.reply, b"+WPI")

    def missed_heartbeats(self) -> None:
        """The server may have given what is held to another router."""
        for delivery in self.held.values():
            delivery.contested = bool(delivery.envelope.ticket)

    def head_start(self, delivery: Delivery) -> float:
        """The seconds that an earlier owner of a run's call gets to finish it after an outage."""
        since = 0.0 if delivery.contested else monotonic() - self._reconnected_at
        return max(_HEAD_START - since, 0.0)

    def settled_elsewhere(self, delivery: Delivery) -> None:
        """If it has not started, it is looked up when its turn comes, and released then."""
        delivery.contested, delivery.attempts = False, None
        if delivery.reply:
            self._bus.writer.post(delivery.reply)

    def acknowledge(self, delivery: Delivery) -> None:
        """If this is lost the event runs again, and its outcome is recognised as a repeat."""
        self._bus.writer.post(delivery.reply)
        self.release(delivery)

    async def acknowledge_confirmed(self, delivery: Delivery) -> bool:
        """False if the event has passed to another router, which will settle it."""
        claimed = delivery.claimed
        if not delivery.parked:
            await self.acknowledge_all([delivery])
            return claimed
        delivery.claimed = False
        if claimed:
            events = ParkedEvents(self._bus, self.sources[delivery.position[0]].consumer)
            await persist(lambda: events.delete(delivery.parked))
            self._note_settled([delivery])
            self._deleted.append((delivery.position, delivery.parked))
        self.release(delivery)
        return claimed

    async def acknowledge_all(self, deliveries: list[Delivery]) -> None:
        """Returns once the server has taken note."""
        await self._confirm(deliveries)
        for delivery in deliveries:
            self.release(delivery)

    async def acknowledge_parked(self, deliveries: list[Delivery]) -> None:
        """For events that are in no line any more."""
        self._just_parked = len(deliveries)
        try:
            await self._confirm(deliveries)
        finally:
            for delivery in deliveries:
                self._forget(delivery)

    async def _confirm(self, deliveries: list[Delivery]) -> None:
        replies: tuple[list[str], list[str]] = [], []
        for delivery in deliveries:
            if delivery.claimed:
                # From here on the server may or may not count it as pending.
                delivery.claimed = False
                replies[delivery.position[0]].append(delivery.reply)
        for of_source in filter(None, replies):
            # Not found: the consumer is gone, or is not back yet and will redeliver the events.
            with suppress(NotFound):
                await persist(partial(self._send_acknowledgements, of_source))
        self._note_settled(deliveries)

    def _note_settled(self, deliveries: list[Delivery]) -> None:
        if self._ordered:
            if len(self._settled) > _MOST_SETTLED_KEPT:
                self._settled_earlier, self._settled = self._settled, set()
            self._settled.update([delivery.position for delivery in deliveries])

    async def _send_acknowledgements(self, replies: list[str]) -> None:
        """A consumer takes them in order, so its answer to the last stands for all."""
        post = self._bus.writer.post
        for reply in replies[:-1]:
            post(reply)
        await self._bus.writer.stored(replies[-1], {}, b"")

    def postpone(self, delivery: Delivery, seconds: float) -> None:
        """An ordered lane keeps the event, and with it the events behind it."""
        delivery.unreserve()
        if not (self.by_key and delivery.line and (self._ordered or delivery.parked)):
            self._bus.writer.post(delivery.reply, b'-NAK {"delay":%d}' % (seconds * SECOND))
            self.release(delivery)
        elif delivery.claimed:
            self.by_key.requeue(delivery, seconds)
            self.on_change()
        else:
            self.release(delivery)

    def requeue(self, delivery: Delivery) -> None:
        delivery.unreserve()
        if delivery.claimed:
            self.queue.requeue(delivery)
            self.on_change()
        else:
            self.release(delivery)

    def release(self, delivery: Delivery) -> None:
        self._forget(delivery)
        if (line := delivery.line) and self.by_key:
            if not delivery.parked:
                self.released, self._just_parked = self.released + 1, 0
            self.by_key.done(line, delivery)
        self.on_change()

    def stand_by(self) -> None:
        """Another router may serve the lane now, so nothing that is held may start."""
        self.takeover.stand_by()
        for delivery in self.queue.empty():
            self._forget(delivery)
        for delivery in self.held.values():
            delivery.claimed = False
        self._count_bytes()

    def nak_all(self) -> None:
        """Lets another router have everything at once, without waiting for the ack timeout."""
        for delivery in self.held.values():
            if delivery.claimed and delivery.reply:
                self._bus.writer.post(delivery.reply, b"-NAK")
            delivery.unreserve()
        self.stand_by()
        self._reservation.release()

    def _forget(self, delivery: Delivery) -> None:
        del self.held[delivery.position]
        self._bytes -= len(delivery.envelope.body)
        if delivery.reservations:
            delivery.unreserve()

    def _receive(self, consumer: PullConsumer, message: Message) -> None:
        times, sequence, number, stored_at = delivery_facts(message.reply)
        position = (MAIN if consumer is self._main else REDRIVEN, sequence)
        takeover = self.takeover
        if self._ordered and consumer is self._main:
            if number != takeover.last_number + 1:
                self.resync()
            takeover.last_number, takeover.last_was_repeat = number, times > 1
        elif self._ordered:
            self._second_was_repeat = times > 1
        if takeover.state == "standby":
            self._bus.writer.post(message.reply, b"-NAK")
        elif self._ordered and (position in self._settled or position in self._settled_earlier):
            self._bus.writer.post(message.reply)
        elif known := self.held.get(position):
            if known.parked:
                self._bus.writer.post(message.reply)
            else:
                known.reply, known.claimed = message.reply, True
        else:
            envelope = Envelope.unpack(
                message.subject, message.headers, message.data, self._bus.signer
            )
            attempts = NO_ATTEMPTS if times == 1 else None
            if envelope.ticket and stored_at < self._connected_at * SECOND:
                attempts = None
            if envelope.first or envelope.redrives:
                envelope.id, attempts = envelope.first_id, None
            if self.cloudevents and not envelope.key:
                # A NATS client stored it, so nothing of ours has read it yet.
                envelope.key = identity_if_valid(envelope).key
            invocation = envelope.invocation
            if not invocation:
                id_hash = self._id_hash.copy()
                id_hash.update(b"%d.%d" % (sequence, stored_at))
                invocation = id_hash.hexdigest()
            stored = stored_at / SECOND
            self.held[position] = delivery = Delivery(
                position,
                message.reply,
                envelope,
                invocation,
                envelope.due or stored,
                stored,
                attempts,
                envelope.blob != "",
            )
            if envelope.ticket:
                delivery.contested = times > 1
            self._bytes += len(message.data)
            if takeover.state == "resyncing":
                self._unchecked.add(position)
            self.admit(delivery)
        self.on_change()

    def _reconnected(self) -> None:
        self._connected_at, self._reconnected_at = time(), monotonic()
        self.missed_heartbeats()
        self.heartbeat()
        self.resync()
        for consumer in self._consumers:
            consumer.restart()
        if self._deleted:
            self._has_reconnected = True
            self._needs_attention.set()

    async def _delete_again(self) -> None:
        """An old server that is killed forgets its last deletions. Those events would run again."""
        for number, source in list(self.sources.items()):
            origins = {sequence: at[1] for at, sequence in self._deleted if at[0] == number}
            await persist(partial(ParkedEvents(self._bus, source.consumer).delete_all, origins))

    async def _look_for_missing(self) -> None:
        """One look at whether every event that the server counts as unacknowledged is here."""
        takeover = self.takeover
        if takeover.state != "resyncing":
            return
        epoch = takeover.epoch
        for second in self._consumers[1:]:
            with suppress(NotFound):
                missing, _ = await self._count_missing(REDRIVEN)
                if missing > 0:
                    second.want(missing if self._second_was_repeat else 1)
                    return
        if wanted := takeover.on_count(epoch, *await self._count_missing(MAIN)):
            self._main.want(wanted)
        else:
            if self.takeover.state == "active":
                self._unchecked.clear()
            self.on_change()

    async def _count_missing(self, number: int) -> tuple[int, int]:
        """Also the consumer's number for its last delivery."""
        source = self.sources[number]
        unchecked = [position for position in self._unchecked if position[0] == number]
        info = await self._bus.jetstream.call(f"CONSUMER.INFO.{source.stream}.{source.consumer}")
        newest = (number, info["delivered"]["stream_seq"])
        if forgotten := [self.held[at] for at in unchecked if at > newest and at in self.held]:
            self._drop(forgotten)
            return 1, 0
        here = sum(
            each.claimed and not each.parked and (number, 0) < position <= newest
            for position, each in self.held.items()
        )
        return info["num_ack_pending"] - here, info["delivered"]["consumer_seq"]

    def _drop(self, deliveries: list[Delivery]) -> None:
        """A killed server forgot that it sent these. It sends them again, after earlier ones."""
        assert self.by_key
        for delivery in deliveries:
            if line := delivery.line:
                self.by_key.remove(line, [delivery])
                self.by_key.review(line)
                self._forget(delivery)
