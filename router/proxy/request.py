"""A client's request: checked, stripped of what must not pass, and reworded for a function."""

import re
import uuid
from collections.abc import Callable, Iterator
from typing import Literal

from fissile.router.instances.call import HOP_BY_HOP, TRUSTED_PREFIXES, Headers
from fissile.router.proxy.replies import BadRequest, Refusal

# How the end of an answer's body is marked: it has none, or by a length, a last chunk or a close.
Framing = Literal["bodiless", "length", "chunked", "close"]

LONGEST_TARGET = 16 << 10
LARGEST_HEADERS = 64 << 10
MOST_HEADERS = 256

# The router acts on these. It drops them, or writes them afresh.
_TAKEN = HOP_BY_HOP | {
    b"content-length",
    b"expect",
    b"host",
    b"x-fissile-delay",
    b"x-fissile-ticket",
    b"x-fission-request-id",
    b"x-forwarded-for",
}
# It reads these too, and passes them on.
_NOTED = _TAKEN | {
    b"forwarded",
    b"traceparent",
    b"x-fission-dedup-key",
    b"x-fission-invoke-mode",
    b"x-forwarded-host",
    b"x-forwarded-proto",
}
# Names that clients have used and that need no second look.
_ordinary: set[bytes] = set()

_HOST = re.compile(rb"(?:[-\w.~%!$&'()*+]*|\[[0-9a-fA-F:.]+\])(?::[0-9]*)?")
_ABSOLUTE = re.compile(rb"https?://([^/?]+)/?(.*)", re.IGNORECASE)
_REQUEST_ID = re.compile(rb"[!-~]{1,192}")
_TRACE = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-")


def _request_ids() -> Iterator[bytes]:
    """UUIDs that differ in their last byte, because a fresh one costs more than routing does."""
    endings = [b"%02x" % number for number in range(256)]
    while True:
        stem = str(uuid.uuid4()).encode()[:-2]
        for ending in endings:
            yield stem + ending


_ids = _request_ids()


class Origin:
    """The host that a client asks for. A connection keeps it from one request to the next."""

    __slots__ = ("forwarded_lines", "host", "host_line", "spelling")

    def __init__(self, host: bytes) -> None:
        if len(host) > 300 or not _HOST.fullmatch(host):
            raise BadRequest("the Host header must be one host name, with an optional port")
        self.spelling = host
        self.host = host.lower()
        self.host_line = b"Host: %s\r\n" % host
        quoted = b'"%s"' % host if host.startswith(b"[") else host
        self.forwarded_lines = b"Forwarded: host=%s;\r\nX-Forwarded-Host: %s\r\n" % (quoted, host)


class Peer:
    """What the requests of one connection share."""

    __slots__ = ("address", "local_host", "origin", "scheme_line")

    def __init__(self, address: bytes, local_host: bytes, secure: bool = False) -> None:
        self.address = address
        self.scheme_line = b"X-Forwarded-Proto: https\r\n" if secure else b""
        # Stands in for the Host that an HTTP/1.0 client may leave out.
        self.local_host = local_host
        self.origin: Origin | None = None


