"""Accepts WebSockets for a handler that is written as `main(ws, clients)`.

Each leaves the server at once for threads of its own, so it holds up no call and no other socket.
"""

import atexit
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .connection import Call
from .entrypoints import ADVICE
from .loader import log_traceback
from .responses import TEXT, from_wsgi, whole

if TYPE_CHECKING:
    from flask import Flask

    from .websocket import WebSocket

_NORMAL, _GOING_AWAY, _INTERNAL_ERROR = 1000, 1001, 1011
_NOT_OFFERED = (
    "this function serves WebSockets; connect with a WebSocket client. If its two parameters are "
    f"not (ws, clients), {ADVICE}\n"
).encode()


class Clients(list["WebSocket"]):
    """The open sockets. A loop sees them as they were at its start, whoever comes or goes."""

    def __iter__(self) -> Iterator["WebSocket"]:
        return iter(self[:])


class Sockets:
    def __init__(
        self, app: "Flask", handler: Callable[..., Any], plain: Callable[[Call], bytes] | None
    ) -> None:
        """`plain` answers other requests, if the handler can also be called with no arguments."""
        self._app = app
        self._handler = handler
        self._plain = plain
        self._clients = Clients()
        atexit.register(self._close_all)

    def respond(self, call: Call) -> bytes:
        if call.after_offer is None:
            if self._plain:
                return self._plain(call)
            headers = [("Content-Type", TEXT.decode()), ("Upgrade", "websocket")]
            return from_wsgi(call, "426 Upgrade Required", headers, _NOT_OFFERED)
        # Not before, so that no other function's cold start pays for it.
        from .websocket import accept

        try:
            ws = accept(call)
        except ValueError as error:
            return whole(call, 400, TEXT, f"this is not a WebSocket handshake: {error}\n".encode())
        self._clients.append(ws)
        call.sequel = threading.Thread(target=self._serve, args=(ws, call.after_offer), daemon=True)
        try:
            call.sequel.start()
        except RuntimeError as error:
            log_traceback(error)
            self._clients.remove(ws)
            ws.release()
        return b""

    def _serve(self, ws: "WebSocket", early: bytes) -> None:
        handling = threading.Thread(target=self._handle, args=(ws,), daemon=True)
        try:
            handling.start()
            ws.listen(early)
        finally:
            self._forget(ws)
            ws.release()
        handling.join()

    def _handle(self, ws: "WebSocket") -> None:
        code = _NORMAL
        try:
            with self._app.request_context(ws.environ):
                result = self._handler(ws, self._clients)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("a WebSocket handler must be a plain `def`, not an `async def`")
        except BaseException as error:
            log_traceback(error)
            code = _INTERNAL_ERROR
        self._forget(ws)
        ws.close(code)

    def _forget(self, ws: "WebSocket") -> None:
        with suppress(ValueError):
            self._clients.remove(ws)

    def _close_all(self) -> None:
        for ws in self._clients:
            ws.close(_GOING_AWAY)
