"""One WebSocket, as a handler sees it. Any thread may send to it."""

import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from wsproto import WSConnection, events
from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.utilities import RemoteProtocolError

from .connection import READ_SIZE, STALL_SECONDS, Call
from .wsgi import environ_of

LARGEST_MESSAGE = 16 << 20
# Reading stops while this much waits for a handler, with `_OVERHEAD` counted for each message.
_BACKLOG = 1 << 20
_OVERHEAD = 256

_NORMAL, _ABNORMAL, _TOO_BIG = 1000, 1006, 1009


def accept(
    call: Call, subprotocol: str | None = None, extra_headers: Iterable[tuple[bytes, bytes]] = ()
) -> "WebSocket":
    """Answers an offer with 101. Raises ValueError if it is not a WebSocket's."""
    handshake = WSConnection(ConnectionType.SERVER)
    try:
        headers = [(name.lower(), value) for name, value in call.headers]
        handshake.initiate_upgrade_connection(headers, b"/")
    except RemoteProtocolError as error:
        raise ValueError(error) from None
    agreement = events.AcceptConnection(subprotocol, extra_headers=list(extra_headers))
    call.connection.send(handshake.send(agreement))
    # The server closes its own handle, as it does after any offer.
    sock = call.connection.socket.dup()
    return WebSocket(sock, Connection(ConnectionType.SERVER), environ_of(call))


class WebSocket:
    def __init__(self, sock: socket.socket, framing: Connection, environ: dict[str, Any]) -> None:
        self.environ = environ
        self.path = environ["PATH_INFO"]
        self.origin = environ.get("HTTP_ORIGIN")
        # The code and the reason with which the peer closed it.
        self.close_status = (_ABNORMAL, "")
        # Called when a message arrives or the socket closes, for a reader that cannot block.
        self.on_change: Callable[[], object] = lambda: None
        self._socket = sock
        self._framing = framing
        self._open = True
        self._sending = threading.RLock()
        self._changed = threading.Condition()
        self._messages: deque[str | bytes] = deque()
        self._backlog = 0
        self._parts: list[Any] = []
        self._size = 0

    @property
    def is_open(self) -> bool:
        return self._open

    @property
    def closed(self) -> bool:
        return not self._open and not self._messages

    def receive(self, timeout: float | None = None) -> str | bytes | None:
        """The next message. None once the socket has closed, or after `timeout` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._messages or not self._open, timeout)
            if not self._messages:
                return None
            message = self._messages.popleft()
            self._backlog -= len(message) + _OVERHEAD
            self._changed.notify_all()
            return message

    def send(self, message: object, binary: bool | None = None) -> None:
        """Does nothing once closed, so that one who leaves cannot fail another's broadcast."""
        if isinstance(message, bytes | bytearray | memoryview):
            data: str | bytes = bytes(message).decode() if binary is False else bytes(message)
        else:
            data = str(message).encode() if binary else str(message)
        self._emit(events.TextMessage(data) if isinstance(data, str) else events.BytesMessage(data))

    def close(self, code: int = _NORMAL, message: str | bytes = "") -> None:
        reason = message.decode(errors="replace") if isinstance(message, bytes) else message
        self._emit(events.CloseConnection(code, reason))
        with self._changed:
            self._messages.clear()
        self._end(socket.SHUT_WR)

    def listen(self, early: bytes) -> None:
        """Reads until the connection ends, so that pings and a close are heard by any handler."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        with suppress(OSError):
            self._take(early)
            while poller.poll():
                with suppress(BlockingIOError):
                    if not (data := self._socket.recv(READ_SIZE)):
                        break
                    if self._open:
                        self._take(data)
        self._end(socket.SHUT_RDWR)

    def release(self) -> None:
        with self._sending:
            self._socket.close()

    def _take(self, data: bytes) -> None:
        with self._sending:
            self._framing.receive_data(data)
            arrived = list(self._framing.events())
        for event in arrived:
            if isinstance(event, events.Message):
                self._gather(event)
            elif isinstance(event, events.Ping):
                self._emit(event.response())
            elif isinstance(event, events.CloseConnection):
                # Messages that came before it are still the handler's to receive.
                self.close_status = (int(event.code), event.reason or "")
                self._emit(event.response())
                self._end(socket.SHUT_WR)
            if not self._open:
                return

    def _gather(self, part: "events.Message[Any]") -> None:
        if part.data:
            self._parts.append(part.data)
        self._size += len(part.data)
        if self._size > LARGEST_MESSAGE:
            self.close(_TOO_BIG, f"a message holds at most {LARGEST_MESSAGE >> 20} MiB")
        elif part.message_finished:
            empty: Any = "" if isinstance(part, events.TextMessage) else b""
            message, self._parts, self._size = empty.join(self._parts), [], 0
            with self._changed:
                self._messages.append(message)
                self._backlog += len(message) + _OVERHEAD
                self._changed.notify_all()
                self.on_change()
                self._changed.wait_for(lambda: self._backlog < _BACKLOG or not self._open)

    def _emit(self, event: events.Event) -> None:
        with self._sending:
            state = self._framing.state
            answers = state is ConnectionState.REMOTE_CLOSING and isinstance(
                event, events.CloseConnection
            )
            if self._open and (state is ConnectionState.OPEN or answers):
                try:
                    self._write(self._framing.send(event))
                except OSError:
                    self._end(socket.SHUT_RDWR)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                poller = select.poll()
                poller.register(self._socket, select.POLLOUT)
                # Or one client that does not read would hold up everyone who sends to it.
                if not poller.poll(STALL_SECONDS * 1000):
                    raise TimeoutError from None

    def _end(self, how: int) -> None:
        with self._changed:
            self._open = False
            self._changed.notify_all()
        self.on_change()
        with suppress(OSError):
            self._socket.shutdown(how)
