"""Starts the processes of a plan, restarts what dies or hangs, and stops them in order.

It has no event loop, because it must reap every child itself: function instances become its own
when their executor dies.
"""

import json
import logging
import os
import pickle
import selectors
import signal
import time
from contextlib import suppress

import psutil

from fissile import compiled
from fissile.model.errors import FissileError
from fissile.supervisor import sweep
from fissile.supervisor.children import Child, NatsChild
from fissile.supervisor.folder import DataFolder, write_private
from fissile.supervisor.outside_bus import without_credentials
from fissile.supervisor.plan import Plan, Stage

log = logging.getLogger(__name__)

# Seconds from SIGTERM to SIGKILL, for a process with no calls to finish.
_GRACE = 3
_SLOW_START = 15
_CRASHES_KEPT = 10


class _ParentDied(Exception):
    """The foreground process has died."""


def supervise(parent_pipe: int) -> None:
    """The pipe brings the plan once `up` has recorded this session, and closes if `up` dies."""
    try:
        with os.fdopen(parent_pipe, "rb", closefd=False) as pipe:
            plan = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return
    Supervisor(plan, parent_pipe).run()


class Supervisor:
    def __init__(self, plan: Plan, parent_pipe: int) -> None:
        self._plan = plan
        self._folder = DataFolder(plan.data_dir)
        self._selector = selectors.DefaultSelector()
        self._children = [
            NatsChild(program, self._selector, plan.hang_timeout, self._folder.bus)
            if program.stage == Stage.BUS
            else Child(program, self._selector, plan.hang_timeout)
            for program in plan.programs
        ]
        self._announced = False
        self._stopping = False
        self._published = ""
        self._crashes: dict[str, list[float]] = {}
        self._not_compiled = compiled.why_not()
        self._selector.register(parent_pipe, selectors.EVENT_READ, _on_parent_death)

    def run(self) -> None:
        sweep.adopt_orphans()
        self._listen_for_signals()
        try:
            with suppress(_ParentDied):
                try:
                    self._keep_running()
                except FissileError:
                    self._stop()
                    raise
                self._stop()
        finally:
            sweep.sweep(os.getpid(), lambda: psutil.Process().children(recursive=True))
            sweep.forget(self._folder, self._plan.run_dir)

    def _keep_running(self) -> None:
        warn_at = time.monotonic() + _SLOW_START
        while not self._stopping:
            now = time.monotonic()
            waits = [wait for child in self._children if (wait := child.tick(now)) is not None]
            late = [child.program.name for child in self._children if not child.responds]
            if self._announced or not late:
                self._publish(ready=not late)
            elif now > warn_at:
                log.warning("still waiting for %s", ", ".join(late))
                warn_at = now + _SLOW_START
            self._wait(min([*waits, 1]))

    def _stop(self) -> None:
        self._stopping = True
        self._folder.server_file.unlink(missing_ok=True)
        for stage in Stage:
            children = [child for child in self._children if child.program.stage == stage]
            for child in children:
                child.send(signal.SIGTERM)
            calls = self._plan.router_grace if stage == Stage.ROUTERS else 0
            deadline = time.monotonic() + calls + _GRACE
            while any(c.process for c in children) and (left := deadline - time.monotonic()) > 0:
                self._wait(left)
            for child in children:
                if child.process:
                    log.warning("%s did not stop in time; killing it", child.program.name)
                    child.send(signal.SIGKILL)

    def _wait(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            key.data()
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._note_end(ended[0], os.waitstatus_to_exitcode(ended[1]))

    def _note_end(self, pid: int, status: int) -> None:
        child = next((c for c in self._children if c.process and c.process.pid == pid), None)
        if child is None:
            return
        child.ended(status)
        if self._stopping:
            return
        name = child.program.name
        if status > 0 and not self._announced:
            raise FissileError(f"{name} could not start; the cause is above")
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        log.warning("%s %s; restarting it", name, how)
        self._crashes[name] = [*self._crashes.get(name, ()), time.time()][-_CRASHES_KEPT:]

    def _publish(self, ready: bool) -> None:
        pids = {"up": os.getppid(), "supervisor": os.getpid()}
        for child in self._children:
            if child.process:
                names = (child.program.name, *child.program.roles[1:])
                pids |= dict.fromkeys(names, child.process.pid)
        health = {"ready": ready, "crashes": self._crashes, "not_compiled": self._not_compiled}
        run_dir = str(self._plan.run_dir)
        text = json.dumps(self._plan.urls | health | {"pids": pids, "run_dir": run_dir})
        # On a full disk, the next turn of the loop tries again.
        with suppress(OSError):
            if text != self._published:
                write_private(self._folder.server_file, text)
                self._published = text
        if not self._announced:
            self._announced = True
            with suppress(OSError):
                os.write(1, os.fsencode(_banner(self._plan)))

    def _listen_for_signals(self) -> None:
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        self._selector.register(reading, selectors.EVENT_READ, lambda: os.read(reading, 4096))
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._ask_to_stop)

    def _ask_to_stop(self, *_: object) -> None:
        self._stopping = True


def _on_parent_death() -> None:
    raise _ParentDied


def _banner(plan: Plan) -> str:
    return (
        "Fissile is ready. Ctrl-C stops it.\n"
        f"  router  {plan.urls['router']}\n"
        f"  api     {plan.urls['api']}\n"
        f"  nats    {without_credentials(plan.urls['nats'])}\n"
        f"  data    {plan.data_dir}\n"
    )
