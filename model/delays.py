"""How long an event or a call may be delayed. Standard library only: the CLI imports it."""

from fissile.model.errors import Invalid
from fissile.model.resources.durations import format_duration, parse_duration

# Any year.
LONGEST_DELAY = 366 * 86_400.0


def check_delay(seconds: float) -> float:
    if not 0 <= seconds <= LONGEST_DELAY:
        raise Invalid(f"a delay must be from 0s to {format_duration(LONGEST_DELAY)}")
    return seconds


def parse_delay(text: str) -> float:
    return check_delay(parse_duration(text))
