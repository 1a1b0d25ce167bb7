"""A workflow as a handler of its app: a Function, and a Workflow that names it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, cast

from .._app.arguments import BadArguments, Signature
from .._app.declarations import Json, Resource, blaming
from .._app.handlers import Handler, Owner
from .._app.http import JSON, HTTPError, Request, Response, Run
from .._app.options import duration
from .._durations import Duration
from . import values
from .activation import activate

_DONE = {"Fissile-Activation": "done"}
_AS_JSON = {"Content-Type": JSON}


class WorkflowHandler(Handler):
    skipped = 1
    listed_in = "workflows"

    def __init__(
        self,
        app: Owner,
        fn: Callable[..., Any],
        name: str,
        id_path: str,
        timeout: Duration | None,
        retention: Duration | None,
    ) -> None:
        super().__init__(app, fn, name)
        self.id_path = id_path
        self.timeout = timeout
        self._retention = retention

    @cached_property
    def route_signature(self) -> Signature:
        """The body is the input, and the answer names the run."""
        signature = Signature(self.fn, self.skipped)
        signature.returns = dict[str, str | bool]
        return signature

    def invoke(self, request: Request, run: Run) -> Response:
        if "x-fission-workflow-run" not in request.headers:
            start = f"fissile workflow run --name {self.function_name}"
            raise HTTPError(400, f"{self.name} is a workflow; start it with `{start}`")
        activate(self, request.headers.get("x-fissile-publish-url", ""), run)
        return Response(None, 204, _DONE)

    def arguments(self, text: str) -> Json:
        signature = self.signature
        takes_null = signature.whole_body is not None and signature.whole_body.required
        body = b"" if text == "null" and not takes_null else text.encode()
        try:
            return signature.read(Request(headers=_AS_JSON, body=body))
        except BadArguments as error:
            first = cast("list[Json]", error.detail)[0]
            field = ".".join(map(str, ("input", *first["loc"][1:])))
            raise ValueError(f"{self.name}: {field}: {first['msg']}") from None

    def input(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        text = values.checked(self.signature.write(args, kwargs) or b"null", "a run's input")
        self.arguments(text)
        return text

    def output(self, result: object) -> str:
        body = self.signature.answer(result).body
        if isinstance(result, Response) or not isinstance(body, bytes):
            raise TypeError("a workflow returns a value with a JSON form, not a Response")
        return values.checked(body or b"null", "a run's output")

    @property
    def function_ref(self) -> Json:
        return {"type": "workflow", "name": self.function_name}

    def resources(self) -> Iterator[Resource]:
        for resource in super().resources():
            if resource.kind != "Function":
                run_id = {"runId": self.id_path} if self.id_path else {}
                yield resource._replace(spec=run_id | resource.spec)
                continue
            yield resource
            spec: Json = {"function": {"name": self.function_name}}
            with blaming(self.where, self.name):
                if self.timeout is not None:
                    spec["timeout"] = duration(self.timeout, "timeout")
                if self._retention is not None:
                    spec["historyRetention"] = {"maxAge": duration(self._retention, "retention")}
            yield Resource("Workflow", self.function_name, spec, self.where)

    def check(self) -> None:
        if not inspect.signature(self.fn).parameters:
            raise TypeError("a workflow's first parameter takes its steps, as in `step: Steps`")
        super().check()
        if self.signature.given(Request()) or any(
            it.kinds == [bytes] for it in self.signature.body
        ):
            raise TypeError("a workflow's input is JSON, so it cannot take bytes, Event or Request")
        if self.id_path and not self.triggers:
            raise TypeError("id= says where an event has its run's id, so it needs on=")
        if any(route.parameters for route in self.routes):
            raise TypeError("a route gives a workflow its body alone; call start() in a handler")
