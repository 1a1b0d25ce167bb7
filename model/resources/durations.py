"""Durations, sizes and rates as people write them. Standard library only: the CLI imports it."""

import re
from decimal import Decimal

from fissile.model.errors import Invalid

_NANOSECONDS = {
    "d": 86_400 * 10**9,
    "h": 3_600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ns": 1,
}
_BYTES = {"": 1} | {
    letter + binary: base**power
    for power, letter in enumerate("kmgtpe", start=1)
    for binary, base in (("", 1000), ("i", 1024))
}
_LARGEST = 2**63 - 1  # Go and NATS count nanoseconds and bytes in 64 bits.
_LONGEST_TEXT = 64

_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_DURATION_PART = re.compile(rf"({_NUMBER})([^0-9.]*)")
_SIZE = re.compile(rf"({_NUMBER}) ?((?:[kmgtpe]i?)?)b?", re.ASCII)
_RATE = re.compile(rf"({_NUMBER})(?: ?/ ?(.+))?")


def parse_duration(text: str) -> float:
    """The seconds in a Go duration such as `1h30m` or `-1.5s`. Also knows `d`, for 24 hours."""

    def refuse(cause: str) -> Invalid:
        shown = text[:_LONGEST_TEXT]
        return Invalid(f"{shown!r} is not a duration: {cause}; write it like 90s, 1h30m or 7d")

    if len(text) > _LONGEST_TEXT:
        raise refuse("it is too long")
    body = text.strip()
    sign = -1 if body.startswith("-") else 1
    if body.startswith(("-", "+")):
        body = body[1:]
    if body == "0":
        return 0.0
    if not body:
        raise refuse("it is empty")
    total, position = Decimal(0), 0
    while position < len(body):
        part = _DURATION_PART.match(body, position)
        if part is None:
            raise refuse(f"a number must come before {body[position:]!r}")
        number, unit = part.groups()
        if not unit:
            raise refuse(f"{number} has no unit")
        if unit not in _NANOSECONDS:
            raise refuse(f"the unit {unit!r} is not one of ns, us, ms, s, m, h, d")
        total += Decimal(number) * _NANOSECONDS[unit]
        position = part.end()
    if total > _LARGEST:
        raise refuse("it is over 292 years")
    return sign * int(total) / 10**9


def format_duration(seconds: float) -> str:
    """Short text that `parse_duration` reads back: `1d12h`, `1m30.5s`, `250ms`."""
    rest = round(Decimal(repr(abs(seconds))) * 10**9)
    if rest == 0:
        return "0s"
    text = "-" if seconds < 0 else ""
    last = next(unit for unit in ("s", "ms", "us", "ns") if rest >= _NANOSECONDS[unit])
    for unit in "dhm":
        count, rest = divmod(rest, _NANOSECONDS[unit])
        if count:
            text += f"{count}{unit}"
    if rest:
        text += f"{(Decimal(rest) / _NANOSECONDS[last]).normalize():f}{last}"
    return text


def parse_size(text: str) -> int:
    """The bytes in `64MiB`, `128Mi`, `1.5GB` or `4096`. Units with an `i` count in 1024s."""
    size = _SIZE.fullmatch(text.strip().lower()) if len(text) <= _LONGEST_TEXT else None
    if size is None:
        raise Invalid(f"{text[:_LONGEST_TEXT]!r} is not a size; write it like 4096, 64MiB or 1GB")
    count = int(Decimal(size[1]) * _BYTES[size[2]])
    if count > _LARGEST:
        raise Invalid(f"the size {text!r} is too large; it must be under 8EiB")
    return count


def parse_rate(text: str) -> float:
    """The events a second in `10`, `10/s`, `600/m` or `5/10s`."""
    refusal = Invalid(
        f"{text[:_LONGEST_TEXT]!r} is not a rate above zero; write it like 10/s, 600/m or 1/h"
    )
    rate = _RATE.fullmatch(text.strip()) if len(text) <= _LONGEST_TEXT else None
    if rate is None:
        raise refusal
    period = rate[2] or "s"
    try:
        seconds = parse_duration(f"1{period}" if period in _NANOSECONDS else period)
    except Invalid:
        raise refusal from None
    if seconds <= 0 or float(rate[1]) == 0:
        raise refusal
    return float(rate[1]) / seconds
