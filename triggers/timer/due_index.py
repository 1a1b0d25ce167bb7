"""Which items of the schedule are due next: a priority queue that is kept mostly on the bus.

New entries go to a heap in memory. When that has grown, its later entries are stored as a run: one
message of sorted entries, of which only the first few stay in memory. A checkpoint names the runs
and holds the heap. Nothing here is more than a hint: an entry may outlive its item, and the whole
index can be made again from the schedule.
"""

import asyncio
import heapq
import struct
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import NamedTuple

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.errors import Conflict
from fissile.model.record import Record
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.schedule import EXPECTED

RUN_LENGTH = 4096
# Of the heap when a run is stored, and of each run.
_KEPT = 512
_HEAD = 128

_RUNS = "fissile.schedule-index.runs"
_CHECKPOINT = "fissile.schedule-index.checkpoint"
_ENTRY = struct.Struct("<dQIB")


class Entry(NamedTuple):
    due: float
    sequence: int
    size: int
    # A hash of the item's group, in one byte.
    group: int


class _Checkpoint(Record):
    # Every item up to this sequence has its entry.
    position: int = 0
    entries: bytes = b""
    # Each run's sequence, and how many of its entries are taken.
    runs: tuple[tuple[int, int], ...] = ()


@dataclass(order=True, slots=True)
class _Run:
    next: Entry
    sequence: int
    taken: int = field(compare=False)
    length: int = field(compare=False)
    # Packed entries, from `next` on.
    head: bytes = field(compare=False)
    # One bit for each group in it.
    groups: int = field(compare=False)


