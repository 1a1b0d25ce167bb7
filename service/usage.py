"""What processes use of the processors and of memory. A zygote imports this, so it stays light."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICK = os.sysconf("SC_CLK_TCK")
_LINUX = sys.platform == "linux"


@dataclass
class Usage:
    """The sum over some processes. Times are in seconds, since each began."""

    # On a processor, with the children that have ended.
    cpu: float = 0
    # Runnable, but waiting for a processor.
    queued: float = 0
    # A thread is running or runnable now.
    runnable: bool = False
    # A thread is in a wait that no signal ends, as for a disk.
    blocked: bool = False
    # Resident bytes, apart from mapped files. Pages that forks share count for each.
    memory: int = 0


def usage_of(pids: Iterable[int]) -> Usage:
    usage = Usage()
    for pid in pids:
        # It may end while it is read.
        with suppress(OSError, ValueError, IndexError):
            (_add_from_proc if _LINUX else _add_from_psutil)(usage, pid)
    return usage


def resident_memory(pids: Iterable[int]) -> int:
    """`Usage.memory` alone, which is quicker to find."""
    if not _LINUX:
        return usage_of(pids).memory
    sizes = (read_proc(pid, "statm").split() for pid in pids)
    return sum(int(pages[1]) - int(pages[2]) for pages in sizes if pages) * _PAGE


def proportional_memory(pids: Iterable[int]) -> int:
    """As `Usage.memory`, but a shared page is divided among its users. It is slow to find."""
    total = 0
    for pid in pids:
        lines = read_proc(pid, "smaps_rollup").splitlines()
        own = [line for line in lines if line.startswith((b"Pss_Anon:", b"Pss_Shmem:"))]
        total += sum(int(line.split()[1]) << 10 for line in own) if own else resident_memory([pid])
    return total


def family(*pids: int) -> list[int]:
    """These processes and their descendants."""
    found = list(pids)
    for pid in found:
        found += children(pid)
    return found


def children(pid: int) -> list[int]:
    if _LINUX:
        lists = (read_proc(pid, f"task/{thread}/children") for thread in _threads(pid))
        return [int(child) for each in lists for child in each.split()]
    import psutil

    with suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def read_proc(pid: int, name: str) -> bytes:
    """Empty if the process has ended, or the system has no such file."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()
    except OSError:
        return b""


def _threads(pid: int) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/task")  # noqa: PTH208
    except OSError:
        return []


def _status(pid: int, name: str) -> list[bytes]:
    """The fields of a `stat` file that follow the program's name, which may hold spaces."""
    return read_proc(pid, name).rpartition(b") ")[2].split()


def _add_from_proc(usage: Usage, pid: int) -> None:
    own = 0.0
    for thread in _threads(pid):
        state = _status(pid, f"task/{thread}/stat")[:1]
        usage.runnable |= state == [b"R"]
        usage.blocked |= state == [b"D"]
        if times := read_proc(pid, f"task/{thread}/schedstat").split():
            own += int(times[0]) / 1e9
            usage.queued += int(times[1]) / 1e9
    user, system, *reaped = (int(ticks) / _TICK for ticks in _status(pid, "stat")[11:15])
    # Ticks are coarse, but they also count the threads that have ended.
    usage.cpu += max(own, user + system) + sum(reaped)
    usage.memory += resident_memory([pid])


def _add_from_psutil(usage: Usage, pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        usage.cpu += sum(process.cpu_times()[:4])
        usage.runnable |= process.status() == psutil.STATUS_RUNNING
        usage.memory += process.memory_info().rss
