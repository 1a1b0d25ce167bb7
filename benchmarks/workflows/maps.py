"""How the time, CPU and memory of a `step.map` grow with its items."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

import psutil
import uvloop

from benchmarks.rig import Figure
from benchmarks.workflows.rig import connected, cpu_seconds, deployed, scaled, timed_run
from fissile.testing import Platform


def largest_process_mb(platform: Platform) -> float:
    """Of the components and the instances. The bus's memory follows its own cache."""
    sizes = [0]
    for process in psutil.Process(platform.pids()["up"]).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name() != "nats-server":
                sizes.append(process.memory_info().rss)
    return max(sizes) / 1e6


async def figures(platform: Platform) -> list[Figure]:
    found, costs = [], []
    async with connected(platform) as driver:
        runs, pids = driver.runs, [platform.pids()["up"]]
        await timed_run(runs, "bench-spread", 500, 500)
        for items in (scaled(10_000), scaled(100_000)):
            before, peak = cpu_seconds(pids), 0.0
            run = asyncio.create_task(timed_run(runs, "bench-spread", items, items))
            while not run.done():
                await asyncio.wait([run], timeout=1)
                peak = max(peak, largest_process_mb(platform))
            costs.append(1e6 * (cpu_seconds(pids) - before) / items)
            found += [
                Figure(f"Items a second in a map of {items:,}", [items / run.result()]),
                Figure("  CPU for each, in all of Fissile, µs", costs[-1:]),
                Figure("  The largest process, MB", [peak]),
            ]
    return [*found, Figure("  CPU for each, as a ratio", [costs[1] / costs[0]], under=1.25)]


def measure() -> Iterator[Figure]:
    with deployed() as platform:
        yield from uvloop.run(figures(platform))
