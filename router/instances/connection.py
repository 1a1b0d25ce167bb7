"""A connection to an instance: it parses the answers, and passes each to the oldest call."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import Literal, cast

import httptools

from fissile.router.instances import failures
from fissile.router.instances.call import HOP_BY_HOP, Call, Failure, Headers
from fissile.router.instances.upstream import Upstream

# ready: between two answers. answering: an answer's head has arrived, and its end has not.
ConnectionState = Literal["connecting", "ready", "answering", "closed"]

_CONNECT_TIMEOUT = 5
_LARGEST_HEAD = 256 << 10
_NOT_PASSED_ON = HOP_BY_HOP | {b"content-length", b"x-fissile-declined"}


class ConnectionOwner(ABC):
    """What a connection needs of its slot. `Slot` describes each of these."""

    upstream: Upstream
    calls: deque[Call | None]
    since: float
    running: bool
    accepts_more: bool

    @abstractmethod
    def flush(self) -> None: ...

    @abstractmethod
    def on_unreachable(self) -> None: ...

    @abstractmethod
    def on_started(self) -> None: ...

    @abstractmethod
    def on_answered(self, declined: bool, reusable: bool) -> None: ...

    @abstractmethod
    def has_pipelined(self) -> bool: ...

    @abstractmethod
    def close(self, failure: Failure) -> None: ...


class UpstreamConnection(asyncio.Protocol):
    def __init__(self, slot: ConnectionOwner) -> None:
        self.loop = asyncio.get_running_loop()
        self.transport: asyncio.Transport | None = None
        self.state: ConnectionState = "connecting"
        self._slot = slot
        self._half_closed = False
        self._parser = httptools.HttpResponseParser(self)
        # Our own handle on the socket. A failed write closes the transport with bytes unread, and
        # those may say that a call had started.
        self._socket: socket.socket | None = None
        self._reason = b""
        self._headers: Headers = []
        self._connection_headers: dict[bytes, bytes] = {}
        self._head_size = 0
        self._connecting = self.loop.create_task(self._connect(), name="router.connect")

    async def _connect(self) -> None:
        address = self._slot.upstream.instance.address
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                if address.startswith("unix:"):
                    await self.loop.create_unix_connection(lambda: self, address[5:])
                else:
                    name, _, port = address.rpartition(":")
                    await self.loop.create_connection(lambda: self, name.strip("[]"), int(port))
        except OSError:
            if self.state != "closed":
                self._slot.on_unreachable()

    def close(self) -> None:
        self.state = "closed"
        if self._socket:
            self._socket.close()
        if self.transport:
            self.transport.abort()

    def half_close(self) -> None:
        """Tells the instance that nobody wants the answer."""
        self._half_closed = True
        if self.transport and not self.transport.is_closing():
            self.transport.write_eof()

    def has_unread(self) -> bool:
        if self._socket is None:
            return False
        try:
            self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError:
            pass
        return True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if self.state == "closed":
            transport.close()
            return
        self.transport = cast(asyncio.Transport, transport)
        raw = transport.get_extra_info("socket")
        with suppress(OSError):
            self._socket = socket.fromfd(raw.fileno(), raw.family, raw.type)
        if self._socket:
            self.state = "ready"
            self._slot.flush()
        else:
            self.transport = None
            transport.close()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError:
            raise
        except httptools.HttpParserUpgrade as upgrade:
            self.on_upgrade(upgrade, data)
        except httptools.HttpParserError:
            self._fail(failures.GARBLED)
        if self.state != "answering":
            self._head_size = self._head_size + len(data) if self._headers else 0
            if self._head_size > _LARGEST_HEAD:
                self._fail(failures.GARBLED)

    def connection_lost(self, exc: Exception | None) -> None:
        with suppress(OSError):
            while (
                self.state != "closed"
                and self._socket
                and (data := self._socket.recv(65536, socket.MSG_DONTWAIT))
            ):
                self.data_received(data)
        framed = self._connection_headers.keys() & {b"content-length", b"transfer-encoding"}
        if self.state == "answering" and not framed and exc is None:
            self._finish(reusable=False)
        self._fail(failures.BROKEN)

    def pause_writing(self) -> None:
        if call := self._first():
            call.pause_body()

    def resume_writing(self) -> None:
        if call := self._first():
            call.resume_body()

    def on_upgrade(self, upgrade: httptools.HttpParserUpgrade, data: bytes) -> None:
        self._fail(failures.GARBLED)

    def on_status(self, reason: bytes) -> None:
        self._reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        lower = name.lower()
        if self.state == "answering":
            return
        if lower in _NOT_PASSED_ON:
            self._connection_headers[lower] = value
        else:
            self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        reason, self._reason = self._reason, b""
        status = self._parser.get_status_code()
        slot = self._slot
        if self.state == "closed" or not slot.calls:
            self._fail(failures.GARBLED)
        elif status >= 200:
            self._on_head(status, reason)
        else:
            self._headers = []
            if status == 102 and not slot.running:
                slot.on_started()

    def _on_head(self, status: int, reason: bytes) -> None:
        self.state = "answering"
        self._slot.running = True
        headers, self._headers = self._headers, []
        special = self._connection_headers
        if b"connection" in special:
            named = {name.strip() for name in special[b"connection"].lower().split(b",")}
            headers = [header for header in headers if header[0].lower() not in named]
        call = self._slot.calls[0]
        if call is None or self._declined():
            return
        if call.state != "withdrawn":
            call.status = status
            call.started_at = self._slot.since
            call.answered_at = monotonic()
            length = special.get(b"content-length")
            call.on_head(status, reason, headers, None if length is None else int(length))
        if call.is_head:
            # The parser would wait for the body that the headers describe.
            self._finish(reusable=False)

    def on_body(self, chunk: bytes) -> None:
        if call := self._first():
            call.on_body(chunk)
        elif b"content-length" not in self._connection_headers and self.state != "closed":
            # Nobody wants this answer, and it may never end.
            self._slot.accepts_more = False
            if not self._slot.has_pipelined():
                self._fail(failures.CLOSED)

    def on_message_complete(self) -> None:
        if self.state == "answering":
            self._finish(self._parser.should_keep_alive())

    def _finish(self, reusable: bool) -> None:
        if self.state != "closed":
            declined = self._declined()
            self.state = "ready"
            self._connection_headers.clear()
            self._slot.on_answered(declined, reusable and not self._half_closed)

    def _declined(self) -> bool:
        return (
            b"x-fissile-declined" in self._connection_headers
            and self._slot.upstream.supports_pipelining
        )

    def _first(self) -> Call | None:
        calls = self._slot.calls
        call = calls[0] if self.state != "closed" and calls else None
        return None if call is None or call.state == "withdrawn" else call

    def _fail(self, failure: Failure) -> None:
        if self.state != "closed":
            self._slot.close(failure)
