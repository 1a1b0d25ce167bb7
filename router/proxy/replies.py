"""Answers that the router makes itself."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

import orjson

from fissile.model.errors import FissileError
from fissile.router.instances.call import Failure

JSON = b"Content-Type: application/json\r\n"
TEXT = b"Content-Type: text/plain; charset=utf-8\r\n"
FROM_ROUTER = b"X-Fission-Component: router\r\n"

_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}
_REASONS = {
    400: "bad_request",
    403: "forbidden",
    404: "not_found",
    413: "body_too_large",
    503: "bus_unavailable",
    507: "storage_full",
}


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes = b""
    # Header lines, each ending in CRLF.
    lines: bytes = b""
    # It is a function's, and its lines come from `relayed_lines`.
    relayed: bool = False


class Refusal(Exception):
    """The router will not take a request. Anyone may see the message."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.failure = Failure(status, "router", reason, message, retry_after=retry_after)

    @classmethod
    def of(cls, error: FissileError) -> "Refusal":
        reason = _REASONS.get(error.status, "internal_error")
        return cls(
            error.status, reason, str(error), retry_after=1.0 if error.status in (503, 507) else 0.0
        )


class BadRequest(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(400, "bad_request", message)


def phrase(status: int) -> bytes:
    return _PHRASES.get(status, b"")


def json_reply(status: int, document: Mapping[str, object], lines: bytes = b"") -> Reply:
    return Reply(status, orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE), JSON + lines)


def text_reply(status: int, text: str, lines: bytes = b"") -> Reply:
    return Reply(status, f"{text}\n".encode(errors="replace"), TEXT + FROM_ROUTER + lines)


def failure_reply(failure: Failure, request_id: bytes, trace_id: str, explain: bool) -> Reply:
    document = {
        "component": failure.component,
        "reason": failure.reason,
        "requestId": request_id.decode(),
        "traceId": trace_id,
    }
    if explain:
        for name, text in (("message", failure.message), ("detail", failure.detail)):
            if text:
                # JSON cannot hold a lone surrogate, and a traceback can.
                document[name] = text.encode(errors="replace").decode()
    lines = b"X-Fission-Component: %s\r\n" % failure.component.encode()
    if failure.retry_after:
        lines += b"Retry-After: %d\r\n" % math.ceil(failure.retry_after)
    return json_reply(failure.status, document, lines)


def wrong_method(allowed: set[bytes]) -> Reply:
    return text_reply(405, "405 method not allowed", b"Allow: %s\r\n" % b", ".join(sorted(allowed)))


NO_ROUTE = text_reply(404, "404 page not found")
NO_FUNCTION = text_reply(404, "404 page not found", b"X-Fission-Route-Miss: 1\r\n")
