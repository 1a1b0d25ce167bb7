"""Starts the supervisor as a fork of `up`, and components as forks of the supervisor, on Linux.

Half of what a component imports is the same for all. This way it is loaded once, and shared.
"""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from fissile.model.errors import FissileError
from fissile.supervisor import preload
from fissile.supervisor.plan import Program

_SIGNALS = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)


@dataclass
class Fork:
    pid: int
    returncode: int | None = None

    def terminate(self) -> None:
        if self.returncode is None:
            os.kill(self.pid, signal.SIGTERM)

    def wait(self) -> int:
        self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode


def fork_component(program: Program, ready_fd: int) -> Fork:
    preload.import_shared(program.variables)

    def run() -> None:
        from fissile.supervisor import runner

        with preload.quick_imports(os.environ):
            loaded = [runner.Component(role) for role in program.roles]
        runner.run(loaded)

    variables = program.variables | {"FISSILE_READY_FD": str(ready_fd)}
    return fork(program.name, run, variables, (ready_fd, *program.descriptors))


def fork(
    name: str, run: Callable[[], None], variables: Mapping[str, str], descriptors: Iterable[int]
) -> Fork:
    """The child has these variables, and these descriptors beside its standard output and error."""
    # Otherwise a signal for the child could reach the handler that it inherits.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        if pid := os.fork():
            return Fork(pid)
        status = 1
        try:
            _leave_parent(name, variables, descriptors)
            run()
            status = 0
        except FissileError as error:
            print(f"Error: {error}", file=sys.stderr, flush=True)
        except Exception:
            traceback.print_exc()
        finally:
            # It never unwinds, for the stack above would clean up as the parent.
            os._exit(status)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)


def _leave_parent(name: str, variables: Mapping[str, str], descriptors: Iterable[int]) -> None:
    from setproctitle import setproctitle, setthreadtitle

    signal.set_wakeup_fd(-1)
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    kept = sorted({2, *descriptors, os.sysconf("SC_OPEN_MAX")})
    for low, high in pairwise(kept):
        os.closerange(low + 1, high)
    # `pkill -f "fissile up"` must miss it, and the next `up` knows a leftover by the folder's name.
    setproctitle(f"{Path(variables['FISSILE_RUN_DIR']).name}: {name}")
    setthreadtitle(name)
    os.environ.clear()
    os.environ.update(variables)
