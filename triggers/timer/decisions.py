"""Which ticks a timer makes. Pure: the time is passed in."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from fissile.model.resources.cron import Schedule

# A timer that is later than this has been down. Anything less is a busy machine.
DOWNTIME = timedelta(seconds=2)


@dataclass(frozen=True)
class Calendar:
    schedule: Schedule
    # What `@every` counts from.
    created: datetime
    catch_up: Literal["none", "latest", "all"]

    def next_after(self, moment: datetime) -> datetime | None:
        return self.schedule.next_after(moment, self.created)

    def ticks_due(self, after: datetime, now: datetime) -> Iterator[datetime]:
        """The ticks to make now, oldest first, when all up to `after` are dealt with."""
        tick = self.next_after(after)
        if tick is None or now - tick <= DOWNTIME or self.catch_up == "all":
            while tick is not None and tick <= now:
                yield tick
                tick = self.next_after(tick)
        elif self.catch_up == "latest":
            yield self.schedule.latest_until(after, now, self.created) or tick
