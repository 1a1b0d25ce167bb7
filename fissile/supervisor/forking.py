"""Starts a component's process as a fork of the supervisor, on Linux.

Half of what a component imports is the same for all. This way it is loaded once, and shared.
"""

import ctypes
import importlib
import os
import signal
import sys
import traceback
from dataclasses import dataclass
from itertools import pairwise
from typing import NoReturn

from fissile.model.errors import FissileError
from fissile.supervisor import preload
from fissile.supervisor.plan import Program

_PR_SET_NAME = 15
_SIGNALS = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)


@dataclass
class Fork:
    pid: int
    returncode: int | None = None


def fork(program: Program, ready_fd: int) -> Fork:
    with preload.quick_imports():
        importlib.import_module("fissile.supervisor.runner")
    # Otherwise a signal for the child could reach the handler that it inherits.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        return Fork(os.fork() or _live(program, ready_fd))
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)


def _live(program: Program, ready_fd: int) -> NoReturn:
    """Never unwinds, for the stack above it would clean up as the supervisor."""
    status = 1
    try:
        _leave_supervisor(program, ready_fd)
        from fissile.supervisor import runner

        with preload.quick_imports():
            loaded = [runner.Component(role) for role in program.roles]
        runner.run(loaded)
        status = 0
    except FissileError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _leave_supervisor(program: Program, ready_fd: int) -> None:
    signal.set_wakeup_fd(-1)
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    kept = sorted({2, ready_fd, *program.descriptors, os.sysconf("SC_OPEN_MAX")})
    for low, high in pairwise(kept):
        os.closerange(low + 1, high)
    os.environ.clear()
    os.environ.update(program.variables, FISSILE_READY_FD=str(ready_fd))
    # Its command line stays the supervisor's, so `ps -e` and `top` tell it by this.
    ctypes.CDLL(None).prctl(_PR_SET_NAME, program.name.encode(), *map(ctypes.c_ulong, (0, 0, 0)))
