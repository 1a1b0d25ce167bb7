"""Ends every process of one `fissile up`, and no other.

They share the supervisor's session. On Linux, one that leaves it is still a descendant.
"""

import ctypes
import os
import shutil
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import psutil

from fissile.supervisor.folder import DataFolder, write_private

_PR_SET_CHILD_SUBREAPER = 36
# A process that waits on a broken disk cannot be killed.
_KILL_TIMEOUT = 10


def adopt_orphans() -> None:
    """Makes this process the parent of each descendant whose own parent dies."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def record(folder: DataFolder, session: int) -> None:
    write_private(folder.session_file, f"{session}\n")


def sweep(session: int, ours: Callable[[], Collection[psutil.Process]] = tuple) -> None:
    """Repeats until nothing is left, because a process may fork as it is killed."""
    deadline = time.monotonic() + _KILL_TIMEOUT
    while (left := {*_members(session), *filter(alive, ours())}) and time.monotonic() < deadline:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def sweep_leftovers(folder: DataFolder) -> None:
    """Ends what the last `up` left. The caller holds the folder's lock."""
    with suppress(OSError, ValueError):
        session = int(folder.session_file.read_text())
        # The session id may have been reused, or have come with a copy of a running folder.
        # The name of the run folder is ours alone.
        name = folder.run_dir_name()
        if any(_mentions(member, name) for member in _members(session)):
            sweep(session)
    forget(folder)


def forget(folder: DataFolder, run_dir: Path | None = None) -> None:
    folder.server_file.unlink(missing_ok=True)
    if run_dir:
        shutil.rmtree(run_dir, ignore_errors=True)
    folder.session_file.unlink(missing_ok=True)


def session_of(process: psutil.Process) -> int | None:
    try:
        return os.getsid(process.pid)
    except OSError:
        return None


def _members(session: int) -> list[psutil.Process]:
    members = []
    for pid in set(psutil.pids()) - {0, os.getpid()}:
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session and alive(process := psutil.Process(pid)):
                members.append(process)
    return members


def alive(process: psutil.Process) -> bool:
    try:
        # Until its last thread has gone, a process holds its ports.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


def _mentions(process: psutil.Process, name: str) -> bool:
    try:
        texts = [*process.cmdline(), *process.environ().values(), process.cwd()]
        texts += [str(connection.laddr) for connection in process.net_connections("unix")]
    except psutil.Error:
        return False
    return any(name in text for text in texts)
