"""Removes the keys that have expired, and the receipts of changes that nothing can repeat."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.model.errors import NotFound, Unavailable
from fissile.model.plans import Lane, Parking, Plan
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.consumers import first_unsettled, redrive_consumer
from fissile.storage.lanes.parked import ParkedEvents
from fissile.storage.runs import Runs
from fissile.storage.state.entries import STREAM_PREFIX, Entries, Usage
from fissile.storage.state.quota import Expiry
from fissile.storage.state.receipts import HOLDER, KEPT, SUBJECTS, Holder, Receipts

# After a sweep of a keyspace, it rests for this many times as long.
_REST = 20
_COPIED_AT_ONCE = 64
_MOST_RUNS = 10_000
# How far the reading of receipts may get ahead of their removal.
_PURGE_EVERY = 50_000


class ExpiredKeys:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        # By stream and the time at which it was made. The number is when it may be swept again.
        self._keyspaces: dict[tuple[str, str], tuple[Expiry, float]] = {}

    async def sweep(self, streams: Mapping[str, Json]) -> None:
        found = {
            (name, stream["created"]): Usage.of(stream)
            for name, stream in streams.items()
            if name.startswith(STREAM_PREFIX) and stream["state"]["messages"]
        }
        self._keyspaces = {key: it for key, it in self._keyspaces.items() if key in found}
        for key, usage in found.items():
            if key not in self._keyspaces:
                self._keyspaces[key] = Expiry(Entries(self._bus, usage.namespace, usage.name)), 0.0
            expiry, resting_until = self._keyspaces[key]
            began = time.monotonic()
            if began >= resting_until and expiry.has_work(usage.last_version):
                with suppress(NotFound):
                    await expiry.sweep(usage.last_version)
                self._keyspaces[key] = expiry, began + _REST * (time.monotonic() - began)


@dataclass
class _Unsettled:
    """The events that could still run, at one time."""

    # By consumer: no event below this sequence is pending.
    floors: dict[str, int] = field(default_factory=dict)
    # Async calls, dead letters, and what has been redriven.
    invocations: set[str] = field(default_factory=set)

    def holds(self, holder: Holder) -> bool:
        floor = self.floors.get(holder.consumer)
        pending = floor is not None and floor <= holder.sequence
        return pending or holder.invocation in self.invocations


class ReceiptCollector:
    """It purges the start of the stream, after copying what is still needed to the end."""

    def __init__(self, bus: Bus, plans: Mapping[str, Plan], kept: float = KEPT) -> None:
        self._bus = bus
        self._plans = plans
        self._kept = kept
        self._receipts = Receipts(bus)
        self._envelopes = EnvelopeStore(bus)
        self._runs = Runs(bus, plans)
        # How many were copied last time, and when that was.
        self._copied, self._collected = 0, 0.0

    async def collect(self, streams: Mapping[str, Json]) -> None:
        """Takes `kept` seconds if there is work."""
        count = streams[layout.RECEIPTS]["state"]["messages"] if layout.RECEIPTS in streams else 0
        # Waiting until they have doubled keeps the cost of copying in step with the new ones.
        due = count >= 2 * self._copied or time.monotonic() > self._collected + layout.DAY
        if count and due:
            last = await self._bus.jetstream.last_sequence(layout.RECEIPTS)
            before = await self._unsettled()
            await asyncio.sleep(self._kept)
            # Twice, since an event that moves to or from the dead letters can escape one look.
            self._copied = await self._compact(last, before, await self._unsettled())
            self._collected = time.monotonic()

    async def _compact(self, last: int, *unsettled: _Unsettled) -> int:
        needed: list[tuple[str, str]] = []
        runs: dict[str, bool] = {}
        copied, purged, now = 0, 0, time.time()
        found = self._bus.reader.scan(layout.RECEIPTS, f"{SUBJECTS}>", headers_only=True)
        async with aclosing(found):
            async for stored in found:
                if stored.sequence > last:
                    break
                if text := stored.headers.get(HOLDER):
                    holder = Holder.read(text)
                    held = holder.until > now or any(each.holds(holder) for each in unsettled)
                    if held or (holder.run and await self._may_go_on(holder.run, runs)):
                        needed.append((stored.subject.removeprefix(SUBJECTS), text))
                purge = stored.sequence > purged + _PURGE_EVERY
                if purge or len(needed) == _COPIED_AT_ONCE:
                    copied += await self._copy(needed)
                if purge:
                    await self._purge_through(purged := stored.sequence)
        copied += await self._copy(needed)
        await self._purge_through(last)
        return copied

    async def _may_go_on(self, name: str, known: dict[str, bool]) -> bool:
        """Whether a step of the run could run again, as it can after a redrive."""
        if name not in known:
            if len(known) >= _MOST_RUNS:
                known.clear()
            try:
                run = await self._runs.read(*name.split(":"))
                ended_lately = run.end is not None and run.end.time > time.time() - self._kept
                known[name] = ended_lately or run.phase not in ("Succeeded", "Cancelled")
            except NotFound:
                known[name] = False
        return known[name]

    async def _copy(self, needed: list[tuple[str, str]]) -> int:
        async def copy(name: str, holder: str) -> None:
            receipt, _ = await self._receipts.peek(name)
            if receipt is None:
                raise Unavailable("the bus is not available: a receipt could not be read again")
            receipt.holder = holder
            await self._receipts.save([receipt])

        count = len(await asyncio.gather(*(copy(*each) for each in needed)))
        needed.clear()
        return count

    async def _purge_through(self, sequence: int) -> None:
        await self._bus.jetstream.call(f"STREAM.PURGE.{layout.RECEIPTS}", {"seq": sequence + 1})

    async def _unsettled(self) -> _Unsettled:
        """In the order in which an event moves: out of its lane, to the dead letters, and back."""
        found = _Unsettled()
        lanes = [each for each in self._plans.values() if isinstance(each, Lane)]
        for source in (each.source for each in lanes if each.kind != "async"):
            try:
                info = f"CONSUMER.INFO.{source.stream}.{source.consumer}"
                found.floors[source.consumer] = first_unsettled(
                    await self._bus.jetstream.call(info)
                )
            except NotFound:
                # It will be made again, and start from its beginning.
                found.floors[source.consumer] = 0
        await self._add_work(found.invocations)
        await self._add_parked(found.floors, {lane.id: lane for lane in lanes})
        found.invocations.update([each async for each in self._ids(layout.DEAD, "fissile.dead.>")])
        await self._add_work(found.invocations)
        return found

    async def _add_parked(self, floors: dict[str, int], lanes: dict[str, Lane]) -> None:
        for parking in [each for each in self._plans.values() if isinstance(each, Parking)]:
            floor = await ParkedEvents(self._bus, parking.consumer).floor()
            if floor is not None and (lane := lanes.get(parking.lane)):
                main = lane.source.consumer
                if parking.consumer == main and lane.kind != "async":
                    floors[main] = min(floors[main], floor)
                else:
                    # These may be redriven events, whose receipts name an earlier place.
                    floors[main] = floors[redrive_consumer(lane.id)] = 0

    async def _add_work(self, invocations: set[str]) -> None:
        invocations.update([each async for each in self._ids(layout.WORK, "fissile.work.async.>")])
        # A work queue takes no second reader.
        selector = {"seq": 1, "next_by_subj": "fissile.work.redrive.>"}
        while stored := await self._envelopes.fetch(layout.WORK, selector):
            invocations.add(self._envelopes.unpack(stored).invocation)
            selector["seq"] = stored.sequence + 1

    async def _ids(self, stream: str, subjects: str) -> AsyncIterator[str]:
        """The last token of each subject."""
        offset = 0
        while True:
            request = {"subjects_filter": subjects, "offset": offset}
            page = await self._bus.jetstream.call(f"STREAM.INFO.{stream}", request)
            found = page["state"].get("subjects") or ()
            for subject in found:
                yield subject.rpartition(".")[2]
            if not found or offset + len(found) >= page.get("total", 0):
                return
            # The pages overlap, since removals move subjects to earlier places.
            offset += len(found) * 9 // 10 + 1
