"""The executor's connection to one zygote."""

import asyncio
import os
import signal
import socket
import sys
import time
from binascii import a2b_base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import orjson

from fissile.service.backoff import Backoff
from fissile.service.usage import usage_of
from fissile.service.watchdog import Watchdog

from .zygote import CONTROL_DESCRIPTOR, PROTOCOL

# The greeting lists every instance on one line.
_LONGEST_LINE = 16 << 20


@dataclass
class Child:
    # Also set if it ends first.
    started: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    cause: str = ""
    # Of a parent: the revision that it has imported. Empty once it is dismissed.
    preloaded: str | None = None
    # Of a fork: its parent, and whether that has made it.
    parent: str = ""
    forked: asyncio.Future[bool] | None = None

    def settle_fork(self, done: bool) -> None:
        if self.forked and not self.forked.done():
            self.forked.set_result(done)


class Link:
    def __init__(
        self, path: Path, sock: socket.socket, hang_timeout: float, pid: int | None = None
    ) -> None:
        self.path = path
        self.children: dict[str, Child] = {}
        self.greeted = asyncio.Event()
        self.mounted = False
        self.released = False
        # An earlier release started it. It keeps its instances, and is given no new ones.
        self.outdated = False
        self._watchdog = Watchdog(hang_timeout, time.monotonic())
        self._socket = sock
        self._pid = pid
        self._writer: asyncio.StreamWriter | None = None
        self._early: list[bytes] = []

    @classmethod
    def find(cls, path: Path, hang_timeout: float) -> "Link | None":
        """Connect to a zygote that an earlier executor started, if it lives."""
        sock = socket.socket(socket.AF_UNIX)
        sock.setblocking(False)
        try:
            sock.connect(str(path))
        except OSError:
            sock.close()
            return None
        return cls(path, sock, hang_timeout)

    @classmethod
    def spawn(
        cls,
        path: Path,
        arguments: list[str],
        variables: Mapping[str, str],
        log: Path,
        hang_timeout: float,
    ) -> "Link":
        """Start a zygote. Orders can be sent at once, and wait until it has preloaded."""
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as ours:
            listener.bind(str(path))
            listener.listen()
            listener.set_inheritable(True)
            ours.connect(str(path))
            # Not asyncio's subprocesses, which are killed with the loop that started them.
            pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-P", "-m", f"{__package__}.zygote", *arguments],
                variables,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, listener.fileno(), CONTROL_DESCRIPTOR),
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                    (
                        os.POSIX_SPAWN_OPEN,
                        1,
                        str(log),
                        os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
                        0o600,
                    ),
                    (os.POSIX_SPAWN_DUP2, 1, 2),
                ],
                setpgroup=0,
                setsigmask=(),
            )
            return cls(path, ours.dup(), hang_timeout, pid)

    @property
    def fingerprint(self) -> str:
        return self.path.name.partition("-")[0]

    def send(self, **message: Any) -> None:
        line = orjson.dumps(message) + b"\n"
        if self._writer is None:
            self._early.append(line)
        elif not self._writer.is_closing():
            self._writer.write(line)

    def parent_of(self, revision: str) -> str:
        """The newest, since an older one has failed to fork."""
        newest_first = reversed(self.children.items())
        return next((name for name, it in newest_first if it.preloaded == revision), "")

    def dismiss(self, parent: str) -> None:
        """Kills it. Its forks run on."""
        if child := self.children.get(parent):
            child.preloaded = ""
            self.send(stop=parent, grace=0)

    def kill_if_hung(self, now: float) -> bool:
        """Also asks for the next sign of life."""
        if (pid := self._pid) is None:
            return False
        self.send(ping=True)
        if hangs := self._watchdog.hangs(now, lambda: usage_of([pid])):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return hangs

    def release(self) -> None:
        """Hang up. A zygote with no instances then exits."""
        self.released = True
        if self._writer is not None:
            self._writer.close()

    async def follow(
        self, on_end: Callable[[str, str], None], on_output: Callable[[str, bytes, int], None]
    ) -> None:
        """Track the zygote's children until the connection ends."""
        reader, self._writer = await asyncio.open_unix_connection(
            sock=self._socket, limit=_LONGEST_LINE
        )
        try:
            self._writer.write(b"".join(self._early))
            while not self.released and (line := await reader.readline()).endswith(b"\n"):
                self._watchdog.heard(time.monotonic())
                match orjson.loads(line):
                    case {"started": workload} if workload in self.children:
                        self.children[workload].started.set()
                    case {"ended": workload, "cause": cause} if workload in self.children:
                        on_end(workload, cause)
                    case {"forked": workload, "parent": parent, "done": done}:
                        if (child := self.children.get(workload)) and child.parent == parent:
                            child.settle_fork(done)
                    case {"output": workload, "time": time_ns, "data": data}:
                        on_output(workload, a2b_base64(data), time_ns)
                    case {"running": running, "mounted": mounted, **more}:
                        self.outdated = more.get("protocol") != PROTOCOL
                        self._pid = cast(int | None, more.get("pid"))
                        self.mounted = mounted
                        for workload in running:
                            self.children.setdefault(workload, Child()).started.set()
                        for workload, revision in cast(Any, more.get("preloaded", {})).items():
                            self.children[workload].preloaded = revision
                        for workload, parent in cast(Any, more.get("parents", {})).items():
                            self.children[workload].parent = parent
                        self.greeted.set()
        except OSError:
            return
        finally:
            self._writer.close()

    async def reap(self) -> None:
        """Wait for the exit of a zygote that this process started."""
        backoff = Backoff(first=0.005)
        while self._lingers():
            await backoff.sleep()

    def _lingers(self) -> bool:
        try:
            return self._pid is not None and not os.waitpid(self._pid, os.WNOHANG)[0]
        except ChildProcessError:
            return False
