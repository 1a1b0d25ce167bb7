"""Answers Kubernetes' probes from the components' own event loop, so a stuck loop fails them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing
from http import HTTPStatus
from typing import cast

from fissile.service.listening import listen

Checks = Mapping[str, Callable[[], bool]]

_LONGEST_HEAD = 8 << 10
_REQUEST_TIMEOUT = 10


@asynccontextmanager
async def answering_probes(host: str, port: int, checks: Checks) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    with closing(await loop.create_server(lambda: _Probe(checks), sock=listen(host, port))):
        yield


class _Probe(asyncio.Protocol):
    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._head = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        asyncio.get_running_loop().call_later(_REQUEST_TIMEOUT, transport.close)

    def data_received(self, data: bytes) -> None:
        self._head += data
        if b"\r\n\r\n" in self._head or len(self._head) > _LONGEST_HEAD:
            path = self._head.decode("latin-1").partition(" ")[2].partition(" ")[0]
            check = self._checks.get(path)
            status = HTTPStatus((200 if check() else 503) if check else 404)
            fields = "Content-Length: 0\r\nConnection: close"
            self._transport.write(f"HTTP/1.1 {status} {status.phrase}\r\n{fields}\r\n\r\n".encode())
            self._transport.close()
