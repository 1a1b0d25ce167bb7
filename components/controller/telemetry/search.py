"""Finds the records of one trace: what an id names, what led to that, and what it caused."""

import asyncio
import math
import re
from contextlib import aclosing
from dataclasses import dataclass

from fissile.bus.bus import Bus
from fissile.bus.reader import Stored
from fissile.storage.telemetry.records import Invocation, Records, needle, subject, unpack

MOST_INVOCATIONS = 200
MOST_RECORDS = 1000
# Seconds by which a cause's record may be older than the event that it published.
_SLACK = 60
# As it is typed, or as lists show it.
_PLACE = re.compile(r"([-\w.]+)(?::| ?#)(\d{1,18})", re.ASCII)


def place_in_topic(text: str) -> tuple[str, int] | None:
    found = _PLACE.fullmatch(text)
    return (found[1], int(found[2])) if found else None


@dataclass(slots=True)
class _Batch:
    stored: Stored
    # For how many of the needles it has been searched.
    searched: int = 0


class Search:
    """It reads from the newest records back, and stops where the trace begins."""

    def __init__(
        self, bus: Bus, wanted: str, namespace: str, cause: str = "", since: float = 0
    ) -> None:
        """`cause` led to the wanted event, which itself may have no record.

        Before `since`, its place belonged to an earlier topic of that name.
        """
        self._since = since
        self.truncated = False
        self._records = Records(bus)
        self._wanted = wanted
        self._place = place_in_topic(wanted)
        self._pattern = subject(namespace)
        # Without its first quote, it fits every field whose name ends in `id`.
        self._needles = [needle(id=wanted)[1:]]
        if self._place:
            self._needles.append(needle(topic=self._place[0], sequence=self._place[1]) + b",")
        if cause:
            self._needles.append(needle(id=cause))
        self._found: dict[tuple[str, float, str], Invocation] = {}
        # The invocations whose effects belong to the trace. Those of its causes do not.
        self.followed: set[str] = set()

    async def run(self) -> list[Invocation]:
        batches: list[_Batch] = []
        async with aclosing(self._records.windows(self._pattern)) as windows:
            async for window in windows:
                batches[:0] = map(_Batch, window)
                await self._exhaust(batches)
                if self.truncated or (window and window[0].time < self._beginning()):
                    break
        return sorted(self._found.values(), key=lambda record: record.time)

    async def _exhaust(self, batches: list[_Batch]) -> None:
        while behind := [batch for batch in batches if batch.searched < len(self._needles)]:
            for batch in behind:
                needles, batch.searched = self._needles[batch.searched :], len(self._needles)
                for record in unpack(batch.stored, needles):
                    self.take(record)
                if self.truncated:
                    return
                await asyncio.sleep(0)

    def take(self, record: Invocation) -> None:
        if record.time < self._since and self._place == (record.topic, record.sequence):
            return
        if len(self._found) >= MOST_RECORDS or len(self.followed) >= MOST_INVOCATIONS:
            self.truncated = True
            return
        self._found[record.id, record.time, record.verdict] = record
        self._look_for(needle(id=record.id))
        if record.cause:
            self._look_for(needle(id=record.cause))
        if self._is_named(record) or record.cause in self.followed:
            self.followed.add(record.id)
            self._look_for(needle(cause=record.id))

    def _is_named(self, record: Invocation) -> bool:
        ids = (record.id, record.event_id, record.request_id, record.trace_id)
        return self._wanted in ids or self._place == (record.topic, record.sequence)

    def _look_for(self, text: bytes) -> None:
        if text not in self._needles:
            self._needles.append(text)

    def _beginning(self) -> float:
        records = self._found.values()
        first_runs = {record.id for record in records if not record.redrives}
        # A redriven event does not say when it first came.
        if not records or any(record.id not in first_runs for record in records):
            return -math.inf
        return min(it.time - it.queued - it.delay for it in records) - _SLACK
