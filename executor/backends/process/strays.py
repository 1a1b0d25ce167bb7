"""Finds the processes that an instance started and that lost their parent, as daemons do."""

import os
import re
import signal
from collections.abc import Iterable
from contextlib import suppress

from fissile.service.usage import family, read_proc

from .layout import Layout


def owner_of(layout: Layout, pid: int) -> str:
    """The workload, from what a process inherits: its mounts, variables or working folder."""
    # In a list of mounts, a path starts at the root of its file system.
    run_dir = re.escape(os.fsencode(layout.run_dir.name))
    folder = re.compile(rb"(?:/%b| )/i/([\w-]+)/(?:secrets|app)\b" % run_dir)
    found = folder.search(read_proc(pid, "mountinfo")) or folder.search(read_proc(pid, "environ"))
    with suppress(OSError):
        found = found or folder.search(os.readlink(b"/proc/%d/cwd" % pid))  # noqa: PTH115
    return found[1].decode() if found else ""


def kill_with_descendants(pids: Iterable[int]) -> None:
    for pid in family(*pids):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
