"""Receipts of changes, each under its change's id, for as long as the change may be repeated.

A key's entry carries the receipts of the changes that made it, so a change and its receipt are one
write. They are copied here before the entry is replaced. So whoever has read an entry, and finds a
change's receipt neither in it nor here, may write on top of that entry.
"""

import asyncio
import base64
import time
from collections.abc import Callable
from dataclasses import dataclass

from fissile.bus import layout, writer
from fissile.bus.bus import Bus
from fissile.bus.kv import EXPECTED
from fissile.model.errors import Conflict, FissileError, NoResponders, NotFound, Unavailable
from fissile.model.state import Event, EventSettled, Receipt
from fissile.storage.lanes import parked
from fissile.storage.lanes.consumers import first_unsettled

# Seconds for which the janitor leaves a receipt after its event was settled.
KEPT = 300.0
# And for which it leaves one of a named scope, after the change was made.
SCOPE_KEPT = 7 * layout.DAY
HOLDER = "Fissile-Holder"
SUBJECTS = "fissile.receipts."


@dataclass(frozen=True, slots=True)
class Holder:
    """What may repeat a change: an event that is pending or dead, a run, or a named scope."""

    invocation: str
    consumer: str
    sequence: int
    # For a named scope: the Unix time until which it is remembered in any case.
    until: int
    run: str

    @classmethod
    def read(cls, text: str) -> "Holder":
        invocation, consumer, sequence, until, run = text.split("/")
        return cls(invocation, consumer, int(sequence), int(until), run)


def holder_of(event: Event | None, named: bool = False) -> str:
    until = int(time.time() + SCOPE_KEPT) if named else 0
    if event is None:
        return f"//0/{until}/"
    return f"{event.invocation}/{event.consumer}/{event.sequence}/{until}/{event.run}"


class Receipts:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def start_saving(
        self, receipts: list[Receipt], done: Callable[[FissileError | None], None]
    ) -> None:
        """Saving one twice is harmless."""
        left = len(receipts)
        failure: FissileError | None = None

        def stored(result: writer.Receipt | FissileError) -> None:
            nonlocal left, failure
            left -= 1
            if isinstance(result, FissileError):
                failure = _starting() if isinstance(result, NoResponders) else result
            if not left:
                done(failure)

        for each in receipts:
            body = b"%d %b" % (each.version, each.value)
            self._bus.writer.store(SUBJECTS + each.id, {HOLDER: each.holder}, body, stored)

    async def save(self, receipts: list[Receipt]) -> None:
        if receipts:
            saved: asyncio.Future[FissileError | None] = asyncio.get_running_loop().create_future()
            self.start_saving(receipts, saved.set_result)
            if failure := await asyncio.shield(saved):
                raise failure

    async def peek(self, name: str) -> tuple[Receipt | None, int]:
        """With the sequence of its subject's message. A server that lags may miss the receipt."""
        selector = {"last_by_subj": SUBJECTS + name}
        message = await self._bus.jetstream.message(layout.RECEIPTS, selector)
        if message is None or not message.get("data"):
            return None, message["seq"] if message else 0
        version, _, value = base64.b64decode(message["data"]).partition(b" ")
        return Receipt(name, "", value, int(version)), message["seq"]

    async def find(self, name: str, event: Event | None) -> Receipt | None:
        """Only a write proves that there is none: a deposed leader still answers reads."""
        sequence = 0
        while True:
            try:
                await self._bus.writer.stored(SUBJECTS + name, {EXPECTED: str(sequence)}, b"")
                break
            except NoResponders:
                raise _starting() from None
            except Conflict:
                receipt, sequence = await self.peek(name)
                if receipt:
                    return receipt
        # A router that was frozen for long may run an event whose receipts are gone.
        if event and event.accepted < time.time() - KEPT / 2 and not await self._pending(event):
            raise EventSettled("another attempt has settled this event; this one changes nothing")
        return None

    async def _pending(self, event: Event) -> bool:
        jetstream = self._bus.jetstream
        if event.stream == layout.WORK or event.stream.startswith(parked.STREAM_PREFIX):
            return await jetstream.message(event.stream, {"seq": event.sequence}) is not None
        try:
            consumer = await jetstream.call(f"CONSUMER.INFO.{event.stream}.{event.consumer}")
        except NotFound:
            return False
        return first_unsettled(consumer) <= event.sequence


def _starting() -> Unavailable:
    return Unavailable("the bus is not available: it is still starting")
