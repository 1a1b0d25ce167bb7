"""Saves what a broker's trigger still holds when it goes. The broker counts all of it as done."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.envelope import Envelope
from fissile.model.errors import NotFound
from fissile.model.plans import Lane, Outbox, Redrive, Source, redrive_key
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.consumers import DEBOUNCED
from fissile.storage.lanes.dead_letters import DeadLetter, DeadLetters
from fissile.storage.lanes.parked import ParkedEvents
from fissile.storage.schedule import pattern
from fissile.storage.topics import Topics

log = logging.getLogger(__name__)

# As a stream's largest message, this makes it refuse everything.
SEALED = 1


class OrphanedEvents:
    """Each step may be repeated, and a stream is deleted only once all that it held is stored."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._envelopes = EnvelopeStore(bus)

    async def inbox(self, lane: Lane) -> None:
        """Records that have not run become dead letters, for a later trigger of that name."""
        await self._seal(lane.source.stream)
        letters, count = DeadLetters(self._bus), 0
        async for sequence, envelope in self._pending(lane):
            await letters.store(_letter(lane, sequence, envelope), envelope.body)
            count += 1
        if count:
            log.warning(
                "trigger %s had %d records left; see `fissile fn dlq list`", lane.trigger, count
            )
        await self._delete(lane.source.stream)

    async def outbox(self, address: Outbox, topic: str) -> None:
        """Outcomes that the broker has not taken go to a built-in topic."""
        await self._seal(address.stream)
        topics, count = Topics(self._bus), 0
        async for _, envelope in self._events(address):
            await topics.publish(topic, envelope)
            count += 1
        if count:
            log.warning("%d outcomes never reached their broker, and are in topic %s", count, topic)
        await self._delete(address.stream)

    async def _seal(self, stream: str) -> None:
        """A bridge that cannot store a record leaves it with the broker."""
        with suppress(NotFound):
            await self._bus.jetstream.change_stream(stream, {"max_msg_size": SEALED})

    async def _delete(self, stream: str) -> None:
        with suppress(NotFound):
            await self._bus.jetstream.call(f"STREAM.DELETE.{stream}")

    async def _pending(self, lane: Lane) -> AsyncIterator[tuple[int, Envelope]]:
        """In the order in which events move, so that none is missed on its way."""
        redrive = await self._bus.plans.get(redrive_key(lane.id), Redrive)
        places: list[Source | Outbox] = [lane.source, self._parked(lane.source)]
        if redrive:
            debounced = Outbox(stream=layout.SCHEDULE, subject=pattern(DEBOUNCED, lane.id))
            places += [debounced, redrive.source, self._parked(redrive.source)]
        for place in places:
            async for sequence, envelope in self._events(place):
                yield envelope.first[0] if envelope.first else sequence, envelope

    def _parked(self, source: Source) -> Outbox:
        events = ParkedEvents(self._bus, source.consumer)
        return Outbox(stream=events.stream, subject=events.subject(None))

    async def _events(self, address: Source | Outbox) -> AsyncIterator[tuple[int, Envelope]]:
        """One by one, because a work queue takes no second consumer."""
        selector = {"seq": 1, "next_by_subj": address.subject}
        while stored := await self._envelopes.fetch(address.stream, selector):
            selector["seq"] = stored.sequence + 1
            envelope = self._envelopes.unpack(stored)
            with suppress(NotFound):
                envelope.body = await self._envelopes.body(envelope)
            envelope.blob, envelope.size = "", 0
            yield stored.sequence, envelope


def _letter(lane: Lane, sequence: int, envelope: Envelope) -> DeadLetter:
    return DeadLetter(
        id=envelope.invocation,
        namespace=lane.namespace,
        function=lane.target.name,
        alias=lane.target.alias,
        version=lane.target.version,
        kind=lane.kind,
        trigger=lane.trigger,
        topic=lane.topic,
        sequence=sequence,
        reason="TriggerDeleted",
        message="its trigger was deleted, or stopped reading the broker, before it had an outcome",
        attempts=0,
        died=time.time(),
        redrives=envelope.redrives,
        event_id=envelope.first_id or envelope.id,
        key=envelope.key,
        headers=envelope.headers,
        cause=envelope.cause,
        size=len(envelope.body),
    )
