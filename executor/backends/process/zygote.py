"""The parent of instances: a process that preloads a runtime and forks on request.

It outlives the executor, so it also does what must go on meanwhile: it reaps instances, kills
their children, limits their memory, reads their output and deletes their secrets. Executors connect
to the socket that it inherits, and exchange lines of JSON:

    to the zygote     {"start": ID, "spare": BOOL}   {"stop": ID, "grace": SECONDS}
                      {"limit": ID, "bytes": NUMBER}   {"ping": true}
                      {"keep": ID, "revision": TEXT, "linger": SECONDS}   {"fork": ID, "parent": ID}
    from the zygote   {"running": [ID], "mounted": BOOL, "pid": PID, "protocol": NUMBER,
                       "preloaded": {ID: TEXT}, "parents": {ID: ID}}
                      {"started": ID}   {"ended": ID, "cause": TEXT}   {"pong": true}
                      {"forked": ID, "parent": ID, "done": BOOL}
                      {"output": ID, "time": NANOSECONDS, "data": BASE64}

`keep` makes an instance the parent of a function with `preload`, which ends once it has had no fork
for `linger`. `fork` replaces a generic instance's process with a fork of such a parent.

It exits when it has neither an instance nor an executor.
"""

import gc
import json
import os
import resource
import runpy
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fissile.service.usage import children, family

from . import child, mounts, strays
from .forks import Fork
from .layout import Layout
from .memory import MemoryLimits
from .pipes import Pipes

CONTROL_DESCRIPTOR = 3
PROTOCOL = 3

_READ_SIZE = 64 * 1024
_SHUTDOWN_GRACE = 5.0
_OOM_SCORE = 500
# More would be cheaper still, but the first of them waits for the last.
_FORKS_AT_ONCE = 8
# Bytes of output that may wait for an executor that is busy or away.
_LARGEST_BACKLOG = 4 << 20


@dataclass
class _Instance:
    workload: str
    pid: int
    # Of a fork.
    parent: "_Instance | None" = None
    # Of a parent. Its forks use its folder, so one that has ended is buried only after them.
    revision: str = ""
    linger: float = 0
    forks: int = 0
    status: int | None = None


@dataclass(eq=False)
class _Executor:
    socket: socket.socket
    received: bytes = b""
    unsent: bytearray = field(default_factory=bytearray)


