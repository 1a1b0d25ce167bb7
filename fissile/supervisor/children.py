"""One supervised process, across its restarts."""

import logging
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from fissile.service.backoff import Backoff
from fissile.service.usage import usage_of
from fissile.service.watchdog import HEARTBEAT, Watchdog
from fissile.supervisor.forking import Fork, fork_component
from fissile.supervisor.plan import Program
from fissile.supervisor.restarts import restart_delay

log = logging.getLogger(__name__)
nats_log = logging.getLogger("fissile.nats")

_NATS_LINE = re.compile(r"\[\d+\] \[(\w+)\] (.*)")
_NATS_LEVELS = {"INF": logging.DEBUG, "WRN": logging.INFO, "ERR": logging.ERROR}
_OUT_OF_ROOM = re.compile(r"will be DISABLED|no space left on device|disk quota exceeded")
ROOM_TO_RESTART = 8 << 20
NO_ROOM = 256 << 10


class Child:
    """A component's process. Its pipe carries heartbeats, and a newline once it is ready."""

    def __init__(
        self, program: Program, selector: selectors.BaseSelector, hang_timeout: float
    ) -> None:
        self.program = program
        self.process: subprocess.Popen[bytes] | Fork | None = None
        self.ready = False
        self._selector = selector
        self._backoff = Backoff(free=1)
        self._started = 0.0
        self._due = 0.0
        self._pipe: int | None = None
        self._hang_timeout = hang_timeout
        self._watchdog = Watchdog(hang_timeout, 0)

    @property
    def responds(self) -> bool:
        return self.ready and not self._watchdog.suspects

    def tick(self, now: float) -> float | None:
        """Does what is due, and returns the seconds until the next tick is needed."""
        if self.process is None and now >= self._due:
            self._start(now)
        elif (process := self.process) and self._watchdog.hangs(
            now, lambda: usage_of([process.pid])
        ):
            log.error("%s has hung for %g s; killing it", self.program.name, self._hang_timeout)
            self.send(signal.SIGKILL)
        return None if self.process else self._due - now

    def ended(self, status: int) -> None:
        assert self.process is not None
        self.process.returncode = status
        self._hear_last_words()
        self.process, self.ready = None, False
        self._wait(time.monotonic())

    def send(self, number: int) -> None:
        # Not through Popen, which would reap the process behind the supervisor's back.
        if self.process:
            os.kill(self.process.pid, number)

    def _start(self, now: float) -> None:
        self._started = now
        self._watchdog = Watchdog(self._hang_timeout, now)
        ours, theirs = os.pipe()
        try:
            self.process = self._spawn(theirs)
        except OSError as error:
            log.error("cannot start %s: %s", self.program.name, error)
            os.close(ours)
            self._wait(now)
        else:
            os.set_blocking(ours, False)
            self._pipe = ours
            self._selector.register(ours, selectors.EVENT_READ, self._read)
        finally:
            os.close(theirs)

    def _spawn(self, pipe: int) -> "subprocess.Popen[bytes] | Fork":
        if sys.platform == "linux":
            return fork_component(self.program, pipe)
        # The system libraries of macOS do not survive a fork.
        return subprocess.Popen(
            self.program.command,
            stdin=subprocess.DEVNULL,
            env=self.program.variables | {"FISSILE_READY_FD": str(pipe)},
            pass_fds=(pipe, *self.program.descriptors),
        )

    def _hear(self, data: bytes) -> None:
        self._watchdog.heard(time.monotonic())
        self.ready |= b"\n" in data

    def _wait(self, now: float) -> None:
        self._due = now + restart_delay(self._backoff, now - self._started)

    def _read(self) -> bool:
        try:
            data = b"" if self._pipe is None else os.read(self._pipe, 65536)
        except BlockingIOError:
            return False
        if data:
            self._hear(data)
        else:
            self._close_pipe()
        return bool(data)

    def _hear_last_words(self) -> None:
        while self._read():
            pass
        self._close_pipe()

    def _close_pipe(self) -> None:
        if self._pipe is not None:
            self._selector.unregister(self._pipe)
            os.close(self._pipe)
            self._pipe = None


class NatsChild(Child):
    """Its pipe carries its log, which says when it is ready and when the disk is full."""

    def __init__(
        self, program: Program, selector: selectors.BaseSelector, hang_timeout: float, store: Path
    ) -> None:
        super().__init__(program, selector, hang_timeout)
        self._cpu = self._measured_at = 0.0
        self._store = store
        self._partial = b""
        self._out_of_room = False

    def tick(self, now: float) -> float | None:
        # It has no heartbeat, but its timers and clients never leave it without work.
        if self.process and now - self._measured_at >= HEARTBEAT:
            before, self._cpu, self._measured_at = self._cpu, usage_of([self.process.pid]).cpu, now
            if self._cpu != before or not self.ready:
                self._watchdog.heard(now)
        # On a full disk, an old server may hang and log nothing.
        if self.ready and self._disk_is_full():
            self._note_no_room()
        if not (self._out_of_room and self.process):
            return super().tick(now)
        # After a failed write, nats-server stores nothing more until it is restarted.
        if shutil.disk_usage(self._store).free >= ROOM_TO_RESTART:
            log.warning("the disk has room again; restarting nats-server")
            self.send(signal.SIGKILL)
        return 0.5

    def _spawn(self, pipe: int) -> "subprocess.Popen[bytes]":
        self._partial, self._out_of_room = b"", False
        return subprocess.Popen(
            self.program.command, stdin=subprocess.DEVNULL, stderr=pipe, env=self.program.variables
        )

    def _hear(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for raw in lines:
            line = raw.decode(errors="replace")
            level, text = found.groups() if (found := _NATS_LINE.match(line)) else ("ERR", line)
            if self._out_of_room:
                level = "INF"
            nats_log.log(_NATS_LEVELS.get(level, logging.ERROR), "%s", text)
            # A line about a client quotes words of that client's choosing.
            if level != "INF" and " - cid:" not in text and _OUT_OF_ROOM.search(text):
                self._note_no_room()
            self.ready = (self.ready or text == "Server is ready") and not self._out_of_room

    def _disk_is_full(self) -> bool:
        with suppress(OSError):
            disk = shutil.disk_usage(self._store)
            # Some file systems give zero for every size.
            return disk.free < NO_ROOM < disk.total
        return False

    def _note_no_room(self) -> None:
        log.error("the disk is full, so nothing can be stored; free some room")
        self._out_of_room, self.ready = True, False
