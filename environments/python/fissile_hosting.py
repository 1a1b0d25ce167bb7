"""Lends the Python runtime's server to another kind of function: FastAPI, scripts, WebAssembly."""

import os
import socket
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from fissile_runtime import output, startup
from fissile_runtime.application import Application
from fissile_runtime.connection import Call
from fissile_runtime.coroutines import EventLoop
from fissile_runtime.loader import Source

# The `fissile` object of the order to specialize.
Options = dict[str, Any]


class Function(Protocol):
    @property
    def respond(self) -> Callable[[Call], bytes]: ...

    def load(self, source: Source, entrypoint: str, call: Call) -> None: ...


Kind = Callable[[EventLoop, Options], Function]


class Host(Application):
    def __init__(self, kind: Kind) -> None:
        super().__init__()
        self._kind = kind
        self._options: Options = {}

    def serve(self, listener: socket.socket) -> NoReturn:
        output.configure()
        startup._prepared = self
        startup.serve(listener)

    def serve_alone(self) -> NoReturn:
        key = startup.share_key()
        listener = startup.listen()
        self.restore()
        self.key = key
        self.serve(listener)

    def _specialize(self, call: Call, order: dict[str, Any]) -> bytes:
        self._options = order.get("fissile") or {}
        return super()._specialize(call, order)

    def _blank_function(self) -> Any:
        return self._kind(self.loop, self._options)


def publish_url(call: Call) -> str:
    return os.fsdecode(call.header(b"x-fissile-publish-url"))
