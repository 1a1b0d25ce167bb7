"""Serves an ASGI app, such as FastAPI's or Starlette's."""

import asyncio
import atexit
import contextvars
import sys
from urllib.parse import unquote

from ..connection import Call
from ..coroutines import EventLoop
from ..loader import Source
from ..wsgi import open_body
from . import Respond
from .asgi_http import App, Exchange, Message, running_tasks, scope_of
from .asgi_lifespan import Lifespan
from .forwarding import client_address, prefix_of

# How long background tasks may go on once the instance is to stop.
_LAST_TASKS_SECONDS = 5


def adapt(app: App, source: Source, loop: EventLoop) -> Respond:
    return AsgiApp(app, loop).respond


class AsgiApp:
    def __init__(self, app: App, loop: EventLoop) -> None:
        self._app = app
        self._loop = loop
        # WebSockets and background tasks must go on while a call's thread waits for its client.
        loop.own_thread = True
        self._lifespan = Lifespan(app)
        # In an empty context, so that tasks of the app's do not keep the load's Flask request.
        contextvars.Context().run(loop.run, self._lifespan.start())
        atexit.register(self._stop)
        version = getattr(sys.modules.get("starlette"), "__version__", "1.0").split(".")
        # Before 0.33, Starlette wants the path without `root_path`.
        self._path_has_prefix = version[0] != "0" or int(version[1]) >= 33

    def respond(self, call: Call) -> bytes:
        scope = self._scope_of(call)
        if call.after_offer is not None and call.header(b"upgrade").lower() == b"websocket":
            from .asgi_websocket import Session

            return Session(call, self._loop).run(self._app, scope)
        return Exchange(call, self._loop, open_body(call)).run(self._app, scope)

    def _scope_of(self, call: Call) -> Message:
        scope, prefix = scope_of(call), prefix_of(call)
        scope["root_path"] = unquote(prefix)
        scope["client"] = (client_address(call), 0)
        scope["state"] = self._lifespan.state.copy()
        if self._path_has_prefix:
            scope["path"] = scope["root_path"] + scope["path"]
            scope["raw_path"] = prefix + scope["raw_path"]
        return scope

    def _stop(self) -> None:
        async def finish() -> None:
            if running_tasks:
                await asyncio.wait(running_tasks, timeout=_LAST_TASKS_SECONDS)
            await self._lifespan.stop()

        if sockets := sys.modules.get(f"{__package__}.asgi_websocket"):
            sockets.close_all()
        self._loop.run(finish())
