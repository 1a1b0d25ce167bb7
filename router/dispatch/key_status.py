"""Says which of a lane's keys wait, and why."""

from collections import Counter
from time import monotonic

from fissile.router.dispatch.delivery import Line
from fissile.router.dispatch.in_flight import InFlight
from fissile.router.dispatch.queues import MOST_KEYS


def why_keys_wait(in_flight: InFlight, window: int, parking_problem: str) -> tuple[str, bool]:
    """Also whether they hold up other keys, for a cause that will not pass by itself."""
    queue, now = in_flight.by_key, monotonic()
    assert queue
    counts: Counter[str] = Counter()
    longest: dict[str, Line] = {}
    for line in queue.lines.values():
        if cause := _cause(line, now):
            counts[cause] += 1
            longest[cause] = max(longest.get(cause, line), line, key=_length)
    parts = []
    for cause, count in counts.items():
        key = longest[cause].key.rpartition("\n")[2]
        who = f"key {key!r}" if key else "the empty key"
        parts.append(f"{who} {f'and {count - 1} more wait' if count > 1 else 'waits'} {cause}")
    text = "; ".join(parts)
    if parking_problem:
        return f"events cannot be parked or read back: {parking_problem}; {text}".strip("; "), True
    if len(queue.lines) >= MOST_KEYS:
        return f"{MOST_KEYS} keys are waiting, so no later event starts: {text}", _RETRY in counts
    can_park = any(it.parkable and not it.parked for it in in_flight.held.values())
    if _RETRY in counts and in_flight.is_full(window) and not (queue.ready or can_park):
        return f"so many keys fail that no later event starts: {text}", True
    return text, False


_RETRY = "to retry a failed event"
_RATE = "for --rate-per-key"


def _cause(line: Line, now: float) -> str:
    if not line.has_backlog():
        return ""
    if line.retry_at > now:
        return _RETRY
    if line.next_start > now:
        return _RATE
    if line.taken >= line.most > 1:
        return "for --concurrency-per-key"
    # It is usual for a few events to wait behind a running one.
    if line.taken >= line.most and line.cursors:
        return "for running calls, with a parked backlog"
    # Its next event is due, and is being read or sent. The others still wait.
    is_starting = line.starting is not None or not line.has_next()
    return _RATE if line.interval and is_starting else ""


def _length(line: Line) -> tuple[bool, int]:
    """Those with parked events are the longest."""
    return any(cursor.has_more for cursor in line.cursors.values()), len(line.waiting)
