"""One HTTP call to an ASGI app. The app runs on the loop, and the call's thread does the I/O."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Iterator, MutableMapping
from contextlib import suppress
from typing import Any

from ..connection import READ_SIZE, Call
from ..coroutines import EventLoop
from ..loader import log_traceback
from ..responses import from_wsgi, status_line
from ..wsgi import split_target

Message = MutableMapping[str, Any]
App = Callable[[Message, Any, Any], Awaitable[None]]

_HIDDEN = (b"x-fissile-start-by", b"x-fissile-debug")
# How often a silent stream looks whether its client has left.
_WATCH_SECONDS = 0.25
# How long an app may take to end by itself, once its client has left or it has sent a 500.
_GRACE_SECONDS = 1

# The event loop does not keep a task alive.
running_tasks: set["asyncio.Task[None]"] = set()


def scope_of(call: Call) -> Message:
    path, query = split_target(call.url)
    headers = [(name.lower(), value) for name, value in call.headers]
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "scheme": "https" if (b"x-forwarded-proto", b"https") in headers else "http",
        "method": call.method.decode(),
        "root_path": "",
        "path": path.decode(errors="replace"),
        "raw_path": call.url.partition(b"?")[0],
        "query_string": query,
        "headers": [header for header in headers if header[0] not in _HIDDEN],
        "client": ("127.0.0.1", 0),
        "server": ("localhost", 8888),
    }


def framed(call: Call, status: int, headers: Any, body: bytes | Iterator[bytes]) -> bytes:
    fields = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
    return from_wsgi(call, status_line(status), fields, body)


def start_task(work: Any) -> "asyncio.Task[None]":
    task = asyncio.create_task(work)
    running_tasks.add(task)
    task.add_done_callback(running_tasks.discard)
    return task


class Exchange:
    _task: "asyncio.Task[None]"

    def __init__(self, call: Call, loop: EventLoop, body: io.BufferedIOBase) -> None:
        self._call = call
        self._loop = loop
        self._body: io.BufferedIOBase | None = body
        # A part of the response, the app's failure, or a future that wants more of the request.
        self._outbox: asyncio.Queue[Any] = asyncio.Queue(1)
        self._reading: asyncio.Future[bytes] | None = None
        self._start: Message | None = None
        self._sent = False
        self._taken = False
        self._over = asyncio.Event()

    def run(self, app: App, scope: Message) -> bytes:
        """Returns with the response's end, and leaves the app's background tasks running."""
        try:
            first = self._next(self._begin(app, scope))
            assert self._start is not None
            status, headers = self._start["status"], self._start.get("headers", ())
            if status == 500 and self._call.debug and (error := self._loop.run(self._error())):
                raise error
            body = self._stream(first) if first.get("more_body") else bytes(first.get("body", b""))
            return framed(self._call, status, headers, body)
        finally:
            if not self._taken:
                self._loop.run(self._abandon())

    async def receive(self) -> Message:
        if isinstance(self._body, io.BytesIO):
            whole, self._body = self._body.getvalue(), None
            return {"type": "http.request", "body": whole, "more_body": False}
        if self._body is not None and not self._over.is_set():
            if self._reading is None:
                reading = asyncio.get_running_loop().create_future()
                await self._outbox.put(reading)
                self._reading = reading
            with suppress(OSError):
                # Shielded, or a receive that is cancelled would lose its part of the body.
                chunk = await asyncio.shield(self._reading)
                self._reading = None
                if not chunk:
                    self._body = None
                return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}
        else:
            await self._over.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if self._over.is_set():
            raise ConnectionResetError("the response has ended, or its client has left")
        expected = "http.response.body" if self._start else "http.response.start"
        if message["type"] != expected:
            raise RuntimeError(f"expected the ASGI message {expected!r}, not {message['type']!r}")
        if self._start is not None:
            await self._outbox.put(message)
            self._sent = not message.get("more_body")
            return
        self._start = {**message, "headers": list(message.get("headers", ()))}
        # Other heads wait for the body, so that a failure before it can still be a 500.
        if any(value.startswith(b"text/event-stream") for _, value in self._start["headers"]):
            await self._outbox.put({"more_body": True})

    async def _produce(self, app: App, scope: Message) -> None:
        try:
            await app(scope, self.receive, self._send)
            if not self._sent:
                raise RuntimeError("the app returned before the end of its response")
        except BaseException as error:
            if self._sent:
                self._call.raised = error
                log_traceback(error)
            elif not self._over.is_set():
                await self._outbox.put(error)

    async def _begin(self, app: App, scope: Message) -> Any:
        self._task = start_task(self._produce(app, scope))
        return await self._take()

    async def _take(self, timeout: float | None = None) -> Any:
        item = None
        # Python 3.10 has no asyncio.timeout.
        with suppress(asyncio.TimeoutError):
            item = await asyncio.wait_for(self._outbox.get(), timeout)
        if isinstance(item, MutableMapping) and not item.get("more_body"):
            self._taken = True
            self._end()
        return item

    def _next(self, taking: Awaitable[Any], timeout: float | None = None) -> Message:
        """The next part of the response. Until it comes, this reads the request for the app."""
        while not isinstance(item := self._loop.run(taking), MutableMapping):
            if isinstance(item, BaseException):
                raise item
            if item is not None:
                self._read_for(item)
            elif self._call.start_by is not None and self._call.connection.hung_up():
                raise BrokenPipeError
            taking = self._take(timeout)
        return item

    def _read_for(self, reading: "asyncio.Future[bytes]") -> None:
        assert self._body is not None
        settle = reading.get_loop().call_soon_threadsafe
        try:
            settle(reading.set_result, self._body.read1(READ_SIZE))
        except OSError as error:
            settle(reading.set_exception, error)

    def _stream(self, part: Message) -> Iterator[bytes]:
        yield bytes(part.get("body", b""))
        while part.get("more_body"):
            part = self._next(self._take(_WATCH_SECONDS), _WATCH_SECONDS)
            yield bytes(part.get("body", b""))

    async def _error(self) -> BaseException | None:
        """Starlette sends its error page, and then raises."""
        await asyncio.wait([self._task], timeout=_GRACE_SECONDS)
        return self._call.raised

    async def _abandon(self) -> None:
        self._end()
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._task.cancel)

    def _end(self) -> None:
        self._over.set()
        while not self._outbox.empty():
            if isinstance(item := self._outbox.get_nowait(), asyncio.Future):
                item.set_exception(ConnectionResetError())
