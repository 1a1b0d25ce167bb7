"""A client for the router alone. http.client takes longer over a request than the router does."""

import os
import re
import select
import socket
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

_MOST_IDLE = 32
_READ = 1 << 16
_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9a-zA-Z]+")
_BREAK = re.compile(r"[\r\n\0]")
_TARGET = re.compile(r"[!-~]+")

# By host. A connection in use is in no list, so threads share none and an interrupted one is gone.
_idle: "dict[str, list[_Connection]]" = {}
os.register_at_fork(after_in_child=_idle.clear)


class Response(NamedTuple):
    status: int
    # The names are in lower case.
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace").strip()


class _Connection:
    def __init__(self, host: str, timeout: float | None) -> None:
        address = urlsplit(f"//{host}")
        self.socket = socket.create_connection((address.hostname, address.port or 80), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.poller = select.poll()
        self.poller.register(self.socket, select.POLLIN)

    def __del__(self) -> None:
        if hasattr(self, "socket"):
            self.socket.close()

    def read_response(self, has_body: bool) -> Response:
        data = self._read(_READ)
        while (end := data.find(b"\r\n\r\n")) < 0:
            data += self._read(_READ)
        first, *lines = data[:end].decode("latin-1").split("\r\n")
        headers = {}
        for line in lines:
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        status, body = int(first[9:12]), data[end + 4 :]
        has_body = has_body and status not in (204, 304)
        if has_body and "content-length" not in headers:
            raise ValueError("the answer has no length, so it is not from Fissile's router")
        if has_body and (missing := int(headers["content-length"]) - len(body)) > 0:
            chunks = [body]
            while missing:
                chunks.append(self._read(min(missing, 16 * _READ)))
                missing -= len(chunks[-1])
            body = b"".join(chunks)
        return Response(status, headers, body)

    def _read(self, most: int) -> bytes:
        if not (data := self.socket.recv(most)):
            raise ConnectionError("the router closed the connection")
        return data


def send(
    method: str, url: str, body: bytes, headers: Mapping[str, str] | None, timeout: float | None
) -> Response:
    """Raises OSError or ValueError. A request is never sent twice."""
    host, _, path = url.removeprefix("http://").partition("/")
    if not _TARGET.fullmatch(url):
        raise ValueError(f"invalid URL {url[:200]!r}")
    head = f"{method} /{path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n"
    for name, value in headers.items() if headers else ():
        if not _NAME.fullmatch(name) or _BREAK.search(str(value)):
            raise ValueError(f"invalid header {name[:80]!r}: use a plain name, and one line")
        if name.lower() not in ("host", "content-length", "transfer-encoding", "expect"):
            head += f"{name}: {value}\r\n"
    request = f"{head}\r\n".encode()
    connection = _connection_to(host, timeout)
    try:
        if len(body) < _READ:
            connection.socket.sendall(request + body)
        else:
            connection.socket.sendall(request)
            connection.socket.sendall(body)
        response = connection.read_response(method != "HEAD")
    except BaseException:
        connection.socket.close()
        raise
    idle = _idle.setdefault(host, [])
    if len(idle) < _MOST_IDLE and response.headers.get("connection") != "close":
        idle.append(connection)
    return response


def _connection_to(host: str, timeout: float | None) -> _Connection:
    while True:
        try:
            connection = _idle[host].pop()
        except LookupError:
            # Routers come and go, and those that have gone must not keep descriptors open.
            for other, idle in list(_idle.items()):
                if other != host and len(_idle) > _MOST_IDLE:
                    idle.clear()
                    _idle.pop(other, None)
            return _Connection(host, timeout)
        # One that can be read while idle has been closed.
        if not connection.poller.poll(0):
            if connection.socket.gettimeout() != timeout:
                connection.socket.settimeout(timeout)
            return connection
