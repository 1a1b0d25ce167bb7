"""A direct call: the client waits while an instance answers."""

from fissile.router.instances.call import Call, CallTransport, Failure, Headers
from fissile.router.instances.pool import Pool
from fissile.router.proxy.connection import SMALL_BODY, Connection
from fissile.router.proxy.exchange import answer_head, relayed_lines
from fissile.router.proxy.replies import failure_reply
from fissile.router.proxy.request import Request
from fissile.router.proxy.spool import Spool

_USUALLY_WITH_BODY = (b"POST", b"PUT", b"PATCH")


class DirectCall(Call):
    """To its connection it is an `Exchange`."""

    # Whether the instance can take more of a streamed body now.
    _may_send = False
    _body_sent = False
    # The part of a streamed body that came before the call was submitted.
    _spool: Spool | None = None
    # The answer's head, held so that it leaves in one write with the start of the body.
    _held = b""

    def __init__(self, connection: Connection, request: Request, pool: Pool, head: bytes) -> None:
        self.connection = connection
        self.request = request
        self.head = head
        self.method = request.method
        self.is_head = request.method == b"HEAD"
        self._pool = pool

    # The client's side

    def start(self) -> None:
        request = self.request
        if not request.complete:
            self.streams_body = True
            if request.chunked:
                self.head += b"Transfer-Encoding: chunked\r\n"
            else:
                self.head += b"Content-Length: %d\r\n" % (request.length or 0)
            # A stream's function reads as the client sends.
            if not (self.long_lived or self._pool.has_room_for_upload()):
                self._spool = Spool(self.connection.clients.spool_space)
                self.connection.send_continue(request)
                self.take_body()
                return
        elif request.buffered or request.method in _USUALLY_WITH_BODY:
            self.body = request.take_body()
            self.head += b"Content-Length: %d\r\n" % len(self.body)
        self._pool.submit(self)

    def start_with(self, body: bytes) -> None:
        """Takes over a request whose whole body has been read."""
        self.connection.continue_with(self)
        self.head += b"Content-Length: %d\r\n" % len(body)
        if len(body) <= SMALL_BODY:
            self.body = body
        else:
            # It may wait long for an instance, so not in memory.
            self.streams_body, self.request.chunked = True, False
            self._spool = Spool(self.connection.clients.spool_space)
            self._spool.add(body)
        self._pool.submit(self)

    def take_body(self) -> None:
        request = self.request
        if self._spool and self.state == "new":
            if not self._spool.add(request.take_body()) or request.complete:
                self._pool.submit(self)
            return
        while self._spool and self._may_send and self.transport:
            if data := self._spool.read():
                self._send_body(self.transport, data, last=False)
            else:
                self._close_spool()
        if self._may_send and self.transport:
            self._send_body(self.transport, request.take_body(), request.complete)

    def _send_body(self, transport: CallTransport, data: bytes, last: bool) -> None:
        if self.request.chunked:
            data = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
            if last:
                data += b"0\r\n\r\n"
        if last:
            self._body_sent = True
            self._may_send = False
        if data:
            transport.send_body(data)
        if last:
            transport.end_body()

    def _close_spool(self) -> None:
        spool, self._spool = self._spool, None
        if spool:
            spool.close()

    def abandon(self) -> None:
        self._close_spool()
        self._pool.withdraw(self)

    def pause(self) -> None:
        if self.transport:
            self.transport.pause_answer()

    def resume(self) -> None:
        if self.transport:
            self.transport.resume_answer()

    def tick(self, elapsed: float) -> None:
        pass

    # The instance's side

    def on_head_sent(self) -> None:
        # Not before, so that a client whose call cannot start is spared the upload.
        self.connection.send_continue(self.request)
        self.resume_body()

    def pause_body(self) -> None:
        self._may_send = False

    def resume_body(self) -> None:
        self._may_send = not self._body_sent
        self.take_body()
        self.connection.wake()

    def on_head(self, status: int, reason: bytes, headers: Headers, length: int | None) -> None:
        clients = self.connection.clients
        lines = relayed_lines(headers, clients.date_line)
        self._held = answer_head(self.request, status, reason, lines, length, clients.leaving)
        # The first event of a stream may be long in coming.
        if length is None:
            self._send(b"")

    def on_body(self, chunk: bytes) -> None:
        framing = self.request.framing
        if chunk and framing != "bodiless":
            self._send(b"%x\r\n%b\r\n" % (len(chunk), chunk) if framing == "chunked" else chunk)

    def on_end(self) -> None:
        if self.request.framing == "chunked":
            self._send(b"0\r\n\r\n")
        elif self._held:
            self._send(b"")
        if self._spool:
            self._close_spool()
        self.connection.finish(self.request.keep_alive)

    def on_failure(self, failure: Failure) -> None:
        self._close_spool()
        request = self.request
        if not request.answered:
            reply = failure_reply(failure, request.id, request.trace_id, explain=self.debug)
            self.connection.reply(request, reply)
        elif request.framing == "close":
            self.connection.abort()
        else:
            # The client sees that the length or the last chunk is missing.
            self.connection.finish(keep_alive=False)

    def _send(self, data: bytes) -> None:
        held, self._held = self._held, b""
        self.request.answered = True
        self.connection.write(held + data)
