"""Standard output and error, on which each line is marked with the call that printed it.

All the work is done by a print, so a function that prints nothing pays nothing.
"""

import io
import os
import re
import select
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .connection import Call

# Set by a kind of function that has no context of its own to find the call in.
running: ContextVar[Call | None] = ContextVar("running", default=None)
find_call: Callable[[], Call | None] = running.get

_NO_CALL = b"\x1e[] "
_ID = re.compile(rb"[!-~]{1,192}")
_TRACE = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-")


class _Pen:
    """What both streams share, since they may be one pipe."""

    def __init__(self) -> None:
        # A signal's handler may print in the middle of a print.
        self.lock = threading.RLock()
        # The descriptor and the mark of the last write, if it left its line unfinished.
        self.open_line: tuple[int, bytes] | None = None


_pen = _Pen()
os.register_at_fork(after_in_child=_pen.__init__)  # type: ignore[misc]


class _MarkedFile(io.FileIO):
    """Made before the fork, when its descriptor may be a file. In an instance it is a pipe."""

    def seekable(self) -> bool:
        return False

    @property
    def raw(self) -> "_MarkedFile":
        """It stands where plain Python has a buffer."""
        return self

    def write(self, given: Any, /) -> int:
        data = bytes(given)
        if not data:
            return 0
        mark = b""
        if call := find_call():
            mark = call.mark = _mark_of(call) if call.mark is None else call.mark
        line = self.fileno(), mark
        text = data.replace(b"\x1e", rb"\x1e")
        if mark:
            text = text[:-1].replace(b"\n", b"\n" + mark) + text[-1:]
        with _pen.lock:
            if _pen.open_line != line:
                text = (mark or (_NO_CALL if _pen.open_line else b"")) + text
            _pen.open_line = None if text.endswith(b"\n") else line
            while text:
                try:
                    text = text[os.write(line[0], text) :]
                except BlockingIOError:
                    # A child process, such as Node, may have made the shared pipe non-blocking.
                    select.select([], [line[0]], [])
        return len(data)


def _mark_of(call: Call) -> bytes:
    headers = {name.lower(): value for name, value in call.headers}
    # An async call has both ids, and it is the invocation's that its caller was given.
    mark = headers.get(b"x-fission-invocation-id") or headers.get(b"x-fission-request-id", b"")
    if not _ID.fullmatch(mark):
        return b""
    if (attempt := headers.get(b"x-fission-invocation-attempt", b"")).isdigit():
        mark += b" attempt=" + attempt[:9]
    if trace := _TRACE.match(headers.get(b"traceparent", b"")):
        mark += b" trace=" + trace[1]
    return b"\x1e[%b] " % mark


def configure() -> None:
    """Unbuffered UTF-8, so that a killed instance has lost no line and any text can be printed."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        file = _MarkedFile(descriptor, "w", closefd=False)
        file.name = f"<{name}>"
        stream = io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True)
        vars(stream)["mode"] = "w"
        setattr(sys, name, stream)
        # Or code that wraps the buffer anew would free this wrapper, and that closes the buffer.
        setattr(sys, f"__{name}__", stream)
