"""Durations as users write them: seconds, a timedelta, or text such as "90s" or "3d"."""

import math
import re
from datetime import timedelta

Duration = float | timedelta | str

_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|ms|s|m|h|d)")
_LONGEST_TEXT = 64
# The server counts nanoseconds in 64 bits.
_LONGEST = 9.2e9


def seconds(value: Duration, what: str = "a duration") -> float:
    """Raises ValueError for anything that is no duration, or a negative one."""
    amount = math.nan
    if isinstance(value, timedelta):
        amount = value.total_seconds()
    elif isinstance(value, str):
        text = value.strip()
        if text == "0" or (0 < len(text) <= _LONGEST_TEXT and not _PART.sub("", text)):
            amount = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        amount = value
    if not 0 <= amount <= _LONGEST:
        raise ValueError(
            f"{what} cannot be {repr(value)[:_LONGEST_TEXT]}; give seconds from 0 up, a timedelta, "
            "or text such as '90s', '1h30m' or '3d'"
        )
    return float(amount)


def text(value: Duration, what: str = "a duration") -> str:
    """As the server reads it."""
    return f"{seconds(value, what):.6f}".rstrip("0").rstrip(".") + "s"
