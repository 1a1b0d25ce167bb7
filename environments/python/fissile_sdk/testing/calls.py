"""Stands in for `call` and `submit`. A stored call runs when a test asks for its result."""

from __future__ import annotations

import base64
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from .. import _durations, _session, _types
from .._app.app import App
from .._app.http import Headers, Request, Response
from .._calling import value_of
from .._errors import Outcome

LONGEST_DELAY = 366 * 86_400
DELAY_TOO_LONG = _session.Response(400, {}, b"a delay must be from 0s to 366d")


@dataclass
class Called:
    """One use of `call` or `submit`."""

    function: str
    body: bytes
    headers: Headers
    # Empty for `call`.
    id: str = ""
    cancelled: bool = False
    answer: _session.Response | None = None

    @property
    def data(self) -> Any:
        content_type = {"content-type": self.headers.get("Content-Type", "")}
        return value_of(_session.Response(200, content_type, self.body))

    @property
    def delay(self) -> float:
        """In seconds."""
        return _durations.seconds(self.headers.get("Fissile-Delay", "0"))


class FakeCalls:
    def __init__(self, app: App | None, run: Callable[[str, bytes, Headers], Response]) -> None:
        self._app = app
        self._run_handler = run
        self.called: list[Called] = []
        self.submitted: list[Called] = []
        # By name: what stands in for a function. It takes the data and returns the result.
        self.functions: dict[str, Callable[[Any], object]] = {}

    def run_submitted(self) -> None:
        """Runs the stored calls, the earliest due first, and those that they submit."""
        while waiting := [it for it in self.submitted if not (it.cancelled or it.answer)]:
            self._run(min(waiting, key=lambda it: it.delay))

    def call(self, _: str, path: str, body: bytes, headers: Mapping[str, str]) -> _session.Response:
        called = Called(unquote(path[1:]), body, Request(headers=headers).headers)
        self.called.append(called)
        return self._run(called)

    def submit(
        self, _: str, path: str, body: bytes, headers: Mapping[str, str]
    ) -> _session.Response:
        new = Called(unquote(path[1:]), body, Request(headers=headers).headers, uuid.uuid4().hex)
        if new.delay > LONGEST_DELAY:
            return DELAY_TOO_LONG
        given = new.headers.get("Fissile-Id")
        for old in self.submitted if given else ():
            is_same = (old.function, old.headers.get("Fissile-Id")) == (new.function, given)
            if is_same and not old.cancelled:
                return _json(202, {"id": old.id})
        self.submitted.append(new)
        return _json(202, {"id": new.id})

    def __call__(
        self, method: str, path: str, _: bytes, headers: Mapping[str, str]
    ) -> _session.Response:
        wanted, function = unquote(path[1:].partition("?")[0]), headers.get("Fissile-Function")
        found = (
            it
            for it in reversed(self.submitted)
            if it.id == wanted or (it.function, it.headers.get("Fissile-Id")) == (function, wanted)
        )
        if (called := next(found, None)) is None:
            if function and method == "DELETE":
                return _json(200, {"cancelled": False})
            return _session.Response(404, {}, f"no async call {wanted!r}".encode())
        if method == "DELETE":
            called.cancelled |= bool(called.delay) and called.answer is None
            return _json(200, {"cancelled": called.cancelled})
        if called.cancelled:
            return _json(200, {"state": "cancelled"})
        answer = called.answer or self._run(called)
        document = {
            "state": "succeeded" if answer.status < 300 else "failed",
            "reason": "Http4xx" if answer.status < 500 else "RetriesExhausted",
            "status": answer.status,
            "headers": answer.headers,
            "body_base64": base64.b64encode(answer.body).decode(),
        }
        return _json(200, document)

    def stand_in_for(self, name: str) -> Callable[[Any], object] | None:
        """One of the app's own functions also goes by its name in the app."""
        handler = self._app.handlers.get(name) if self._app else None
        return self.functions.get(name) or (self.functions.get(handler.name) if handler else None)

    def _run(self, called: Called) -> _session.Response:
        name, app = called.function.partition(":")[0], self._app
        if stand_in := self.stand_in_for(name):
            called.answer = self._stand_in(stand_in, called)
        elif app and name in app.handlers:
            response = self._run_handler(name, called.body, called.headers)
            headers = {name.lower(): value for name, value in response.all_headers()}
            body = response.body if isinstance(response.body, bytes) else b""
            called.answer = _session.Response(response.status, headers, body)
        else:
            raise LookupError(
                f"FakeFissile has no function {name!r}; give it the app, "
                f"or set fake.calls.functions[{name!r}] to a callable"
            )
        return called.answer

    def _stand_in(self, function: Callable[[Any], object], called: Called) -> _session.Response:
        try:
            return _json(200, function(called.data))
        except Outcome as outcome:
            return _session.Response(outcome.status, {"content-type": "text/plain"}, outcome.body)


def _json(status: int, value: object) -> _session.Response:
    return _session.Response(status, {"content-type": "application/json"}, _types.dump(value))
