"""Sleeps by the wall clock, with one wake-up a second for all sleepers together."""

import asyncio
import heapq
import itertools
import math
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

# The event loop's clock ignores a jump of the wall clock, and stands still during a suspend.
_LONGEST_NAP = 1.0

# A step back of the wall clock that is larger than this is a jump.
JUMP = timedelta(seconds=5)

END = datetime.max.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.fromtimestamp(time.time(), UTC)


class Alarms:
    def __init__(self) -> None:
        self._alarms: list[tuple[datetime, int, asyncio.Future[None]]] = []
        self._numbers = itertools.count()
        self._sleepers = 0
        self._earlier = asyncio.Event()

    async def sleep_until(self, moment: datetime) -> None:
        """May return early; see `ring_all`."""
        alarm: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._alarms, (moment, next(self._numbers), alarm))
        if self._alarms[0][2] is alarm:
            self._earlier.set()
        self._sleepers += 1
        try:
            await alarm
        finally:
            self._sleepers -= 1

    def ring_all(self) -> None:
        self._ring(END)

    async def run(self) -> None:
        last = now()
        while True:
            self._earlier.clear()
            # After a jump back, each sleeper has to look at the clock again.
            self._ring(END if now() < last - JUMP else now())
            last = now()
            if len(self._alarms) > 2 * self._sleepers:
                self._alarms = sorted(each for each in self._alarms if not each[2].cancelled())
            left = (self._alarms[0][0] - now()).total_seconds() if self._alarms else math.inf
            with suppress(TimeoutError):
                # uvloop rounds to milliseconds, and would spin through a shorter wait.
                async with asyncio.timeout(min(max(left, 0.001), _LONGEST_NAP)):
                    await self._earlier.wait()

    def _ring(self, until: datetime) -> None:
        while self._alarms and self._alarms[0][0] <= until:
            alarm = heapq.heappop(self._alarms)[2]
            if not alarm.cancelled():
                alarm.set_result(None)
