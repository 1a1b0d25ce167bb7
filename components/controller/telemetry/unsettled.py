"""Finds events in topics that a trigger has not come past. They have no record yet."""

import time
from collections.abc import Collection
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

from fissile.bus.bus import Bus
from fissile.bus.reader import Stored
from fissile.model.envelope import Envelope
from fissile.model.errors import NotFound
from fissile.model.plans import Lane, Source
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.consumers import DEBOUNCED, Lanes, Progress, redrive_of
from fissile.storage.schedule import Schedule
from fissile.storage.telemetry.records import Invocation

# Topics have no index, so a search reads at most this many events, from the fronts of backlogs.
MOST_READ = 20_000
MOST_REDRIVEN = 500


@dataclass(frozen=True)
class Unsettled:
    lane: Lane
    progress: Progress
    sequence: int
    envelope: Envelope
    # If it is being debounced: the Unix time at which it runs, unless a later one comes first.
    quiet_until: float | None = None

    @property
    def detail(self) -> str:
        if self.quiet_until is not None:
            left = max(self.quiet_until - time.time(), 0)
            return f"it runs if its key stays quiet for {left:.1f} s more"
        # Events are settled out of order, and the bus does not say which.
        if self.progress.started and self.sequence > self.progress.first_unsettled:
            return "or running, or handled without a record"
        if self.lane.paused:
            return "the trigger is paused"
        return "or running" if self.progress.started else "see `fissile top`"


class Backlogs:
    def __init__(self, bus: Bus, lanes: list[Lane]) -> None:
        self._bus = bus
        self._envelopes = EnvelopeStore(bus)
        self._lanes = [lane for lane in lanes if lane.topic]
        self._all_lanes = lanes
        self._redriven: dict[str, list[str]] = {}

    async def at(self, topic: str, sequence: int) -> list[Unsettled]:
        found = []
        for lane, progress in await self._behind([topic]):
            debounced = await self._debounced(lane, progress, MOST_READ)
            if waiting := [it for it in debounced if it.sequence == sequence]:
                found += waiting
            elif sequence >= progress.first_unsettled and (
                stored := await self._envelopes.fetch(lane.source.stream, {"seq": sequence})
            ):
                found.append(self._unsettled(lane, progress, stored))
        return found

    async def with_id(self, event_id: str) -> list[Unsettled]:
        return [it for it in await self._fronts(None) if it.envelope.id == event_id]

    async def caused_by(self, ids: Collection[str], topics: Collection[str]) -> list[Unsettled]:
        return [it for it in await self._fronts(topics) if it.envelope.cause in ids]

    async def is_redriven(self, letter: Invocation) -> bool | None:
        """Whether a dead letter's event is back with its trigger. None if too many are to tell."""
        origin = letter.kind, letter.namespace, letter.trigger, letter.topic
        for lane in self._all_lanes:
            if (lane.kind, lane.namespace, lane.trigger, lane.topic) == origin:
                if lane.key not in self._redriven:
                    self._redriven[lane.key] = await self._invocations_in(redrive_of(lane).source)
                waiting = self._redriven[lane.key]
                return letter.id in waiting or (None if len(waiting) == MOST_REDRIVEN else False)
        return False

    async def _invocations_in(self, source: Source) -> list[str]:
        # One by one, since a work queue allows no second consumer.
        found: list[str] = []
        selector = {"seq": 1, "next_by_subj": source.subject}
        while len(found) < MOST_REDRIVEN and (
            stored := await self._envelopes.fetch(source.stream, selector)
        ):
            found.append(self._envelopes.unpack(stored).invocation)
            selector["seq"] = stored.sequence + 1
        return found

    async def _fronts(self, topics: Collection[str] | None) -> list[Unsettled]:
        behind = await self._behind(topics)
        found = []
        for lane, progress in behind:
            source, left = lane.source, MOST_READ // len(behind)
            found += await self._debounced(lane, progress, left)
            scan = self._bus.reader.scan(
                source.stream, source.subject, progress.first_unsettled, headers_only=True
            )
            with suppress(NotFound):
                async with aclosing(scan):
                    async for stored in scan:
                        found.append(self._unsettled(lane, progress, stored))
                        if (left := left - 1) <= 0:
                            break
        return found

    async def _debounced(self, lane: Lane, progress: Progress, most: int) -> list[Unsettled]:
        """Their trigger has come past them, and keeps them in the store of due times."""
        if not progress.debounced:
            return []
        return [
            Unsettled(lane, progress, int(first[0]), replace(it, id=it.first_id), item.due)
            for item in await Schedule(self._bus).page(DEBOUNCED, lane.id, limit=most)
            if (first := (it := item.envelope).first)
        ]

    async def _behind(self, topics: Collection[str] | None) -> list[tuple[Lane, Progress]]:
        lanes = [lane for lane in self._lanes if topics is None or lane.topic in topics]
        known = [(lane, await Lanes(self._bus).progress(lane)) for lane in lanes]
        return [(lane, progress) for lane, progress in known if progress.backlog]

    def _unsettled(self, lane: Lane, progress: Progress, stored: Stored) -> Unsettled:
        return Unsettled(lane, progress, stored.sequence, self._envelopes.unpack(stored))
