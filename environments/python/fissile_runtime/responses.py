"""Frames responses.

Each function here returns the response's last bytes unsent, so that the server can join them to
what it writes next. Whatever a function returns, the framing stays right: the next response on
the connection belongs to another caller.
"""

import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from http.client import responses as phrases
from itertools import chain

from .connection import Call

HTML = b"text/html; charset=utf-8"
TEXT = b"text/plain; charset=utf-8"
JSON = b"application/json"

PROCESSING = b"HTTP/1.1 102 Processing\r\n\r\n"
NO_CONTENT = b"HTTP/1.1 204 No Content\r\n\r\n"
DECLINED = b"HTTP/1.1 503 Service Unavailable\r\nX-Fissile-Declined: 1\r\nContent-Length: 0\r\n\r\n"
MALFORMED = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

# The statuses that carry a body.
STATUS_LINES = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode()
    for status in HTTPStatus
    if status >= 200 and status not in (204, 304)
}

# Above this size, a second write costs less than copying the body.
_COPY_LIMIT = 64 * 1024
_OURS = frozenset({"connection", "keep-alive", "transfer-encoding", "x-fissile-declined"})
_STATUS = re.compile(r"[2-9]\d\d( [^\x00-\x1f\x7f]*)?", re.ASCII)
_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class ResponseBroken(Exception):
    """Part of a response was sent and the rest cannot be, so the connection must close."""


def whole(call: Call, status: int, content_type: bytes, body: bytes) -> bytes:
    head = b"%bContent-Type: %b\r\nContent-Length: %d\r\n%b" % (
        STATUS_LINES[status],
        content_type,
        len(body),
        b"\r\n" if call.keep_alive else b"Connection: close\r\n\r\n",
    )
    if call.method == b"HEAD":
        return head
    return head + body if len(body) < _COPY_LIMIT else _large(call, head, body)


def status_line(status: int) -> str:
    return f"{status} {phrases.get(status, '')}"


def from_wsgi(
    call: Call, status: str, headers: Iterable[tuple[str, str]], body: bytes | Iterable[bytes]
) -> bytes:
    """A response with any headers. A body that is not `bytes` is streamed."""
    head, length = _head(status, headers)
    if not call.keep_alive:
        head += b"Connection: close\r\n"
    if status.startswith(("204", "304")):
        return head + b"\r\n"
    if call.method == b"HEAD":
        return head + (b"\r\n" if length is None else b"Content-Length: %d\r\n\r\n" % length)
    if isinstance(body, bytes):
        head += b"Content-Length: %d\r\n\r\n" % len(body)
        return head + body if len(body) < _COPY_LIMIT else _large(call, head, body)

    chunks: Iterator[bytes] = iter(body)
    # A generator that fails before its first chunk can still be answered with a 500.
    chunks = chain([next(chunks, b"")], chunks)
    try:
        return _stream(call, head, length, chunks)
    except BaseException as error:
        raise ResponseBroken from error


def _large(call: Call, head: bytes, body: bytes) -> bytes:
    try:
        call.connection.send(head)
        call.connection.send(body)
    except OSError as error:
        raise ResponseBroken from error
    return b""


def _stream(call: Call, head: bytes, length: int | None, chunks: Iterator[bytes]) -> bytes:
    send = call.connection.send
    if length is not None:
        send(head + b"Content-Length: %d\r\n\r\n" % length)
        # The last piece waits for the iterator's end, so that the caller never has a whole
        # response while the function still runs.
        last = b""
        for chunk in chunks:
            length -= len(chunk)
            if length < 0:
                raise ValueError("the body is longer than its Content-Length")
            if length:
                send(chunk)
            else:
                last += chunk
        if length:
            raise ValueError("the body is shorter than its Content-Length")
        return last
    if not call.chunked_reply:
        send(head + b"\r\n")
        for chunk in chunks:
            send(chunk)
        return b""
    send(head + b"Transfer-Encoding: chunked\r\n\r\n")
    for chunk in chunks:
        if call.start_by is not None and call.connection.hung_up():
            raise BrokenPipeError
        if chunk:
            send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
    return b"0\r\n\r\n"


def _head(status: str, headers: Iterable[tuple[str, str]]) -> tuple[bytes, int | None]:
    """The status line and headers without framing, and the length that the function declared."""
    if not _STATUS.fullmatch(status):
        raise ValueError(f"the status must be from 200 to 999, not {status!r}")
    lines = [_encode(f"HTTP/1.1 {status}\r\n")]
    length = None
    for name, value in headers:
        if not _NAME.fullmatch(name) or _CONTROL_CHARACTER.search(value):
            raise ValueError(f"the response header {name!r} has a character that HTTP forbids")
        lowered = name.lower()
        if lowered == "content-length":
            length = int(value) if value.isdecimal() else None
        elif lowered not in _OURS:
            lines.append(_encode(f"{name}: {value}\r\n"))
    return b"".join(lines), length


def _encode(line: str) -> bytes:
    try:
        return line.encode("latin-1")
    except UnicodeEncodeError:
        return line.encode()
