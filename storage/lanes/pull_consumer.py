"""Standing pull requests on a consumer, so that events flow without a pause between batches."""

import asyncio
from collections.abc import Callable
from itertools import islice
from time import monotonic

from nats.aio.subscription import Subscription

from fissile.bus.bus import Bus
from fissile.bus.jetstream import SECOND
from fissile.bus.wire import Message
from fissile.model.plans import Source
from fissile.service.backoff import doubled
from fissile.service.tasks import to_next_beat

# A pull can be lost silently, so all of them end together after a round and are made anew.
# Rounds grow longer while the lane is idle.
_SHORTEST_ROUND = 0.5
_LONGEST_ROUND = 10.0
# A lone server loses pulls only with the connection, or says that it has dropped them. If it is on
# this machine, it also notices a router's death at once, and sends nothing to that one's pulls.
_LONGEST_SAFE_ROUND = 120.0
_SAYS_WHEN_DELETED = (2, 10)
_OVERLAP = 0.05

# nats-server drops a client for which 64 MiB wait to be read, and one event answers the pulls of
# all its topic's triggers at once. So standing pulls share a few MiB. A consumer whose events do
# not fit takes turns at a large pull, which ends as soon as nothing more is there.
_STANDING_BYTES = 8 << 20
_LARGEST_STANDING = 2 << 20
_LARGE_PULLS = 3
_LARGE_BYTES = 8 << 20
_LARGE_EXPIRES = 0.1
_LARGE_LOST_AFTER = 2.0


class PullBudget:
    """What the consumers on one connection share."""

    def __init__(self) -> None:
        self.consumers = 0
        # In the order of asking. The first `_LARGE_PULLS` have their turn.
        self._line: dict[Callable[[], None], None] = {}

    @property
    def standing_bytes(self) -> int:
        return min(_STANDING_BYTES // self.consumers, _LARGEST_STANDING)

    def join(self, on_turn: Callable[[], None]) -> None:
        self._line[on_turn] = None
        if len(self._line) <= _LARGE_PULLS:
            on_turn()

    def leave(self, on_turn: Callable[[], None]) -> None:
        had_turn = on_turn in islice(self._line, _LARGE_PULLS)
        del self._line[on_turn]
        if had_turn and len(self._line) >= _LARGE_PULLS:
            next(islice(self._line, _LARGE_PULLS - 1, None))()


class PullConsumer:
    def __init__(
        self,
        bus: Bus,
        source: Source,
        budget: PullBudget,
        on_message: Callable[["PullConsumer", Message], None],
        on_no_credit: Callable[[], None],
    ) -> None:
        self.source = source
        # Events that have been asked for and have not come.
        self.credit = 0
        self._bus = bus
        self._budget = budget
        # Its last pull ended for lack of bytes.
        self._needs_large = False
        # How many events its large pull asks for, from joining the line until that pull ends.
        self._large_count = 0
        self._large_timer: asyncio.TimerHandle | None = None
        self._on_message = on_message
        self._on_no_credit = on_no_credit
        self._next = f"$JS.API.CONSUMER.MSG.NEXT.{source.stream}.{source.consumer}"
        self._inbox = bus.connection.new_inbox()
        self._subscription: Subscription | None = None
        # How often the round has doubled since the last event.
        self._idle_rounds = 1
        self._round_ends = 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def open(self) -> None:
        if self._subscription is None:
            self._subscription = await self._bus.wire.tap(f"{self._inbox}.*", self._receive)
            self._budget.consumers += 1
            self._on_no_credit()

    async def close(self) -> None:
        subscription, self._subscription = self._subscription, None
        if self._timer:
            self._timer.cancel()
        self._end_large()
        if subscription:
            self._budget.consumers -= 1
            await self._bus.wire.untap(subscription)

    def want(self, count: int) -> None:
        """Makes sure that about this many events have been asked for."""
        if count < 2 * self.credit or count <= 0 or self._subscription is None:
            return
        if self._needs_large:
            if not self._large_count:
                self._large_count = count
                self._budget.join(self._pull_large)
            return
        now = monotonic()
        if self._timer is None:
            self._end_round_in(self._round_length())
        expires = int((max(0.0, self._round_ends - now) + _OVERLAP) * SECOND)
        request = b'{"batch":%d,"max_bytes":%d,"expires":%d}' % (
            count - self.credit,
            self._budget.standing_bytes,
            expires,
        )
        self.credit = count
        self._bus.writer.post(self._next, request, f"{self._inbox}.standing")

    def _round_length(self) -> float:
        wire, jetstream = self._bus.wire, self._bus.jetstream
        is_safe = wire.is_lone_and_local and not jetstream.is_older_than(*_SAYS_WHEN_DELETED)
        longest = _LONGEST_SAFE_ROUND if is_safe else _LONGEST_ROUND
        seconds = doubled(_SHORTEST_ROUND, longest, self._idle_rounds)
        return seconds if seconds < longest else seconds - 1 + to_next_beat(1)

    def _pull_large(self) -> None:
        self.credit = self._large_count
        request = b'{"batch":%d,"max_bytes":%d,"expires":%d,"no_wait":true}' % (
            self.credit,
            max(_LARGE_BYTES, self._bus.connection.max_payload + (64 << 10)),
            _LARGE_EXPIRES * SECOND,
        )
        self._bus.writer.post(self._next, request, f"{self._inbox}.large")
        loop = asyncio.get_running_loop()
        self._large_timer = loop.call_later(_LARGE_LOST_AFTER, self._end_large)

    def _end_large(self) -> None:
        if self._large_timer:
            self._large_timer.cancel()
            self._large_timer = None
        if self._large_count:
            self._large_count = self.credit = 0
            self._budget.leave(self._pull_large)
            self._on_no_credit()

    def restart(self, delay: float = 0.0) -> None:
        """The server has forgotten our pulls."""
        self._idle_rounds = 0
        self._end_round_in(delay)

    def _end_round_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._round_ends = monotonic() + seconds
        self._timer = asyncio.get_running_loop().call_later(seconds, self._end_round)

    def _end_round(self) -> None:
        self._timer = None
        self._idle_rounds += 1
        if not self._large_count:
            self.credit = 0
        self._on_no_credit()

    def _receive(self, message: Message) -> None:
        if message.reply:
            if self.credit > 1:
                self.credit -= 1
            else:
                self.credit = 0
                if self._large_timer:
                    self._end_large()
            self._idle_rounds = 0
            self._on_message(self, message)
        elif message.subject.endswith(".large"):
            if self._large_timer and "Batch Completed" not in message.status:
                self._needs_large = "MaxBytes" in message.status
                self._end_large()
        elif "MaxBytes" in message.status:
            self._needs_large = True
            if not self._large_count:
                self.credit = 0
                self._on_no_credit()
        elif not message.status.startswith(("408", "409 Batch Completed")):
            self.restart(delay=0.25)
