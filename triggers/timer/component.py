"""The timer: keeps a lane and a ticker for each time trigger, and releases what was delayed."""

import asyncio
import logging

from pydantic import BaseModel

from fissile.bus.bus import Bus
from fissile.bus.events.base import Done
from fissile.bus.events.timers import TimerRunRequested
from fissile.model.errors import Full
from fissile.model.plans import Lane
from fissile.model.resources.time_trigger import TimeTrigger
from fissile.service.tasks import stop, stop_all, together
from fissile.storage.topics import Topics
from fissile.triggers.lanes import Reconciler, TriggerKind
from fissile.triggers.timer import clock
from fissile.triggers.timer.marks import Marks
from fissile.triggers.timer.releaser import Releaser
from fissile.triggers.timer.ticker import Ticker
from fissile.triggers.timer.ticks import Ticks, timer_lane

log = logging.getLogger(__name__)

_RESTART_AFTER = 10


class Settings(BaseModel):
    """The timer has none."""


async def run(settings: Settings, bus: Bus) -> None:
    alarms = clock.Alarms()
    # So that ticks which wait for the bus do not sit out their pause.
    bus.on_reconnect.add(alarms.ring_all)
    timers = _Timers(bus, alarms)
    try:
        await bus.answer(TimerRunRequested, timers.run_now)
        await together(
            {
                "timer.alarms": alarms.run(),
                "timer.schedule": Releaser(bus).run(),
                "timer": timers.reconciler.run("timer"),
            }
        )
    finally:
        bus.on_reconnect.discard(alarms.ring_all)
        await timers.close()


class _Timers(TriggerKind[TimeTrigger]):
    model = TimeTrigger
    lane_kind = "timer"
    conditions = ("Scheduled",)
    ready_reason = "CronRegistered"
    failed_reason = "ScheduleFailed"

    def __init__(self, bus: Bus, alarms: clock.Alarms) -> None:
        self.reconciler = Reconciler(bus, self)
        self._bus = bus
        self._alarms = alarms
        self._topics = Topics(bus)
        self._marks = Marks(bus)
        self._tickers: dict[str, tuple[TimeTrigger, asyncio.Task[None], Ticker]] = {}

    async def lanes(self, trigger: TimeTrigger) -> list[Lane]:
        for output in trigger.spec.outputs.values():
            await self._topics.ensure(output)
        return [timer_lane(trigger)]

    async def started(self, trigger: TimeTrigger) -> None:
        if self._is_ticking(trigger):
            return
        await self._stop(trigger.key)
        # A pause has to be on record, or the resumed timer would catch up on it.
        await self._marks.since(trigger)
        if not trigger.spec.paused:
            ticker = Ticker(self._bus, self._alarms, trigger, lambda: self._recheck(trigger))
            task = asyncio.create_task(self._tick(ticker, trigger), name=trigger.key)
            self._tickers[trigger.key] = (trigger, task, ticker)

    def problem(self, trigger: TimeTrigger) -> tuple[str, str] | None:
        ticking = self._tickers.get(trigger.key)
        if not (ticking and (until := ticking[2].ahead_until)):
            return None
        return "ClockWentBack", (
            f"the clock has gone back, and no tick is made twice, so there is none until after "
            f"{until:%Y-%m-%dT%H:%M:%SZ}; to start from now, delete the timer and create it again"
        )

    async def ended(self, key: str) -> None:
        await self._stop(key)
        await self._marks.remove(key)

    async def run_now(self, request: TimerRunRequested) -> Done:
        key = TimeTrigger.key_for(request.namespace, request.name)
        timer = await self._bus.resources.get(key, TimeTrigger)
        if timer is None:
            return Done(problem=f"no time trigger {request.name!r}; see `fissile tt list`")
        if timer.spec.paused:
            return Done(problem=f"time trigger {request.name!r} is paused; resume it first")
        done = await self.reconciler.settle([key])
        if not done.problem:
            try:
                await Ticks(self._bus, timer_lane(timer)).add_extra(request.id, clock.now())
            except Full as error:
                return Done(problem=str(error))
        return done

    async def close(self) -> None:
        await stop_all([task for _, task, _ in self._tickers.values()])

    async def _tick(self, ticker: Ticker, timer: TimeTrigger) -> None:
        try:
            await ticker.run()
        except Exception:
            # One timer's fault must not stop the others.
            log.exception("%s stopped, and starts again in %d s", timer.key, _RESTART_AFTER)
            await asyncio.sleep(_RESTART_AFTER)
        # The change that ended it may have been undone before the reconciler saw it.
        self._recheck(timer)

    def _recheck(self, timer: TimeTrigger) -> None:
        self.reconciler.recheck(lambda other: other.key == timer.key)

    def _is_ticking(self, timer: TimeTrigger) -> bool:
        if timer.key not in self._tickers:
            return False
        old, task, _ = self._tickers[timer.key]
        return (old.metadata.uid, old.spec) == (timer.metadata.uid, timer.spec) and not task.done()

    async def _stop(self, key: str) -> None:
        if ticking := self._tickers.pop(key, None):
            await stop(ticking[1])
