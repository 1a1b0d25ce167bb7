"""Releases the schedule's items when they are due.

One timer does it at a time, to save work. Claims and ids make it safe for two to overlap.
"""

import asyncio
import logging
import math
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import aclosing, nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.envelope import Envelope
from fissile.model.errors import FissileError, Full, Invalid, NotFound, TooLarge, Unavailable
from fissile.service.tasks import happens, stop_all, together
from fissile.storage.lanes.calls import DELAYED_CALL, Calls
from fissile.storage.schedule import ITEMS, Claim, Item, Schedule
from fissile.storage.topics import STREAM_PREFIX, Topics, topic_of
from fissile.triggers.timer.due_index import RUN_LENGTH, DueIndex, Entry

log = logging.getLogger(__name__)

_BATCH = 128
_MOST_TAKEN = 512
_BATCH_BYTES = 4 << 20
# Bodies in blobs are copied one at a time, and at most this many wait for their turn.
_MOST_BLOBS = 64
# The event loop's clock ignores a jump of the wall clock, and stands still during a suspend.
_LONGEST_NAP = 1.0
_SAVE_INTERVAL = 2.0
_MOST_REPORTED = 50
# A refused item is tried again after a quarter of the time that it is late, within these limits.
_SHORTEST_RETRY = 0.5
LONGEST_RETRY = 300.0


class _Refusal(NamedTuple):
    # By the monotonic clock.
    time: float
    sequence: int
    problem: str


class Releaser:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._lease = bus.lease("schedule")
        self._changed = asyncio.Event()

    async def run(self) -> None:
        await together(
            {"schedule.lease": self._lease.keep(self._changed.set), "schedule": self._lead()}
        )

    async def _lead(self) -> None:
        while True:
            await self._lease.acquired.wait()
            self._changed.clear()
            try:
                await together({"schedule.term": _Term(self._bus).run(), "lost": self._lost()})
            except FissileError as error:
                log.log(
                    logging.DEBUG if isinstance(error, Unavailable) else logging.WARNING,
                    "cannot release what is due yet: %s",
                    error,
                )
                await asyncio.sleep(0.2)

    async def _lost(self) -> None:
        await self._changed.wait()


