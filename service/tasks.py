"""Small tools for work that must outlast an outage, and end when told."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from fissile.model.errors import Unavailable
from fissile.service.backoff import Backoff

T = TypeVar("T")


async def persist(attempt: Callable[[], Awaitable[T]], timeout: float = float("inf")) -> T:
    """Repeats `attempt` while the bus is not available."""
    deadline = time.monotonic() + timeout
    backoff = Backoff(0.02, 0.5)
    while True:
        try:
            return await attempt()
        except Unavailable:
            pause = backoff.next()
            if time.monotonic() + pause > deadline:
                raise
        await asyncio.sleep(pause)


async def happens(event: asyncio.Event, timeout: float) -> bool:
    """On Python 3.11, `wait_for` can swallow a cancellation. This cannot."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
    return event.is_set()


async def run_finally(work: Awaitable[None], clean_up: Callable[[], Awaitable[None]]) -> None:
    """For compiled code. If that waits in a `finally`, every other task sees its exception."""
    try:
        await work
    finally:
        await clean_up()


async def stop(task: asyncio.Task[Any]) -> None:
    """Cancels a task and waits for its end. nats-py may swallow a cancellation, so it repeats."""
    while not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=1)


async def stop_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    """`stop` for several at once, from code that is on its way out and may be cancelled again."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.wait(running, timeout=1)


async def together(work: Mapping[str, Coroutine[Any, Any, None]]) -> None:
    """Runs named tasks until one ends. A TaskGroup cancels once, and hangs if that is swallowed."""
    tasks = [asyncio.create_task(coroutine, name=name) for name, coroutine in work.items()]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in ended:
            task.result()
    finally:
        await stop_all(tasks)
        # Several may fail of one cause, such as a lost bus. asyncio would log each as unheeded.
        for task in tasks:
            if not task.cancelled():
                task.exception()


def to_next_beat(interval: float) -> float:
    """Seconds to the next multiple. Waking costs more than most chores, so these wake together."""
    return interval - time.time() % interval if interval else 0