class Request:
    # None when the client announced no length.
    length: int | None = None
    chunked = False
    awaits_continue = False
    # HTTP/1.0, which knows neither chunks nor interim answers.
    is_old = False
    # Set on a placeholder for something that could not be read, to answer it in its turn.
    refusal: Refusal | None = None
    # It asks for a WebSocket. What the client sends after it goes to `chunks`.
    upgrades = False
    # Rewrites the header lines of whatever answer it gets.
    amend_answer: Callable[[bytes], bytes] | None = None

    # How much of the body is in `chunks`, and whether the last of it has arrived.
    buffered = 0
    complete = False

    # Of its answer: how it is framed, and whether any of it has been written.
    framing: Framing = "length"
    answered = False

    def __init__(
        self, method: bytes, target: bytes, version: str, headers: Headers, peer: Peer
    ) -> None:
        self.method = method
        self.target = target
        self.chunks: list[bytes] = []
        self.keep_alive = False
        self._peer = peer
        # By their names in lower case. Repeated ones are joined with commas.
        self.noted: dict[bytes, bytes] = {}
        # The client's end-to-end headers.
        self.headers: Headers = []
        self._sort(headers)
        if version != "1.1":
            self._check_old(version)
        if len(self.noted) > 1:
            self._read_noted()
        self._lines = b"\r\n".join([*map(b": ".join, self.headers), b""])
        if len(self._lines) > LARGEST_HEADERS or len(headers) > MOST_HEADERS:
            raise headers_too_large()
        self.origin = self._find_origin()
        self.path, _, self.query = self.target.partition(b"?")
        given = self.noted.get(b"x-fission-request-id")
        self.id = given if given and _REQUEST_ID.fullmatch(given) else next(_ids)

    @property
    def trace_id(self) -> str:
        found = _TRACE.match(self.noted.get(b"traceparent", b""))
        return found[1].decode() if found else ""

    def header(self, lower_name: bytes) -> bytes:
        values = [value.strip() for name, value in self.headers if name.lower() == lower_name]
        return b", ".join(values) or self.noted.get(lower_name, b"")

    def take_body(self) -> bytes:
        """What has arrived since the last time."""
        body = b"".join(self.chunks)
        self.chunks.clear()
        self.buffered = 0
        return body

    def head_for(self, path: bytes, parameter_lines: bytes) -> bytes:
        """The request line and headers that a function gets, without the body's framing."""
        noted = self.noted
        client = self._peer.address
        if b"x-forwarded-for" in noted:
            client = b"%s, %s" % (noted[b"x-forwarded-for"], client)
        was_forwarded = b"forwarded" in noted or b"x-forwarded-host" in noted
        return b"".join(
            (
                self.method,
                b" ",
                path,
                self.target[len(self.path) :],
                b" HTTP/1.1\r\n",
                self.origin.host_line,
                self._lines,
                parameter_lines,
                b"" if was_forwarded else self.origin.forwarded_lines,
                b"" if b"x-forwarded-proto" in noted else self._peer.scheme_line,
                b"X-Forwarded-For: ",
                client,
                b"\r\nX-Fission-Full-Url: ",
                self.target,
                b"\r\nX-Fission-Request-ID: ",
                self.id,
                b"\r\n",
            )
        )

    def _sort(self, headers: Headers) -> None:
        noted = self.noted
        for header in headers:
            if header[0] not in _ordinary:
                name = header[0].lower()
                if name in _NOTED:
                    value = header[1].strip()
                    noted[name] = b"%s, %s" % (noted[name], value) if name in noted else value
                    if name in _TAKEN:
                        continue
                # WSGI reads an underscore as a dash.
                elif (name := name.replace(b"_", b"-")) in _TAKEN or name.startswith(
                    TRUSTED_PREFIXES
                ):
                    continue
                elif len(_ordinary) < 1000 and len(name) < 64:
                    _ordinary.add(header[0])
            self.headers.append(header)

    def _check_old(self, version: str) -> None:
        if version != "1.0":
            raise Refusal(505, "version_not_supported", "the router speaks HTTP/1.1 and HTTP/1.0")
        if b"transfer-encoding" in self.noted:
            raise BadRequest("HTTP/1.0 has no Transfer-Encoding; send a Content-Length")
        self.is_old = True
        self.noted.setdefault(b"host", self._peer.local_host)

    def _read_noted(self) -> None:
        noted = self.noted
        if sum(map(len, noted.values())) > LARGEST_HEADERS:
            raise headers_too_large()
        if b"content-length" in noted:
            self.length = int(noted[b"content-length"])
        if b"transfer-encoding" in noted:
            codings = noted[b"transfer-encoding"].lower()
            if codings.rpartition(b",")[2].strip() != b"chunked":
                raise BadRequest("a Transfer-Encoding must end in chunked")
            if codings != b"chunked":
                raise Refusal(501, "not_implemented", "the only transfer coding here is chunked")
            self.chunked = True
        if b"expect" in noted and not self.is_old:
            if noted[b"expect"].lower() != b"100-continue":
                raise Refusal(417, "expectation_failed", "the only Expect here is 100-continue")
            self.awaits_continue = True
        options = noted.get(b"connection", b"close").lower()
        if options not in (b"keep-alive", b"close"):
            named = {option.strip() for option in options.split(b",")}
            self.headers = [header for header in self.headers if header[0].lower() not in named]
            for name in named & {b"forwarded", b"x-forwarded-for", b"x-forwarded-host"}:
                noted.pop(name, None)

    def _find_origin(self) -> Origin:
        host = self.noted.get(b"host")
        if host is None:
            raise BadRequest("an HTTP/1.1 request needs a Host header")
        origin = self._peer.origin
        if origin is None or origin.spelling != host:
            origin = self._peer.origin = Origin(host)
        target = self.target
        if target[:1] != b"/" and (target, self.method) != (b"*", b"OPTIONS"):
            absolute = _ABSOLUTE.fullmatch(target)
            if absolute is None:
                raise BadRequest("the request's target must be a path, or an http URL")
            origin = Origin(absolute[1])
            self.target = b"/" + absolute[2]
        if target.find(b"#") >= 0:
            raise BadRequest("a request's target has no fragment; write # as %23")
        return origin


def asks_for_async(request: Request) -> bool:
    mode = request.noted.get(b"x-fission-invoke-mode", b"").lower()
    if mode == b"async":
        return True
    if mode not in (b"", b"sync"):
        raise BadRequest("X-Fission-Invoke-Mode must be async or sync")
    if b"x-fissile-delay" in request.noted:
        raise BadRequest("only an async call can be delayed; add X-Fission-Invoke-Mode: async")
    return False


def headers_too_large() -> Refusal:
    message = f"a request has at most {MOST_HEADERS} headers, of {LARGEST_HEADERS >> 10} KiB in all"
    return Refusal(431, "headers_too_large", message)


def target_too_long() -> Refusal:
    message = f"a path and query have at most {LONGEST_TARGET >> 10} KiB; send more in the body"
    return Refusal(414, "uri_too_long", message)
