"""The zygote's ends of its instances' output: copied to files, and passed on within a limit."""

import os
import selectors
import time
from binascii import b2a_base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fissile.storage.logs.limiter import Limiter

from .layout import Layout
from .logfile import LogFile

_READ_SIZE = 64 * 1024
# A pipe holds at most this many reads. A process that escaped its group could write for ever.
_LAST_READS = 16
# A pipe that is written often is left to fill for this long, or every print would wake us.
_REST = 0.005


@dataclass(eq=False)
class _Pipe:
    workload: str
    descriptor: int
    file: LogFile
    limiter: Limiter
    read_at: float = 0


class Pipes:
    def __init__(
        self,
        selector: selectors.BaseSelector,
        layout: Layout,
        file_size: int,
        rate: int,
        send: Callable[[dict[str, Any]], None],
        has_room: Callable[[], bool],
    ) -> None:
        self._selector = selector
        self._layout = layout
        self._file_size = file_size
        self._rate = rate
        self._send = send
        self._has_room = has_room
        self._pipes: dict[str, _Pipe] = {}
        # Both hold the time at which `attend` has something to do for a pipe.
        self._resting: dict[_Pipe, float] = {}
        self._dropping: dict[_Pipe, float] = {}

    def open(self, workload: str, descriptor: int) -> None:
        file = LogFile(self._layout.log(workload), self._file_size)
        self._pipes[workload] = pipe = _Pipe(workload, descriptor, file, Limiter(self._rate))
        self._watch(pipe)

    def close(self, workload: str) -> None:
        """Takes what an instance that has ended left in its pipe."""
        for _ in range(_LAST_READS):
            if workload not in self._pipes or not self._copy(self._pipes[workload]):
                break
        if pipe := self._pipes.get(workload):
            self._close(pipe)

    def deadlines(self) -> list[float]:
        return [*self._resting.values(), *self._dropping.values()]

    def attend(self, now: float) -> None:
        for pipe in [pipe for pipe, due in self._resting.items() if due <= now]:
            del self._resting[pipe]
            self._watch(pipe)
        for pipe in [pipe for pipe, due in self._dropping.items() if due <= now]:
            self._admit(pipe, b"")

    def _watch(self, pipe: _Pipe) -> None:
        self._selector.register(pipe.descriptor, selectors.EVENT_READ, partial(self._on_data, pipe))

    def _on_data(self, pipe: _Pipe) -> None:
        # Its instance may have been buried since the selector answered.
        if self._pipes.get(pipe.workload) is not pipe:
            return
        before, pipe.read_at = pipe.read_at, time.monotonic()
        trickles = 0 < self._copy(pipe) < _READ_SIZE // 4 and pipe.read_at - before < 2 * _REST
        # To keep up with a flood would take a core from everyone else, so its writer waits.
        if trickles or pipe in self._dropping:
            self._selector.unregister(pipe.descriptor)
            self._resting[pipe] = pipe.read_at + _REST

    def _copy(self, pipe: _Pipe) -> int:
        try:
            data = os.read(pipe.descriptor, min(_READ_SIZE, self._file_size))
        except BlockingIOError:
            return 0
        if data:
            pipe.file.write(data)
            self._admit(pipe, data)
        else:
            self._close(pipe)
        return len(data)

    def _admit(self, pipe: _Pipe, data: bytes) -> None:
        now = time.monotonic()
        self._pass_on(pipe, pipe.limiter.admit(data, now, room=self._has_room()))
        if (due := pipe.limiter.reopens) is None:
            self._dropping.pop(pipe, None)
        else:
            # Overdue for want of room.
            self._dropping[pipe] = due if due > now else now + 1

    def _pass_on(self, pipe: _Pipe, data: bytes) -> None:
        if data:
            text = b2a_base64(data, newline=False).decode()
            self._send({"output": pipe.workload, "time": time.time_ns(), "data": text})

    def _close(self, pipe: _Pipe) -> None:
        del self._pipes[pipe.workload]
        self._dropping.pop(pipe, None)
        if self._resting.pop(pipe, None) is None:
            self._selector.unregister(pipe.descriptor)
        os.close(pipe.descriptor)
        pipe.file.close()
        self._pass_on(pipe, pipe.limiter.notice())
