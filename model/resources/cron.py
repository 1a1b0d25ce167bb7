"""Schedules: cron lines, `@daily` and its kin, and `@every`, in a time zone.

When clocks change, a line that names times of day runs once: at the end of the gap if its time
was skipped, and on the first pass if its time is repeated. A line that gives a pace, such as
every hour or every 5 minutes, follows the clock through both passes and makes up for nothing.
"""

import difflib
import re
from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from fissile.model.errors import Invalid
from fissile.model.resources.cron_fields import WEEKDAYS, CronFields, cron_error
from fissile.model.resources.durations import parse_duration

MAX_LENGTH = 1024

_SECOND = timedelta(seconds=1)
_ZONE_PREFIX = re.compile(r"\s*(?:(?:CRON_)?TZ=(\S*)\s*)?")
_ZONE_NAME = re.compile(r"[A-Z][-+\w]{0,31}(/[-+\w]{1,32}){0,2}", re.ASCII)
_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def parse_zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    if _ZONE_NAME.fullmatch(name):
        try:
            return ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            pass
    known = {zone.lower(): zone for zone in available_timezones() if "/" in zone}
    close = difflib.get_close_matches(name[:64].lower(), known, n=1)
    example = known[close[0]] if close else "Europe/Berlin"
    raise Invalid(f"unknown time zone {name[:64]!r}; use an IANA name, such as {example}")


class Schedule(ABC):
    """Takes aware datetimes, and gives them in UTC. Convert to `zone` only to show them:
    Python compares two times in one zone by wall-clock time, which repeats."""

    zone: tzinfo

    @staticmethod
    def parse(cron: str, timezone: str | None = None) -> "Schedule":
        if len(cron) > MAX_LENGTH:
            raise Invalid(f"a cron line has at most {MAX_LENGTH} characters")
        zone, start = _zone_of(cron, timezone)
        words = cron[start:].split()
        if not words or not words[0].startswith("@"):
            return _Calendar(CronFields.parse(cron, start), zone)
        if words[0] == "@every":
            return _Interval(_interval(cron, start + len("@every")), zone)
        if words[0] not in _DESCRIPTORS:
            raise cron_error(cron, start, f"expected @every or one of {', '.join(_DESCRIPTORS)}")
        if len(words) > 1:
            position = cron.index(words[1], start + len(words[0]))
            raise cron_error(cron, position, f"nothing may follow {words[0]}")
        return _Calendar(CronFields.parse(_DESCRIPTORS[words[0]]), zone)

    def next_after(self, moment: datetime, created: datetime) -> datetime | None:
        """The first tick strictly after `moment`, or None at the end of the calendar."""
        try:
            return self._next_after(_in_utc(moment), _in_utc(created))
        except OverflowError:
            return None

    def latest_until(self, after: datetime, until: datetime, created: datetime) -> datetime | None:
        """The last tick with `after < tick <= until`, found without visiting those before it."""
        until = bound = _in_utc(until)
        latest, probe = None, _in_utc(after)
        # No tick lies between `bound` and `until`, and ticks are a second or more apart.
        while latest is None or bound - latest >= _SECOND:
            tick = self.next_after(probe, created)
            if tick is not None and tick <= until:
                # Most often one tick was missed, so look right after the first before halving.
                probe = tick if latest is None else tick + (bound - tick) / 2
                latest = tick
            elif latest is None:
                return None
            else:
                bound = probe
                probe = latest + (bound - latest) / 2
        return latest

    @abstractmethod
    def _next_after(self, moment: datetime, created: datetime) -> datetime | None: ...


def _in_utc(moment: datetime) -> datetime:
    if moment.utcoffset() is None:
        raise TypeError("a schedule needs aware datetimes")
    return moment.astimezone(UTC)


def _zone_of(cron: str, timezone: str | None) -> tuple[tzinfo, int]:
    """The zone, and where the line goes on after any `TZ=` prefix."""
    prefix = _ZONE_PREFIX.match(cron)
    assert prefix is not None  # Every part of it is optional.
    if prefix[1] is None:
        return parse_zone(timezone or "UTC"), prefix.end()
    try:
        zone = parse_zone(prefix[1])
    except Invalid as error:
        raise cron_error(cron, prefix.start(1), str(error)) from None
    if timezone and timezone != prefix[1]:
        cause = f"the timezone setting says {timezone[:64]!r}; give the zone only once"
        raise cron_error(cron, prefix.start(1), cause)
    return zone, prefix.end()


