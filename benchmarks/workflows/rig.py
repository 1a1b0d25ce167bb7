"""What the benchmarks of workflows share. They start runs on the bus, as a router does."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.rig import running_fissile
from fissile.bus.bus import Bus, BusSettings
from fissile.bus.kv import WatchCache
from fissile.model.plans import decode_plan
from fissile.model.runs import RunSucceeded
from fissile.service.tasks import stop
from fissile.storage.runs import Runs
from fissile.storage.runs.driver import Driver
from fissile.storage.telemetry.reporter import Reporter
from fissile.testing import Platform

SCALE = float(os.environ.get("FISSILE_BENCH_SCALE", "1"))


def scaled(count: int) -> int:
    return max(2, int(count * SCALE))


def cpu_seconds(pids: list[int]) -> float:
    """Of this process, which is the client, and of these with their children."""
    roots = list(map(psutil.Process, pids))
    total = time.process_time()
    for process in roots + [child for root in roots for child in root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


@contextmanager
def deployed() -> Iterator[Platform]:
    with running_fissile() as platform:
        project = platform.folder / "project"
        project.mkdir()
        platform.cli("deploy", shutil.copy(Path(__file__).with_name("app.py"), project))
        yield platform


@asynccontextmanager
async def connected(platform: Platform) -> AsyncIterator[Driver]:
    settings = BusSettings(nats_url=platform.bus_url)
    async with Bus.connect(settings, asks=False, own_parser=True) as bus:
        plans = WatchCache(bus.plans, ">", decode_plan)
        watching = asyncio.create_task(plans.run())
        await plans.loaded.wait()
        try:
            yield Driver(bus, plans.items, Reporter(bus, plans.items, lambda: None))
        finally:
            await stop(watching)


async def finish(runs: Runs, name: str, expected: int) -> None:
    end = await runs.wait("default", name, 1800)
    assert isinstance(end, RunSucceeded), end
    assert end.output == str(expected), end


async def timed_run(runs: Runs, workflow: str, given: int, expected: int) -> float:
    """Seconds from its start to its result."""
    began = time.perf_counter()
    await finish(runs, (await runs.start("default", workflow, str(given))).name, expected)
    return time.perf_counter() - began


async def side_by_side(count: int, clients: int, work: Callable[[int], Awaitable[object]]) -> float:
    """Seconds for all of them."""
    numbers, began = iter(range(count)), time.perf_counter()

    async def client() -> None:
        for number in numbers:
            await work(number)

    await asyncio.gather(*(client() for _ in range(clients)))
    return time.perf_counter() - began