class _Term:
    """Any trouble with the schedule's own streams ends it. The next starts from the checkpoint."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._schedule = Schedule(bus)
        self._topics = Topics(bus)
        self._index = DueIndex(bus)
        self._wake = asyncio.Event()
        self._unsaved = asyncio.Event()
        self._saved = asyncio.Event()
        self._caught_up = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._copying = asyncio.Lock()
        self._blobs = 0
        self._bytes = 0
        # By stream, until it takes an item again.
        self._refusals: dict[str, _Refusal] = {}

    async def run(self) -> None:
        await self._index.load()
        try:
            await together(
                {
                    "schedule.follow": self._follow(),
                    "schedule.release": self._release(),
                    "schedule.save": self._save(),
                    "schedule.audit": self._audit(),
                }
            )
        finally:
            await stop_all(list(self._tasks))

    async def _follow(self) -> None:
        index = self._index
        messages = self._bus.reader.read(
            layout.SCHEDULE, ITEMS, index.position + 1, headers_only=True
        )
        async with aclosing(messages):
            async for stored in messages:
                if stored is None:
                    self._caught_up.set()
                elif item := self._schedule.read(stored):
                    if item.due < index.next_due:
                        self._wake.set()
                    index.add(_entry(item))
                    self._unsaved.set()
                    await index.spill()
                else:
                    log.warning("dropping %s, which is no scheduled item", stored.subject)
                    await self._bus.jetstream.delete_message(layout.SCHEDULE, stored.sequence)

    async def _save(self) -> None:
        while True:
            await self._unsaved.wait()
            await asyncio.sleep(_SAVE_INTERVAL)
            self._unsaved.clear()
            await self._index.save()
            self._saved.set()
            if refusals := list(self._refusals.values())[-_MOST_REPORTED:]:
                await self._schedule.report({it.sequence: it.problem for it in refusals})

    async def _audit(self) -> None:
        """Rebuilds an index that lacks entries, or is mostly those of replaced items."""
        await self._caught_up.wait()
        while True:
            self._saved.clear()
            entries, position = await self._index.count(), self._index.position
            state = (await self._bus.jetstream.stream(layout.SCHEDULE))["state"]
            lacking = state["messages"] - (state["last_seq"] - position) > entries
            if lacking or entries > 2 * state["messages"] + 4 * RUN_LENGTH:
                await self._index.rebuild(self._scan())
                self._unsaved.set()
                self._wake.set()
            await self._saved.wait()

    async def _scan(self) -> AsyncIterator[Entry]:
        messages = self._bus.reader.scan(layout.SCHEDULE, ITEMS, headers_only=True)
        async with aclosing(messages):
            async for stored in messages:
                if item := self._schedule.read(stored):
                    yield _entry(item)

    async def _release(self) -> None:
        index = self._index
        while True:
            self._wake.clear()
            left = index.next_due - time.time()
            crowded = len(index.taken) >= _MOST_TAKEN or self._bytes >= _BATCH_BYTES
            if crowded or left == math.inf:
                await self._wake.wait()
            elif left > 0:
                # uvloop rounds to milliseconds, and would spin through a shorter wait.
                await happens(self._wake, min(max(left, 0.001), _LONGEST_NAP))
            else:
                await self._start(await index.take(time.time(), _BATCH, _BATCH_BYTES))
                self._unsaved.set()
                await index.spill()

    async def _start(self, entries: list[Entry]) -> None:
        """Each step waits for the whole batch, so that items reach their streams in order."""
        found = await asyncio.gather(*(self._schedule.at(entry.sequence) for entry in entries))
        wanted: list[tuple[Entry, Item]] = []
        for entry, item in zip(entries, found, strict=True):
            if item is None:
                self._index.done(entry)
            elif item.due > time.time():
                self._index.defer(entry, item.due)
            elif self._is_blocked(item):
                self._retry(entry, item)
            else:
                self._blobs += bool(item.envelope.blob)
                wanted.append((entry, item))
        claims = await asyncio.gather(*(self._schedule.claim(i, "release") for _, i in wanted))
        for (entry, item), claim in zip(wanted, claims, strict=True):
            self._bytes += len(item.envelope.body)
            task = asyncio.create_task(self._finish(entry, item, claim), name="schedule.item")
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _is_blocked(self, item: Item) -> bool:
        if item.envelope.blob and self._blobs >= _MOST_BLOBS:
            return True
        refusal = self._refusals.get(item.stream)
        return refusal is not None and time.monotonic() - refusal.time < _SHORTEST_RETRY

    def _retry(self, entry: Entry, item: Item) -> None:
        now = time.time()
        pause = min(max((now - item.due) / 4, _SHORTEST_RETRY), LONGEST_RETRY)
        self._index.defer(entry, now + pause)

    async def _finish(self, entry: Entry, item: Item, claim: Claim) -> None:
        try:
            if claim.intent == "release":
                await self._deliver(item, claim)
            elif item.key.kind == DELAYED_CALL:
                # Whoever cancelled it was interrupted.
                await Calls(self._bus).mark_cancelled(item)
            await self._schedule.remove(item)
        except Exception as error:
            self._report(item, error)
            self._retry(entry, item)
        else:
            self._index.done(entry)
        finally:
            self._blobs -= bool(item.envelope.blob)
            self._bytes -= len(item.envelope.body)
            self._unsaved.set()
            self._wake.set()

    def _report(self, item: Item, error: Exception) -> None:
        if item.stream not in self._refusals:
            unexpected = not isinstance(error, FissileError)
            log.warning("%s is due, and waits: %s", item.subject, error, exc_info=unexpected)
        self._refusals[item.stream] = _Refusal(time.monotonic(), item.sequence, str(error))

    async def _deliver(self, item: Item, claim: Claim) -> None:
        async with self._copying if item.envelope.blob else nullcontext():
            envelope = item.envelope
            # A blob belongs to one message. If it is lost, its lane makes a dead letter of this.
            if envelope.blob:
                with suppress(NotFound):
                    body = await self._topics.envelopes.body(envelope)
                    envelope = replace(envelope, body=body, blob="", size=0)
            try:
                await self._store(item, envelope)
            except (Full, Invalid, TooLarge):
                # It may wait for long, and can be cancelled meanwhile.
                await self._schedule.withdraw(claim)
                raise
        self._refusals.pop(item.stream, None)

    async def _store(self, item: Item, envelope: Envelope) -> None:
        try:
            # Not `Topics.append` at first, whose look at the topic would change the order.
            await self._topics.envelopes.send(item.stream, item.subject, envelope)
        except (Full, Invalid, NotFound, Unavailable) as error:
            if item.stream.startswith(STREAM_PREFIX):
                try:
                    await self._topics.append(topic_of(item.subject), envelope)
                except (Full, Invalid):
                    # These say that nothing is stored, which is not known after no answer.
                    if isinstance(error, Unavailable):
                        raise error from None
                    raise
            elif not await self._is_gone(item.stream):
                raise

    async def _is_gone(self, stream: str) -> bool:
        try:
            await self._bus.jetstream.stream(stream)
        except NotFound:
            return not stream.startswith("FISSILE_")
        return False


def _entry(item: Item) -> Entry:
    group = zlib.crc32(item.key.group.encode(errors="replace")) & 0xFF
    return Entry(item.due, item.sequence, 0 if item.envelope.blob else item.size, group)
