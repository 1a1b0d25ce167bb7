"""Which of the held events may run next. Pure: time is passed in, and `Parker` does the I/O."""

import heapq
import itertools
from collections import OrderedDict, deque
from collections.abc import Callable, Sized
from typing import Protocol

from fissile.model.plans import Lane
from fissile.router.dispatch.delivery import Delivery, Line
from fissile.router.dispatch.flow_control import REMEMBERED_ABOVE, flow_of, line_key
from fissile.router.dispatch.lines import Cursor, LineOf

# How many keys may have an event that waits, or a rate that has not run out.
MOST_KEYS = 50_000
# With more keys than this, an idle key with a low rate is forgotten. Its last start is on the bus.
_MOST_CACHED = 10_000
# Parked events in memory, beyond which a key has only the one that is to start next.
MOST_READ_AHEAD = 512
# A key that waits longer than this keeps none of its parked events in memory.
_SHORT_WAIT = 1.0


class Queue(Protocol):
    """An event that was taken is later either requeued or done."""

    @property
    def ready(self) -> Sized:
        """It is empty unless an event could be taken now."""

    def add(self, delivery: Delivery, /) -> None: ...

    def take(self) -> Delivery: ...

    def requeue(self, delivery: Delivery, /) -> None: ...

    def empty(self) -> list[Delivery]:
        """Removes and returns all that have not been taken."""


class Unordered:
    def __init__(self) -> None:
        self.ready: deque[Delivery] = deque()
        # The deque's own methods, which spares each event two Python calls.
        self.add: Callable[[Delivery], None] = self.ready.append
        self.take: Callable[[], Delivery] = self.ready.popleft
        self.requeue: Callable[[Delivery], None] = self.ready.appendleft

    def empty(self) -> list[Delivery]:
        return [self.take() for _ in range(len(self.ready))]


