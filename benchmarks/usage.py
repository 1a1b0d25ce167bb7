"""What a running Fissile takes of the machine, nats-server and instances included."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

import psutil

from benchmarks.rig import Figure
from fissile.testing import Platform

_ROLES = ("router", "nats", "instances")


def processes(platform: Platform) -> list[psutil.Process]:
    up = psutil.Process(platform.pids()["up"])
    return [up, *up.children(recursive=True)]


def total(platform: Platform, measure: Callable[[psutil.Process], float]) -> float:
    found = 0.0
    for process in processes(platform):
        with suppress(psutil.NoSuchProcess):
            found += measure(process)
    return found


def megabytes(process: psutil.Process) -> float:
    """PSS: each shared page counts once, divided among those that share it."""
    return process.memory_full_info().pss / 1e6


def memory(platform: Platform, name: str = "") -> float:
    """Of everything, or of the process with this name in `Platform.pids`."""
    return megabytes(psutil.Process(platform.pids()[name])) if name else total(platform, megabytes)


def cpu_seconds(platform: Platform) -> Counter[str]:
    """So far, by who has used them: `router`, `nats`, `instances` or `the rest`."""
    roles = {pid: name.partition("-")[0] for name, pid in platform.pids().items()}
    used: Counter[str] = Counter()
    for process in processes(platform):
        with suppress(psutil.NoSuchProcess):
            role = roles.get(process.pid, "instances")
            times = process.cpu_times()
            used[role if role in _ROLES else "the rest"] += sum(times[:4])
    return used


def cpu_for_each(before: Counter[str], after: Counter[str], count: float) -> Iterator[Figure]:
    for role in (*_ROLES, "the rest"):
        yield Figure(f"  CPU for each, µs: {role}", [(after[role] - before[role]) / count * 1e6])


def core_share(platform: Platform, seconds: float) -> float:
    """The percentage of one core that is used in the next seconds."""
    before = total(platform, lambda process: sum(process.cpu_times()[:2]))
    time.sleep(seconds)
    return 100 * (total(platform, lambda process: sum(process.cpu_times()[:2])) - before) / seconds


def bus_floor(platform: Platform, seconds: float) -> Figure:
    """What nats-server uses by itself, while everything else is frozen."""
    with ExitStack() as stack:
        # The supervisor goes first and returns last, so that it replaces nothing as hung.
        for process in processes(platform):
            if process.pid != platform.pids()["nats"]:
                process.suspend()
                stack.callback(process.resume)
        return Figure("  nats-server with no client at work", [core_share(platform, seconds)])
