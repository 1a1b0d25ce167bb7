"""One request and its answer, and how that answer is framed for the client."""

from typing import Protocol

from fissile.router.instances.call import Headers
from fissile.router.proxy.request import Request

NO_SNIFFING = b"X-Content-Type-Options: nosniff\r\n"

# Only the router says these to a client.
_OURS = (b"x-fission-request-id", b"x-fission-component")
_WATCHED = frozenset((*_OURS, b"date", b"x-content-type-options"))


class Exchange(Protocol):
    """A request whose answer takes time, as its connection sees it."""

    request: Request
    # It has no end of its own, so a client that stops sending is taken to have left.
    long_lived: bool

    def start(self) -> None: ...

    def take_body(self) -> None:
        """More of the request's body has arrived, or its end."""

    def abandon(self) -> None:
        """Nobody is left to answer."""

    def pause(self) -> None:
        """The client is behind with reading."""

    def resume(self) -> None:
        """The client has caught up."""

    def tick(self, elapsed: float) -> None:
        """Only if it is `long_lived`: some seconds have passed."""


def answer_head(
    request: Request, status: int, reason: bytes, lines: bytes, length: int | None, last: bool
) -> bytes:
    """Also sets the request's `framing` and `keep_alive`. `last` ends the connection after it."""
    if request.amend_answer:
        lines = request.amend_answer(lines)
    bodiless = status in (204, 304) or request.method == b"HEAD"
    request.framing = "bodiless" if bodiless else "length"
    if length is not None and status != 204:
        lines += b"Content-Length: %d\r\n" % length
    elif bodiless:
        pass
    elif request.is_old:
        request.framing = "close"
        last = True
    else:
        request.framing = "chunked"
        lines += b"Transfer-Encoding: chunked\r\n"
    request.keep_alive = request.keep_alive and request.complete and not last
    if not request.keep_alive:
        lines += b"Connection: close\r\n"
    elif request.is_old:
        lines += b"Connection: keep-alive\r\n"
    return b"HTTP/1.1 %d %b\r\n%bX-Fission-Request-ID: %b\r\n\r\n" % (
        status,
        reason,
        lines,
        request.id,
    )


def relayed_lines(headers: Headers, date_line: bytes) -> bytes:
    """A function's headers as its caller gets them."""
    lines: list[bytes] = []
    no_sniffing = NO_SNIFFING
    for name, value in headers:
        lower = name.lower()
        if lower in _WATCHED:
            if lower in _OURS:
                continue
            if lower == b"date":
                date_line = b""
            else:
                no_sniffing = b""
        lines += (name, b": ", value, b"\r\n")
    lines += (date_line, no_sniffing, b"Vary: Origin\r\n")
    return b"".join(lines)
