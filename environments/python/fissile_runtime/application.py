"""The runtime's own endpoints, and the switch from a generic instance to one function's."""

import contextvars
import hmac
import importlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .connection import Body, Call
from .coroutines import EventLoop
from .function import Function
from .loader import Source, log_traceback
from .responses import HTML, TEXT, whole
from .virtualenv import activate, switch_python

if TYPE_CHECKING:
    from .inheritance import Inheritance


class Application:
    """`respond` answers a call, and is replaced once the executor has loaded a function."""

    def __init__(self) -> None:
        self.loop = EventLoop()
        self.respond: Callable[[Call], bytes] = self._route
        self.calls_at_once = 1
        self.spent = False
        # If set, an order to load a function must hold it.
        self.key = ""
        self.listener = -1
        # Set in the parent of a function with `preload`, and in its forks.
        self.inheritance: Inheritance | None = None
        self._imported: tuple[Function, Source] | None = None
        self._spare: Function | None = Function(self.loop)
        self._function: Function | None = None

    def restore(self) -> None:
        """Load the function again after a restart of the container."""
        with suppress(OSError):
            saved = _state_file().read_bytes()
            call = Call()
            call.method, call.url, call.headers, call.chunks = b"POST", b"/v2/specialize", [], []
            call.complete = True
            self._specialize(call, json.loads(saved))

    def _route(self, call: Call) -> bytes:
        # A call from the router is always the function's.
        if self._function is None or call.start_by is None:
            match call.method, call.url.partition(b"?")[0]:
                case b"GET", b"/healthz":
                    return whole(call, 200, HTML, b"")
                case b"POST", b"/specialize":
                    return self._specialize(call, {"filepath": str(_volume() / "user")})
                case b"POST", b"/v2/specialize":
                    return self._specialize_from_body(call)
        if self._function is None:
            return whole(call, 500, TEXT, b"Generic container: no requests supported\n")
        return self._function.respond(call)

    def _specialize_from_body(self, call: Call) -> bytes:
        try:
            order = json.loads(call.take_body() if call.complete else Body(call).read())
        except ValueError:
            order = None
        if not isinstance(order, dict) or not isinstance(order.get("filepath"), str):
            return whole(call, 400, TEXT, b'the body must be a JSON object with a "filepath"\n')
        return self._specialize(call, order)

    def _specialize(self, call: Call, order: dict[str, Any]) -> bytes:
        options = order["fissile"] if isinstance(order.get("fissile"), dict) else {}
        if self.key and not hmac.compare_digest(ascii(options.get("key")), ascii(self.key)):
            return whole(call, 403, TEXT, b"only this pod's fetcher may load a function\n")
        path = Path(order["filepath"])
        source = Source(str(path), path.is_dir(), options.get("sourceName") or str(path), options)
        try:
            switch_python(options, self.listener)
            calls_at_once = int(options.get("requestsPerPod") or 1)
            self.loop.own_thread = calls_at_once > 1
            function, source = self._imported or (self._prepare(source), source)
            load = function.import_code if options.get("preload") else function.load
            # In a copy, so that the Flask context of the import does not outlast it.
            contextvars.copy_context().run(load, source, order.get("functionName") or "", call)
            if options.get("preload"):
                from .inheritance import Inheritance

                self.inheritance, self._imported = Inheritance(), (function, source)
                self.calls_at_once = 0
                return whole(call, 200, HTML, b"")
        except BaseException as error:
            log_traceback(error)
            text = source.describe_load_failure(error)
            return whole(call, 500, TEXT, text.encode(errors="backslashreplace"))

        self._function = function
        self.calls_at_once = calls_at_once
        if options.get("onceOnly"):
            self.calls_at_once = 1
            self.respond = self._respond_once
        elif options.get("exclusive"):
            self.respond = function.respond
        else:
            with suppress(OSError):
                _state_file().write_text(json.dumps(order))
        return whole(call, 200, HTML, b"")

    def _prepare(self, source: Source) -> Function:
        if variables := source.options.get("variables"):
            os.environ.update(variables)
            time.tzset()
        if source.options.get("preload"):
            # Or importing ONNX Runtime would lock its database of telemetry, and so be refused.
            os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        activate(source, source.options)
        return self._blank_function()

    def _blank_function(self) -> Function:
        spare, self._spare = self._spare, None
        current: type[Function] = importlib.import_module(".function", __package__).Function
        return spare if isinstance(spare, current) else current(self.loop)

    def _respond_once(self, call: Call) -> bytes:
        assert self._function is not None
        self.spent = True
        response = self._function.respond(call)
        if call.sequel and call.sequel.is_alive():
            call.sequel.join()
        return response


def _volume() -> Path:
    return Path(os.environ.get("USERFUNCVOL", "/userfunc"))


def _state_file() -> Path:
    return _volume() / "state.json"
