"""The NATS protocol for the messages that every event causes: deliveries, receipts and acks.

nats-py spends a queue, a task switch and several coroutines on each message that it reads, which
is two fifths of a lane's time. So components parse these frames here. nats-py still
owns the connection. This is the only module that knows its private names.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import cast

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.aio.transport import TcpTransport
from nats.protocol.parser import Parser

from fissile.model.errors import Invalid

log = logging.getLogger(__name__)

_VERSION = "NATS/1.0"
_LINE_BREAKS = str.maketrans("\r\n", "  ")


class Message:
    def __init__(
        self, subject: str, reply: str, status: str, headers: dict[str, str], data: bytes
    ) -> None:
        self.subject = subject
        self.reply = reply
        # The server's own word, such as "408 Request Timeout". No header can stand in for it.
        self.status = status
        self.headers = headers
        self.data = data


def delivery_facts(reply: str) -> tuple[int, int, int, int]:
    """From a message's reply subject: times delivered, stream and consumer sequence, time in ns."""
    parts = reply.split(".")
    start = 4 if len(parts) == 9 else 6
    return int(parts[start]), int(parts[start + 1]), int(parts[start + 2]), int(parts[start + 3])


def read_headers(block: bytes) -> tuple[str, dict[str, str]]:
    """The status and the headers. Lines that are no header are left out."""
    first, *lines = block.decode(errors="replace").split("\r\n")
    headers = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if colon:
            headers[name] = value.strip(" \t")
    return first[len(_VERSION) :].strip(), headers


def write_headers(headers: dict[str, str]) -> bytes:
    if not headers:
        return b""
    lines = [f"{name}: {value}" for name, value in headers.items()]
    if "\n" in (text := "".join(lines)) or "\r" in text:
        lines = [line.translate(_LINE_BREAKS) for line in lines]
    return "\r\n".join((_VERSION, *lines, "\r\n")).encode()


def frame(subject: str, reply: str, headers: bytes, body: bytes) -> bytes:
    if not subject or " " in subject or "\n" in subject or "\r" in subject or "\t" in subject:
        raise Invalid(f"invalid subject {subject[:80]!r}: it must be one word")
    address = (f"{subject} {reply}" if reply else subject).encode()
    if not headers:
        return b"PUB %b %d\r\n%b\r\n" % (address, len(body), body)
    size = len(headers)
    return b"HPUB %b %d %d\r\n%b%b\r\n" % (address, size, size + len(body), headers, body)


class Wire:
    """With `own_parser` it stands in for the connection's, whose `parse` and `reset` it has."""

    def __init__(self, connection: Client, own_parser: bool) -> None:
        self._connection = connection
        self._parser = connection._ps
        self._taps: dict[int, Callable[[Message], None]] = {}
        # The start of a frame, and how long it must grow before it is worth another look.
        self._unread = bytearray()
        self._needed = 0
        if own_parser:
            self._unread += self._parser.buf
            self._parser.reset()
            connection._ps = cast(Parser, self)

    @property
    def cluster_size(self) -> int:
        info = self._connection._server_info
        known = max(len(info.get("connect_urls", ())), len(self._connection.servers))
        return known if "cluster" in info else 1

    @property
    def is_lone_and_local(self) -> bool:
        """The server is on this machine, and holds every stream itself."""
        info = self._connection._server_info
        is_local = info.get("client_ip") in ("127.0.0.1", "::1")
        return is_local and bool(info.get("jetstream")) and "cluster" not in info

    async def tap(self, inbox: str, handler: Callable[[Message], None]) -> Subscription:
        """Subscribes. The handler is called as each message is read, and must not block."""

        async def parsed_by_nats(message: Msg) -> None:
            headers = message.headers or {}
            # A stream's message has a reply subject, and any headers that its publisher chose.
            words = () if message.reply else ("Status", "Description")
            status = " ".join(headers.pop(word) for word in words if word in headers)
            handler(Message(message.subject, message.reply, status, headers, message.data))

        subscription = await self._connection.subscribe(inbox, cb=parsed_by_nats)
        self._taps[subscription._id] = handler
        return subscription

    async def untap(self, subscription: Subscription) -> None:
        del self._taps[subscription._id]
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()

    def try_send(self, frames: list[bytes]) -> bool:
        """Writes them at once, unless anything else waits to be written. Then use `send`."""
        connection = self._connection
        tcp = connection._transport
        if connection._pending or not connection.is_connected or not isinstance(tcp, TcpTransport):
            return False
        socket = tcp._io_writer and tcp._io_writer.transport
        if not socket or socket.is_closing() or socket.get_write_buffer_size():
            return False
        socket.write(b"".join(frames))
        return True

    async def send(self, frames: list[bytes]) -> None:
        """If the socket has just broken they are lost, and the connection's reader reconnects."""
        # uvloop raises RuntimeError for a closed socket.
        with suppress(OSError, RuntimeError):
            await self._connection._send_command(b"".join(frames))
            await self._connection._flush_pending()

    def reset(self) -> None:
        self._unread, self._needed = bytearray(), 0
        self._parser.reset()

    async def parse(self, data: bytes) -> None:
        if self._unread:
            self._unread += data
            if len(self._unread) < self._needed:
                return
            data, self._unread = bytes(self._unread), bytearray()
        start = self._needed = 0
        while (line_end := data.find(b"\r\n", start)) >= 0:
            end = content = line_end + 2
            handler = None
            if data.startswith((b"MSG ", b"HMSG "), start):
                # Two spaces stand where a message has no reply subject.
                words = data[start:line_end].replace(b"  ", b" ").split(b" ")
                end += int(words[-1]) + 2
                if end > len(data):
                    self._needed = end - start
                    break
                handler = self._taps.get(int(words[2]))
            if handler is None:
                await self._parser.parse(data[start:end])
            else:
                try:
                    handler(_message(words, data, content, end - 2))
                except Exception:
                    log.exception("could not handle a message from the bus")
            start = end
        self._unread += data[start:]


def _message(words: list[bytes], data: bytes, start: int, end: int) -> Message:
    subject = words[1].decode(errors="replace")
    if words[0] == b"MSG":
        return Message(
            subject, words[3].decode() if len(words) > 4 else "", "", {}, data[start:end]
        )
    body = start + int(words[-2])
    status, headers = read_headers(data[start:body])
    reply = words[3].decode() if len(words) > 5 else ""
    return Message(subject, reply, status, headers, data[body:end])
