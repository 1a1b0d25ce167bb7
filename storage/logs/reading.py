"""Reads functions' logs from the bus."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime
from typing import NamedTuple

from fissile.bus.bus import Bus
from fissile.bus.jetstream import SECOND
from fissile.bus.layout import LOGS
from fissile.storage.logs.lines import Line, Selection

_FIRST_WINDOW = 16
_WIDENING = 8
# Seconds by which the bus's clock may be behind that of a function's machine.
_CLOCK_SKEW = 5


class Recent(NamedTuple):
    # Oldest first.
    lines: list[Line]
    # Where to follow from, so that no line is missed or repeated.
    next_sequence: int


async def recent(bus: Bus, selection: Selection, last: int) -> Recent:
    """The newest lines that match. A stream reads only forward, so this tries ever more of it."""
    state = (await bus.jetstream.stream(LOGS))["state"]
    floor, high = max(state["first_seq"], 1), state["last_seq"]
    if last and selection.since_ns:
        moment = datetime.fromtimestamp(selection.since_ns / SECOND - _CLOCK_SKEW, UTC).isoformat()
        floor = await bus.reader.first_since(LOGS, selection.subject, moment) or high + 1
    found: list[Line] = []
    # One call's lines are too few to end the search early.
    width = high if selection.request_id or selection.trace_id else _FIRST_WINDOW
    while high >= floor and len(found) < last:
        low = max(floor, high - width + 1)
        found[:0] = await _between(bus, selection, low, high, last - len(found))
        high, width = low - 1, width * _WIDENING
    return Recent(sorted(found), state["last_seq"] + 1)


async def follow(bus: Bus, selection: Selection, start: int) -> AsyncGenerator[list[Line]]:
    """Lines as they are stored, through outages. When none match, an empty list now and then."""
    async with aclosing(bus.reader.follow(LOGS, selection.subject, start)) as batches:
        async for batch in batches:
            yield selection.among(batch) if batch and batch.sequence >= start else []
            await asyncio.sleep(0)


async def invocation_lines(
    bus: Bus, namespace: str, function: str, request_id: str, since: float = 0, last: int = 1000
) -> list[Line]:
    """What a call printed, in all its attempts. `since`, a Unix time, shortens the search."""
    since_ns = int(max(since - _CLOCK_SKEW, 0) * SECOND)
    return (await recent(bus, Selection(namespace, function, since_ns, request_id), last)).lines


async def _between(bus: Bus, selection: Selection, low: int, high: int, last: int) -> deque[Line]:
    lines: deque[Line] = deque(maxlen=last)
    async with aclosing(bus.reader.scan(LOGS, selection.subject, low)) as batches:
        async for batch in batches:
            if batch.sequence > high:
                break
            lines.extend(selection.among(batch))
            # Batches that have arrived are handed over without a pause for other work.
            await asyncio.sleep(0)
    return lines
