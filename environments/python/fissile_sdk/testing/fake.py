"""Stands in for the session of a running call, with a table of services like the router's."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import json
import uuid
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, overload
from urllib.parse import unquote

from .. import _durations, _session, _stage, _types
from .._app.app import App
from .._app.handlers import Handler
from .._app.http import JSON, Headers, Request, Response
from .._app.topics import Topic
from ..workflows.errors import OUTSIDE_A_STEP
from ..workflows.handler import WorkflowHandler
from .calls import DELAY_TOO_LONG, LONGEST_DELAY, FakeCalls
from .state import FakeState
from .triggers import event_calls, reply_of, route_call, topic_matches
from .workflows import FakeWorkflows

if TYPE_CHECKING:
    from typing import Self

_MOST_DELIVERED = 100_000

T = TypeVar("T")
# Takes the method, what follows /-/SERVICE in the URL, the body and the headers.
Service = Callable[[str, str, bytes, Mapping[str, str]], _session.Response]

# Each is made when a test first uses it.
SERVICES: dict[str, Callable[[FakeFissile], Service]] = {
    "calls": lambda fake: FakeCalls(fake.app, fake.run),
    "call": lambda fake: fake.calls.call,
    "delayed": lambda fake: fake._cancel,
    "submit": lambda fake: fake.calls.submit,
    "workflows": lambda fake: FakeWorkflows(fake.app, fake.calls),
    "journal": lambda fake: fake.workflows.journal,
    "state": lambda _: FakeState(),
}


@dataclass(frozen=True)
class Published:
    topic: str
    body: bytes
    headers: Headers

    @property
    def key(self) -> str | None:
        return self.headers.get("Fissile-Key")

    @property
    def id(self) -> str | None:
        return self.headers.get("Fissile-Id")

    @property
    def delay(self) -> float:
        """In seconds."""
        return _durations.seconds(self.headers.get("Fissile-Delay", "0"))

    @property
    def data(self) -> Any:
        """JSON is parsed, text is decoded, and anything else stays bytes."""
        content_type = self.headers.get("Content-Type", "")
        if "json" in content_type:
            return json.loads(self.body)
        return self.body.decode() if content_type.startswith("text/") else self.body


class FakeFissile:
    """Inside `with FakeFissile(app)`, what handlers ask of Fissile happens in memory."""

    def __init__(self, app: App | None = None) -> None:
        self.app: App | None = app
        self.events: list[Published] = []
        self._delivered = 0
        self._services: dict[str, Service] = {}

    def __enter__(self) -> Self:
        self._real = _session.request
        vars(_session)["request"] = self._request
        return self

    def __exit__(self, *_: object) -> None:
        vars(_session)["request"] = self._real

    @overload
    def published(self, topic: Topic[T]) -> list[T]: ...
    @overload
    def published(self, topic: str) -> list[Any]: ...
    def published(self, topic: Topic[Any] | str) -> list[Any]:
        """The data of a topic's events so far, oldest first."""
        name, annotation = (
            (topic, Any) if isinstance(topic, str) else (topic.name, topic.annotation)
        )
        events = [event for event in self.events if event.topic == name]
        if annotation is Any:
            return [event.data for event in events]
        return [_types.load(annotation, event.body) for event in events]

    @property
    def calls(self) -> FakeCalls:
        """What was called and submitted, and the stand-ins for functions outside the app."""
        service: FakeCalls = self.service("calls")
        return service

    def start(self) -> None:
        """Runs the app's `startup` functions."""
        for startup in self._app().startups:
            if inspect.isawaitable(result := startup()):
                _run(result)

    def request(
        self,
        method: str,
        url: str,
        *,
        json: object = None,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """Calls a route, by its path and query. What the handler raises reaches the test."""
        if json is not None:
            body, headers = _types.dump(json), {"Content-Type": JSON, **(headers or {})}
        handler, request = route_call(self._app(), method.upper(), url, headers or {}, body)
        return self._respond(handler, request)

    def deliver(self) -> list[Response]:
        """Runs the `on` handlers for each new event, and for those that they lead to."""
        answers: list[Response] = []
        while self._delivered < len(self.events):
            if len(answers) > _MOST_DELIVERED:
                raise RuntimeError("the events keep causing more; is there a loop among topics?")
            event = self.events[self._delivered]
            self._delivered += 1
            calls = event_calls(self._app(), event.topic, event.headers, event.body)
            for handler, trigger, request in calls:
                answers.append(answer := self._respond(handler, request))
                if reply := reply_of(trigger, answer):
                    topic, body = reply
                    fields = Request(headers={"Content-Type": answer.content_type}).headers
                    self.events.append(Published(topic, body, fields))
        return answers

    def _app(self) -> App:
        if self.app is None:
            raise LookupError("this needs the app; write FakeFissile(app)")
        return self.app

    @property
    def workflows(self) -> FakeWorkflows:
        """The runs so far, and their clock."""
        service: FakeWorkflows = self.service("workflows")
        return service

    def _respond(self, handler: Handler, request: Request) -> Response:
        if isinstance(handler, WorkflowHandler):
            return self.workflows.trigger(handler, request)
        return handler.respond(request, _run)

    def service(self, name: str) -> Any:
        if name not in self._services:
            self._services[name] = SERVICES[name](self)
        return self._services[name]

    def run(
        self, function_name: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> Response:
        """Calls one of the app's Functions as Fissile would. What it raises reaches the caller."""
        if self.app is None or function_name not in self.app.handlers:
            raise LookupError(f"FakeFissile was given no app with a function {function_name!r}")
        fields = {"x-fission-invocation-id": uuid.uuid4().hex, "content-type": "application/json"}
        fields |= {name.lower(): value for name, value in (headers or {}).items()}
        return self.app.handlers[function_name].respond(Request("POST", "/", fields, body), _run)

    def _request(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> _session.Response:
        if (_session.publish_url.get() or "").endswith("~"):
            return _session.Response(403, {}, OUTSIDE_A_STEP.encode())
        # As on the wire, where a number or a UUID that was given as a key or an id is text.
        headers = {name: str(value) for name, value in (headers or {}).items()}
        if not path.startswith("/-/"):
            return self._publish(unquote(path[1:]), body, headers)
        name = path.removeprefix("/-/").partition("/")[0].partition("?")[0]
        if name not in SERVICES:
            return _session.Response(404, {}, f"FakeFissile has no service {name!r}".encode())
        service: Service = self.service(name)
        return service(method, path.removeprefix(f"/-/{name}"), body, headers)

    def _cancel(self, _: str, path: str, *__: object) -> _session.Response:
        topic, event_id = map(unquote, path[1:].partition("/")[::2])
        wanted = (topic.removeprefix(_stage.topic("")), event_id)
        waiting = self.events[self._delivered :]
        found = [it for it in waiting if it.delay and (it.topic, it.id) == wanted]
        if found:
            self.events.remove(found[0])
        return _session.Response(200, {}, _types.dump({"cancelled": bool(found)}))

    def _publish(self, topic: str, body: bytes, headers: Mapping[str, str]) -> _session.Response:
        event = Published(
            topic.removeprefix(_stage.topic("")), body, Request(headers=headers).headers
        )
        if self.app and not any(topic_matches(each, event.topic) for each in self.app.topics):
            return _session.Response(403, {}, b"the app does not declare it; see app.topic()")
        if event.delay > LONGEST_DELAY:
            return DELAY_TOO_LONG
        if event.id is None or all(
            (one.topic, one.id) != (event.topic, event.id) for one in self.events
        ):
            self.events.append(event)
        return _session.Response(202, {}, b"")


def _run(awaitable: Awaitable[Any]) -> Any:
    async def wait() -> Any:
        return await awaitable

    # On another thread, since the test may itself be async.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, wait()).result()
