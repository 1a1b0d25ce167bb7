"""Passes the Debug Adapter Protocol between one editor and the function's newest instance.

Each save brings a new instance. The relay keeps the requests with which the editor set its session
up, and repeats them there, so the editor stays attached and its breakpoints hold.
"""

import asyncio
import hmac
import itertools
import json
import re
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from fissile.cli.dev.debugging.sources import Sources, translated
from fissile.client.documents import Json

LOOPBACK = "127.0.0.1"

# In the order in which a debugger expects them.
_SETUP = (
    "initialize",
    "attach",
    "setBreakpoints",
    "setFunctionBreakpoints",
    "setExceptionBreakpoints",
    "configurationDone",
)
# The instance's end is not the session's.
_WITHHELD = ("exited", "terminated")
_ONCE = ("initialized", "process")
# Nothing may come before it, so a web page's request to the port is no message.
_HEAD = re.compile(rb"Content-Length: *(\d{1,8})\r\n(?:.+\r\n)*\r\n", re.IGNORECASE)
_ENDED = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)
# A new instance goes on without its breakpoints, if they take longer than this to set.
_LONGEST_SETUP = 10
_LARGEST_LISTING = 64 << 20


@dataclass
class _Instance:
    port: int
    sources: Sources
    # It has all that the editor has set up so far.
    caught_up: asyncio.Event = field(default_factory=asyncio.Event)


class Relay:
    def __init__(self, key: str, project: Path, tell: Callable[[str], None]) -> None:
        self._key = key
        self._project = project
        self._tell = tell
        # The newest is last. An older one serves on if that fails to load.
        self._instances: list[_Instance] = []
        self._session: _Session | None = None

    async def serve(self, editors: socket.socket, instances: socket.socket) -> None:
        async with (
            await asyncio.start_server(self._serve_editor, sock=editors),
            await asyncio.start_server(
                self._serve_instance, sock=instances, limit=_LARGEST_LISTING
            ),
        ):
            await asyncio.Future()

    async def _serve_instance(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer), suppress(*_ENDED):
            if not hmac.compare_digest((await reader.readline()).strip(), self._key.encode()):
                return
            writer.write(b"ok\n")
            hello = json.loads(await reader.readline())
            sources = await asyncio.to_thread(Sources, self._project, hello["files"])
            if not sources.copies:
                self._tell("none of the function's files is in this project; use breakpoint()")
            instance = _Instance(hello["port"], sources)
            self._instances.append(instance)
            try:
                if self._follow():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(instance.caught_up.wait(), _LONGEST_SETUP)
                writer.write(b"\n")
                await reader.read()
            finally:
                self._instances.remove(instance)
                self._follow()

    async def _serve_editor(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer), suppress(*_ENDED):
            request = await _read(reader)
            session = _Session(writer)
            if self._session:
                session.answer(request, "another debugger is attached; detach it first")
                return
            self._session = session
            self._tell("a debugger has attached")
            try:
                self._follow()
                while request["command"] not in ("disconnect", "terminate"):
                    session.take(request)
                    request = await _read(reader)
                session.answer(request)
            finally:
                self._session = None
                session.follow(None)
                self._tell("the debugger has left")

    def _follow(self) -> bool:
        """Whether an editor is attached."""
        if self._session:
            self._session.follow(self._instances[-1] if self._instances else None)
        return self._session is not None


class _Session:
    """One editor's, from its first request to its last."""

    def __init__(self, editor: asyncio.StreamWriter) -> None:
        self._editor = editor
        self._numbers = itertools.count(1)
        self._setup: dict[tuple[int, str], Json] = {}
        self._unanswered: dict[int, Json] = {}
        self._seen: set[str] = set()
        self._stopped = False
        self._instance: _Instance | None = None
        self._link: asyncio.StreamWriter | None = None
        self._relaying: asyncio.Task[None] | None = None

    def take(self, request: Json) -> None:
        command, arguments = request["command"], request.get("arguments") or {}
        if command == "attach":
            # The editor's guess at where the code is would undo ours.
            for guess in ("pathMappings", "localRoot", "remoteRoot"):
                arguments.pop(guess, None)
        if command in _SETUP:
            path = arguments.get("source", {}).get("path", "")
            self._setup[_SETUP.index(command), path] = request
        self._unanswered[request["seq"]] = request
        if self._link:
            self._forward(request)
        elif command not in _SETUP:
            self.answer(request, "the function has no instance now")

    def answer(self, request: Json, problem: str = "") -> None:
        self._unanswered.pop(request["seq"], None)
        outcome = {"success": not problem} | ({"message": problem} if problem else {})
        asked = {"request_seq": request["seq"], "command": request["command"]}
        self._send({"type": "response"} | asked | outcome)

    def follow(self, instance: _Instance | None) -> None:
        if instance is self._instance:
            return
        if self._relaying:
            self._relaying.cancel()
        if self._instance:
            self._instance.caught_up.set()
        if self._link:
            # It lets a stopped call go on.
            leave = {"type": "request", "seq": 0, "command": "disconnect", "arguments": {}}
            _write(self._link, leave)
            self._link.close()
        self._instance, self._link = instance, None
        for request in list(self._unanswered.values()):
            if request not in self._setup.values():
                self.answer(request, "the function was reloaded")
        if self._stopped:
            self._stopped = False
            body = {"threadId": 1, "allThreadsContinued": True}
            self._send({"type": "event", "event": "continued", "body": body})
        if instance:
            self._relaying = asyncio.create_task(self._relay(instance), name="dev.debugger")

    async def _relay(self, instance: _Instance) -> None:
        with suppress(*_ENDED):
            reader, self._link = await asyncio.open_connection(LOOPBACK, instance.port)
            setup = [request for _, request in sorted(self._setup.items())]
            for request in setup:
                self._forward(request)
            while True:
                message = await _read(reader, from_editor=False)
                if setup and message.get("request_seq") == setup[-1]["seq"]:
                    instance.caught_up.set()
                if self._is_news(message):
                    self._send(translated(message, instance.sources.originals))

    def _is_news(self, message: Json) -> bool:
        """Not if the editor has had the same from an earlier instance."""
        if message["type"] == "response":
            return self._unanswered.pop(message["request_seq"], None) is not None
        event = message.get("event", "")
        if event in ("stopped", "continued"):
            self._stopped = event == "stopped"
        is_repeat = event in _ONCE and event in self._seen
        self._seen.add(event)
        return not is_repeat and event not in _WITHHELD

    def _forward(self, request: Json) -> None:
        assert self._link is not None
        assert self._instance is not None
        _write(self._link, translated(request, self._instance.sources.copies))

    def _send(self, message: Json) -> None:
        _write(self._editor, message | {"seq": next(self._numbers)})


async def _read(reader: asyncio.StreamReader, from_editor: bool = True) -> Json:
    head = _HEAD.fullmatch(await reader.readuntil(b"\r\n\r\n"))
    message = head and json.loads(await reader.readexactly(int(head[1])))
    if not isinstance(message, dict) or (from_editor and not {"seq", "command"} <= set(message)):
        raise ValueError("not a message of the Debug Adapter Protocol")
    return message


def _write(writer: asyncio.StreamWriter, message: Json) -> None:
    body = json.dumps(message).encode()
    if not writer.is_closing():
        writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
