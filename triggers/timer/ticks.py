"""A timer's ticks in the stream. The last one is the checkpoint, so timers need no leader."""

from dataclasses import dataclass
from datetime import UTC, datetime

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.events.timers import TimerFired
from fissile.bus.kv import EXPECTED
from fissile.model.envelope import Envelope
from fissile.model.errors import Conflict
from fissile.model.names import token
from fissile.model.plans import Lane, Source
from fissile.model.resources.time_trigger import TimeTrigger
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.consumers import consumer_name
from fissile.triggers.delivery import plain_lane

# The last scheduled time, which a tick made by hand passes on. Functions never see it.
_REACHED = "Fissile-Reached"

NEVER = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Checkpoint:
    sequence: int = 0
    reached: datetime = NEVER


def timer_lane(timer: TimeTrigger) -> Lane:
    spec = timer.spec
    lane_id = token(timer.metadata.uid)
    source = Source(
        stream=layout.TICKS, subject=f"fissile.ticks.{lane_id}", consumer=consumer_name(lane_id)
    )
    return plain_lane("timer", timer, spec, lane_id, source).model_copy(
        update={"method": spec.method, "path": spec.subpath, "ordered": spec.overlap != "allow"}
    )


class Ticks:
    def __init__(self, bus: Bus, lane: Lane) -> None:
        self._bus = bus
        self._lane = lane
        self._envelopes = EnvelopeStore(bus)

    async def checkpoint(self) -> Checkpoint:
        last = await self._envelopes.fetch(
            layout.TICKS, {"last_by_subj": self._lane.source.subject}
        )
        if last is None:
            return Checkpoint()
        return Checkpoint(last.sequence, datetime.fromisoformat(last.headers[_REACHED]))

    async def add(self, scheduled: datetime, last: Checkpoint) -> Checkpoint:
        """Raises Conflict if `last` is no longer the last tick."""
        # With the sequence in the id, a duplicate means what a conflict means. Servers differ in
        # which of the two they look for first.
        tick_id = f"{self._lane.id}-{scheduled.timestamp():.0f}-{last.sequence}"
        sequence = await self._store(tick_id, scheduled, scheduled, last)
        if sequence is None:
            raise Conflict("another timer made this tick")
        return Checkpoint(sequence, scheduled)

    async def add_extra(self, request_id: str, now: datetime) -> None:
        """Makes one tick for each id, and leaves the schedule where it is."""
        tick_id = f"{self._lane.id}-run-{token(request_id)}"
        while True:
            last = await self.checkpoint()
            try:
                await self._store(tick_id, now, last.reached, last)
            except Conflict:
                continue
            return

    async def _store(
        self, tick_id: str, scheduled: datetime, reached: datetime, last: Checkpoint
    ) -> int | None:
        lane, subject = self._lane, self._lane.source.subject
        shown = {
            "X-Fission-Timer-Name": lane.trigger,
            "X-Fission-Timer-Scheduled": scheduled.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        headers = Envelope(headers=shown, id=tick_id).pack(subject, self._bus.signer)
        headers |= {_REACHED: reached.isoformat(), EXPECTED: str(last.sequence)}
        receipt = await self._bus.writer.stored(subject, headers, b"")
        if receipt.duplicate:
            return None
        self._bus.emit(
            TimerFired(
                namespace=lane.namespace, timer=lane.trigger, scheduled=scheduled.timestamp()
            )
        )
        return receipt.sequence
