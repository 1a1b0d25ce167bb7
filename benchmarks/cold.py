"""First calls to functions that have no instance: one at a time, and many at once."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.load import all_at_once, one_call
from benchmarks.rig import (
    ROUNDS,
    Figure,
    connect,
    deploy,
    deploy_many,
    percentile,
    running_fissile,
    wait_for,
)
from fissile.testing import Platform

STARTS = 200
CROWD = 100
SLEEPERS = 64


def first_call(platform: Platform, path: str) -> float:
    elapsed, body = one_call(platform.router + path)
    assert body == b"Hello, world!\n", body
    return elapsed


def python_with_flask() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import flask, os; os._exit(0)"], check=True)
    return (time.perf_counter() - started) * 1000


def fill_pool(platform: Platform) -> None:
    client = connect(platform)
    wait_for(lambda: sum(p["state"] == "generic" for p in client.pods("Environment", "python")) > 2)


def one_at_a_time() -> Iterator[Figure]:
    with running_fissile() as platform:
        ours, theirs = [], []
        for number, url in enumerate(deploy_many(platform, "cold", STARTS)):
            fill_pool(platform)
            if number % 5 == 0:
                theirs.append(python_with_flask())
            ours.append(one_call(url)[0])
    usual, tail = statistics.median(ours), percentile(ours, 99)
    name = "Cold start from a warm pool"
    yield Figure(f"{name}, ms", ours)
    yield Figure("  starting a Python that imports Flask", theirs)
    yield Figure("  times faster", [statistics.median(theirs) / usual], at_least=35, charted=name)
    yield Figure("  p99 over p50", [tail / usual], under=3)


def many_at_once() -> Iterator[Figure]:
    crowds, sleepers = [], []
    for _ in range(ROUNDS):
        with running_fissile() as platform:
            urls = deploy_many(platform, "crowd", CROWD)
            deploy(platform, "sleeper", "sleeper")
            fill_pool(platform)
            sleepers.append(all_at_once([f"{platform.router}/sleeper"] * SLEEPERS))
            fill_pool(platform)
            crowds.append(all_at_once(urls))
    yield Figure(f"{CROWD} cold functions at once, s", crowds, under=2)
    yield Figure(f"{SLEEPERS} cold calls at once that sleep 1 s, s", sleepers, under=1.5)


def measure() -> Iterator[Figure]:
    yield from one_at_a_time()
    yield from many_at_once()
