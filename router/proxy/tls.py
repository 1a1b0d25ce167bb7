"""TLS between a client's socket and its connection.

asyncio's own TLS transport cannot end one side alone, and hides the bytes that wait below it. A
connection needs both, to lose no answer and to tell a slow client from a stalled one.
"""

import asyncio
import ssl
from contextlib import suppress
from typing import Any, cast

_HANDSHAKE = 0x16
_LARGEST_RECORD = 16 << 10
_NOT_TLS = b"this port speaks TLS; use https://\n"
_REFUSAL = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (
    len(_NOT_TLS),
    _NOT_TLS,
)


class TlsLayer(asyncio.Protocol):
    """A protocol to the socket's transport, and a transport to the protocol above."""

    _below: asyncio.Transport

    def __init__(self, context: ssl.SSLContext, above: asyncio.Protocol) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._above = above
        self._handshake_begun = False
        self._paused = False
        self._ended = False
        self._client_ended = False
        self._told_of_end = False

    # What the socket's transport calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._below = cast(asyncio.Transport, transport)
        self._above.connection_made(cast(asyncio.Transport, self))

    def data_received(self, data: bytes) -> None:
        if self._ended or self._client_ended:
            return
        if not self._handshake_begun and data[0] != _HANDSHAKE:
            self._below.write(_REFUSAL)
            self._below.close()
            return
        self._handshake_begun = True
        self._incoming.write(data)
        try:
            plain = self._decrypt()
        except ssl.SSLError:
            # The alert tells the client why.
            self._flush()
            self._below.close()
            return
        self._flush()
        if plain:
            self._above.data_received(plain)
        self._pass_on_end()

    def eof_received(self) -> bool:
        self._client_ended = True
        self._pass_on_end()
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._above.connection_lost(error)

    def pause_writing(self) -> None:
        self._above.pause_writing()

    def resume_writing(self) -> None:
        self._above.resume_writing()

    # What the protocol above calls

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if data and not self._ended:
            try:
                self._session.write(data)
            except ssl.SSLError:
                self.abort()
            self._flush()

    def write_eof(self) -> None:
        self._send_close_notify()
        self._below.write_eof()

    def close(self) -> None:
        self._send_close_notify()
        self._below.close()

    def abort(self) -> None:
        self._below.abort()

    def is_closing(self) -> bool:
        return self._below.is_closing()

    def pause_reading(self) -> None:
        self._paused = True
        self._below.pause_reading()

    def resume_reading(self) -> None:
        self._paused = False
        self._below.resume_reading()
        if self._client_ended:
            asyncio.get_running_loop().call_soon(self._pass_on_end)

    def get_write_buffer_size(self) -> int:
        return self._below.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._session if name == "ssl_object" else self._below.get_extra_info(name, default)

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._above = cast(asyncio.Protocol, protocol)

    def _decrypt(self) -> bytes:
        parts = []
        with suppress(ssl.SSLWantReadError):
            while part := self._session.read(_LARGEST_RECORD):
                parts.append(part)
            self._client_ended = True
        return b"".join(parts)

    def _pass_on_end(self) -> None:
        # As on a plain socket, the end waits its turn behind what has not been taken yet.
        if self._client_ended and not (self._paused or self._told_of_end or self.is_closing()):
            self._told_of_end = True
            self._above.eof_received()

    def _send_close_notify(self) -> None:
        if not self._ended:
            self._ended = True
            # It raises because the client has not sent its own yet, which nobody waits for.
            with suppress(ssl.SSLError):
                self._session.unwrap()
            self._flush()

    def _flush(self) -> None:
        if (data := self._outgoing.read()) and not self.is_closing():
            self._below.write(data)
