"""WebSockets to an instance. They take none of its slots, and each has a connection of its own."""

import asyncio
from time import monotonic
from typing import Protocol, cast

import httptools

from fissile.router.instances import failures
from fissile.router.instances.call import Call, CallTransport, Failure, Headers
from fissile.router.instances.connection import UpstreamConnection
from fissile.router.instances.executor_client import ExecutorClient
from fissile.router.instances.slot import Slot, SlotOwner
from fissile.router.instances.upstream import Upstream

# To one function, from one router.
MOST_SOCKETS = 1024


class Upgrade(Protocol):
    """A call that `upgrades`. After `on_switch`, bytes pass unchanged until `on_end`."""

    def on_switch(self, headers: Headers, tunnel: "Tunnel") -> None: ...


class Handshake(Slot):
    """Carries one upgrade request. An answer other than 101 is relayed like any other."""

    single_use = True

    def __init__(self, pool: SlotOwner, upstream: Upstream, executor: ExecutorClient) -> None:
        super().__init__(pool, upstream, 0)
        upstream.sockets.add(self)
        self._executor = executor
        self._connection = _HandshakeConnection(self)

    def withdraw(self, call: Call) -> None:
        self.close(failures.CLOSED)

    def close(self, failure: Failure = failures.BROKEN) -> None:
        self.upstream.sockets.discard(self)
        super().close(failure)

    def switch(self, transport: asyncio.Transport, headers: Headers, rest: bytes) -> None:
        call = cast(Call, self.calls.popleft())
        call.status, call.started_at, call.answered_at = 101, self.since, monotonic()
        tunnel = Tunnel(self._pool, self.upstream, self._executor, call, transport)
        call.transport = tunnel
        self._pool.release(self)
        cast(Upgrade, call).on_switch(headers, tunnel)
        if rest:
            tunnel.data_received(rest)


class _HandshakeConnection(UpstreamConnection):
    _accepted: Headers | None = None

    def on_headers_complete(self) -> None:
        if self._parser.get_status_code() == 101:
            self._accepted = self._headers
        super().on_headers_complete()

    def on_upgrade(self, upgrade: httptools.HttpParserUpgrade, data: bytes) -> None:
        if self._accepted is None or self.transport is None or self.state == "closed":
            self._fail(failures.GARBLED)
            return
        transport, self.transport = self.transport, None
        cast(Handshake, self._slot).switch(transport, self._accepted, data[upgrade.args[0] :])


class Tunnel(asyncio.Protocol, CallTransport):
    """While it is open its instance counts as busy, so the executor leaves it alone."""

    def __init__(
        self,
        pool: SlotOwner,
        upstream: Upstream,
        executor: ExecutorClient,
        call: Call,
        transport: asyncio.Transport,
    ) -> None:
        self._pool = pool
        self._executor = executor
        self.upstream = upstream
        self._call = call
        self._transport = transport
        upstream.sockets.add(self)
        transport.set_protocol(self)

    def send_body(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def end_body(self) -> None:
        if not self._transport.is_closing():
            self._transport.write_eof()

    def pause_answer(self) -> None:
        if not self._transport.is_closing():
            self._transport.pause_reading()

    def resume_answer(self) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()

    def close(self) -> None:
        upstream = self.upstream
        if self in upstream.sockets:
            upstream.sockets.remove(self)
            self._transport.abort()
            self._executor.call_left(upstream)
            self._pool.finish(self._call, upstream)

    def data_received(self, data: bytes) -> None:
        if self in self.upstream.sockets:
            self._call.on_body(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def eof_received(self) -> None:
        self.close()

    def pause_writing(self) -> None:
        self._call.pause_body()

    def resume_writing(self) -> None:
        self._call.resume_body()
