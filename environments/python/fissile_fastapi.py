"""FastAPI-style functions: the handler takes a Starlette `Request`, or typed arguments."""

import importlib
import inspect
import io
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

import fissile_sdk
import fissile_typed
from fissile_hosting import Options, publish_url
from fissile_runtime import apps, entrypoints, output
from fissile_runtime.apps.asgi_http import Exchange, framed, scope_of
from fissile_runtime.connection import Call
from fissile_runtime.coroutines import EventLoop
from fissile_runtime.failures import Failures
from fissile_runtime.loader import Source, load_entry
from fissile_runtime.wsgi import open_body


def preload() -> None:
    importlib.import_module("fastapi").FastAPI(openapi_url=None)


class FastApiFunction:
    _failures: Failures
    _handler: Callable[[Any], Any]
    # How the entry point is called. Empty until the code is imported.
    _kind = ""
    respond: Callable[[Call], bytes]

    def __init__(self, loop: EventLoop, options: Options) -> None:
        self._loop = loop
        # Imported now, because the function may have brought its own release.
        self._fastapi = importlib.import_module("fastapi")
        self._responses = importlib.import_module("fastapi.responses")
        self._encode = importlib.import_module("fastapi.encoders").jsonable_encoder
        self._refusal = importlib.import_module("starlette.exceptions").HTTPException
        self._sdk = fissile_sdk
        self._app = self._fastapi.FastAPI(openapi_url=None)

    def import_code(self, source: Source, entrypoint: str, call: Call) -> None:
        logging.basicConfig(level=os.environ.get("LOG_LEVEL", "INFO").upper())
        self._failures = Failures(source)
        self._sdk = importlib.import_module("fissile_sdk")
        self._handler, self._kind = load_entry(source, entrypoint, _is_handler)

    def load(self, source: Source, entrypoint: str, call: Call) -> None:
        if not self._kind:
            self.import_code(source, entrypoint, call)
        if self._kind != "fission":
            self.respond = apps.serve(self._kind, self._handler, source, self._loop)
        elif self._takes_request():
            self.respond = self._respond
            self._loop.prepare()
        else:
            app = fissile_typed.app_for(self._handler)
            self.respond = apps.serve("asgi", app, source, self._loop)

    def _takes_request(self) -> bool:
        """As in Fission, unless the handler asks FastAPI for more than the request."""
        if not entrypoints.takes(self._handler, 1):
            return False
        signature = inspect.signature(self._handler, follow_wrapped=False)
        # A decorator with parameters of its own decides what the function under it gets.
        if str(signature).startswith("(*") or not hasattr(self._handler, "__wrapped__"):
            with suppress(Exception):
                signature = inspect.signature(self._handler, eval_str=True)
        first, *others = *signature.parameters.values(), None
        marks = (
            self._fastapi.params.Depends,
            self._fastapi.params.Param,
            self._fastapi.params.Body,
        )
        for each in filter(None, (first, *others)):
            if any(isinstance(mark, marks) for mark in (each.default, *get_args(each.annotation))):
                return False
        if first is None or first.annotation in (first.empty, Any, object):
            return True
        wanted = first.annotation
        if isinstance(wanted, type) and hasattr(wanted, "model_fields"):
            return False
        if isinstance(wanted, type):
            is_request = issubclass(self._fastapi.Request, wanted)
        else:
            # Such as `Request | None`, or a name that is imported only for type checkers.
            is_request = bool(re.search(r"\bRequest\b", str(wanted)))
        return is_request or first.name in ("request", "req")

    def _respond(self, call: Call) -> bytes:
        output.running.set(call)
        self._sdk.publish_url.set(publish_url(call))
        try:
            exchange = Exchange(call, self._loop, io.BytesIO(open_body(call).read()))
            scope = scope_of(call)
            scope["app"] = self._app
            response = self._response(self._fastapi.Request(scope, exchange.receive))
            is_plain = type(response).__call__ is self._responses.Response.__call__
            if is_plain and not response.background:
                body = bytes(response.body)
                return framed(call, response.status_code, response.raw_headers, body)
            return exchange.run(response, scope)
        except BaseException as error:
            return self._failures.answer(call, error)

    def _response(self, request: Any) -> Any:
        try:
            result = self._handler(request)
            if inspect.isawaitable(result):
                result = self._loop.run(result)
        except self._refusal as error:
            detail = {"detail": error.detail}
            return self._responses.JSONResponse(detail, error.status_code, error.headers)
        if isinstance(result, self._responses.Response):
            return result
        return self._responses.JSONResponse(self._encode(result))


def _is_handler(entry: Any) -> bool:
    """Whatever is not plainly an app of another platform."""
    if getattr(entry, "__name__", "") in entrypoints.registered_functions():
        return False
    try:
        return (
            entrypoints.takes(entry, 1)
            or _has_models(entry)
            or (entrypoints.type_of(entry) == "fission")
        )
    except entrypoints.UnknownType:
        return True


def _has_models(entry: Any) -> bool:
    """As in `handle(event: Event, tasks: BackgroundTasks)`, which is no Lambda handler."""
    parameters = inspect.signature(entry).parameters.values()
    return any(hasattr(each.annotation, "model_fields") for each in parameters)
