"""Turns a client's bytes into a queue of requests. It does no I/O."""

import re
from collections import deque
from typing import cast

import httptools

from fissile.router.instances.call import Headers
from fissile.router.proxy.replies import BadRequest, Refusal
from fissile.router.proxy.request import (
    LARGEST_HEADERS,
    LONGEST_TARGET,
    Peer,
    Request,
    headers_too_large,
    target_too_long,
)

# How much is parsed at once, which bounds the requests that wait on one connection.
SLICE = 16 << 10

_REQUEST_LINE = re.compile(rb"[-A-Z_]{1,32} /")


class _AfterUpgrade:
    """Takes the parser's place after a WebSocket upgrade request: what follows is not HTTP."""

    def __init__(self, request: Request) -> None:
        self._request = request

    def feed_data(self, data: bytes | memoryview) -> None:
        self._request.chunks.append(bytes(data))


class RequestReader:
    def __init__(self, peer: Peer) -> None:
        # Those whose heads have arrived, and that nobody has taken yet.
        self.waiting: deque[Request] = deque()
        # The one whose body is arriving, taken or not.
        self.receiving: Request | None = None
        # Bytes fed since a head ended or a body grew.
        self.unparsed = 0
        # Of a head that is arriving.
        self.target = b""
        self._headers: Headers = []
        self._peer = peer
        self._parser = httptools.HttpRequestParser(self)
        self._plain_head = b""

    def feed(self, data: bytes | memoryview) -> bytes:
        """Returns what must be fed next, if anything. After a `Refusal`, nothing can be."""
        self.unparsed += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if self.waiting and self.waiting[-1].upgrades:
                self._parser = cast(httptools.HttpRequestParser, _AfterUpgrade(self.waiting[-1]))
                return bytes(data[upgrade.args[0] :])
            self._parser = httptools.HttpRequestParser(self)
            return self._plain_head + data[upgrade.args[0] :]
        except httptools.HttpParserCallbackError as error:
            raise error.__context__ or error from None
        except httptools.HttpParserError as error:
            odd_method = isinstance(error, httptools.HttpParserInvalidMethodError)
            starts_request = self.unparsed == len(data)
            if odd_method and starts_request and _REQUEST_LINE.match(data):
                raise Refusal(501, "not_implemented", "the router knows no such method") from None
            raise BadRequest(f"this is not a valid HTTP request: {error}") from None
        if self.unparsed > LONGEST_TARGET + LARGEST_HEADERS + SLICE:
            raise headers_too_large()
        return b""

    def refuse(self, refusal: Refusal) -> None:
        """Puts the refusal in the place of the request that is arriving."""
        broken, self.receiving = self.receiving, None
        if self.waiting and self.waiting[-1] is broken:
            self.waiting.pop()
        placeholder = broken or Request(b"GET", b"/", "1.0", [], self._peer)
        placeholder.refusal = refusal
        placeholder.complete = True
        placeholder.keep_alive = False
        self.waiting.append(placeholder)

    def on_url(self, part: bytes) -> None:
        self.target += part
        if len(self.target) > LONGEST_TARGET:
            raise target_too_long()

    def on_header(self, name: bytes, value: bytes) -> None:
        # Trailers are dropped: a function would take them for headers.
        if self.receiving is None:
            self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        parser, target, headers = self._parser, self.target, self._headers
        self.target, self._headers, self.unparsed = b"", [], 0
        method, version = parser.get_method(), parser.get_http_version()
        if parser.should_upgrade():
            if not self._accept_upgrade(method, target, version, headers):
                self._decline_upgrade(method, target, version, headers)
            return
        request = self.receiving = Request(method, target, version, headers, self._peer)
        request.keep_alive = parser.should_keep_alive()
        self.waiting.append(request)

    def on_body(self, chunk: bytes) -> None:
        if request := self.receiving:
            request.chunks.append(chunk)
            request.buffered += len(chunk)
            self.unparsed = 0

    def on_message_complete(self) -> None:
        if request := self.receiving:
            request.complete = True
            self.receiving = None
            self.unparsed = 0

    def _accept_upgrade(self, method: bytes, target: bytes, version: str, headers: Headers) -> bool:
        """If it is for a WebSocket. Any answer but the switch then ends the connection."""
        protocols = [value.strip().lower() for name, value in headers if name.lower() == b"upgrade"]
        if (method, version, protocols) != (b"GET", "1.1", [b"websocket"]):
            return False
        request = Request(method, target, version, headers, self._peer)
        if request.length or request.chunked:
            return False
        request.upgrades = request.complete = True
        self.waiting.append(request)
        return True

    def _decline_upgrade(
        self, method: bytes, target: bytes, version: str, headers: Headers
    ) -> None:
        """The parser skips an upgrade request's body, so it is parsed again as a plain one."""
        if method == b"CONNECT":
            raise Refusal(501, "not_implemented", "the router opens no tunnels")
        lines = [b"%s: %s\r\n" % header for header in headers if header[0].lower() != b"upgrade"]
        first = b"%s %s HTTP/%s\r\n" % (method, target, version.encode())
        self._plain_head = b"".join((first, *lines, b"\r\n"))
