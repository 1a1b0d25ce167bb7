"""One HTTP/1.1 connection: bytes in, calls out."""

import io
import os
import select
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httptools

READ_SIZE = 64 * 1024
MAX_HEAD_SIZE = 1024 * 1024
# A caller other than the router may stall, so its call waits for the whole body or this much.
EARLY_BODY_SIZE = 256 * 1024
# How long a call may wait on a silent peer while other connections have calls to run.
STALL_SECONDS = float(os.environ.get("RUNTIME_STALL_SECONDS", "10"))

_START_BY = (b"X-Fissile-Start-By", b"x-fissile-start-by")
_DEBUG = (b"X-Fissile-Debug", b"x-fissile-debug")
_CONTROL_HEADERS = frozenset(_START_BY + _DEBUG)


class Call:
    """One request. Its body may still be arriving while it runs."""

    # Class-level defaults keep the cost of a call to the fields that differ.
    url = b""
    start_by: float | None = None
    debug = False
    complete = False
    keep_alive = True
    chunked_reply = True
    abandoned = False
    buffered = 0
    # What its lines of output start with, once it has printed.
    mark: bytes | None = None
    # If it offers another protocol: the bytes that came after it, and the thread that took it up.
    after_offer: bytes | None = None
    sequel: threading.Thread | None = None
    # What an app raised, if its framework turned that into an error page.
    raised: BaseException | None = None

    method: bytes
    headers: list[tuple[bytes, bytes]]
    chunks: list[bytes]
    connection: "Connection"

    def header(self, lower_name: bytes) -> bytes:
        """The first value, or nothing."""
        return next((value for name, value in self.headers if name.lower() == lower_name), b"")

    def take_body(self) -> bytes:
        """The part of the body that has arrived and has not been taken."""
        body = b"".join(self.chunks)
        self.chunks.clear()
        return body


class Body(io.RawIOBase):
    """A call's body as a file, read from the socket as the function asks for it."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        call = self._call
        while not self._rest:
            if call.chunks:
                self._rest = memoryview(call.take_body())
            elif call.complete:
                return 0
            elif call.abandoned or not call.connection.wait_and_receive():
                raise ConnectionAbortedError("the request body ended early")
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


class Connection:
    """Parses requests into `calls`, and writes responses in full."""

    def __init__(self, sock: socket.socket, others_waiting: Callable[[], bool]) -> None:
        sock.setblocking(False)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = sock
        self.others_waiting = others_waiting
        self.calls: deque[Call] = deque()
        self.ended = False
        self.malformed = False
        self._parser = httptools.HttpRequestParser(self)
        self._call = Call()
        self._headers: list[tuple[bytes, bytes]] = []
        self._in_head = False
        self._head_size = 0
        self._continued: Call | None = None

    def on_message_begin(self) -> None:
        self._call = call = Call()
        call.headers = self._headers = []
        self._in_head = True

    def on_url(self, url: bytes) -> None:
        self._call.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if name not in _CONTROL_HEADERS:
            self._headers.append((name, value))
        elif self._in_head:
            if name in _START_BY:
                self._call.start_by = float(value)
            else:
                self._call.debug = value == b"1"

    def on_headers_complete(self) -> None:
        call, parser = self._call, self._parser
        call.method = parser.get_method()
        call.chunks = []
        call.connection = self
        if call.start_by is None and parser.get_http_version() == "1.0":
            call.keep_alive = call.chunked_reply = False
        elif not parser.should_keep_alive():
            call.keep_alive = False
        # Trailers arrive through `on_header` too, and must not pass for headers.
        self._headers = []
        self._in_head = False
        self._head_size = 0
        self.calls.append(call)

    def on_body(self, chunk: bytes) -> None:
        call = self._call
        if not call.abandoned:
            call.chunks.append(chunk)
            call.buffered += len(chunk)

    def on_message_complete(self) -> None:
        self._call.complete = True

    def runnable(self) -> bool:
        """Whether the first call can start. If it waits for `100 Continue`, that is sent."""
        if not self.calls:
            return False
        call = self.calls[0]
        if call.complete:
            return True
        if self.ended:
            return False
        if call.start_by is not None or call.buffered >= EARLY_BODY_SIZE:
            return True
        if call is not self._continued:
            self._continued = call
            if any(name.lower() == b"expect" for name, _ in call.headers):
                with suppress(OSError):
                    self.socket.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        return False

    def receive(self) -> None:
        """Parse whatever has arrived, without waiting."""
        try:
            data = self.socket.recv(READ_SIZE)
            if not data:
                self.ended = True
                return
            self._parser.feed_data(data)
        except BlockingIOError:
            return
        except OSError:
            self.ended = True
        except httptools.HttpParserUpgrade as upgrade:
            # Whether or not the offer is taken, what follows is not HTTP that the parser can read.
            self._call.after_offer = data[upgrade.args[0] :]
            self._call.keep_alive = False
            self.ended = True
        except httptools.HttpParserError:
            self.ended = self.malformed = True
        else:
            if self._in_head:
                self._head_size += len(data)
                if self._head_size > MAX_HEAD_SIZE:
                    self.ended = self.malformed = True

    def wait_and_receive(self) -> bool:
        """Wait for more of a running call's body. False if no more will come."""
        if self.ended:
            return False
        self._wait(select.POLLIN)
        self.receive()
        return True

    def hung_up(self) -> bool:
        """Whether the peer has ended its side, which is how the router says that a caller left."""
        try:
            return not self.socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False

    def send(self, data: bytes) -> None:
        """Write all of `data`. Raises OSError if the peer has gone or stalls."""
        try:
            sent = self.socket.send(data)
        except BlockingIOError:
            sent = 0
        if sent == len(data):
            return
        rest = memoryview(data)[sent:]
        while rest:
            self._wait(select.POLLOUT)
            try:
                rest = rest[self.socket.send(rest) :]
            except BlockingIOError:
                continue

    def _wait(self, event: int) -> None:
        poller = select.poll()
        poller.register(self.socket, event)
        while not poller.poll(STALL_SECONDS * 1000):
            if self.others_waiting():
                self.ended = True
                raise TimeoutError("the caller stalled while other calls waited")
