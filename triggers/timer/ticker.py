"""Makes one timer's ticks, for as long as its spec stays the same."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from fissile.bus.bus import Bus
from fissile.model.errors import Conflict, FissileError, Unavailable
from fissile.model.resources.time_trigger import TimeTrigger
from fissile.service.backoff import Backoff
from fissile.storage.lanes.consumers import Lanes
from fissile.triggers.timer import clock
from fissile.triggers.timer.decisions import Calendar
from fissile.triggers.timer.marks import Marks
from fissile.triggers.timer.ticks import NEVER, Checkpoint, Ticks, timer_lane

log = logging.getLogger(__name__)

# A process that wakes this late may have been frozen, and not know of a pause or a deletion yet.
_SUSPECT = timedelta(seconds=0.5)
# How long `overlap: skip` waits for an acknowledgement that may be on its way.
ACKNOWLEDGEMENT_GRACE = 0.25

_FIRST_RETRY = 0.05


class Ticker:
    def __init__(
        self, bus: Bus, alarms: clock.Alarms, timer: TimeTrigger, on_ahead: Callable[[], object]
    ) -> None:
        """`on_ahead` is called when `ahead_until` changes."""
        spec = timer.spec
        # Set while the clock is behind a tick that was made already. None is made until then.
        self.ahead_until: datetime | None = None
        self._on_ahead = on_ahead
        self._timer = timer
        self._alarms = alarms
        self._calendar = Calendar(
            spec.schedule(), timer.metadata.creation_timestamp or NEVER, spec.catch_up
        )
        self._lane = timer_lane(timer)
        self._lanes = Lanes(bus)
        self._ticks = Ticks(bus, self._lane)
        self._marks = Marks(bus)
        self._last = Checkpoint()
        # Every tick up to here is stored, or was passed over.
        self._done_until = NEVER

    async def run(self) -> None:
        """Returns when the stored timer turns out to have changed."""
        backoff = Backoff(first=_FIRST_RETRY)
        while True:
            before = self._done_until
            try:
                return await self._follow_schedule()
            except FissileError as error:
                if self._done_until > before:
                    backoff.reset()
                if not backoff.failures and not isinstance(error, Unavailable | Conflict):
                    log.warning("cannot store a tick of %s: %s", self._timer.key, error)
            await self._alarms.sleep_until(clock.now() + timedelta(seconds=backoff.next()))

    async def _follow_schedule(self) -> None:
        if not await self._refresh():
            return
        while True:
            tick = self._calendar.next_after(self._done_until) or clock.END
            while clock.now() < tick:
                self._note_if_ahead()
                await self._alarms.sleep_until(self.ahead_until or tick)
            self._note_if_ahead()
            unsure = clock.now() - tick > _SUSPECT or self._timer.spec.overlap == "skip"
            if unsure and not await self._refresh():
                return
            await self._make_ticks(clock.now())

    def _note_if_ahead(self) -> None:
        until = self._done_until if self._done_until - clock.now() > clock.JUMP else None
        if until != self.ahead_until:
            self.ahead_until = until
            self._on_ahead()

    async def _refresh(self) -> bool:
        since = await self._marks.since(self._timer)
        if since is None:
            return False
        self._last = await self._ticks.checkpoint()
        self._done_until = max(self._done_until, since, self._last.reached)
        return True

    async def _make_ticks(self, now: datetime) -> None:
        following = self._calendar.next_after(self._done_until)
        if following is None or following > now:
            return
        due = self._calendar.ticks_due(self._done_until, now)
        first = next(due, None)
        if first is None or (self._timer.spec.overlap == "skip" and await self._still_running()):
            await self._marks.pass_over(self._timer, now)
            self._done_until = now
            return
        for tick in itertools.chain([first], due):
            self._last = await self._ticks.add(tick, self._last)
            self._done_until = tick

    async def _still_running(self) -> bool:
        deadline = time.monotonic() + ACKNOWLEDGEMENT_GRACE
        while True:
            last_look = time.monotonic() >= deadline
            progress = await self._lanes.progress(self._lane)
            if not progress.started and progress.first_unsettled > self._last.sequence:
                return False
            if last_look:
                return True
            await asyncio.sleep(ACKNOWLEDGEMENT_GRACE / 5)