class ByKey:
    """A line for each key, oldest event first. Keys take turns. Events with no key share one."""

    def __init__(
        self, lane: Lane, clock: Callable[[], float], on_evicted: Callable[[Delivery], None]
    ) -> None:
        self.lines: dict[str, Line] = {}
        # Those whose first event may start now.
        self.ready: OrderedDict[Line, None] = OrderedDict()
        # Those that cannot go on until their next parked event has been read.
        self.to_load: OrderedDict[Line, None] = OrderedDict()
        # How many parked events are in memory.
        self.loaded = 0
        self._lane = lane
        self._clock = clock
        self._on_evicted = on_evicted
        self._has_flow = lane.limits_keys
        self._timers: list[tuple[float, int, Line]] = []
        self._numbers = itertools.count()
        self._since = clock()

    def add(self, delivery: Delivery) -> None:
        envelope = delivery.envelope
        key = envelope.order or envelope.key
        if self._has_flow or len(key) > 64:
            key = line_key(self._lane, envelope)
        delivery.line = line = self.lines.get(key) or self._open(key)
        heapq.heappush(line.waiting, (delivery.position, delivery))
        if line.taken < line.most:
            self.review(line)

    def add_parked(self, line: Line, delivery: Delivery) -> None:
        """The caller reviews the line when it has read all that it wants."""
        delivery.line = line
        heapq.heappush(line.waiting, (delivery.position, delivery))
        self.loaded += 1

    def note_parked(self, key: str, source: int) -> Cursor:
        """The key has parked events from this source, or is about to."""
        line = self.lines.get(key) or self._open(key)
        cursor = line.cursors.setdefault(source, Cursor((source, 0)))
        cursor.has_more = True
        self.review(line)
        return cursor

    def remove(self, line: Line, deliveries: list[Delivery]) -> None:
        """These waiting events are no longer the line's."""
        for delivery in deliveries:
            delivery.line = None
        line.waiting = [entry for entry in line.waiting if entry[1].line]
        heapq.heapify(line.waiting)

    def take(self) -> Delivery:
        line = self.ready.popitem(last=False)[0]
        delivery = heapq.heappop(line.waiting)[1]
        line.taken += 1
        if line.interval:
            line.starting = delivery
        if line.taken < line.most or line.cursors:
            self.review(line)
        return delivery

    def may_send(self, delivery: Delivery) -> bool:
        """For a call that has waited for an instance."""
        line = delivery.line
        if line is None or not line.interval:
            return True
        now = self._clock()
        if line.interval > REMEMBERED_ABOVE and now > line.reserved_until:
            return False
        # A call that an instance declined is sent a second time.
        return line.last_sent == delivery.position or now >= line.next_start

    def sent(self, delivery: Delivery) -> None:
        line = delivery.line
        if line and line.interval:
            now = self._clock()
            # Timers are coarse, so a little lost time may be made up.
            due = now if line.last_sent == delivery.position else line.next_start
            line.next_start = max(min(due, now), now - 0.01) + line.interval
            line.last_sent, line.is_unused = delivery.position, False
            if line.starting is delivery:
                line.starting = None
            self.review(line)

    def requeue(self, delivery: Delivery, wait: float = 0) -> None:
        """Its whole line waits for `wait` seconds."""
        line = delivery.line
        assert line
        if wait:
            line.retry_at = self._clock() + wait
        heapq.heappush(line.waiting, (delivery.position, delivery))
        self._give_back(line, delivery)
        # It keeps its turn, so that few keys at a time have a reservation.
        if line.is_unused and line in self.ready:
            self.ready.move_to_end(line, last=False)

    def done(self, line: Line, delivery: Delivery) -> None:
        if delivery.parked:
            self.loaded -= 1
        self._give_back(line, delivery)

    def wake_due(self) -> None:
        while self._timers and self._timers[0][0] <= self._clock():
            at, _, line = heapq.heappop(self._timers)
            if line.timer == at:
                line.timer = 0.0
                self.review(line)

    def next_due(self) -> float | None:
        """Seconds until `wake_due` has work."""
        return self._timers[0][0] - self._clock() if self._timers else None

    def empty(self) -> list[Delivery]:
        """Another router may serve the lane now, so what was known about its keys is void."""
        waiting = [delivery for line in self.lines.values() for _, delivery in line.waiting]
        self.loaded -= sum(bool(delivery.parked) for delivery in waiting)
        self.lines = {key: line for key, line in self.lines.items() if line.taken}
        for line in self.lines.values():
            line.reset()
        self.ready.clear()
        self.to_load.clear()
        self._timers.clear()
        return waiting

    def take_over(self) -> None:
        """The last router may just have started an event of any key."""
        self._since = self._clock()
        for line in self.lines.values():
            self._hold_back(line)

    def review(self, line: Line) -> None:
        """Puts the line where it belongs after any change: ready, to be read, timed, or gone."""
        wait = 0.0
        if at := max(line.next_start, line.retry_at):
            wait = at - self._clock()
        is_next = bool(line.waiting)
        has_unread = False
        if line.cursors:
            if wait > _SHORT_WAIT or (wait > 0 and self.loaded > MOST_READ_AHEAD):
                self._evict(line)
            has_unread = any(cursor.has_more for cursor in line.cursors.values())
            is_next = line.has_next()
            if has_unread and not is_next and wait <= 0 and not line.busy:
                self.to_load[line] = None
            else:
                self.to_load.pop(line, None)
        if is_next and wait <= 0 and line.taken < line.most and line.starting is None:
            self.ready[line] = None
            return
        self.ready.pop(line, None)
        is_idle = not (line.waiting or line.taken or has_unread or line.busy)
        if is_idle and (
            wait <= 0 or (line.interval > REMEMBERED_ABOVE and len(self.lines) > _MOST_CACHED)
        ):
            del self.lines[line.key]
            line.timer = 0.0
        elif wait > 0 and line.timer != at and (is_idle or line.waiting or has_unread):
            line.timer = at
            heapq.heappush(self._timers, (at, next(self._numbers), line))

    def _open(self, key: str) -> Line:
        line: Line = LineOf(key)
        self.lines[key] = line
        if self._has_flow:
            if flow := flow_of(self._lane, key.partition("\n")[0] if "\n" in key else ""):
                line.most = flow.concurrency or line.most
                line.interval = 1 / flow.rate if flow.rate else 0
            self._hold_back(line)
        if self._lane.ordered:
            line.most = 1
        return line

    def _hold_back(self, line: Line) -> None:
        if 0 < line.interval <= REMEMBERED_ABOVE:
            line.next_start = self._since + line.interval

    def _give_back(self, line: Line, delivery: Delivery) -> None:
        line.taken -= 1
        if line.starting is delivery:
            line.starting = None
        self.review(line)

    def _evict(self, line: Line) -> None:
        """Drops the parked events that were read, to read them again later."""
        if line.taken or line.busy:
            return
        evicted = [delivery for _, delivery in line.waiting if delivery.parked]
        if not evicted:
            return
        self.remove(line, evicted)
        self.loaded -= len(evicted)
        for delivery in evicted:
            source, origin = delivery.position
            cursor = line.cursors[source]
            cursor.has_more = True
            cursor.start = min(cursor.start, delivery.parked)
            cursor.read_to = min(cursor.read_to, (source, origin - 1))
            self._on_evicted(delivery)
