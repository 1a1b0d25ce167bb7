"""What the pod's other containers use, and what its node has. They share their process ids."""

import ctypes
import os
import time
from dataclasses import asdict
from pathlib import Path

from fissile.model.errors import NotFound
from fissile.service.usage import usage_of

_PR_SET_DUMPABLE = 4


def hide_own_memory() -> None:
    """The function has the fetcher's user, and could otherwise read the pool's token out of it."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot hide the fetcher's memory from the function")


def report() -> dict[str, object]:
    if os.getpid() == 1:
        raise NotFound("the pod does not share its process namespace")
    # The first process is the pod's own, which only reaps.
    others = {int(path.name) for path in Path("/proc").glob("[0-9]*")} - {1, os.getpid()}
    lines = map(str.split, Path("/proc/meminfo").read_text().splitlines())
    sizes = {words[0]: int(words[1]) << 10 for words in lines}
    return asdict(usage_of(others)) | {
        "clock": time.monotonic(),
        "cores": len(os.sched_getaffinity(0)),
        "total": sizes["MemTotal:"],
        "available": sizes["MemAvailable:"],
    }
