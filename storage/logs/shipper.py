"""Stores lines on the bus in batches. Whoever adds a line never waits."""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from fissile.bus.bus import Bus
from fissile.bus.writer import Receipt
from fissile.model.errors import FissileError, NotFound, Unavailable
from fissile.service.tasks import persist
from fissile.storage.logs.limiter import dropped_text
from fissile.storage.logs.lines import Line, log_subject, pack
from fissile.storage.logs.room import Shares

log = logging.getLogger(__name__)

# Bytes of lines that wait in memory while the bus is away.
LARGEST_BACKLOG = 16 << 20

_BATCH_SIZE = 64 << 10
# Gathers a busy function's lines into few messages, and keeps the work out of a cold start.
_LINGER = 0.05
_LAST_CHANCE = 1.0


@dataclass
class _Batch:
    subject: str
    # Each is followed by a comma.
    rows: bytearray = field(default_factory=bytearray)
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class Shipper:
    def __init__(self, bus: Bus, largest_backlog: int = LARGEST_BACKLOG) -> None:
        self._bus = bus
        self._largest_backlog = largest_backlog
        self._shares = Shares(bus.jetstream)
        self._batches: deque[_Batch] = deque()
        self._open: dict[str, _Batch] = {}
        self._backlog = 0
        # By subject: the last line that found no room, with the count of all such.
        self._lost: dict[str, Line] = {}
        self._added = asyncio.Event()
        self._refusal = ""

    @property
    def crowded(self) -> bool:
        """Whoever can leave lines where they are should do so now."""
        return self._backlog > self._largest_backlog // 2

    def add(self, lines: Iterable[Line]) -> None:
        for line in lines:
            subject = log_subject(line.namespace, line.function)
            if self._backlog < self._largest_backlog:
                self._queue(subject, line)
            else:
                earlier = self._lost[subject].dropped if subject in self._lost else 0
                self._lost[subject] = line._replace(dropped=earlier + (line.dropped or 1))

    async def run(self) -> None:
        try:
            while True:
                await self._added.wait()
                await asyncio.sleep(_LINGER)
                self._added.clear()
                await self._send_queued()
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_CHANCE):
                    await self._send_queued()

    def _queue(self, subject: str, line: Line) -> None:
        batch = self._open.get(subject)
        if batch is None or len(batch.rows) >= _BATCH_SIZE:
            batch = self._open[subject] = _Batch(subject)
            self._batches.append(batch)
            self._added.set()
        row = pack(line) + b","
        batch.rows += row
        self._backlog += len(row)

    async def _send_queued(self) -> None:
        # One at a time, so that what is stored is always the start of what was printed.
        for _ in range(len(self._batches)):
            batch = self._batches[0]
            if self._open.get(batch.subject) is batch:
                del self._open[batch.subject]
            await self._store(batch)
            self._batches.popleft()
            self._backlog -= len(batch.rows)
            while self._lost:
                subject, last = self._lost.popitem()
                text = dropped_text(last.dropped, "the bus was not there to take them")
                self._queue(subject, last._replace(request_id="", trace_id="", text=text))

    async def _store(self, batch: _Batch) -> None:
        body = b"[%b]" % bytes(batch.rows[:-1])

        async def store() -> Receipt:
            try:
                return await self._bus.writer.stored(batch.subject, {"Nats-Msg-Id": batch.id}, body)
            except NotFound as error:
                raise Unavailable("the bus is not available: it is still starting") from error

        try:
            receipt = await persist(store)
            await self._shares.note(batch.subject, receipt.sequence, len(body))
        except FissileError as error:
            if str(error) != self._refusal:
                log.warning("cannot keep functions' logs: %s", error)
            self._refusal = str(error)
