"""Moves records from a broker's source to the trigger's inbox, and stores its checkpoint."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from fissile.bus.bus import Bus
from fissile.model.plans import Outbox
from fissile.service.tasks import persist, stop
from fissile.storage.lanes.bridges import BridgeStreams, checkpoint_key
from fissile.triggers.bridge.inbox import Inbox
from fissile.triggers.bridge.translation import to_envelope
from fissile.triggers.brokers.checkpoint import Checkpoint
from fissile.triggers.brokers.protocol import Broker, Message, Source, Subscription

_POLL_INTERVAL = 0.1
# How long a batch that is under way may delay closing.
_FINISH_WITHIN = 2.0


class SourceReader:
    """It outlives connections to the broker."""

    def __init__(
        self,
        bus: Bus,
        inbox: Outbox,
        is_paused: Callable[[], bool],
        has_disk: Callable[[], bool],
        on_drop: Callable[[str], None],
    ) -> None:
        self.source: Source | None = None
        self._bus = bus
        self._address = inbox
        self._is_paused = is_paused
        self._has_disk = has_disk
        self._on_drop = on_drop
        self._bucket = BridgeStreams(bus).checkpoints
        self._key = checkpoint_key(inbox)
        self._checkpoint = Checkpoint()
        self._saved = Checkpoint()

    @property
    def drops(self) -> str:
        return self._saved.describe_drops()

    async def load(self) -> None:
        stored = await persist(lambda: self._bucket.get(self._key, Checkpoint))
        self._saved = stored or Checkpoint()
        self._checkpoint = self._saved.model_copy(deep=True)

    async def run(
        self,
        broker: Broker,
        subscription: Subscription,
        connected: Callable[[], None],
        working: Callable[[], None],
    ) -> None:
        inbox = Inbox(self._bus, self._address, subscription.ordered)
        async with broker.source(replace(subscription, checkpoint=self._checkpoint)) as source:
            self.source = source
            try:
                await self._save()
                connected()
                while True:
                    messages = await self._receive(source, inbox)
                    await self._save()
                    if messages:
                        await self._store(source, inbox, messages)
                    working()
            finally:
                self.source = None

    async def _receive(self, source: Source, inbox: Inbox) -> list[Message]:
        room = await inbox.room() if self._has_disk() else 0
        if room and not self._is_paused():
            return await source.receive(room)
        idle = getattr(source, "idle", None)
        messages: list[Message] = await idle(room) if idle else []
        if not messages:
            await asyncio.sleep(_POLL_INTERVAL)
        return messages

    async def _store(self, source: Source, inbox: Inbox, messages: list[Message]) -> None:
        async def store() -> None:
            await inbox.store([to_envelope(message) for message in messages])
            await source.settle(messages)

        # Cut short, the batch would come again, and some brokers' repeats cannot be recognised.
        storing = asyncio.create_task(store(), name="bridge.store")
        try:
            await asyncio.shield(storing)
        except asyncio.CancelledError:
            try:
                await asyncio.wait([storing], timeout=_FINISH_WITHIN)
            finally:
                await stop(storing)
            raise

    async def _save(self) -> None:
        if self._checkpoint != self._saved:
            old, new = self._saved, self._checkpoint.model_copy(deep=True)
            await persist(lambda: self._bucket.put(self._key, new))
            self._saved = new
            if new.describe_drops() != old.describe_drops():
                self._on_drop(new.last_drop)
