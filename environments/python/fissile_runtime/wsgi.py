"""Turns a call into a WSGI environment, and calls a WSGI app with it."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from .connection import READ_SIZE, Body, Call
from .responses import from_wsgi

Environ = dict[str, Any]

_CONSTANT: Environ = {
    "SCRIPT_NAME": "",
    "SERVER_NAME": "localhost",
    "SERVER_PORT": "8888",
    "SERVER_PROTOCOL": "HTTP/1.1",
    "REMOTE_ADDR": "127.0.0.1",
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "http",
    "wsgi.input_terminated": True,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}
_HIDDEN = frozenset({"X_FISSILE_START_BY", "X_FISSILE_DEBUG"})
_TRUSTED = ("X_FISSION_", "X_FISSILE_", "FISSILE_", "X_FORWARDED_", "CONTENT_", "TRANSFER_")


def has_stray_underscore(name: bytes) -> bool:
    """A route parameter's name may have one. The router drops a client's own, however spelled."""
    return b"_" in name and not name.lower().startswith(b"x-fission-params-")


@lru_cache(maxsize=512)
def _key(name: bytes) -> str:
    """A header's key in the environment, or "" for one that the function must not see."""
    key = name.decode("latin-1").upper().replace("-", "_")
    # WSGI spells `_` and `-` alike, so a client could forge a header that the router vouches for.
    if key in _HIDDEN or (has_stray_underscore(name) and key.startswith(_TRUSTED)):
        return ""
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


def split_target(url: bytes) -> tuple[bytes, bytes]:
    """The decoded path and the raw query."""
    path, _, query = url.partition(b"?")
    if path.startswith((b"http://", b"https://")):
        path = urlsplit(path.decode("latin-1")).path.encode("latin-1")
    return (unquote_to_bytes(path) if b"%" in path else path), query


def open_body(call: Call) -> io.BufferedIOBase:
    if call.complete:
        return io.BytesIO(b"".join(call.chunks))
    return io.BufferedReader(Body(call), READ_SIZE)


def environ_of(call: Call) -> Environ:
    environ = _CONSTANT.copy()
    for name, raw in call.headers:
        key = _key(name)
        if key not in environ:
            environ[key] = raw.decode("latin-1")
        else:
            environ[key] += ("; " if key == "HTTP_COOKIE" else ", ") + raw.decode("latin-1")
    environ.pop("", None)
    if environ.get("HTTP_X_FORWARDED_PROTO") == "https":
        environ["wsgi.url_scheme"] = "https"
    path, query = split_target(call.url)
    environ["REQUEST_METHOD"] = call.method.decode()
    environ["REQUEST_URI"] = call.url.decode("latin-1")
    environ["PATH_INFO"] = path.decode("latin-1")
    environ["QUERY_STRING"] = query.decode("latin-1")
    environ["wsgi.input"] = open_body(call)
    environ["wsgi.errors"] = sys.stderr
    return environ


@dataclass
class Response:
    status: str = ""
    headers: Iterable[tuple[str, str]] = ()
    body: bytes | Iterable[bytes] = b""

    def send(self, call: Call) -> bytes:
        return from_wsgi(call, self.status, self.headers, self.body)


@contextmanager
def start_wsgi(app: Any, environ: Environ) -> Iterator[Response]:
    """Runs the app until it has a status. Its body can be read inside the block."""
    response = Response()
    early: list[bytes] = []

    def start_response(status: str, headers: Any, exc_info: Any = None) -> Any:
        if exc_info and response.body:
            raise exc_info[1]
        response.status, response.headers = status, headers
        return early.append

    body = app(environ, start_response)
    try:
        rest = iter(body)
        # An app that is a generator starts its response only once it is asked for the body.
        while not response.status and (chunk := next(rest, None)) is not None:
            early.append(chunk)
        if not response.status:
            raise RuntimeError("the WSGI app never called start_response")
        chunks = chain(early, rest)
        response.body = b"".join(chunks) if type(body) in (list, tuple) else chunks
        yield response
    finally:
        close_body(body)


def run_wsgi(app: Any, environ: Environ, call: Call) -> bytes:
    with start_wsgi(app, environ) as response:
        return response.send(call)


def close_body(body: Iterable[bytes]) -> None:
    if close := getattr(body, "close", None):
        close()
