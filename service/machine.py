"""The processors and memory that this process may use, within its container's or unit's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from fissile.service.cgroups import own_cgroup


class Memory(NamedTuple):
    total: int
    available: int


def usable_cores(cgroup: Path | None = None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for folder in _with_ancestors(cgroup):
        # With no limit, the file is missing or says "max".
        with suppress(OSError, ValueError):
            quota, period = map(int, (folder / "cpu.max").read_text().split())
            cores = min(cores or 1, math.ceil(quota / period))
    return cores or 1


def contention() -> float:
    """Threads that want to run right now, for each processor; at least 1, also if unknown."""
    with suppress(OSError, ValueError, IndexError):
        runnable = int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[0])
        return max(1.0, runnable / (os.cpu_count() or 1))
    return 1.0


def memory(cgroup: Path | None = None) -> Memory:
    whole = psutil.virtual_memory()
    total, available = whole.total, whole.available
    for folder in _with_ancestors(cgroup):
        with suppress(OSError, ValueError, KeyError):
            limit = int((folder / "memory.max").read_text())
            held = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            # The rest is mostly cached files, which the kernel can drop.
            used = int(held["anon"]) + int(held["shmem"])
            total, available = min(total, limit), min(available, limit - used)
    return Memory(total, available)


def _with_ancestors(cgroup: Path | None) -> Iterator[Path]:
    folder = cgroup or own_cgroup()
    while folder and (folder / "cgroup.controllers").exists():
        yield folder
        folder = folder.parent