class Zygote:
    def __init__(
        self,
        layout: Layout,
        serve: child.Serve,
        mounted: bool,
        log_size: int,
        log_rate: int,
        cgroup: Path | None,
    ) -> None:
        self._layout = layout
        self._serve = serve
        self._mounted = mounted
        self._selector = selectors.DefaultSelector()
        self._pipes = Pipes(
            self._selector, layout, log_size, log_rate, self._send_output, self._has_room
        )
        self._memory = MemoryLimits(cgroup, self._processes_of, partial(self._stop, grace=0))
        # Processes that came here when their parents ended, with their workloads.
        self._strays: dict[int, str] = {}
        self._instances: dict[str, _Instance] = {}
        self._by_pid: dict[int, _Instance] = {}
        self._kill_at: dict[int, float] = {}
        self._executors: list[_Executor] = []
        # Output for the next executor, while there is none.
        self._backlog = bytearray()
        self._stopping = False

    def run(self, control: socket.socket) -> None:
        signals, ring = os.pipe()
        os.set_blocking(ring, False)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        self._watch(signals, partial(self._on_signals, signals))
        self._watch(control, partial(self._accept, control))
        # The executor that started this process has connected already.
        self._accept(control)
        while self._instances or (self._executors and not self._stopping):
            due = (*self._kill_at.values(), *self._pipes.deadlines(), *self._memory.deadlines())
            soonest = min(due, default=None)
            timeout = None if soonest is None else max(soonest - time.monotonic(), 0)
            for key, _ in self._selector.select(timeout):
                key.data()
            now = time.monotonic()
            self._pipes.attend(now)
            if any(due <= now for due in self._memory.deadlines()):
                self._find_strays()
                self._memory.attend(now)
            for pid in [pid for pid, deadline in self._kill_at.items() if deadline <= now]:
                del self._kill_at[pid]
                child.signal_group(pid, signal.SIGKILL)

    def _watch(self, source: int | socket.socket, on_ready: Callable[[], object]) -> None:
        self._selector.register(source, selectors.EVENT_READ, on_ready)

    def _accept(self, control: socket.socket) -> None:
        executor = _Executor(control.accept()[0])
        executor.socket.setblocking(False)
        self._executors.append(executor)
        executor.unsent, self._backlog = self._backlog, bytearray()
        self._watch(executor.socket, partial(self._on_executor, executor))
        about: dict[str, Any] = {"mounted": self._mounted, "pid": os.getpid(), "protocol": PROTOCOL}
        everyone = self._instances.values()
        about["preloaded"] = {it.workload: it.revision for it in everyone if it.revision}
        about["parents"] = {it.workload: it.parent.workload for it in everyone if it.parent}
        self._send(executor, {"running": list(self._instances)} | about)

    def _on_executor(self, executor: _Executor) -> None:
        if executor.unsent:
            self._flush(executor)
        try:
            data = executor.socket.recv(_READ_SIZE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._executors.remove(executor)
            self._selector.unregister(executor.socket)
            executor.socket.close()
            return
        *lines, executor.received = (executor.received + data).split(b"\n")
        orders = [json.loads(line) for line in lines]
        starts = {order["start"]: order["spare"] for order in orders if "start" in order}
        if self._stopping:
            for workload in starts:
                self._announce(ended=workload, cause="could not start: its parent is stopping")
        else:
            self._start(starts)
        for order in orders:
            if "stop" in order:
                self._stop(order["stop"], order["grace"])
            elif order.get("limit") in self._instances:
                self._memory.limit(order["limit"], order["bytes"])
            elif parent := self._instances.get(order.get("keep")):
                parent.revision, parent.linger = order["revision"], order["linger"]
                self._kill_at.setdefault(parent.pid, time.monotonic() + parent.linger)
            elif "fork" in order:
                self._ask_for_fork(order["fork"], order["parent"])
            elif "ping" in order:
                self._send(executor, {"pong": True})

    def _send(self, executor: _Executor, message: dict[str, Any]) -> None:
        executor.unsent += json.dumps(message).encode() + b"\n"
        self._flush(executor)

    def _flush(self, executor: _Executor) -> None:
        with suppress(OSError):
            del executor.unsent[: executor.socket.send(executor.unsent)]
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if executor.unsent else 0)
        key = self._selector.get_key(executor.socket)
        self._selector.modify(executor.socket, events, key.data)

    def _send_output(self, message: dict[str, Any]) -> None:
        if self._executors:
            self._send(self._executors[-1], message)
        else:
            self._backlog += json.dumps(message).encode() + b"\n"

    def _has_room(self) -> bool:
        waiting = self._executors[-1].unsent if self._executors else self._backlog
        return len(waiting) < _LARGEST_BACKLOG

    def _announce(self, **message: str | bool) -> None:
        for executor in self._executors:
            self._send(executor, message)

    def _start(self, starts: dict[str, bool]) -> None:
        births = [
            child.Birth(workload, self._layout.folder(workload), spare)
            for workload, spare in starts.items()
            if workload not in self._instances
        ]
        for first in range(0, len(births), _FORKS_AT_ONCE):
            batch = births[first : first + _FORKS_AT_ONCE]
            child.fork_all(self._layout, batch, self._serve, self._mounted)
            for birth in batch:
                if birth.error:
                    self._announce(ended=birth.workload, cause=f"could not start: {birth.error}")
                    continue
                instance = _Instance(birth.workload, birth.pid)
                self._instances[birth.workload] = self._by_pid[birth.pid] = instance
                self._pipes.open(birth.workload, birth.output)
                self._announce(started=birth.workload)

    def _ask_for_fork(self, workload: str, parent: str) -> None:
        try:
            fork = Fork(self._layout, workload, parent)
        except OSError:
            self._announce(forked=workload, parent=parent, done=False)
        else:
            self._watch(fork.connection, partial(self._on_fork, fork))

    def _on_fork(self, fork: Fork) -> None:
        numbers = fork.read()
        if numbers and not fork.pid:
            self._adopt(fork, numbers.pop(0))
            if not fork.pid:
                numbers = None
        if numbers and (instance := self._by_pid.pop(fork.pid, None)):
            self._bury(instance, numbers[0])
        if numbers is None:
            self._selector.unregister(fork.connection)
            fork.connection.close()
            if not fork.pid:
                os.close(fork.output)
                self._announce(forked=fork.workload, parent=fork.parent, done=False)

    def _adopt(self, fork: Fork, pid: int) -> None:
        instance, parent = self._instances.get(fork.workload), self._instances.get(fork.parent)
        # The number comes from a process that runs the function's code.
        if not parent or pid in self._by_pid or pid not in children(parent.pid):
            return
        if instance and not instance.parent and instance.pid not in self._kill_at:
            with suppress(OSError):
                fork.take_over(pid)
        if not (instance and fork.pid):
            child.signal_group(pid, signal.SIGKILL)
            return
        generic, instance.pid, instance.parent = instance.pid, pid, parent
        self._by_pid[pid] = self._by_pid.pop(generic)
        parent.forks += 1
        self._kill_at.pop(parent.pid, None)
        self._pipes.close(fork.workload)
        self._pipes.open(fork.workload, fork.output)
        self._announce(forked=fork.workload, parent=fork.parent, done=True)
        child.signal_group(generic, signal.SIGKILL)

    def _stop(self, workload: str, grace: float) -> None:
        instance = self._instances.get(workload)
        if instance is None or instance.status is not None:
            return
        # To the instance alone: the call that it finishes may still need its children.
        if grace > 0:
            # A fork's parent may have reaped it just now.
            with suppress(ProcessLookupError):
                os.kill(instance.pid, signal.SIGTERM)
        deadline = time.monotonic() + grace
        self._kill_at[instance.pid] = min(deadline, self._kill_at.get(instance.pid, deadline))

    def _on_signals(self, signals: int) -> None:
        if signal.SIGTERM in os.read(signals, _READ_SIZE):
            self._stopping = True
            for workload in self._instances:
                self._stop(workload, _SHUTDOWN_GRACE)
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                self._strays.pop(reaped[0], None)
                if instance := self._by_pid.pop(reaped[0], None):
                    self._bury(instance, reaped[1])
        # The end of one may have brought its children here.
        self._kill_strays()

    def _find_strays(self) -> None:
        for pid in set(children(os.getpid())).difference(self._by_pid, self._strays):
            self._strays[pid] = strays.owner_of(self._layout, pid)

    def _kill_strays(self) -> None:
        self._find_strays()
        strays.kill_with_descendants(
            pid for pid, owner in self._strays.items() if owner and owner not in self._instances
        )

    def _processes_of(self, workload: str) -> list[int]:
        instance = self._instances[workload]
        if instance.revision:
            # Its children have limits of their own.
            return [instance.pid] if instance.status is None else []
        own = (pid for pid, owner in self._strays.items() if owner == workload)
        return family(instance.pid, *own)

    def _bury(self, instance: _Instance, status: int) -> None:
        if instance.status is None:
            instance.status = status
            child.signal_group(instance.pid, signal.SIGKILL)
            self._kill_at.pop(instance.pid, None)
        if instance.forks:
            return
        del self._instances[instance.workload]
        self._kill_strays()
        self._pipes.close(instance.workload)
        child.clear_away(self._layout.folder(instance.workload))
        cause = child.describe_exit(status)
        if limit := self._memory.release(instance.workload):
            cause = f"ran out of memory (its limit is {limit / 2**20:g} MiB; raise --maxmemory)"
        if parent := instance.parent:
            child.clear_away(self._layout.fork_folder(parent.workload, instance.workload))
        self._announce(ended=instance.workload, cause=cause)
        if parent:
            parent.forks -= 1
            if parent.status is not None:
                self._bury(parent, parent.status)
            elif not parent.forks:
                self._kill_at.setdefault(parent.pid, time.monotonic() + parent.linger)


