"""What a graph's step costs on top of its function, and a Map of 100,000 items."""

import http.client
import statistics
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from benchmarks.rig import ROUNDS, Figure, deploy, running_fissile
from fissile.api import Fissile
from fissile.testing import Platform

STEPS = 100
RUNS = 10
ITEMS = 100_000

_TASK = {"type": "Task", "function": {"name": "hello"}}


def _workflow(name: str, states: dict[str, Any]) -> dict[str, Any]:
    spec = {"startAt": next(iter(states)), "states": states}
    return {"kind": "Workflow", "metadata": {"name": name}, "spec": spec}


def _call_ms(platform: Platform) -> float:
    """The function's own time, as a direct call through the router."""
    connection, times = http.client.HTTPConnection(urlsplit(platform.router).netloc), []
    for _ in range(STEPS * RUNS):
        began = time.perf_counter()
        connection.request("GET", "/hello")
        assert connection.getresponse().read()
        times.append(time.perf_counter() - began)
    connection.close()
    return statistics.median(times) * 1000


def _run_seconds(fissile: Fissile, workflow: str, given: object, length: int) -> float:
    began = time.perf_counter()
    assert len(fissile.start(workflow, given).result(3600)) == length
    return time.perf_counter() - began


def measure() -> Iterator[Figure]:
    chain = {f"s{i}": _TASK | {"next": f"s{i + 1}", "resultPath": f"$.s{i}"} for i in range(STEPS)}
    chain[f"s{STEPS - 1}"] |= {"next": "", "end": True}
    branch = {"startAt": "one", "states": {"one": _TASK | {"end": True}}}
    each = {"type": "Map", "itemsPath": "$", "maxConcurrency": 200, "branches": [branch]}
    with running_fissile() as platform:
        deploy(platform, "hello", "hello")
        fissile = Fissile(platform.api, platform.token)
        fissile.apply(_workflow("chain", chain), _workflow("map", {"each": each | {"end": True}}))
        _run_seconds(fissile, "chain", {}, STEPS)
        overheads = []
        for _ in range(ROUNDS):
            run = statistics.median(_run_seconds(fissile, "chain", {}, STEPS) for _ in range(RUNS))
            overheads.append(run * 1000 / STEPS - _call_ms(platform))
        yield Figure("A graph's step, on top of its function's time, ms", overheads, under=2)
        for count in (ITEMS // 10, ITEMS):
            seconds = _run_seconds(fissile, "map", list(range(count)), count)
            yield Figure(f"Items a second, a Map of {count:,}", [count / seconds])
