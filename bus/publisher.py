"""Sends events: a copy to the queue of each recipient, and then one to the public feed."""

import asyncio
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from faststream.nats import NatsBroker
from nats.aio.client import Client

from fissile.bus import layout
from fissile.bus.events.base import Event
from fissile.bus.jetstream import bus_errors
from fissile.model.errors import FissileError, Full, Unavailable
from fissile.model.names import token
from fissile.service.backoff import Backoff
from fissile.service.tasks import happens

log = logging.getLogger(__name__)

KIND = "Fissile-Event"
REPLY = "Fissile-Reply-To"
# On the feed's copy: its recipients have theirs, and leave this one alone.
STORED = "Fissile-Stored"

_BATCH = 256
_RECEIPT_TIMEOUT = 2
# While the bus is down. Beyond this the oldest are dropped.
_MOST_UNSENT = 100_000


def queue_subject(recipient: str, key: str) -> str:
    """A recipient is a role, or a member's id."""
    return f"fissile.queues.{recipient}.{key}"


@dataclass
class _Unsent:
    event: Event
    recipients: list[str]
    reply: str
    # A retry after a lost receipt is stored once. The event's own id may be sent again on purpose.
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    on_feed: bool = False

    @property
    def key(self) -> tuple[str, ...]:
        """One question may be put to several roles at once, each with a reply subject."""
        return self.reply, *self.event.key


class EventPublisher:
    def __init__(self, broker: NatsBroker, connection: Client) -> None:
        self._broker = broker
        self._connection = connection
        self._unsent: dict[tuple[str, ...], _Unsent] = {}
        self._wake = asyncio.Event()
        self._idle = asyncio.Event()

    def send(self, event: Event, recipients: Sequence[str], reply: str = "") -> None:
        """Keeps the event until its recipients' queues have it, or a later one takes its key."""
        if not recipients and not self._connection.is_connected:
            return
        if len(self._unsent) >= _MOST_UNSENT:
            del self._unsent[next(iter(self._unsent))]
        unsent = _Unsent(event, list(recipients), reply)
        self._unsent[unsent.key] = unsent
        self._idle.clear()
        self._wake.set()

    def cancel(self, event: Event, reply: str) -> None:
        self._unsent.pop((reply, *event.key), None)

    async def flush(self, timeout: float) -> None:
        if self._unsent:
            await happens(self._idle, timeout)

    async def run(self) -> None:
        backoff = Backoff(0.02, 0.5)
        while True:
            if not self._unsent:
                self._idle.set()
                self._wake.clear()
                await self._wake.wait()
            elif self._connection.is_connected and await self._send_batch():
                backoff.reset()
            else:
                await backoff.sleep()

    async def _send_batch(self) -> bool:
        batch = list(islice(self._unsent.values(), _BATCH))
        await asyncio.gather(*map(self._publish, batch))
        for unsent in batch:
            if not unsent.recipients and self._unsent.get(unsent.key) is unsent:
                del self._unsent[unsent.key]
        return not any(unsent.recipients for unsent in batch)

    async def _publish(self, unsent: _Unsent) -> None:
        event = unsent.event
        body = event.model_dump_json().encode()
        headers = {"content-type": "application/json"}
        if unsent.recipients:
            await self._store(unsent, body, headers)
            # Where JetStream has failed, recipients take it from the feed meanwhile.
            if not unsent.recipients:
                headers[STORED] = "1"
        if not unsent.on_feed and self._connection.is_connected:
            unsent.on_feed = True
            with suppress(FissileError), bus_errors():
                await self._broker.publish(body, event.feed_subject, headers, unsent.reply)

    async def _store(self, unsent: _Unsent, body: bytes, headers: dict[str, str]) -> None:
        event = unsent.event
        headers = headers | {KIND: event.subject, REPLY: unsent.reply}
        for recipient in list(unsent.recipients):
            try:
                with bus_errors():
                    await self._broker.publish(
                        body,
                        queue_subject(recipient, token(*event.key, size=16)),
                        headers | {"Nats-Msg-Id": f"{unsent.id}.{recipient}"},
                        stream=layout.EVENTS,
                        timeout=_RECEIPT_TIMEOUT,
                    )
            except (Full, Unavailable) as error:
                log.debug("cannot store %s yet: %s", type(event).__name__, error)
                return
            except FissileError as error:
                log.error("cannot store %s: %s", type(event).__name__, error)
            unsent.recipients.remove(recipient)