def _interval(cron: str, start: int) -> timedelta:
    position = len(cron) - len(cron[start:].lstrip())
    try:
        seconds = parse_duration(cron[position:])
    except Invalid as error:
        raise cron_error(cron, position, str(error)) from None
    if seconds <= 0:
        raise cron_error(cron, position, "the interval must be more than zero")
    return timedelta(seconds=max(1, int(seconds)))


class _Interval(Schedule):
    def __init__(self, interval: timedelta, zone: tzinfo) -> None:
        self.interval = interval
        self.zone = zone

    def _next_after(self, moment: datetime, created: datetime) -> datetime:
        return created + self.interval * (max(0, (moment - created) // self.interval) + 1)


class _Calendar(Schedule):
    """APScheduler finds the next wall-clock time; this class finds its instant.

    A wall-clock time is labelled UTC, so that APScheduler never sees a clock change: it
    runs a repeated time twice, and skips midnight on the day after a gap.
    """

    def __init__(self, fields: CronFields, zone: tzinfo) -> None:
        self.fields = fields
        self.zone = zone

    def _next_after(self, moment: datetime, created: datetime) -> datetime | None:
        moment = moment.replace(microsecond=0)
        offset = self._offset_at(moment)
        start = moment + offset + _SECOND
        old, new = self._offsets_of(moment + offset)
        if old > new:  # The clock is showing times that it shows twice.
            change = self._change_near(moment + offset)
            passes = [(old, start), (new, change + new)] if offset == old else [(new, start)]
            for pass_offset, pass_start in passes:
                if pass_offset == old or self.fields.paced:
                    wall_time = self._wall_time_from(pass_start)
                    if wall_time is not None and wall_time < change + old:
                        return wall_time - pass_offset
            start = change + old
        while (wall_time := self._wall_time_from(start)) is not None:
            old, new = self._offsets_of(wall_time)
            if old >= new:
                return wall_time - old
            change = self._change_near(wall_time)  # The clock skips this time.
            if not self.fields.paced:
                return change
            start = change + new
        return None

    def _offset_at(self, moment: datetime) -> timedelta:
        return moment.astimezone(self.zone).utcoffset() or timedelta()

    def _offsets_of(self, wall_time: datetime) -> tuple[timedelta, timedelta]:
        """The offsets around the change that skips or repeats `wall_time`, if one does."""
        old, new = (wall_time.replace(tzinfo=self.zone, fold=fold).utcoffset() for fold in (0, 1))
        return old or timedelta(), new or timedelta()

    def _change_near(self, wall_time: datetime) -> datetime:
        """The instant of the change that skips or repeats `wall_time`."""
        old, new = self._offsets_of(wall_time)
        before, after = sorted((wall_time - old, wall_time - new))
        while after - before > _SECOND:
            middle = (before + (after - before) / 2).replace(microsecond=0)
            before, after = (middle, after) if self._offset_at(middle) == old else (before, middle)
        return after

    def _wall_time_from(self, start: datetime) -> datetime | None:
        readings = (trigger.get_next_fire_time(None, start) for trigger in self._triggers)
        return min(filter(None, readings), default=None)

    @cached_property
    def _triggers(self) -> list[Any]:
        from apscheduler.triggers.cron import CronTrigger  # Checking a line does not need it.

        def listed(values: frozenset[int], every: int) -> str:
            return "*" if len(values) == every else ",".join(map(str, sorted(values)))

        fields = self.fields
        shared = {
            "timezone": UTC,
            "second": listed(fields.seconds, 60),
            "minute": listed(fields.minutes, 60),
            "hour": listed(fields.hours, 24),
            "month": listed(fields.months, 12),
        }
        # APScheduler wants both day fields to fit, and numbers the week from Monday.
        days = [
            ("day", listed(fields.days, 31)),
            ("day_of_week", ",".join(WEEKDAYS[day] for day in fields.weekdays)),
            *(("day", day) for day in fields.relative_days),
        ]
        return [CronTrigger(**shared, **{name: value}) for name, value in days if value]
