"""Calls a handler with a list of events. One that breaks the type fails alone."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterator
from typing import Any, get_args

from .arguments import BadArguments, Parameter, Signature, take_body
from .declarations import Json
from .http import JSON, Event, Request, Response


class _Batch(list[Any]):
    """It keeps its events' ids, for `state.each`."""

    def __init__(self, events: dict[Event, Any]) -> None:
        super().__init__(events.values())
        self._events = events

    @property
    def ids(self) -> list[str]:
        # By identity, since the handler may have sorted the list.
        names: dict[int, list[str]] = {}
        for event, data in reversed(self._events.items()):
            names.setdefault(id(data), []).append(event.id)
        return [(names.get(id(data)) or [""]).pop() for data in self]


def item_of(signature: Signature) -> Parameter:
    only = signature.whole_body
    if only is None or only.kinds not in ([list], [Any]):
        raise TypeError("with batch=, a handler takes a list of events, as in orders: list[Order]")
    return Parameter(only.name, next(iter(get_args(only.annotation)), Any))


def respond(signature: Signature, request: Request, call: Callable[[Json], Any]) -> Response:
    item = item_of(signature)
    # With batch=1 the router sends the event itself.
    is_batch = "x-fissile-batch-size" in request.headers
    events: dict[Event, Any] = {}
    failed = []
    for event, single in _split(request, item) if is_batch else [(Event.of(request), request)]:
        found: Json = {}
        problems: list[Json] = []
        take_body(item, single, found, problems)
        if problems and not is_batch:
            raise BadArguments(problems)
        if problems:
            failed.append(
                {"id": event.id, "status": 422, "error": json.dumps({"detail": problems})}
            )
        else:
            events[event] = found[item.name]

    given = signature.given(request, list(events))
    results = call(given | {item.name: _Batch(events)}) if events else None
    if results is None:
        results = [None] * len(events)
    if not isinstance(results, list) or len(results) != len(events):
        raise TypeError("the handler of a batch returns None, or a list of one result an event")
    pairs = zip(events, results, strict=True)
    responses = {event.id: result for event, result in pairs if result is not None}
    if not responses and not failed:
        return Response(None, 204)
    return Response({"failed": failed, "responses": responses} if is_batch else results[0])


def _split(request: Request, item: Parameter) -> Iterator[tuple[Event, Request]]:
    topic = Event.of(request).topic
    usual = {"content-type": "text/plain" if item.kinds == [str] else JSON}
    for each in json.loads(request.body):
        body = each["data"].encode() if "data" in each else base64.b64decode(each["data_base64"])
        headers = usual | {name.lower(): value for name, value in each["headers"].items()}
        event = Event(each["id"], each["attempt"], each["key"], topic)
        yield event, Request(headers=headers, body=body)
