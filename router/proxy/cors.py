"""What browsers are told about calling a route from another origin."""

import re
from collections.abc import Iterable

from fissile.model.plans import Cors
from fissile.router.proxy.replies import Reply, text_reply
from fissile.router.proxy.request import Request

REFUSED = text_reply(403, "cross-origin requests not permitted", b"Vary: Origin\r\n")

_VARY = b"Vary: Origin\r\n"
_CORS_LINE = re.compile(rb"^access-control-[^\n]*\n", re.IGNORECASE | re.MULTILINE)


def preflight_method(request: Request) -> bytes:
    """The method that a preflight asks about. Empty for any other request."""
    if request.method == b"OPTIONS" and request.header(b"origin"):
        return request.header(b"access-control-request-method")
    return b""


def answer_preflight(cors: Cors, request: Request) -> Reply:
    lines = _origin_lines(cors, request)
    if not lines:
        return REFUSED
    lines += _line(b"Allow-Methods", cors.methods) + _line(b"Allow-Headers", cors.headers)
    if cors.max_age is not None:
        lines += b"Access-Control-Max-Age: %d\r\n" % cors.max_age
    return Reply(204, lines=lines + _VARY)


def mark_answer(cors: Cors, request: Request) -> None:
    """Whoever answers, the function or the router, the route's policy is the only one stated."""
    allowed = _origin_lines(cors, request)
    if allowed:
        allowed += _line(b"Expose-Headers", cors.exposed_headers)

    def amend(lines: bytes) -> bytes:
        return _CORS_LINE.sub(b"", lines) + allowed + (b"" if _VARY in lines else _VARY)

    request.amend_answer = amend


def _origin_lines(cors: Cors, request: Request) -> bytes:
    origin = request.header(b"origin")
    if origin and "*" in cors.origins:
        return b"Access-Control-Allow-Origin: *\r\n"
    if origin.decode("latin-1") not in cors.origins:
        return b""
    credentials = b"Access-Control-Allow-Credentials: true\r\n" if cors.credentials else b""
    return b"Access-Control-Allow-Origin: %b\r\n%b" % (origin, credentials)


def _line(name: bytes, values: Iterable[str]) -> bytes:
    text = ", ".join(values).encode()
    return b"Access-Control-%b: %b\r\n" % (name, text) if text else b""
