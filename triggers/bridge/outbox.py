"""Sends an outbox's events on, in order, and removes each only after it has arrived."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

from fissile.bus.bus import Bus
from fissile.bus.reader import Stored
from fissile.model.envelope import Envelope
from fissile.model.plans import Outbox
from fissile.service.tasks import persist, together
from fissile.storage.envelope_store import EnvelopeStore

Send = Callable[[list[Envelope]], Awaitable[None]]

_BATCH = 1000
_BATCH_BYTES = 4 << 20
# One that a broker may refuse for its size goes alone, so that none behind it overtakes it.
_LARGE = 32 << 10
# Removal has a fixed cost, so under load it covers several batches.
_REMOVE_EVERY = 0.1


class Sender:
    """It outlives connections to the broker, and knows how far the last one came."""

    def __init__(self, bus: Bus, address: Outbox) -> None:
        self._bus = bus
        self._address = address
        self._envelopes = EnvelopeStore(bus)
        self._sent = 0
        # Up to here they go one by one: a batch that keeps failing would keep repeating its start.
        self._send_singly_until = 0
        self._moved = asyncio.Event()

    async def run(self, send: Send, working: Callable[[], None]) -> None:
        """Calls `working` when an event has arrived, or none is waiting."""
        waiting = _Waiting()
        self._moved.set()
        await together(
            {
                "bridge.outbox.read": self._read(waiting, working),
                "bridge.outbox.send": self._send(waiting, send, working),
                "bridge.outbox.remove": self._remove(),
            }
        )

    async def _read(self, waiting: "_Waiting", working: Callable[[], None]) -> None:
        address, last = self._address, self._sent
        async with aclosing(
            self._bus.reader.follow(address.stream, address.subject, last + 1)
        ) as found:
            async for stored in found:
                if stored is None:
                    if last == self._sent:
                        working()
                    continue
                last = stored.sequence
                waiting.events.append(stored)
                waiting.size += len(stored.data)
                waiting.filled.set()
                while len(waiting.events) >= _BATCH or waiting.size >= _BATCH_BYTES:
                    waiting.drained.clear()
                    await waiting.drained.wait()

    async def _send(self, waiting: "_Waiting", send: Send, working: Callable[[], None]) -> None:
        while True:
            while not waiting.events:
                waiting.filled.clear()
                await waiting.filled.wait()
            batch, last = self._take(waiting)
            if batch[0].blob:
                batch[0].body = await persist(partial(self._envelopes.body, batch[0]))
            try:
                await send(batch)
            except Exception:
                self._send_singly_until = max(self._send_singly_until, last)
                raise
            self._sent = last
            self._moved.set()
            working()

    def _take(self, waiting: "_Waiting") -> tuple[list[Envelope], int]:
        batch: list[Envelope] = []
        last = 0
        while waiting.events:
            stored = waiting.events[0]
            envelope = self._envelopes.unpack(stored)
            alone = (
                envelope.blob
                or len(stored.data) > _LARGE
                or stored.sequence <= self._send_singly_until
            )
            if alone and batch:
                break
            waiting.events.popleft()
            waiting.size -= len(stored.data)
            batch.append(envelope)
            last = stored.sequence
            if alone:
                break
        waiting.drained.set()
        return batch, last

    async def _remove(self) -> None:
        while True:
            await self._moved.wait()
            self._moved.clear()
            if self._sent:
                await persist(self._remove_sent)
            await asyncio.sleep(_REMOVE_EVERY)

    async def _remove_sent(self) -> None:
        jetstream, stream, last = self._bus.jetstream, self._address.stream, self._sent
        # An old server empties the stream for a purge below 2 or past the end.
        if last > max((await jetstream.stream(stream))["state"]["first_seq"], 1):
            await jetstream.call(f"STREAM.PURGE.{stream}", {"seq": last})
        await jetstream.delete_message(stream, last)


class _Waiting:
    def __init__(self) -> None:
        self.events: deque[Stored] = deque()
        self.size = 0
        self.filled = asyncio.Event()
        self.drained = asyncio.Event()
