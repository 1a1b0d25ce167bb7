"""A client's connection: one exchange at a time, in order, with backpressure and deadlines."""

import asyncio
import logging
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, cast

from fissile.model.errors import FissileError
from fissile.router.proxy.clients import Clients
from fissile.router.proxy.exchange import NO_SNIFFING, Exchange, answer_head
from fissile.router.proxy.reader import SLICE, RequestReader
from fissile.router.proxy.replies import BadRequest, Refusal, Reply, failure_reply, phrase
from fissile.router.proxy.request import Peer, Request

log = logging.getLogger(__name__)

# A body up to this size is read before its request is served. No more than this waits unsent.
SMALL_BODY = 64 << 10

_EVERY_ANSWER_STARTS = b"HTTP/1.1 "

# open: requests are read and answered.
# discarding: a request could not be read. Input is dropped, and answers that are due still go out.
# closing: the last answer is written and our side is ended. The client has time to end its own.
# closed: lost, reset, or given to a WebSocket.
ConnectionState = Literal["open", "discarding", "closing", "closed"]
_SERVING = ("open", "discarding")

Serve = Callable[["Connection", Request], Exchange | Reply]


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport
    _reader: RequestReader

    def __init__(self, clients: Clients, serve: Serve) -> None:
        self.clients = clients
        self.state: ConnectionState = "open"
        self._serve = serve
        self._exchange: Exchange | None = None
        # Received and not yet parsed. While there is any, reading is paused.
        self._unread: bytes | memoryview = b""
        self._read_paused = False
        # The client is behind with reading.
        self._write_paused = False
        self._client_ended = False
        # While closing: how long the client has to end its side.
        self._linger = 0.0
        # The first bytes of the next answer have been sent early, to see if the client is there.
        self._probed = False
        self._used = False
        # Seconds since the client last made progress in sending, and in reading.
        self._idle_for = 0.0
        self._blocked_for = 0.0
        self._unsent = 0

    # What exchanges call

    def write(self, data: bytes) -> None:
        if self._probed:
            self._probed = False
            data = data[len(_EVERY_ANSWER_STARTS) :]
        if not self._transport.is_closing():
            self._transport.write(data)

    def reply(self, request: Request, reply: Reply | Refusal) -> None:
        """Writes a whole answer, and ends the exchange."""
        if isinstance(reply, Refusal):
            reply = failure_reply(reply.failure, request.id, request.trace_id, explain=True)
        status, lines, body = reply.status, reply.lines, reply.body
        if not reply.relayed:
            lines += self.clients.date_line + NO_SNIFFING
        head = answer_head(request, status, phrase(status), lines, len(body), self.clients.leaving)
        request.answered = True
        self.write(head if request.framing == "bodiless" else head + body)
        self.finish(request.keep_alive)

    def continue_with(self, exchange: Exchange) -> None:
        """Another exchange takes over the request that is being served."""
        self._exchange = exchange

    def send_continue(self, request: Request) -> None:
        if request.awaits_continue:
            request.awaits_continue = False
            self._idle_for = 0.0
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def wake(self) -> None:
        """Goes on with what had to wait; later, because the caller may be in mid-callback."""
        if self._unread or self._reader.waiting or self._client_ended:
            asyncio.get_running_loop().call_soon(self._advance)

    def finish(self, keep_alive: bool) -> None:
        self._exchange = None
        self._idle_for = 0.0
        self._used = True
        if keep_alive:
            self.wake()
        else:
            self._close()

    def abort(self) -> None:
        """Resets the connection, so that no client takes a part of an answer for the whole."""
        self._abandon()
        self.state = "closed"
        if not self._transport.is_closing():
            with suppress(OSError):
                at_once = struct.pack("ii", 1, 0)
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
            self._transport.abort()

    def detach(self) -> asyncio.Transport | None:
        """Gives the transport up to another protocol, unless the client has left or failed."""
        if self.state != "open" or self._client_ended or self._transport.is_closing():
            self.abort()
            return None
        self._exchange = None
        self.state = "closed"
        self.clients.open.discard(self)
        return self._transport

    # What the transport calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # A client that has already left has no address.
        address = (transport.get_extra_info("peername") or ("unknown",))[0]
        host, port = (transport.get_extra_info("sockname") or ("localhost", 80))[:2]
        local_host = f"[{host.partition('%')[0]}]:{port}" if ":" in host else f"{host}:{port}"
        secure = transport.get_extra_info("ssl_object") is not None
        self._reader = RequestReader(Peer(address.encode(), local_host.encode(), secure))
        self.clients.open.add(self)

    def data_received(self, data: bytes) -> None:
        if self.state == "open":
            self._unread = data if len(data) <= SLICE else memoryview(data)
            self._advance()

    def eof_received(self) -> bool:
        self._client_ended = True
        if self.state == "open" and (self._reader.receiving or self._reader.target):
            self._refuse(BadRequest("the connection ended before the request did"))
        self._advance()
        if self.state not in _SERVING:
            self._close_if_done()
        elif self._exchange and self._exchange.long_lived:
            self.abort()
        elif self._exchange and not self._exchange.request.answered:
            # A client that left and one that only stopped sending look alike, until they are
            # sent something: the one that left resets the connection.
            self.write(_EVERY_ANSWER_STARTS)
            self._probed = True
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self.state = "closed"
        self.clients.open.discard(self)
        self._abandon()

    def pause_writing(self) -> None:
        self._write_paused = True
        if self._exchange:
            self._exchange.pause()

    def resume_writing(self) -> None:
        self._write_paused = False
        self._blocked_for = 0.0
        if self._exchange:
            self._exchange.resume()
        self.wake()

    # Deadlines

    def tick(self, elapsed: float) -> None:
        if self._transport.is_closing():
            return
        if self._exchange and self._exchange.long_lived:
            self._exchange.tick(elapsed)
        deadlines, reader = self.clients.deadlines, self._reader
        unsent = self._transport.get_write_buffer_size()
        self._blocked_for = self._blocked_for + elapsed if 0 < self._unsent <= unsent else 0.0
        self._unsent = unsent
        self._idle_for = 0.0 if self._read_paused or unsent else self._idle_for + elapsed
        # A transport that is not reading does not notice a reset.
        unwatched = self._client_ended or self._read_paused
        if self._blocked_for > deadlines.stall or (unwatched and self._was_reset()):
            self.abort()
        elif self.state not in _SERVING:
            self._close_if_done()
        elif request := reader.receiving:
            if request.awaits_continue or not self._wants_more():
                self._idle_for = 0.0
            elif self._idle_for > deadlines.stall:
                self._time_out(f"no more of the body came for {deadlines.stall:g} s")
        elif self._exchange or reader.waiting:
            pass
        elif reader.target:
            if self._idle_for > deadlines.head:
                self._time_out(f"the headers took more than {deadlines.head:g} s to arrive")
        # A new connection's first request is about to arrive, so a stop waits a moment for it.
        elif self._idle_for > deadlines.idle or (
            self.clients.draining and (self._used or self._idle_for > deadlines.sweep)
        ):
            self._close()

    def _time_out(self, message: str) -> None:
        self._refuse(Refusal(408, "request_timeout", message))
        self._advance()

    def _was_reset(self) -> bool:
        return bool(self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

    @property
    def _socket(self) -> socket.socket:
        return cast(socket.socket, self._transport.get_extra_info("socket"))

    # From bytes to exchanges

    def _advance(self) -> None:
        reader = self._reader
        try:
            while self.state in _SERVING:
                if reader.waiting and self._exchange is None and self._start_next():
                    continue
                if not self._unread or not self._wants_more():
                    break
                self._parse()
        except Exception:
            log.exception("could not serve a request")
            self.abort()
        if self._client_ended and not (self._exchange or reader.waiting):
            self._close()
        if self._read_paused != bool(self._unread):
            self._follow_unread()

    def _wants_more(self) -> bool:
        reader = self._reader
        if reader.receiving is None:
            return not reader.waiting
        return reader.receiving.buffered <= SMALL_BODY and len(reader.waiting) <= 1

    def _parse(self) -> None:
        reader, data = self._reader, self._unread
        self._unread = data[SLICE:]
        # A head must arrive whole in its time, so only its first bytes count as progress.
        if not reader.unparsed or reader.receiving:
            self._idle_for = 0.0
        receiving = reader.receiving
        try:
            if again := reader.feed(data[:SLICE]):
                self._unread = again + self._unread
        except Refusal as refusal:
            self._refuse(refusal)
        if self._exchange and self._exchange.request is receiving:
            self._exchange.take_body()

    def _start_next(self) -> bool:
        if self._write_paused:
            return False
        request = self._reader.waiting[0]
        if not request.complete and (request.length or request.buffered) <= SMALL_BODY:
            self.send_continue(request)
            return False
        self._reader.waiting.popleft()
        served: Exchange | Reply | Refusal
        try:
            served = request.refusal or self._serve(self, request)
        except Refusal as refusal:
            served = refusal
        except FissileError as error:
            served = Refusal.of(error)
        if isinstance(served, (Reply, Refusal)):
            self.reply(request, served)
        else:
            self._exchange = served
            served.start()
        return True

    def _follow_unread(self) -> None:
        self._read_paused = bool(self._unread)
        if self._transport.is_closing() or self._client_ended:
            return
        if self._read_paused:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    # Endings

    def _refuse(self, refusal: Refusal) -> None:
        """The request that is arriving cannot be read to its end, so it is the last one."""
        self.state = "discarding"
        self._unread = b""
        exchange = self._exchange
        if exchange and exchange.request is self._reader.receiving:
            if exchange.request.answered:
                self.abort()
            self._abandon()
        self._reader.refuse(refusal)

    def _abandon(self) -> None:
        exchange, self._exchange = self._exchange, None
        if exchange:
            exchange.abandon()

    def _close(self) -> None:
        """Ends our side only. To close on unread bytes would reset, and could lose the answer."""
        if self.state not in _SERVING:
            return
        reader = self._reader
        unread = bool(self._unread or reader.receiving or reader.waiting or reader.target)
        sending = unread or self.state == "discarding"
        self._linger = self.clients.deadlines.linger if sending else 0.0
        self._idle_for = 0.0
        self.state = "closing"
        self._unread = b""
        self._follow_unread()
        if not self._transport.is_closing():
            with suppress(OSError):
                self._transport.write_eof()

    def _close_if_done(self) -> None:
        # Once it is told to close, a transport waits for ever for a client that does not read.
        if self._transport.is_closing() or self._transport.get_write_buffer_size():
            return
        if self._client_ended or self._idle_for >= self._linger:
            self._transport.close()