def _prepare_descriptors() -> None:
    highest = max(map(int, os.listdir("/dev/fd")))  # noqa: PTH208
    os.closerange(CONTROL_DESCRIPTOR + 1, highest + 1)
    # Two for each instance, which the usual limit of 256 or 1,024 does not cover.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10240 if hard == resource.RLIM_INFINITY else min(hard, 10240)
    if soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def main() -> None:
    server, run_dir, log_dir, log_size, log_rate, private_mounts, cgroup, paths = sys.argv[1:]
    layout = Layout(Path(run_dir), Path(log_dir), *map(tuple, json.loads(paths)))
    _prepare_descriptors()
    control = socket.socket(fileno=CONTROL_DESCRIPTOR)
    os.chdir("/")
    mounted = private_mounts == "1" and mounts.enter_new_root(layout.new_root)
    mounts.adopt_orphans()
    # Instances inherit this. If memory runs out after all, the kernel ends them and not the bus.
    with suppress(OSError):
        score = Path("/proc/self/oom_score_adj")
        score.write_bytes(b"%d" % max(int(score.read_bytes()), _OOM_SCORE))

    # A function that parses its arguments must find none.
    sys.argv[:] = [server]
    # A worker that `multiprocessing` spawns imports the main module again, and a function's
    # virtual environment may lack this one.
    vars(sys.modules["__main__"]).update(__spec__=None, __file__=server)
    runtime = runpy.run_path(server)
    runtime["preload"]()
    # A collection in a child would write to every object's header, and so copy every page.
    gc.collect()
    gc.freeze()
    try:
        limits = int(log_size), int(log_rate), Path(cgroup) if cgroup else None
        Zygote(layout, runtime["serve"], mounted, *limits).run(control)
    finally:
        Path(control.getsockname()).unlink(missing_ok=True)


if __name__ == "__main__":
    main()
