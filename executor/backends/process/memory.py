"""Holds a zygote's instances to their memory limits: by a cgroup each, or else by watching them."""

import errno
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fissile.service.usage import proportional_memory, resident_memory

_INTERVAL = 0.05
# With many instances the interval grows, so that watching takes at most this share of a core.
_MOST_CPU = 0.02


class MemoryLimits:
    def __init__(
        self,
        cgroup: Path | None,
        processes_of: Callable[[str], list[int]],
        kill: Callable[[str], None],
    ) -> None:
        self._cgroup = cgroup
        self._processes_of = processes_of
        self._kill = kill
        self._limits: dict[str, int] = {}
        # With the resident size that was last found to be within the limit.
        self._watched: dict[str, int] = {}
        self._exceeded: set[str] = set()
        self._unused_cgroups: list[Path] = []
        self._due = 0.0

    def limit(self, workload: str, limit: int) -> None:
        self._limits[workload] = limit
        if not self._confine(workload, limit):
            self._watched[workload] = 0

    def deadlines(self) -> list[float]:
        return [self._due] if self._watched or self._unused_cgroups else []

    def attend(self, now: float) -> None:
        if now < self._due or not self.deadlines():
            return
        began = time.thread_time()
        for workload in [each for each in self._watched if self._is_over(each)]:
            del self._watched[workload]
            self._exceeded.add(workload)
            self._kill(workload)
        self._unused_cgroups = [each for each in self._unused_cgroups if not _removed(each)]
        self._due = now + max(_INTERVAL, min((time.thread_time() - began) / _MOST_CPU, 1))

    def release(self, workload: str) -> int:
        """For an instance that has ended. Returns its limit if that was the cause, or else 0."""
        limit, exceeded = self._limits.pop(workload, 0), workload in self._exceeded
        self._watched.pop(workload, None)
        self._exceeded.discard(workload)
        if limit and (folder := self._folder(workload)):
            with suppress(OSError):
                events = (folder / "memory.events").read_text().splitlines()
                exceeded |= any(it.startswith("oom_kill ") and it != "oom_kill 0" for it in events)
            if not _removed(folder):
                self._unused_cgroups.append(folder)
        return limit if exceeded else 0

    def _is_over(self, workload: str) -> bool:
        processes, limit = self._processes_of(workload), self._limits[workload]
        resident = resident_memory(processes)
        if resident <= limit or (len(processes) == 1 and resident == self._watched[workload]):
            return False
        self._watched[workload] = resident
        # Forks share pages with the zygote and with each other, which the quick measure ignores.
        return proportional_memory(processes) > limit

    def _folder(self, workload: str) -> Path | None:
        return self._cgroup and self._cgroup / f"instance-{workload}"

    def _confine(self, workload: str, limit: int) -> bool:
        if (folder := self._folder(workload)) is None:
            return False
        try:
            (folder.parent / "cgroup.subtree_control").write_text("+memory")
            folder.mkdir(exist_ok=True)
            (folder / "memory.max").write_text(str(limit))
            (folder / "memory.oom.group").write_text("1")
            # A kernel without swap has no such file.
            with suppress(OSError):
                (folder / "memory.swap.max").write_text("0")
            for pid in self._processes_of(workload):
                (folder / "cgroup.procs").write_text(str(pid))
        except OSError as error:
            print(
                f"cannot use {folder}, so memory is watched: {error}", file=sys.stderr, flush=True
            )
            return False
        return True


def _removed(cgroup: Path) -> bool:
    """False while its last processes are still ending."""
    try:
        cgroup.rmdir()
    except OSError as error:
        return error.errno != errno.EBUSY
    return True
