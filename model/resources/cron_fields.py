"""The five or six fields of a cron line, read as robfig/cron reads them.

It also takes what other crons add: 7 for Sunday, `L` for the last day of the month, `5L` for its
last Friday, and `1#2` for its second Monday.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from fissile.model.errors import Invalid
from fissile.model.resources.syntax import syntax_error

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_NUMBER = re.compile("[0-9]{1,9}")
_NTH_WEEKDAY = re.compile(r"(\w+?)(?:L|#([1-5]))", re.IGNORECASE)
_ORDINALS = ("last", "1st", "2nd", "3rd", "4th", "5th")


class _Field(NamedTuple):
    title: str
    low: int
    high: int
    names: tuple[str, ...] = ()


_FIELDS = (
    _Field("second", 0, 59),
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of month", 1, 31),
    _Field("month", 1, 12, _MONTHS),
    _Field("day of week", 0, 6, WEEKDAYS),
)


def cron_error(line: str, position: int, cause: str) -> Invalid:
    return syntax_error("cron line", line, position, cause)


@dataclass(frozen=True, slots=True)
class CronFields:
    """The values that each field allows. A day fits if any of the three sets of days has it."""

    seconds: frozenset[int]
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]  # Sunday is 0.
    # Days by their place in the month, in APScheduler's words: "last", "last fri", "2nd mon".
    relative_days: frozenset[str]
    # Whether the line gives a pace ("every hour", "every 5 minutes") and not times of day.
    paced: bool

    @classmethod
    def parse(cls, line: str, start: int = 0) -> Self:
        words = [(word[0], word.start()) for word in re.compile(r"\S+").finditer(line, start)]
        if len(words) not in (5, 6):
            raise cron_error(
                line,
                words[6][1] if len(words) > 6 else len(line),
                f"it has {len(words)} fields; give 5 (minute, hour, day of month, month, day of "
                "week), 6 (with seconds first), or a form such as @daily or @every 5m",
            )
        if len(words) == 5:
            words.insert(0, ("0", start))
        parsed = [_values(field, line, *word) for field, word in zip(_FIELDS, words, strict=True)]
        seconds, minutes, hours, days, months, weekdays = (numbers for numbers, _ in parsed)
        last_day, nth_weekdays = parsed[3][1], parsed[5][1]
        # A star leaves the choice of days to the other field.
        if _has_star(words[5][0]):
            weekdays, nth_weekdays = frozenset(), frozenset()
        elif _has_star(words[3][0]):
            days, last_day = frozenset(), frozenset()
        longest = max(_LONGEST_MONTHS[month - 1] for month in months)
        days = frozenset(day for day in days if day <= longest)
        relative_days = last_day | nth_weekdays
        if not (days or weekdays or relative_days):
            cause = f"it can never fire, as no month that it names has more than {longest} days"
            raise cron_error(line, words[3][1], f"day of month: {cause}")
        paced = len(hours) == 24 or len(minutes) == 60 or "/" in words[1][0]
        return cls(seconds, minutes, hours, days, months, weekdays, relative_days, paced)


def _has_star(word: str) -> bool:
    return any(re.fullmatch(r"[*?](/0*1)?", item) for item in word.split(","))


def _values(
    field: _Field, line: str, word: str, position: int
) -> tuple[frozenset[int], frozenset[str]]:
    """The field's numbers, and its relative days."""
    values: set[int] = set()
    relative: set[str] = set()
    for item in word.split(","):
        try:
            if day := _relative_day(field, item):
                relative.add(day)
            elif field.names is WEEKDAYS:
                values.update(value % 7 for value in _range(field, item))
            else:
                values.update(_range(field, item))
        except Invalid as error:
            raise cron_error(line, position, f"{field.title}: {error}") from None
        position += len(item) + 1
    return frozenset(values), frozenset(relative)


def _relative_day(field: _Field, item: str) -> str | None:
    if field.title == "day of month" and item.upper() == "L":
        return "last"
    if field.names is WEEKDAYS and (found := _NTH_WEEKDAY.fullmatch(item)):
        return f"{_ORDINALS[int(found[2] or 0)]} {WEEKDAYS[_value(field, found[1]) % 7]}"
    return None


def _range(field: _Field, item: str) -> range:
    span, slash, step = item.partition("/")
    if slash and not (_NUMBER.fullmatch(step) and int(step) > 0):
        raise Invalid("the step after / must be a number above 0")
    if span in ("*", "?"):
        first, last = field.low, field.high
    else:
        start, dash, end = span.partition("-")
        first = _value(field, start)
        last = _value(field, end) if dash else max(first, field.high) if slash else first
        if field.names is WEEKDAYS and first > last == 0:
            last = 7  # As in fri-sun.
    if first > last:
        raise Invalid(f"{span} runs backwards; write {first}-{field.high},{field.low}-{last}")
    return range(first, last + 1, int(step or 1))


def _value(field: _Field, text: str) -> int:
    if text.lower() in field.names:
        return field.low + field.names.index(text.lower())
    # Sunday is 7 too, but a step must not run on to it: `1/2` has no Sunday.
    high = 7 if field.names is WEEKDAYS else field.high
    if _NUMBER.fullmatch(text) and field.low <= int(text) <= high:
        return int(text)
    names = f" or {field.names[0]} to {field.names[-1]}" if field.names else ""
    raise Invalid(f"{text[:20]!r} is not from {field.low} to {high}{names}")
