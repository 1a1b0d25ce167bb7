"""Waiting on conditions."""

import asyncio
import inspect
import time


async def until(condition, timeout=30):
    """The first true value of `condition`, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        await asyncio.sleep(0.01)


def eventually(condition, timeout=30):
    """`until` for tests that are not async."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < timeout, f"still {value!r} after {timeout} s"
        # Asking often through a long wait takes the processor from the work that is awaited.
        time.sleep(min(max(0.02, waited / 20), 0.1))
    return value
