"""What a router knows about one key of a lane."""

import sys
from dataclasses import dataclass, field
from typing import Generic, TypeVar

# An event's source, and its sequence there. A key's events start in this order.
Position = tuple[int, int]
T = TypeVar("T")


@dataclass(slots=True)
class Cursor:
    """How far a key's parked events from one source have been read."""

    # Every parked event up to here is in memory, or settled.
    read_to: Position
    # The sequence, in the stream of parked events, from which to read on.
    start: int = 1
    has_more: bool = True
    # How many to ask for at once.
    stride: int = 1


@dataclass(slots=True, eq=False)
class LineOf(Generic[T]):
    key: str
    # A heap.
    waiting: list[tuple[Position, T]] = field(default_factory=list)
    # How many of its events are running or being settled, and how many may be.
    taken: int = 0
    most: int = sys.maxsize
    # By the monotonic clock, as all times here. The whole line waits for a retry until then.
    retry_at: float = 0
    # When the queue looks at it again.
    timer: float = 0

    # Seconds between two starts, if it has a rate.
    interval: float = 0
    next_start: float = 0
    # Taken and not yet sent. The next one's time counts from that sending, so it waits.
    starting: T | None = None
    last_sent: Position | None = None
    # For a low rate: the bus has been told that an event may start until then. 0 if never asked.
    reserved_until: float = 0
    # No event has been sent since, so the bus knows of a start that did not happen.
    is_unused: bool = False

    # By source.
    cursors: dict[int, Cursor] = field(default_factory=dict)
    # Its events are being parked or read. The two never overlap.
    busy: bool = False

    def has_next(self) -> bool:
        """Whether an event waits here, and no parked one may be older."""
        if not self.waiting:
            return False
        first = self.waiting[0][0]
        return all(first <= it.read_to for it in self.cursors.values() if it.has_more)

    def has_backlog(self) -> bool:
        return bool(self.waiting) or any(it.has_more for it in self.cursors.values())

    def reset(self) -> None:
        """Only the events that have been taken still count."""
        self.waiting, self.cursors, self.busy = [], {}, False
        self.retry_at = self.timer = self.reserved_until = 0
        self.is_unused = False
