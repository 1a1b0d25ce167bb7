"""Deep backlogs of functions that need processors, memory or a long start, on default settings."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.events import bind, fill, jetstream, stored
from benchmarks.load import one_call
from benchmarks.rig import Figure, connect, deploy, percentile, running_fissile
from fissile.client.telemetry import Telemetry
from fissile.service import machine
from fissile.storage.topics import topic_stream
from fissile.testing import Platform

CORES = machine.usable_cores()


@dataclass
class Drain:
    seconds: float = 0
    most_instances: int = 0
    most_memory: int = 0
    least_available: float = float("inf")
    failures: int = 0


async def drain(platform: Platform, name: str, count: int) -> Drain:
    """From cold: the time counts from the first event to the last response."""
    deploy(platform, name, name, "--fntimeout", 10)
    bind(platform, name)
    telemetry, seen = Telemetry(connect(platform).transport), Drain()

    async def watch() -> None:
        while True:
            rows = (await asyncio.to_thread(telemetry.stats, None, 10))["functions"]
            (row,) = (row for row in rows if row["name"] == name)
            seen.most_instances = max(seen.most_instances, row["instances"])
            seen.most_memory = max(seen.most_memory, row["memory"] or 0)
            seen.least_available = min(seen.least_available, machine.memory().available)
            seen.failures = row["errors"]
            await asyncio.sleep(2)

    async with jetstream(platform) as context, asyncio.timeout(120):
        started, watching = time.perf_counter(), asyncio.create_task(watch())
        await fill(context, f"topics.{name}.in", count)
        while await stored(context, topic_stream(f"{name}.out")) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        seen.seconds = time.perf_counter() - started
        watching.cancel()
    return seen


async def beside_a_burner(platform: Platform) -> list[float]:
    deploy(platform, "hello", "hello")
    one_call(url := f"{platform.router}/hello")
    async with jetstream(platform) as context:
        await fill(context, "topics.burner.in", 64 * CORES)
    times = []
    for _ in range(500):
        times.append(one_call(url)[0])
        await asyncio.sleep(0.01)
    return times


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        seen = asyncio.run(drain(platform, "burner", 32 * CORES))
        yield Figure("0.5 s of CPU a call: % of the ideal rate", [1600 / seen.seconds], at_least=90)
        yield Figure("  most instances", [seen.most_instances], under=2 * CORES + 1)
        yield Figure("  failed attempts", [seen.failures], under=1)
        tail = percentile(asyncio.run(beside_a_burner(platform)), 99)
        yield Figure("  p99 of a quick HTTP function beside it, ms", [tail], under=50)
    with running_fissile() as platform:
        seen = asyncio.run(drain(platform, "importer", 100))
        yield Figure("A 2 s import, and 100 events of 50 ms: s", [seen.seconds])
        yield Figure("  most instances", [seen.most_instances])
    with running_fissile() as platform:
        seen = asyncio.run(drain(platform, "holder", 200))
        free = 100 * seen.least_available / machine.memory().total
        yield Figure("Holds 300 MB and sleeps 1 s, 200 events: s", [seen.seconds])
        yield Figure("  most instances", [seen.most_instances])
        yield Figure("  their memory as `top` shows it, MB", [seen.most_memory / 1e6])
        yield Figure("  least memory available, % of the machine's", [free], at_least=5)
