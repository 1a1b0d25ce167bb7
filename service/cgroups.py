"""Finds this process's cgroup, of version 2."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from fissile.service.usage import read_proc

_ROOT = Path("/sys/fs/cgroup")


def own_cgroup(pid: int = 0) -> Path | None:
    for line in os.fsdecode(read_proc(pid or os.getpid(), "cgroup")).splitlines():
        if line.startswith("0::/"):
            return _ROOT / line.removeprefix("0::/")
    return None


def delegated_cgroup(own: Path | None) -> Path | None:
    """Where we may make cgroups with memory limits: systemd's `Delegate` and `DelegateSubgroup`.

    It is the parent of our own, since a cgroup that holds processes cannot limit its children.
    """
    if sys.platform == "linux" and own:
        with suppress(OSError):
            marked = os.getxattr(own.parent, "user.delegate") == b"1"
            if marked and "memory" in (own.parent / "cgroup.controllers").read_text().split():
                return own.parent
    return None
