"""Stands in for an app's routes and topic triggers: finds a handler, and makes its request."""

from __future__ import annotations

import base64
import re
import uuid
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from .. import _types
from .._app.app import App
from .._app.handlers import Handler
from .._app.http import JSON, Request, Response
from .._app.topics import name_of
from .._app.triggers import TopicTrigger


def route_call(
    app: App, method: str, url: str, headers: Mapping[str, str], body: bytes
) -> tuple[Handler, Request]:
    path, _, query = url.partition("?")
    matches = [
        (handler, parameters)
        for handler in app.all_handlers()
        for route in handler.routes
        if route.method == method and (parameters := route.match(path)) is not None
    ]
    if not matches:
        raise LookupError(f"{app!r} has no route {method} {path}")
    # As in the router, a plain path wins over a template.
    handler, parameters = min(matches, key=lambda match: len(match[1]))
    ours = {f"x-fission-params-{name}": unquote(value) for name, value in parameters.items()}
    ours["x-fission-full-url"] = url
    return handler, Request(method, f"/?{query}", {**headers, **ours}, body)


def event_calls(
    app: App, topic: str, headers: Mapping[str, str], body: bytes
) -> Iterator[tuple[Handler, TopicTrigger, Request]]:
    for handler in app.handlers.values():
        for trigger in handler.triggers:
            if isinstance(trigger, TopicTrigger) and topic_matches(trigger.subject, topic):
                yield handler, trigger, _delivery(trigger, topic, headers, body)


def reply_of(trigger: TopicTrigger, answer: Response) -> tuple[str, bytes] | None:
    """The topic and the body that `reply_to` would publish."""
    topic = trigger.options.get("reply_to")
    if not topic or answer.status == 204 or answer.status >= 300:
        return None
    if trigger.options.get("batch", 1) == 1:
        return (name_of(topic), answer.body) if isinstance(answer.body, bytes) else None
    replies = answer.json()["responses"].values()
    return next(((name_of(topic), _types.dump(reply)) for reply in replies), None)


def topic_matches(pattern: str, topic: str) -> bool:
    parts = ({"*": "[^.]+", ">": ".+"}.get(part, re.escape(part)) for part in pattern.split("."))
    return bool(re.fullmatch(r"\.".join(parts), topic))


def _delivery(
    trigger: TopicTrigger, topic: str, headers: Mapping[str, str], body: bytes
) -> Request:
    invocation, key = uuid.uuid4().hex, headers.get("Fissile-Key", "")
    ours = {"x-fission-mqtrigger-topic": topic}
    if trigger.options.get("batch", 1) == 1:
        ours |= {"x-fission-invocation-id": invocation, "x-fissile-event-key": key}
        return Request(headers={**headers, **ours}, body=body)
    item = {"id": invocation, "attempt": 1, "key": key, "headers": dict(headers)}
    batch = [item | {"data_base64": base64.b64encode(body).decode()}]
    ours |= {"x-fissile-batch-size": "1", "content-type": JSON}
    return Request(headers=ours, body=_types.dump(batch))
