"""A client's WebSocket: the upgrade goes to an instance, and then bytes are relayed both ways."""

import asyncio
import socket
from contextlib import suppress

from fissile.router.instances.call import Failure, Headers
from fissile.router.instances.pool import Pool
from fissile.router.instances.websockets import MOST_SOCKETS, Tunnel
from fissile.router.proxy import frames
from fissile.router.proxy.clients import Clients
from fissile.router.proxy.direct import DirectCall
from fissile.router.proxy.exchange import relayed_lines
from fissile.router.proxy.streams import StreamClock

_UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
_TOO_MANY = Failure(
    429,
    "executor",
    "capacity_exceeded",
    f"a router worker holds at most {MOST_SOCKETS} WebSockets to one function",
    retry_after=1.0,
)
# Seconds that each side gets to end, once the other has.
_LINGER = 2
_KEEPALIVE_IDLE = 60


class WebSocketCall(DirectCall):
    """To its handshake it is an `Upgrade`."""

    long_lived = True
    upgrades = True
    _relay: "Relay | None" = None

    def start(self) -> None:
        pool = self._pool
        held = sum(len(upstream.sockets) for upstream in pool.upstreams.values())
        if held + sum(call.upgrades for call in pool.waiting) >= MOST_SOCKETS:
            self.on_failure(_TOO_MANY)
            return
        self.head += _UPGRADE
        pool.submit(self)

    def on_switch(self, headers: Headers, tunnel: Tunnel) -> None:
        connection = self.connection
        transport = connection.detach()
        if transport is None:
            self._pool.withdraw(self)
            tunnel.close()
            return
        self._relay = Relay(connection.clients, self._pool, transport, tunnel)
        lines = _UPGRADE + relayed_lines(headers, connection.clients.date_line)
        transport.write(
            b"HTTP/1.1 101 Switching Protocols\r\n%bX-Fission-Request-ID: %b\r\n\r\n"
            % (lines, self.request.id)
        )
        tunnel.send_body(self.request.take_body())

    def on_body(self, chunk: bytes) -> None:
        if self._relay:
            self._relay.to_client(chunk)
        else:
            super().on_body(chunk)

    def on_end(self) -> None:
        if self._relay:
            self._relay.end(frames.INTERNAL_ERROR, "function_error")
        else:
            super().on_end()

    def pause_body(self) -> None:
        if self._relay:
            self._relay.pause_client(True)

    def resume_body(self) -> None:
        if self._relay:
            self._relay.pause_client(False)


class Relay(asyncio.Protocol):
    """The client's connection after the switch."""

    def __init__(
        self, clients: Clients, pool: Pool, transport: asyncio.Transport, tunnel: Tunnel
    ) -> None:
        self._clients = clients
        self._pool = pool
        self._transport = transport
        self._tunnel = tunnel
        self._frames = frames.Frames()
        self._clock = StreamClock()
        self._ended = False
        self._client_ended = False
        # Seconds since the client last read something, and since either side ended.
        self._blocked = 0.0
        self._lingered = 0.0
        self._unsent = 0
        clients.open.add(self)
        transport.set_protocol(self)
        _enable_keepalive(transport.get_extra_info("socket"))

    def to_client(self, data: bytes) -> None:
        self._clock.silence = 0.0
        self._frames.follow(data)
        if not self._transport.is_closing():
            self._transport.write(data)

    def pause_client(self, paused: bool) -> None:
        if self._transport.is_closing() or self._client_ended:
            return
        if paused:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def end(self, code: int, reason: str) -> None:
        """Ends our side only. To close on unread bytes would reset, and lose the last frames."""
        if self._ended:
            return
        self._ended = True
        self._tunnel.close()
        if not self._transport.is_closing():
            self._transport.write(self._frames.close_frame(code, reason))
            with suppress(OSError):
                self._transport.write_eof()
            self.pause_client(False)

    def abort(self) -> None:
        self._transport.abort()

    def tick(self, elapsed: float) -> None:
        unsent = self._transport.get_write_buffer_size()
        self._blocked = self._blocked + elapsed if 0 < self._unsent <= unsent else 0.0
        self._unsent = unsent
        if (self._ended or self._client_ended) and not unsent:
            self._lingered += elapsed
        both_ended = self._ended and self._client_ended and not unsent
        if both_ended or self._lingered > _LINGER or self._blocked > self._clients.deadlines.stall:
            self.abort()
        elif not self._ended:
            self._check_limits(elapsed)

    def _check_limits(self, elapsed: float) -> None:
        upstream = self._tunnel.upstream
        revision = self._pool.revision
        if self._clients.draining:
            self.end(frames.GOING_AWAY, "router_stopping")
        # Or old code would run for ever, and its clients would never meet the new ones.
        elif revision.id != upstream.revision.id or (upstream.retired and not revision.once_only):
            self.end(frames.SERVICE_RESTART, "instance_replaced")
        elif revision.streaming and (
            failure := self._clock.advance(elapsed, revision.streaming, self._unsent > 0)
        ):
            self.end(frames.GOING_AWAY, failure.reason)

    def data_received(self, data: bytes) -> None:
        self._clock.silence = 0.0
        self._tunnel.send_body(data)

    def eof_received(self) -> bool:
        self._client_ended = True
        self._tunnel.end_body()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        self._clients.open.discard(self)
        self._tunnel.close()

    def pause_writing(self) -> None:
        self._tunnel.pause_answer()

    def resume_writing(self) -> None:
        self._blocked = 0.0
        self._tunnel.resume_answer()


def _enable_keepalive(client: socket.socket) -> None:
    """A client that vanished would otherwise keep its instance alive for good."""
    with suppress(OSError, AttributeError):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_IDLE)
