"""Parked events: those that a router took out of a lane's way, because their key has a backlog.

Each source of a lane may have a stream of them, with a subject for each key. An event is deleted
from it when it is settled, so the stream holds exactly what is pending.
"""

import base64
from contextlib import suppress
from typing import NamedTuple

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.bus.reader import stored_from
from fissile.model.envelope import Envelope
from fissile.model.errors import Invalid, NotFound, Unavailable
from fissile.model.plans import Parking, parking_key
from fissile.storage.envelope_store import EnvelopeStore

STREAM_PREFIX = "parked-"
STREAM_SIZE = 4 * layout.GIB


class Parked(NamedTuple):
    # In the stream of parked events.
    sequence: int
    envelope: Envelope
    # Its sequence in the source.
    origin: int
    # No event that was parked with it or after it has a lower origin.
    floor: int
    # Names one router's turn at the lane.
    writer: str


class ParkedEvents:
    def __init__(self, bus: Bus, consumer: str) -> None:
        self.stream = STREAM_PREFIX + consumer
        self._bus = bus
        self._consumer = consumer
        self._envelopes = EnvelopeStore(bus)
        self._prefix = f"fissile.parked.{consumer}.k"

    def subject(self, key: str | None) -> str:
        """None is any key."""
        if key is None:
            return f"fissile.parked.{self._consumer}.*"
        return self._prefix + base64.urlsafe_b64encode(key.encode()).decode()

    async def open(self, lane_id: str) -> None:
        """While the plan exists, so does the stream. Nothing is parked before both do."""
        config = {
            "name": self.stream,
            "subjects": [self.subject(None)],
            "max_bytes": STREAM_SIZE,
            "discard": "new",
        }
        plan = Parking(lane=lane_id, consumer=self._consumer)
        if not await self._is_planned():
            await layout.create_stream(self._bus.jetstream, config)
            await self._bus.plans.put(plan.key, plan)

    async def remove(self) -> None:
        if await self._is_planned():
            await self._bus.plans.delete(parking_key(self._consumer))
        with suppress(NotFound):
            await self._bus.jetstream.call(f"STREAM.DELETE.{self.stream}")

    async def count(self) -> int:
        found = await self._call("INFO", None)
        return int(found["state"]["messages"]) if found else 0

    async def keys(self) -> tuple[list[str], int]:
        """The keys that have events, and the stream's last sequence."""
        # One page holds 100,000 subjects, which is more keys than a lane lets wait.
        found = await self._call("INFO", {"subjects_filter": ">"})
        if found is None:
            return [], 0
        names = (it.removeprefix(self._prefix) for it in found["state"].get("subjects") or ())
        return [base64.urlsafe_b64decode(it).decode() for it in names], found["state"]["last_seq"]

    async def next(self, key: str | None, start: int) -> Parked | None:
        """The first from a sequence on."""
        return await self._fetch({"seq": start, "next_by_subj": self.subject(key)})

    async def last(self, key: str | None) -> Parked | None:
        found = await self._fetch({"last_by_subj": self.subject(key)})
        if found or not self._bus.jetstream.is_older_than(2, 11):
            return found
        # Such a server loses track of a subject's last message when that one is deleted.
        found = await self.next(key, 1)
        end = await self._bus.jetstream.last_sequence(self.stream) if found else 0
        while found and found.sequence < end:
            middle = (found.sequence + end + 1) // 2
            if later := await self.next(key, middle):
                found = later
            else:
                end = middle - 1
        return found

    async def floor(self) -> int | None:
        """No parked event came from below this sequence of the source."""
        first = await self.next(None, 1)
        return first.floor if first else None

    async def search(self, key: str, origin: int, end: int) -> Parked | None:
        """The key's first event with at least this origin. It has none after `end`."""
        start, found = 1, None
        while start <= end:
            middle = (start + end) // 2
            event = await self.next(key, middle)
            if event and event.origin < origin:
                start = event.sequence + 1
            else:
                found, end = event or found, middle - 1
        return found

    async def delete(self, sequence: int) -> None:
        try:
            await self._call("MSG.DELETE", {"seq": sequence, "no_erase": True})
        except Invalid:
            if await self._fetch({"seq": sequence}):
                raise

    async def delete_all(self, origins: dict[int, int]) -> None:
        """Takes origins by sequence. It is quick if most of them are gone."""
        start = 1
        for sequence in sorted(origins):
            if sequence >= start:
                if (event := await self.next(None, sequence)) is None:
                    return
                if origins.get(event.sequence) == event.origin:
                    await self.delete(event.sequence)
                start = event.sequence + 1

    async def _is_planned(self) -> bool:
        return await self._bus.plans.get(parking_key(self._consumer), Parking) is not None

    async def _call(self, verb: str, request: Json | None) -> Json | None:
        """None if there is no such message, or no stream. A starting server denies having one."""
        try:
            return await self._bus.jetstream.call(f"STREAM.{verb}.{self.stream}", request)
        except NotFound as error:
            if "stream not found" in str(error) and await self._is_planned():
                raise Unavailable(f"the bus is not available: {self.stream} is missing") from error
            return None

    async def _fetch(self, selector: Json) -> Parked | None:
        found = await self._call("MSG.GET", selector)
        if found is None:
            return None
        stored = stored_from(found["message"])
        envelope = self._envelopes.unpack(stored)
        origin, floor, writer = envelope.parked or (0, 1, "")
        envelope.parked = None
        return Parked(stored.sequence, envelope, origin, floor, writer)
