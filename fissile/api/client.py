"""The client itself: a few typed calls, over the one that the CLI uses."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from fissile.api.answers import Change, Event, Receipt, Response, Result
from fissile.api.runs import Run, encode
from fissile.client import Client
from fissile.client.delayed import Delayed
from fissile.client.discovery import find_api
from fissile.client.documents import Json
from fissile.client.runs import Runs
from fissile.client.topics import Start
from fissile.client.transport import ANSWER_TIMEOUT, Address
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.model.names import check_name

_LONGEST_POLL = 30.0
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f]")


class Fissile:
    """Finds its server and token as the CLI does, unless they are given. Threads may share it.

    Wherever it takes `data`, bytes are sent as they are, a string as text, and the rest as JSON.
    """

    def __init__(
        self,
        server: str | None = None,
        token: str | None = None,
        *,
        namespace: str = "default",
        router: str | None = None,
    ) -> None:
        address, found = find_api(server)
        token = (token or found).strip()
        if not (token.isascii() and token.isprintable()):
            raise Invalid("the token holds a line break or another character that no token has")
        self._client = Client(
            address,
            token,
            namespace=check_name(namespace, "namespace"),
            router=Address.parse(router, "router") if router else None,
        )

    def publish(
        self,
        topic: str,
        data: Any,
        *,
        key: str | None = None,
        id: str | None = None,  # noqa: A002
        headers: Mapping[str, str] | None = None,
        delay: float = 0,
    ) -> Receipt:
        """Returns once the event is stored. Repeating it with the same `id` stores nothing."""
        body, fields = _encode(data, headers)
        answer = self._client.topics.publish(
            topic, body, headers=fields, key=key, event_id=id, delay=delay
        )
        return Receipt(answer["sequence"], bool(answer.get("duplicate")), answer.get("id"))

    def read(
        self, topic: str, *, start: int = 1, count: int | None = None, timeout: float = 30
    ) -> list[Event]:
        """The stored events, from the sequence `start`.

        With `count`, it waits for that many, and raises TimeoutError if fewer come.
        """
        if count is not None and count < 1:
            raise Invalid("count must be at least 1")
        waits = count is not None and timeout > 0
        first: Start = "start" if start == 1 else start
        with self._client.topics.read(
            topic, start=first, count=count, follow=waits, timeout=timeout
        ) as reading:
            events = [Event.of(found) for found in reading.events]
        if count and len(events) < count:
            raise TimeoutError(f"{len(events)} of {count} events came to {topic} in {timeout:g} s")
        return events

    def invoke(
        self,
        function: str,
        data: Any = None,
        *,
        method: str | None = None,
        path: str = "",
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = ANSWER_TIMEOUT,
    ) -> Response:
        """Calls a function, with no route: by POST if there is data, else by GET.

        `hello:live` is an alias of `hello`, and `hello:hello-v2` a version. Any status of the
        function is an answer, and a failure's body has its traceback.
        """
        body, fields = _encode(data, headers)
        method = (method or ("GET" if data is None else "POST")).upper()
        if not _HEADER_NAME.fullmatch(method):
            raise Invalid(f"{method[:40]!r} is not an HTTP method")
        function, _, pin = function.partition(":")
        with self._client.invoke(
            function,
            pin=pin,
            method=method,
            subpath=path,
            query=list((query or {}).items()),
            headers=fields,
            body=body,
            timeout=timeout,
        ) as answer:
            names = {name.lower() for name in answer.response.headers}
            found = {name: answer.header(name) for name in names}
            response = Response(answer.read(), found, answer.status)
        if response.status == 404:
            self._require(function, pin)
        return response

    def _require(self, function: str, pin: str) -> None:
        """Tells the router's 404 from the function's own."""
        self._client.get("Function", function)
        if not pin:
            return
        pins = [
            one["metadata"]["name"]
            for kind in ("FunctionAlias", "FunctionVersion")
            for one in self._client.all(kind)
            if one["spec"]["functionName"] == function
        ]
        if pin not in pins:
            raise NotFound(
                f"function {function!r} has no alias or version {pin!r}; "
                f"it has: {', '.join(pins[:20]) or 'none'}"
            )

    def submit(
        self,
        function: str,
        data: Any = None,
        *,
        delay: float = 0,
        dedup_key: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> str:
        """Stores a call, to run with retries after `delay` seconds. Returns its id for `result`."""
        fields = {**(headers or {}), "X-Fission-Invoke-Mode": "async"}
        if delay:
            fields["X-Fissile-Delay"] = f"{delay:f}s"
        if dedup_key:
            fields["X-Fission-Dedup-Key"] = dedup_key
        answer = self.invoke(function, data, method="POST", headers=fields)
        if answer.status != 202:
            kinds = (kind for kind in FissileError.__subclasses__() if kind.status == answer.status)
            raise next(kinds, FissileError)(
                f"the call to {function!r} was refused with {answer.status}: {answer.text.strip()}"
            )
        return str(answer.json()["invocationId"])

    def result(self, call_id: str, *, wait: float = 0) -> Result:
        """Waits up to `wait` seconds for an async call to end. It may still be pending then."""
        deadline = time.monotonic() + wait
        while True:
            left = min(deadline - time.monotonic(), _LONGEST_POLL)
            result = Result.of(self._client.result(call_id, left))
            if result.state != "pending" or time.monotonic() >= deadline:
                return result

    def delayed(self, *, topic: str | None = None, function: str | None = None) -> list[Json]:
        """A topic's delayed events; or the delayed calls of a function, or of the namespace."""
        return self._delayed(topic, function).first(0)[0]

    def cancel(self, id: str, *, topic: str | None = None) -> None:  # noqa: A002
        """Cancels a delayed call, or a topic's delayed event. It raises if that is too late."""
        self._delayed(topic, None).cancel(id)

    def _delayed(self, topic: str | None, function: str | None) -> Delayed:
        if topic:
            return Delayed.events(self._client.transport, topic)
        return Delayed.calls(self._client.transport, self._client.namespace, function)

    def start(self, workflow: str, data: Any = None, *, id: str | None = None) -> Run:  # noqa: A002
        """Starts a run with `data` as JSON. A second start with the same `id` gives the first."""
        return self.run(Runs(self._client).start(workflow, encode(data), id)["name"])

    def run(self, name: str) -> Run:
        return Run(Runs(self._client), name)

    def runs(self, workflow: str | None = None, *, phase: str | None = None) -> Iterator[Run]:
        """The latest first. `phase` is Running, Succeeded, Failed, Cancelled or TimedOut."""
        for found in Runs(self._client).all(workflow=workflow, phase=phase):
            yield self.run(found["metadata"]["name"])

    def apply(self, *resources: Mapping[str, Any]) -> list[Change]:
        """Creates or replaces resources, written as in manifests: all of them, or none.

        It waits for builds, and raises with the log of one that fails.
        """
        # Reading manifests takes pydantic, which a program that only publishes never loads.
        from fissile.api import applying

        return applying.apply_resources(self._client, resources)

    def apply_specs(
        self, folder: str | os.PathLike[str] = "specs", *, delete: bool = False
    ) -> list[Change]:
        """Does what `fissile spec apply --wait` does."""
        from fissile.api import applying

        return applying.apply_folder(self._client, folder, delete)

    def deploy(self, app: str | os.PathLike[str], *, stage: str = "") -> str:
        """Does what `fissile deploy` does. Returns the URL that the app's paths start at."""
        from fissile.api import applying

        return applying.deploy_app(self._client, app, stage)


def _encode(
    data: Any, headers: Mapping[str, str] | None
) -> tuple[bytes | None, list[tuple[str, str]]]:
    fields = list((headers or {}).items())
    for name, value in fields:
        if not _HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise Invalid(f"the header {name[:40]!r} has a character that no header may have")
    if data is None:
        return None, fields
    if isinstance(data, bytes | bytearray | memoryview):
        body, content_type = bytes(data), "application/octet-stream"
    elif isinstance(data, str):
        body, content_type = data.encode(), "text/plain; charset=utf-8"
    else:
        body, content_type = json.dumps(data, allow_nan=False).encode(), "application/json"
    if all(name.lower() != "content-type" for name, _ in fields):
        fields.append(("Content-Type", content_type))
    return body, fields
