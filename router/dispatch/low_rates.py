"""Notes on the bus when a key with a low rate last started.

So the rate holds through a takeover, and a router need not remember every key that it has seen.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from fissile.bus.bus import Bus
from fissile.model.errors import FissileError
from fissile.model.names import token
from fissile.model.plans import Lane
from fissile.model.record import Record
from fissile.router.dispatch.delivery import Line
from fissile.service.tasks import persist

# Seconds within which the call must reach its instance. If it does not, it asks again.
_SLACK = 1.0
_MOST_EXTRA = 10.0


class _LastStart(Record):
    # Unix time. No event of the key started after it.
    latest: float


async def reserve_start(bus: Bus, lane: Lane, line: Line) -> None:
    """Either lets the line start an event soon, or tells it when its last start allows one."""
    key = _key(lane, line)
    # Once this router has made a note, it knows better than the note.
    last = None if line.reserved_until else await persist(lambda: bus.claims.get(key, _LastStart))
    if last and (wait := last.latest + line.interval - time.time()) > 0:
        line.next_start = time.monotonic() + wait
        return
    took = 0.0
    while True:
        # On a slow bus the note must reach further, or it would be over before it is stored.
        slack, began = _SLACK + lane.batch_window + min(2 * took, _MOST_EXTRA), time.monotonic()
        await persist(partial(bus.claims.put, key, _LastStart(latest=time.time() + slack)))
        took = time.monotonic() - began
        if took <= slack - lane.batch_window - _SLACK / 2:
            line.reserved_until, line.is_unused = began + slack, True
            return


async def withdraw_unused(bus: Bus, lane: Lane, lines: Iterable[Line]) -> None:
    """For a router that gives a lane up. Otherwise these keys would wait a whole interval."""
    with suppress(FissileError, TimeoutError):
        async with asyncio.timeout(_SLACK):
            await asyncio.gather(
                *(bus.claims.delete(_key(lane, it)) for it in lines if it.is_unused)
            )


def _key(lane: Lane, line: Line) -> str:
    return f"rate.{lane.id}.{token(line.key, size=16)}"
