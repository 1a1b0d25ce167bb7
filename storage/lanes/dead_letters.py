"""Events that were given up on, each kept whole until it is redriven or purged."""

import re
import time
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.envelope import Envelope
from fissile.model.errors import Conflict, Full, Invalid
from fissile.model.names import check_name
from fissile.model.plans import Lane, LaneKind
from fissile.model.record import Record
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.calls import Calls, async_lane
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.lanes.payloads import RecordWithPayload, send_with_payload


class DeadLetter(Record):
    """The event's body is the record's payload."""

    # The invocation's.
    id: str
    namespace: str
    function: str
    # What the lane's target was pinned to, if anything.
    alias: str = ""
    version: str = ""
    kind: LaneKind
    trigger: str
    topic: str = ""
    sequence: int = 0
    # Unix time. Release 0.1 did not record it.
    accepted: float = 0

    # RetriesExhausted, Http4xx, EventAgeExceeded, InstanceCrashed, LoopDetected,
    # ResponseRefused, BodyLost or TriggerDeleted.
    reason: str
    message: str
    attempts: int
    # The last answer: its status (0 if there was none) and the start of its body.
    status: int = 0
    answer: bytes = b""
    died: float
    redrives: int = 0

    event_id: str = ""
    key: str = ""
    headers: dict[str, str] = {}
    request: str = ""
    route: str = ""
    cause: str = ""
    size: int = 0


class Selection(Record):
    """Which dead letters are meant. What is left out matches all."""

    namespace: str | None = None
    function: str | None = None
    kind: LaneKind | None = None
    trigger: str | None = None
    id: str | None = None

    def subject(self) -> str:
        for what in ("namespace", "function", "trigger"):
            if (name := getattr(self, what)) is not None:
                check_name(name, what)
        if self.id is not None and not re.fullmatch("[0-9a-f]{1,64}", self.id):
            raise Invalid(f"invalid id {self.id[:80]!r}; see `fissile fn dlq list`")
        parts = (self.namespace, self.function, self.kind, self.trigger, self.id)
        return "fissile.dead." + ".".join(part or "*" for part in parts)


class DeadLetters:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._envelopes = EnvelopeStore(bus)
        self._lanes = Lanes(bus)
        self._calls = Calls(bus)

    async def store(self, letter: DeadLetter, body: bytes) -> None:
        subject = Selection.model_validate(letter, from_attributes=True).subject()
        message_id = f"{letter.id}.{letter.redrives}"
        try:
            await send_with_payload(self._envelopes, layout.DEAD, subject, message_id, letter, body)
        except Full as error:
            raise Full(f"no room for dead letters; redrive or purge some ({error})") from error

    async def find(self, selection: Selection) -> AsyncGenerator[RecordWithPayload[DeadLetter]]:
        """Oldest first, and only those that are there now."""
        last = await self._bus.jetstream.last_sequence(layout.DEAD)
        async with aclosing(self._bus.reader.scan(layout.DEAD, selection.subject())) as found:
            async for stored in found:
                if stored.sequence > last:
                    return
                yield RecordWithPayload(self._envelopes, stored, DeadLetter)

    async def count_by_trigger(self, selection: Selection) -> Counter[tuple[str, str, str]]:
        """By kind, namespace and trigger."""
        request = {"subjects_filter": selection.subject(), "offset": 0}
        counts: Counter[tuple[str, str, str]] = Counter()
        while True:
            page = await self._bus.jetstream.call(
                f"STREAM.INFO.{layout.DEAD}", request | {"offset": counts.total()}
            )
            subjects = page["state"].get("subjects") or {}
            for subject in subjects:
                _, _, namespace, _, kind, trigger, _ = subject.split(".")
                counts[kind, namespace, trigger] += 1
            if not subjects or counts.total() >= page.get("total", 0):
                return counts

    async def purge(self, selection: Selection, through: int | None = None) -> int:
        """Letters with a sequence after `through` stay."""
        if through == 0:
            # The server takes a limit of 1 for no limit.
            return 0
        request = {"filter": selection.subject(), "seq": through + 1 if through else 0}
        return int(
            (await self._bus.jetstream.call(f"STREAM.PURGE.{layout.DEAD}", request))["purged"]
        )

    async def redrive(self, selection: Selection) -> int:
        """Gives each letter back to its trigger as that is now, with a fresh set of attempts."""
        subjects: dict[tuple[str, ...], str | None] = {}
        orphans: set[str] = set()
        count = 0
        async for entry in self.find(selection):
            letter = entry.record
            origin: tuple[str, ...] = (letter.kind, letter.namespace, letter.trigger, letter.topic)
            origin += (letter.alias, letter.version)
            if origin not in subjects:
                subjects[origin] = await self._way_back(letter)
            subject = subjects[origin]
            if subject is None:
                orphans.add(letter.trigger)
                continue
            envelope = _revive(letter, await entry.payload())
            if letter.kind == "async":
                await self._calls.enqueue(envelope)
            else:
                await self._envelopes.send(layout.WORK, subject, envelope)
            # A letter that has died again meanwhile has a later sequence, and stays.
            await self._bus.jetstream.delete_message(layout.DEAD, entry.sequence)
            count += 1
        if orphans:
            raise Conflict(
                f"redrove {count}, and kept those of {', '.join(sorted(orphans))}: the trigger is "
                "gone or reads another topic; create it again under that name, or purge them"
            )
        return count

    async def has(self, selection: Selection) -> bool:
        selector = {"seq": 1, "next_by_subj": selection.subject()}
        return await self._bus.jetstream.message(layout.DEAD, selector) is not None

    async def _way_back(self, letter: DeadLetter) -> str | None:
        if letter.kind == "async":
            lane: Lane = async_lane(letter.namespace, letter.function, letter.alias, letter.version)
            await self._lanes.declare(lane)
            return lane.source.subject
        for lane in await self._lanes.of_trigger(letter.kind, letter.namespace, letter.trigger):
            if lane.topic == letter.topic:
                return (await self._lanes.open_redrive(lane)).subject
        return None


def _revive(letter: DeadLetter, body: bytes) -> Envelope:
    redrives = letter.redrives + 1
    return Envelope(
        body,
        letter.headers,
        id=f"{letter.id}.{redrives}",
        key=letter.key,
        cause=letter.cause,
        due=time.time(),
        request=letter.request,
        route=letter.route,
        invocation=letter.id,
        redrives=redrives,
        first_id=letter.event_id,
        first=(letter.sequence, letter.accepted or letter.died),
    )
