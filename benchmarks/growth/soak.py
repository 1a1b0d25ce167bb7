"""Ten minutes of calls, events and code updates together."""

import asyncio
import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import usage
from benchmarks.events import bind, fill, jetstream, stored
from benchmarks.growth.functions import update
from benchmarks.load import go_program, paced
from benchmarks.rig import Figure, deploy_many, running_fissile
from fissile.storage.topics import topic_stream
from fissile.testing import Platform

SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
CALLS = 500
EVENTS = 200
_BETWEEN_UPDATES = 5


async def publish(platform: Platform, name: str) -> None:
    async with jetstream(platform) as context, asyncio.timeout(SECONDS + 120):
        started = time.monotonic()
        for second in range(SECONDS):
            await asyncio.sleep(started + second - time.monotonic())
            await fill(context, f"topics.{name}.in", EVENTS)
        while await stored(context, topic_stream(f"{name}.out")) < SECONDS * EVENTS:  # noqa: ASYNC110
            await asyncio.sleep(0.1)


def sample(platform: Platform) -> tuple[float, float, float, float]:
    bus = usage.memory(platform, "nats")
    descriptors = usage.total(platform, lambda process: process.num_fds())
    return usage.memory(platform) - bus, bus, descriptors, len(usage.processes(platform))


def measure() -> Iterator[Figure]:
    with running_fissile() as platform, ThreadPoolExecutor() as threads:
        (url,) = deploy_many(platform, "soak", 1)
        name = url.rpartition("/")[2]
        bind(platform, name)
        go_program("load.go", platform.folder)
        calls = threads.submit(paced, url, CALLS, platform.folder, seconds=SECONDS)
        events = threads.submit(asyncio.run, publish(platform, name))
        samples = []
        while not calls.done():
            update(platform, name, f"take {len(samples)}")
            time.sleep(_BETWEEN_UPDATES)
            samples.append(sample(platform))
        events.result()
    failed = sum(len(times) for status, times in calls.result().items() if status != 200)
    yield Figure(
        f"{SECONDS} s of mixed load, {len(samples)} updates: failed calls", [failed], under=1
    )
    fifth = len(samples) // 5
    # nats-server remembers each response's id for the duplicate window, an hour by default.
    for what, series, bound in zip(
        ("memory without nats-server, MB", "nats-server's memory, MB", "descriptors", "processes"),
        zip(*samples, strict=True),
        (1.1, None, 1.1, 1.1),
        strict=True,
    ):
        growth = statistics.median(series[-fifth:]) / statistics.median(series[fifth : 2 * fifth])
        yield Figure(f"  {what}", series)
        yield Figure("    the last fifth of the time over the second", [growth], under=bound)
