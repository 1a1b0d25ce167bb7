"""A timer's mark: the time before which it owes no tick, though no tick says so.

It moves when the schedule changes, when the timer is resumed, and when ticks are passed over.
"""

from datetime import UTC, datetime

from fissile.bus.bus import Bus
from fissile.model.errors import Conflict
from fissile.model.names import token
from fissile.model.record import Record
from fissile.model.resources.time_trigger import TimeTrigger
from fissile.storage.envelope_store import EnvelopeStore


class Mark(Record):
    schedule: str
    since: datetime


def _schedule_of(timer: TimeTrigger) -> str:
    spec = timer.spec
    return token(timer.metadata.uid, spec.cron, spec.timezone, str(spec.paused))


def _key(timer_key: str) -> str:
    return f"marks.{timer_key}"


class Marks:
    def __init__(self, bus: Bus) -> None:
        self._plans = bus.plans
        self._resources = bus.resources
        self._envelopes = EnvelopeStore(bus)

    async def since(self, timer: TimeTrigger) -> datetime | None:
        """Sets the mark if the schedule is new. None if `timer` is no longer what is stored."""
        key, schedule = _key(timer.key), _schedule_of(timer)
        selector = {"last_by_subj": self._resources.prefix + timer.key}
        while True:
            # In this order, a mark for a later schedule is never written over.
            mark, version = await self._plans.entry(key, Mark)
            stored = await self._envelopes.fetch(self._resources.stream, selector)
            if stored is None or not stored.data:
                return None
            current = TimeTrigger.model_validate_json(stored.data)
            if (current.metadata.uid, current.spec) != (timer.metadata.uid, timer.spec):
                return None
            if mark is None or mark.schedule != schedule:
                # When it was written, not when we noticed: we may have been down since.
                mark = Mark(schedule=schedule, since=datetime.fromtimestamp(stored.time, UTC))
                try:
                    await self._plans.swap(key, mark, version)
                except Conflict:
                    continue
            return mark.since

    async def pass_over(self, timer: TimeTrigger, until: datetime) -> None:
        moved = Mark(schedule=_schedule_of(timer), since=until)

        def move(old: Mark | None) -> Mark | None:
            return moved if old and old.schedule == moved.schedule and old.since < until else old

        await self._plans.change(_key(timer.key), Mark, move)

    async def remove(self, timer_key: str) -> None:
        await self._plans.change(_key(timer_key), Mark, lambda _: None)
