"""The store of due times: messages that wait, to be stored in their own stream when they are due.

An item is one message under its key. The timer finds what is due and releases it. Whoever releases
or cancels an item first stores a claim on it, and the bus takes only the first claim.
"""

import math
import os
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import orjson

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.bus.reader import Stored
from fissile.bus.subjects import count_messages
from fissile.bus.writer import Receipt
from fissile.model.envelope import Envelope
from fissile.model.errors import Conflict, Full, Invalid, NoResponders, Unavailable
from fissile.model.names import token
from fissile.storage.blobs import BlobStoreFull
from fissile.storage.envelope_store import EnvelopeStore

ITEMS = "fissile.schedule.>"
EXPECTED = "Nats-Expected-Last-Subject-Sequence"

_HEADER = "Fissile-Schedule"
_REFUSALS = "fissile.schedule-index.refusals"
# Claims are pushed out by later ones, so an item must have been seen shortly before its claim.
_FRESH = 10.0

Intent = Literal["release", "cancel"]


class Key(NamedTuple):
    # One subject token. The other two are any text.
    kind: str
    group: str
    id: str

    @property
    def subject(self) -> str:
        return f"fissile.schedule.{self.kind}.{token(self.group)}.{token(self.id, size=16)}"


@dataclass(slots=True)
class Item:
    key: Key
    # Unix time.
    due: float
    # Where it goes.
    stream: str
    subject: str
    envelope: Envelope
    # Whatever its owner wants to find in a list.
    note: Json
    # Of its body, in bytes.
    size: int
    sequence: int
    accepted: float
    # Random. Unlike a sequence, it is never given out again after a loss of data.
    nonce: str
    # When it was read, by the monotonic clock.
    seen: float


class Claim(NamedTuple):
    intent: Intent
    sequence: int
    # Nobody had claimed the item before.
    first: bool


