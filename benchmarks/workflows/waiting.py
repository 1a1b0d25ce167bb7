"""Runs that wait: what they cost in memory, and how quickly one resumes or is found.

`FISSILE_BENCH_WAITING` is their number. They are also measured at a tenth of it.
"""

import asyncio
import os
import random
import time
from collections.abc import Iterator

import psutil
import uvloop

from benchmarks.rig import ROUNDS, Figure, percentile
from benchmarks.workflows.rig import connected, deployed, finish, scaled, side_by_side
from fissile.model.runs import ENTRIES, run_name
from fissile.storage.runs import Runs
from fissile.storage.runs.driver import Driver
from fissile.testing import Platform

MOST = int(os.environ.get("FISSILE_BENCH_WAITING", "100000"))
# Of each size, these go the whole way. They are more than the engine keeps in memory.
STARTED = 2000
RESUMED = 200
WORKFLOW = "bench-waits"


def mebibytes(platform: Platform, *names: str) -> float:
    pids = {pid for name, pid in platform.pids().items() if name.startswith(names)}
    return float(sum(psutil.Process(pid).memory_info().rss for pid in pids)) / (1 << 20)


async def start(runs: Runs, number: int) -> None:
    """Returns once the run waits."""
    name = (await runs.start("default", WORKFLOW, str(number), key=str(number))).name
    while not (await runs.read("default", name)).open:  # noqa: ASYNC110
        await asyncio.sleep(0.02)


async def fill(driver: Driver, first: int, last: int) -> None:
    """Most are copies of a run that was started, with its journal, its summary and its timer."""
    runs, started = driver.runs, min(STARTED, (last - first) // 2)
    await side_by_side(started, 32, lambda offset: start(runs, first + offset))
    original = await runs.journal("default", run_name(WORKFLOW, str(first))).read()
    (beginning, *activation), *later = (ENTRIES.validate_json(it.body) for it in original)

    async def copy(offset: int) -> None:
        key = str(first + started + offset)
        journal = runs.journal("default", run_name(WORKFLOW, key))
        own = beginning.model_copy(update={"id": os.urandom(16).hex(), "key": key, "input": key})
        for entries in ([own, *activation], *later):
            await journal.store(entries)
            journal.apply(entries)
        await driver.effects.carry_out(journal, journal.existing().owed())

    await side_by_side(last - first - started, 256, copy)


async def resume_ms(runs: Runs, number: int) -> float:
    name, began = run_name(WORKFLOW, str(number)), time.perf_counter()
    await runs.signal("default", name, "go")
    await finish(runs, name, number)
    return 1000 * (time.perf_counter() - began)


async def page_ms(runs: Runs, phase: str) -> float:
    began = time.perf_counter()
    found, _ = await runs.index.page("default", WORKFLOW, phase)
    assert found
    return 1000 * (time.perf_counter() - began)


async def figures(platform: Platform) -> list[Figure]:
    found, ours, first = [], [], 0
    async with connected(platform) as driver:
        runs = driver.runs
        for size in (scaled(MOST // 10), scaled(MOST)):
            await fill(driver, first, size)
            numbers = random.Random(size).sample(range(first, size), min(RESUMED, size // 2))
            times = [await resume_ms(runs, number) for number in numbers]
            ours.append(mebibytes(platform, "workflows", "timer", "router", "executor"))
            found += [
                Figure(f"Of {size:,} waiting runs: signal to result, p50, ms", times, under=20),
                Figure("  p99", [percentile(times, 99)]),
                Figure("  our processes, MiB", ours[-1:]),
                Figure("  nats-server, MiB", [mebibytes(platform, "nats")]),
            ]
            for phase in ("Running", "Succeeded"):
                pages = [await page_ms(runs, phase) for _ in range(ROUNDS)]
                found.append(Figure(f"  the newest 50 that are {phase}, ms", pages, under=100))
            first = size
    return [*found, Figure("Our memory, the last over the first", [ours[-1] / ours[0]], under=1.2)]


def measure() -> Iterator[Figure]:
    with deployed() as platform:
        yield from uvloop.run(figures(platform))
