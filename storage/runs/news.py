"""Tells those who wait on a run that its journal has grown. It may be lost, so they also look."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nats.aio.subscription import Subscription

from fissile.bus import wire
from fissile.bus.bus import Bus
from fissile.storage.runs.journal import Journal, Message

_PREFIX = "fissile.run-news."


class News:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._subscription: Subscription | None = None
        self._subscribing = asyncio.Lock()
        self._listeners: dict[str, list[asyncio.Queue[Message]]] = {}

    def tell(self, journal: Journal) -> None:
        """Of its last message, which comes without its body if that is large."""
        last = journal.last
        self._bus.writer.post(_subject(journal), b"%d %d %d %d %b" % last)

    @asynccontextmanager
    async def listen(self, journal: Journal) -> AsyncIterator[asyncio.Queue[Message]]:
        if self._subscription is None:
            async with self._subscribing:
                # One subscription for all runs, because in a cluster a new one takes time to hold.
                self._subscription = self._subscription or await self._bus.wire.tap(
                    f"{_PREFIX}>", self._heard
                )
        subject = _subject(journal)
        queue: asyncio.Queue[Message] = asyncio.Queue()
        listeners = self._listeners.setdefault(subject, [])
        listeners.append(queue)
        try:
            yield queue
        finally:
            listeners.remove(queue)
            if not listeners:
                del self._listeners[subject]

    def _heard(self, message: wire.Message) -> None:
        for queue in self._listeners.get(message.subject, ()):
            sequence, number, previous, first, body = message.data.split(b" ", 4)
            queue.put_nowait(Message(int(sequence), int(number), int(previous), int(first), body))


def _subject(journal: Journal) -> str:
    return f"{_PREFIX}{journal.namespace}.{journal.name}"
