"""Serves a Google Functions Framework function, through the framework itself where it is used."""

import base64
import importlib
import json
import time
from pathlib import Path
from typing import Any

from ..connection import Call
from ..coroutines import EventLoop
from ..entrypoints import registered_functions, takes, type_of
from ..loader import LoadError, Source
from ..responses import NO_CONTENT, TEXT, whole
from . import Respond
from .events import events_of, is_batch, topic_of
from .wsgi_app import WsgiApp

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_NO_BATCHES = b"a CloudEvent function takes one event at a time; remove the trigger's --batch-size"


def adapt(function: Any, source: Source, loop: EventLoop) -> Respond:
    name = getattr(function, "__name__", "")
    signature = registered_functions().get(name) or _signature_of(function, source)
    registry = _framework("._function_registry") if name in registered_functions() else None
    # The public `create_app` would run the function's module a second time.
    if name in getattr(registry, "ASGI_FUNCTIONS", ()):
        from .asgi_app import AsgiApp

        app = _framework(".aio")._create_asgi_app_with_function(function, signature, False)
        respond: Respond = AsgiApp(app, loop).respond
    else:
        respond = WsgiApp(_flask_app(function, signature), source).respond
    if signature not in ("cloudevent", "event"):
        return respond

    def respond_to_event(call: Call) -> bytes:
        if is_batch(call):
            return whole(call, 400, TEXT, _NO_BATCHES)
        if (topic := topic_of(call)) and not _is_cloud_event(call):
            _wrap_as_pubsub(call, topic)
        answer = respond(call)
        # The framework's "OK" is not a response for a trigger to publish.
        return NO_CONTENT if topic and answer.endswith(b"\r\n\r\nOK") else answer

    return respond_to_event


def _signature_of(function: Any, source: Source) -> str:
    """For a function with no decorator. One that takes `(data, context)` is a background one."""
    if not takes(function, 1):
        return "event"
    kind = source.options.get("entrypointType") or type_of(function)
    return "cloudevent" if kind == "cloudevent" else "http"


def _flask_app(function: Any, signature: str) -> Any:
    flask = importlib.import_module("flask")
    app = flask.Flask("function", static_folder=None, root_path=str(Path.cwd()))
    if signature != "http":
        _framework("")._configure_app(app, function, signature)
        return app

    # Without the framework, which such a function need not have among its requirements.
    def view(path: str = "") -> Any:
        return function(flask.request._get_current_object())

    for rule in ("/", "/<path:path>"):
        app.add_url_rule(rule, "run", view, methods=_METHODS)
    return app


def _framework(module: str) -> Any:
    try:
        return importlib.import_module(f"functions_framework{module}")
    except ModuleNotFoundError as error:
        raise LoadError(f"{error}; add functions-framework to the package's requirements") from None


def _is_cloud_event(call: Call) -> bool:
    structured = call.header(b"content-type").startswith(b"application/cloudevents")
    return structured or bool(call.header(b"ce-specversion"))


def _wrap_as_pubsub(call: Call, topic: str) -> None:
    """Rewrites the call as the CloudEvent that Google sends for a Pub/Sub message."""
    (event,) = events_of(call)
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    message = {
        "data": base64.b64encode(event.body).decode(),
        "attributes": event.headers,
        "messageId": event.id,
        "publishTime": now,
        **({"orderingKey": event.key} if event.key else {}),
    }
    body = json.dumps({"message": message}).encode()
    fields = {
        "ce-specversion": "1.0",
        "ce-id": event.id,
        "ce-time": now,
        "ce-type": "google.cloud.pubsub.topic.v1.messagePublished",
        "ce-source": f"//pubsub.googleapis.com/projects/fissile/topics/{topic}",
        "content-type": "application/json",
        "content-length": str(len(body)),
    }
    kept = [header for header in call.headers if header[0].decode().lower() not in fields]
    call.headers = kept + [(name.encode(), value.encode()) for name, value in fields.items()]
    call.chunks = [body]
