"""What logs, metrics and records cost: warm calls a second with them, and without."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks.load import calls_a_second
from benchmarks.rig import ROUNDS, Figure, deploy, running_fissile
from fissile.client import Client
from fissile.client.telemetry import Telemetry
from fissile.testing import Platform

SECONDS = 3
# Each function, what it is, and the most that it may lose.
_CASES = (("hello", "hello-world", 10), ("chatty", "a function that prints a line", None))
# The supervisor would replace what is frozen.
_BARE = {"FISSILE_TELEMETRY": "off", "FISSILE_HANG_TIMEOUT": "0"}


@contextmanager
def without_collectors(platform: Platform) -> Iterator[None]:
    """Freezes the processes that collect logs and add up counts. Warm calls do without them."""
    processes = [psutil.Process(platform.pids()[name]) for name in ("executor", "controller")]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def measure() -> Iterator[Figure]:
    for function, what, target in _CASES:
        with running_fissile() as usual, running_fissile(env=_BARE) as bare:
            urls = [f"{platform.router}/{function}" for platform in (usual, bare)]
            for platform, url in zip((usual, bare), urls, strict=True):
                deploy(platform, function, function)
                calls_a_second(url, seconds=SECONDS)
            assert not _counted(bare, function), "the baseline counts its calls"
            with without_collectors(bare):
                rounds = [
                    [calls_a_second(url, seconds=SECONDS) for url in urls] for _ in range(ROUNDS)
                ]
            rates = [ours for ours, _ in rounds]
            assert _counted(usual, function) > sum(rates) * SECONDS, "calls were not counted"
        costs = [100 * (1 - ours / baseline) for ours, baseline in rounds]
        yield Figure(f"Warm calls a second, {what}", rates)
        yield Figure("  lost to logs, metrics and records, %", costs, under=target)


def _counted(platform: Platform, function: str) -> int:
    rows = Telemetry(Client(platform.api, platform.token).transport).stats()["functions"]
    return next(int(row["calls"]) for row in rows if row["name"] == function)