class Schedule:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._envelopes = EnvelopeStore(bus)

    async def put(
        self,
        key: Key,
        due: float,
        stream: str,
        subject: str,
        envelope: Envelope,
        *,
        note: Json | None = None,
        once: bool = False,
        expect: int | None = None,
    ) -> Receipt:
        """Replaces what the key holds. With `once`, that stays and the receipt says "duplicate".

        With `expect`, it raises Conflict unless the key's item has that sequence, or 0 and none.
        The target stream knows a repeated release by the envelope's id.
        """
        if not math.isfinite(due):
            raise Invalid(f"{due} is not a time")
        nonce = os.urandom(12).hex()
        size = len(envelope.body)
        fields = [[*key], due, stream, subject, envelope.id or nonce, note, size, nonce]
        headers = envelope.headers | {_HEADER: orjson.dumps(fields).decode()}
        if once or expect is not None:
            headers[EXPECTED] = str(expect or 0)
        try:
            return await self._envelopes.send(
                layout.SCHEDULE, key.subject, replace(envelope, headers=headers, id="")
            )
        except Conflict:
            if once:
                return Receipt(0, duplicate=True)
            raise
        except BlobStoreFull:
            raise
        except Full as error:
            raise Full(
                f"no room for more delayed events and calls until some are due or cancelled; "
                f"see `fissile delayed list` ({error})"
            ) from error
        except NoResponders as error:
            raise Unavailable("the bus is not available: it is still starting") from error

    async def get(self, key: Key) -> Item | None:
        return await self._fetch({"last_by_subj": key.subject})

    async def at(self, sequence: int) -> Item | None:
        return await self._fetch({"seq": sequence})

    async def first(self, kind: str, group: str | None = None) -> Item | None:
        return await self._fetch({"seq": 1, "next_by_subj": pattern(kind, group)})

    async def find(self, kind: str, item_id: str) -> Item | None:
        """The first with this id, in any group."""
        pattern = f"fissile.schedule.{kind}.*.{token(item_id, size=16)}"
        return await self._fetch({"seq": 1, "next_by_subj": pattern})

    async def page(
        self, kind: str, group: str | None = None, after: int = 0, limit: int = 100
    ) -> list[Item]:
        """The start of a scan, without bodies."""
        items: list[Item] = []
        async with aclosing(self.scan(kind, group, after, headers_only=True)) as found:
            async for item in found:
                items.append(item)
                if len(items) >= limit:
                    break
        return items

    async def scan(
        self, kind: str, group: str | None = None, after: int = 0, *, headers_only: bool = False
    ) -> AsyncGenerator[Item]:
        """In the order in which they were put, from after a sequence."""
        messages = self._bus.reader.scan(
            layout.SCHEDULE, pattern(kind, group), after + 1, headers_only=headers_only
        )
        async with aclosing(messages):
            async for stored in messages:
                if item := self.read(stored):
                    yield item

    async def count(self, kind: str, group: str | None = None) -> int:
        return await count_messages(self._bus.jetstream, layout.SCHEDULE, pattern(kind, group))

    async def cancel(self, key: Key) -> bool:
        """True if the key's item will never be released; False if it is gone, or on its way."""
        item = await self.get(key)
        if item is None or (await self.claim(item, "cancel")).intent != "cancel":
            return False
        await self.remove(item)
        return True

    async def clear(self, kind: str, group: str | None = None) -> int:
        """Drops items, and counts them. One whose release has begun may still arrive."""
        request = {"filter": pattern(kind, group)}
        return int(
            (await self._bus.jetstream.call(f"STREAM.PURGE.{layout.SCHEDULE}", request))["purged"]
        )

    async def claim(self, item: Item, intent: Intent) -> Claim:
        """Returns the claim that holds, which may be an earlier one with the other intent."""
        subject, expected = f"fissile.schedule-claims.{item.nonce}", 0
        while True:
            try:
                receipt = await self._bus.writer.stored(
                    subject, {EXPECTED: str(expected)}, intent.encode()
                )
            except NoResponders as error:
                raise Unavailable("the bus is not available: it is still starting") from error
            except Conflict:
                selector = {"last_by_subj": subject}
                earlier = await self._envelopes.fetch(layout.SCHEDULE_CLAIMS, selector)
                if earlier and earlier.data != intent.encode():
                    other: Intent = "cancel" if intent == "release" else "release"
                    return Claim(other, earlier.sequence, first=False)
                # It is claimed again, so that whoever made the earlier claim cannot withdraw it.
                expected = earlier.sequence if earlier else 0
            else:
                if time.monotonic() - item.seen > _FRESH:
                    raise Unavailable("the bus is not available: it took too long over a claim")
                return Claim(intent, receipt.sequence, first=not expected)

    async def withdraw(self, claim: Claim) -> None:
        """For a release that was refused. After an earlier claim, the item may be out already."""
        if claim.first:
            await self._bus.jetstream.delete_message(layout.SCHEDULE_CLAIMS, claim.sequence)

    async def remove(self, item: Item) -> None:
        """For the holder of its claim. The janitor collects its blob."""
        await self._bus.jetstream.delete_message(layout.SCHEDULE, item.sequence)

    async def report(self, refusals: dict[int, str]) -> None:
        """Says why items that are due still wait, by the sequence of one for each target."""
        body = orjson.dumps(list(refusals.items()))
        await self._bus.writer.stored(_REFUSALS, {"Nats-Rollup": "sub"}, body)

    async def refusals(self) -> list[str]:
        stored = await self._envelopes.fetch(layout.SCHEDULE_INDEX, {"last_by_subj": _REFUSALS})
        reported = orjson.loads(stored.data) if stored else []
        return [problem for sequence, problem in reported if await self.at(sequence)]

    def read(self, stored: Stored) -> Item | None:
        """None for a message that is no item."""
        try:
            key, due, stream, subject, message_id, note, size, nonce = orjson.loads(
                stored.headers[_HEADER]
            )[:8]
            key, due, size = Key(*key), float(due), int(size)
        except (KeyError, TypeError, ValueError):
            return None
        envelope = self._envelopes.unpack(stored)
        envelope.id = message_id
        return Item(
            key,
            due,
            stream,
            subject,
            envelope,
            note or {},
            size,
            stored.sequence,
            stored.time,
            nonce,
            time.monotonic(),
        )

    async def _fetch(self, selector: Json) -> Item | None:
        asked = time.monotonic()
        stored = await self._envelopes.fetch(layout.SCHEDULE, selector)
        if item := self.read(stored) if stored else None:
            item.seen = asked
        return item


def pattern(kind: str, group: str | None) -> str:
    return f"fissile.schedule.{kind}.{'*' if group is None else token(group)}.*"
