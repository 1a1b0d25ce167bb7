"""Files over a WebSocket, between `fissile backup` or `restore` and a NATS server's sidecar.

A text message is a JSON object with a `step`. The step `file` has a `name`, and the binary messages
after it are the content. A sidecar outlives upgrades, so these may only gain fields.
"""

import asyncio
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from aiohttp import ClientWebSocketResponse, WSMsgType, web

from fissile.model.errors import FissileError, Invalid, Unavailable

Socket = ClientWebSocketResponse | web.WebSocketResponse
Step = dict[str, Any]

_CHUNK = 1 << 20
# The largest is a list of all files, at about a hundred bytes each.
LARGEST_MESSAGE = 64 << 20


class Peer:
    def __init__(self, socket: Socket, name: str) -> None:
        self._socket = socket
        self._name = name

    async def say(self, step: str, **fields: object) -> None:
        await self._send(self._socket.send_json({"step": step} | fields))

    async def send_file(self, name: str, content: IO[bytes]) -> None:
        await self.say("file", name=name)
        while chunk := await asyncio.to_thread(content.read, _CHUNK):
            await self._send(self._socket.send_bytes(chunk))

    async def send_files(self, folder: Path, paths: Iterable[Path]) -> None:
        """Leaves out those that are gone."""
        for path in paths:
            with suppress(FileNotFoundError), (folder / path).open("rb") as content:
                await self.send_file(path.as_posix(), content)

    async def expect(self, step: str, folder: Path | None = None) -> Step:
        """Writes the files that come before that step into `folder`."""
        with ExitStack() as closing:
            file: IO[bytes] | None = None
            while True:
                message = await self._socket.receive()
                if message.type is WSMsgType.BINARY and file:
                    await asyncio.to_thread(file.write, message.data)
                    continue
                if message.type is not WSMsgType.TEXT:
                    raise self._lost()
                closing.close()
                found: Step = message.json()
                if found["step"] == step:
                    return found
                if found["step"] != "file" or not folder:
                    raise FissileError(f"{self._name}: {found.get('error') or 'another release'}")
                file = closing.enter_context(_create(inside(folder, found["name"])))

    async def _send(self, sending: Any) -> None:
        try:
            await sending
        except ConnectionError:
            raise self._lost() from None

    def _lost(self) -> Unavailable:
        return Unavailable(f"lost the connection to {self._name}; try again")


def inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise Invalid(f"{name[:80]!r} is not the name of a file in a store")
    return folder / path


def _create(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o660), "wb")