class DueIndex:
    """Its methods raise Conflict once another timer has loaded the index."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._envelopes = EnvelopeStore(bus)
        self.position = 0
        # Handed out by `take`, by sequence, until `done` or `defer`.
        self.taken: dict[int, Entry] = {}
        self._heap: list[Entry] = []
        self._runs: list[_Run] = []
        self._spent_runs: list[int] = []
        self._version = 0
        # Held while entries move between memory and the bus, so that a checkpoint has them all.
        self._moving = asyncio.Lock()

    async def count(self) -> int:
        async with self._moving:
            stored = sum(run.length - run.taken for run in self._runs)
            return stored + len(self._heap) + len(self.taken)

    @property
    def next_due(self) -> float:
        firsts = self._heap[:1] + [run.next for run in self._runs[:1]]
        return min(firsts).due if firsts else float("inf")

    async def load(self) -> None:
        stored = await self._envelopes.fetch(layout.SCHEDULE_INDEX, {"last_by_subj": _CHECKPOINT})
        self._version = stored.sequence if stored else 0
        saved = _Checkpoint.model_validate_json(stored.data) if stored else _Checkpoint()
        runs = [await self._read_run(*each) for each in saved.runs]
        # Otherwise the bus has lost data, and the schedule is read from its start.
        if all(runs) and saved.position <= await self._bus.jetstream.last_sequence(layout.SCHEDULE):
            self.position = saved.position
            self._heap = sorted(map(Entry._make, _ENTRY.iter_unpack(saved.entries)))
            self._runs = sorted(filter(None, runs))
        named = {run.sequence for run in self._runs}
        found = self._bus.reader.scan(layout.SCHEDULE_INDEX, _RUNS, headers_only=True)
        async with aclosing(found):
            self._spent_runs = [each.sequence async for each in found if each.sequence not in named]
        await self.save()

    async def save(self) -> None:
        async with self._moving:
            spent, self._spent_runs = self._spent_runs, []
            checkpoint = _Checkpoint(
                position=self.position,
                entries=_packed([*self._heap, *self.taken.values()]),
                runs=tuple((run.sequence, run.taken) for run in self._runs),
            )
            headers = {EXPECTED: str(self._version), "Nats-Rollup": "sub"}
            body = checkpoint.model_dump_json().encode()
            self._version = (await self._bus.writer.stored(_CHECKPOINT, headers, body)).sequence
        for sequence in spent:
            await self._bus.jetstream.delete_message(layout.SCHEDULE_INDEX, sequence)

    def add(self, entry: Entry) -> None:
        heapq.heappush(self._heap, entry)
        self.position = max(self.position, entry.sequence)

    def done(self, entry: Entry) -> None:
        del self.taken[entry.sequence]

    def defer(self, entry: Entry, until: float) -> None:
        self.done(entry)
        self.add(entry._replace(due=until))

    async def spill(self) -> None:
        """Stores a run, if the heap has grown enough."""
        if len(self._heap) < RUN_LENGTH + _KEPT:
            return
        async with self._moving:
            while len(self._heap) >= RUN_LENGTH + _KEPT:
                self._heap.sort()
                later = self._heap[-RUN_LENGTH:]
                del self._heap[-RUN_LENGTH:]
                heapq.heappush(self._runs, await self._store_run(later))

    async def take(self, now: float, most: int, most_bytes: int) -> list[Entry]:
        """Entries that are due, the earliest first."""
        async with self._moving:
            batch: list[Entry] = []
            while len(batch) < most and most_bytes > 0 and self.next_due <= now:
                if self._heap and (not self._runs or self._heap[0] <= self._runs[0].next):
                    entry = heapq.heappop(self._heap)
                else:
                    entry = await self._pop_run()
                most_bytes -= entry.size
                self._hand_out(entry, batch)
            if self._runs and self._runs[0].next.due <= now:
                self._overtake(now, most // 2, batch)
            return batch

    async def rebuild(self, entries: AsyncIterator[Entry]) -> None:
        """Replaces the runs by new ones. `entries` is a scan of the schedule that starts later."""
        old = {run.sequence for run in self._runs}
        position, runs, rest = self.position, [], []
        async for entry in entries:
            if entry.sequence <= position:
                rest.append(entry)
            if len(rest) == RUN_LENGTH:
                runs.append(await self._store_run(sorted(rest)))
                rest = []
        if rest:
            runs.append(await self._store_run(sorted(rest)))
        async with self._moving:
            self._spent_runs += [run.sequence for run in self._runs if run.sequence in old]
            self._runs = sorted(runs + [run for run in self._runs if run.sequence not in old])

    def _hand_out(self, entry: Entry, batch: list[Entry]) -> None:
        # After a rebuild, an item may have two entries.
        if entry.sequence not in self.taken:
            self.taken[entry.sequence] = entry
            batch.append(entry)

    def _overtake(self, now: float, most: int, batch: list[Entry]) -> None:
        """A burst must not hold up other groups. Within a group, the order stays."""
        behind = 0
        for run in self._runs:
            if run.next.due <= now:
                behind |= run.groups
        free = sorted(e for e in self._heap if e.due <= now and not behind >> e.group & 1)[:most]
        if free:
            chosen = set(free)
            self._heap = sorted(entry for entry in self._heap if entry not in chosen)
            for entry in free:
                self._hand_out(entry, batch)

    async def _pop_run(self) -> Entry:
        run = self._runs[0]
        entry = run.next
        if run.taken + 1 == run.length:
            self._spent_runs.append(heapq.heappop(self._runs).sequence)
        elif len(run.head) > _ENTRY.size:
            run.taken += 1
            run.head = run.head[_ENTRY.size :]
            run.next = Entry._make(_ENTRY.unpack_from(run.head))
            heapq.heapreplace(self._runs, run)
        elif rest := await self._read_run(run.sequence, run.taken + 1):
            heapq.heapreplace(self._runs, rest)
        else:
            raise Conflict("a run of the schedule's index is gone")
        return entry

    async def _store_run(self, entries: list[Entry]) -> _Run:
        body = _packed(entries)
        return _run((await self._bus.writer.stored(_RUNS, {}, body)).sequence, body, 0)

    async def _read_run(self, sequence: int, taken: int) -> _Run | None:
        stored = await self._envelopes.fetch(layout.SCHEDULE_INDEX, {"seq": sequence})
        return _run(sequence, stored.data, taken) if stored else None


def _packed(entries: Iterable[Entry]) -> bytes:
    return b"".join(_ENTRY.pack(*entry) for entry in entries)


def _run(sequence: int, body: bytes, taken: int) -> _Run:
    size = _ENTRY.size
    head = body[taken * size : (taken + _HEAD) * size]
    groups = sum(1 << group for group in set(body[(taken + 1) * size - 1 :: size]))
    first = Entry._make(_ENTRY.unpack_from(head))
    return _Run(first, sequence, taken, len(body) // size, head, groups)
