"""Runs apps, ours and those of other platforms. Each adapter is imported only when needed."""

import importlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import output
from ..connection import Call
from ..coroutines import EventLoop
from ..failures import Failures
from ..loader import Source

Respond = Callable[[Call], bytes]
Adapt = Callable[[Any, Source, EventLoop], Respond]

_ADAPTERS = {
    "app": "fissile_app",
    "wsgi": "wsgi_app",
    "asgi": "asgi_app",
    "lambda": "aws_lambda",
    "functions-framework": "google_functions",
    "cloudevent": "google_functions",
}


def adapter_of(kind: str) -> Adapt:
    adapt: Adapt = importlib.import_module(f".{_ADAPTERS[kind]}", __name__).adapt
    return adapt


def serve(kind: str, entry: Any, source: Source, loop: EventLoop) -> Respond:
    respond = adapter_of(kind)(entry, source, loop)
    failures = Failures(source)
    publish_url = importlib.import_module("fissile_sdk").publish_url
    output.find_call = output.running.get
    for module in ("flask.signals", "django.core.signals"):
        # Before 2.3, Flask has signals only if blinker is installed.
        with suppress(KeyError, RuntimeError):
            sys.modules[module].got_request_exception.connect(_note_exception)

    def respond_in_context(call: Call) -> bytes:
        output.running.set(call)
        publish_url.set(os.fsdecode(call.header(b"x-fissile-publish-url")))
        try:
            return respond(call)
        except BaseException as error:
            return failures.answer(call, error)

    return respond_in_context


def _note_exception(sender: object = None, exception: Any = None, **_: object) -> None:
    if call := output.running.get():
        call.raised = exception or sys.exc_info()[1]
