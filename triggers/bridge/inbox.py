"""Stores a broker's records for their lane, in the order in which they came."""

import asyncio
import hashlib
from functools import partial

from fissile.bus.bus import Bus
from fissile.bus.writer import Receipt
from fissile.model.envelope import Envelope
from fissile.model.errors import FissileError, Full, Unavailable
from fissile.model.plans import Outbox
from fissile.service.tasks import persist
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.bridges import MAX_EVENTS

BATCH = 500
_AFTER = "Nats-Expected-Last-Msg-Id"
_POLL_INTERVAL = 0.1


class Inbox:
    def __init__(self, bus: Bus, address: Outbox, ordered: bool) -> None:
        self._bus = bus
        self._address = address
        self._ordered = ordered
        self._replicas = 0
        self._envelopes = EnvelopeStore(bus)
        self._id_hash = hashlib.blake2b(address.stream.encode(), digest_size=16)
        # At least this many more fit.
        self._room = self._bytes_left = 0

    async def room(self) -> int:
        """How many to take from the broker now."""
        if self._room < BATCH or self._bytes_left <= 0:
            stream = await persist(lambda: self._bus.jetstream.stream(self._address.stream))
            self._room = MAX_EVENTS - stream["state"]["messages"]
            # The last quarter is for what is on its way, which should not wait unacknowledged.
            self._bytes_left = stream["config"]["max_bytes"] * 3 // 4 - stream["state"]["bytes"]
        return max(min(self._room, BATCH), 0) if self._bytes_left > 0 else 0

    async def store(self, envelopes: list[Envelope]) -> None:
        """Waits out a full stream and an outage of the bus."""
        for envelope in envelopes:
            # So a record that comes again after the duplicate window is still known by its id.
            id_hash = self._id_hash.copy()
            id_hash.update(envelope.id.encode())
            envelope.invocation = id_hash.hexdigest()
        self._room -= len(envelopes)
        self._bytes_left -= sum(len(envelope.body) for envelope in envelopes)
        while envelopes:
            try:
                envelopes = envelopes[await self._store_some(envelopes) :]
            except (Full, Unavailable):
                await asyncio.sleep(_POLL_INTERVAL)

    async def _store_some(self, envelopes: list[Envelope]) -> int:
        """How many, from the first, are stored. Raises if none is."""
        largest = self._envelopes.largest_inline
        count = next((n for n, each in enumerate(envelopes) if len(each.body) > largest), None)
        if count == 0:
            await self._envelopes.send(self._address.stream, self._address.subject, envelopes[0])
            return 1
        run = envelopes[:count]
        if not self._replicas:
            stream = await self._bus.jetstream.stream(self._address.stream)
            self._replicas = stream["config"]["num_replicas"]
        # They are sent without waiting, and none may get in past an earlier one of its key. A
        # replicated stream takes an unmet `_AFTER` for a write error, and stops for good.
        chained = self._ordered and self._replicas == 1
        if self._ordered and not chained:
            run = _one_per_key(run)
        failures: dict[int, FissileError] = {}
        waiting = len(run)
        answered = asyncio.Event()

        def note(index: int, result: Receipt | FissileError) -> None:
            nonlocal waiting
            if isinstance(result, FissileError):
                failures[index] = result
            waiting -= 1
            if not waiting:
                answered.set()

        subject, signer, writer = self._address.subject, self._bus.signer, self._bus.writer
        for index, envelope in enumerate(run):
            headers = envelope.pack(subject, signer)
            if index and chained:
                headers[_AFTER] = run[index - 1].id
            writer.store(subject, headers, envelope.body, partial(note, index))
        await answered.wait()
        if 0 in failures:
            raise failures[0]
        return min(failures, default=len(run))


def _one_per_key(envelopes: list[Envelope]) -> list[Envelope]:
    """The first ones, up to where a partition or key comes again."""
    keys = set()
    for index, envelope in enumerate(envelopes):
        keys.add(envelope.order or envelope.key)
        if len(keys) <= index:
            return envelopes[:index]
    return envelopes
