"""Finds the delayed events and calls of a trace. They have no record until they are due."""

from collections.abc import Collection
from contextlib import aclosing
from datetime import UTC, datetime

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.components.controller.telemetry.unsettled import MOST_READ
from fissile.storage.schedule import ITEMS, Item, Schedule
from fissile.storage.telemetry.records import Invocation

# Seconds by which an item may be stored after its cause has ended.
_SLACK = 30


async def caused_by(bus: Bus, causes: Collection[Invocation]) -> list[Item]:
    """Items are stored in the order of their causes, so only those of that time are read."""
    if not causes or not (await bus.jetstream.stream(layout.SCHEDULE))["state"]["messages"]:
        return []
    ids, schedule = {cause.id for cause in causes}, Schedule(bus)
    found: list[Item] = []
    left, position = MOST_READ, 0
    read_until = 0.0
    for cause in sorted(causes, key=lambda it: it.time):
        if cause.ended + _SLACK <= read_until or left <= 0:
            continue
        since = datetime.fromtimestamp(cause.time - 1, UTC).isoformat()
        start = await bus.reader.first_since(layout.SCHEDULE, ITEMS, since)
        if start is None:
            break
        read_until = cause.ended + 2 * _SLACK
        scan = bus.reader.scan(layout.SCHEDULE, ITEMS, max(start, position + 1), headers_only=True)
        async with aclosing(scan):
            async for stored in scan:
                if stored.time > read_until or (left := left - 1) <= 0:
                    break
                position = stored.sequence
                if (item := schedule.read(stored)) and item.envelope.cause in ids:
                    found.append(item)
    return found
