"""Takes a process's counts and records to the bus: once a second at most, and never in a call."""

import asyncio
import os
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic

import orjson

from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.model.envelope import ID
from fissile.model.errors import FissileError, NoResponders, Unavailable
from fissile.model.plans import DISK_PRESSURE_KEY, Plan
from fissile.storage.telemetry import counts, records
from fissile.storage.telemetry.counts import CounterKey, Report

_INTERVAL = 1.0
# After a quiet time, so that whoever follows the records sees a call at once.
_FIRST_DELAY = 0.05
_SERIES_IN_A_MESSAGE = 1000
# Compressed, while the bus is away. Past it the oldest records are dropped, and counted.
MOST_UNSENT = 16 << 20


@dataclass(slots=True)
class _Message:
    subject: str
    body: bytes
    # The same on every try, so that nothing is counted twice.
    id: str
    # For a batch of records: what to count if it is dropped, and how often.
    loss: tuple[CounterKey, int] | None = None


class Reporter:
    """`collect` adds to `report` whatever has been counted elsewhere."""

    def __init__(self, bus: Bus, plans: Mapping[str, Plan], collect: Callable[[], None]) -> None:
        self.report = Report()
        self._bus = bus
        self._plans = plans
        self._collect = collect
        self._lines: defaultdict[tuple[str, str, bool], bytearray] = defaultdict(bytearray)
        self._batches: list[_Message] = []
        self._unsent_counts: list[_Message] = []
        self._unsent_records: deque[_Message] = deque()
        self._since = 0.0
        self._due = asyncio.Event()
        self._flushing = asyncio.Lock()

    def wake(self) -> None:
        self._since = self._since or monotonic()
        self._due.set()

    def count(self, key: CounterKey, times: int = 1) -> None:
        self.report.counters[key] += times
        self.wake()

    def record(self, record: Json, failed: bool) -> None:
        key = (record["namespace"], record["function"], failed)
        # Copied at once, because each result of orjson holds on to kilobytes.
        self._lines[key] += orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
        if len(self._lines[key]) >= records.LARGEST_BATCH:
            self._close_batch(*key)
        self.wake()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            await asyncio.sleep(_FIRST_DELAY)
            await self.flush()
            await asyncio.sleep(_INTERVAL - _FIRST_DELAY)

    async def flush(self) -> None:
        async with self._flushing:
            self._due.clear()
            self._pack()
            sent = await asyncio.gather(
                *map(self._send, [*self._unsent_counts, *self._unsent_records])
            )
            split = len(self._unsent_counts)
            self._unsent_counts = _without(self._unsent_counts, sent[:split])
            self._unsent_records = deque(_without(list(self._unsent_records), sent[split:]))
            if self._unsent_counts or self._unsent_records or self.report:
                self._due.set()

    def _close_batch(self, namespace: str, function: str, failed: bool) -> None:
        lines = self._lines.pop((namespace, function, failed))
        subject = records.subject(namespace, function, failed)
        loss = (CounterKey("lost_record", namespace, function), lines.count(b"\n"))
        self._batches.append(_Message(subject, records.pack(lines), _new_id(), loss))

    def _pack(self) -> None:
        self._collect()
        for key in list(self._lines):
            self._close_batch(*key)
        self._unsent_records += self._batches
        self._batches.clear()
        # What is left of a nearly full disk belongs to events.
        room = 0 if DISK_PRESSURE_KEY in self._plans else MOST_UNSENT
        size = sum(len(message.body) for message in self._unsent_records)
        while size > room:
            size -= len(self._unsent_records[0].body)
            self._lose(self._unsent_records.popleft())
        # During an outage the counts add up here, and take no more room.
        if self.report and not self._unsent_counts:
            report, self.report = self.report, Report()
            report.span, self._since = monotonic() - (self._since or monotonic()), 0.0
            parts = report.split(_SERIES_IN_A_MESSAGE)
            self._unsent_counts = [_Message(counts.SUBJECT, it.encode(), _new_id()) for it in parts]

    async def _send(self, message: _Message) -> bool:
        """Whether that is the end of it."""
        try:
            await self._bus.writer.stored(message.subject, {ID: message.id}, message.body)
        except (Unavailable, NoResponders):
            return False
        except FissileError:
            self._lose(message)
        return True

    def _lose(self, message: _Message) -> None:
        if message.loss:
            self.count(*message.loss)


def _without(messages: list[_Message], done: list[bool]) -> list[_Message]:
    return [message for message, gone in zip(messages, done, strict=True) if not gone]


def _new_id() -> str:
    return os.urandom(12).hex()
