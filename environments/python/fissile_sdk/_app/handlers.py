"""A handler: one Python function, which compiles to one Function and answers its calls."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from http.client import responses as phrases
from typing import Any, ClassVar, Protocol

from .. import _types
from .._errors import Outcome
from . import batches, fields
from .arguments import Signature
from .declarations import AppError, Json, Resource, Where, blaming, derived_name, here, merged
from .http import HTTPError, Request, Response, Run
from .options import function_fields
from .triggers import Route, TopicTrigger, Trigger

_DIRECT_CALL = "/fission-function/"
# As Flask, Django and Express write it.
_OTHERS_PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>|(?<=/):(\w+)")


class Owner(Protocol):
    """The app, as far as a handler knows it."""

    name: str
    defaults: Mapping[str, Any]


class Handler:
    """Declaring one only takes notes. Each instance imports them all, and runs one."""

    # How many leading parameters are not filled from the call.
    skipped: ClassVar[int] = 0
    # The field of their specs, if any, in which the app's functions name it, to use it.
    listed_in = ""

    def __init__(self, app: Owner, fn: Callable[..., Any], name: str = "") -> None:
        self.app = app
        self.fn = fn
        self.where = here()
        self.name: str = name or getattr(fn, "__name__", "")
        self.function_name = f"{app.name}-{self.name.strip('_').replace('_', '-').lower()}"
        self.options: Json = {}
        self.decorators: list[tuple[Where, Mapping[str, Any]]] = []
        self.triggers: list[Trigger] = []
        # The fields of the Function's `tool`, if it is one.
        self.tool: Json | None = None

    def configure(self, options: Mapping[str, Any]) -> None:
        """Takes the Function's options from one of the handler's decorators."""
        self.decorators.append((here(), options))
        for name, value in options.items():
            if self.options.setdefault(name, value) != value:
                raise AppError(here(), f"{self.name}: {name}= has two values; give it once")

    @cached_property
    def routes(self) -> list[Route]:
        return [each for each in self.triggers if isinstance(each, Route)]

    @cached_property
    def signature(self) -> Signature:
        """For events and calls."""
        return Signature(self.fn, self.skipped, by_name=self.tool is not None)

    @cached_property
    def route_signature(self) -> Signature:
        names = {name for route in self.routes for name in route.parameters}
        return Signature(self.fn, self.skipped).for_route(names)

    @cached_property
    def _takes_batches(self) -> bool:
        return any(each.options.get("batch") for each in self.triggers)

    @cached_property
    def _has_only_routes(self) -> bool:
        is_called = self.listed_in or self.tool is not None
        return 0 < len(self.routes) == len(self.triggers) and not is_called

    def _signatures(self) -> Iterator[Signature]:
        if self.routes:
            yield self.route_signature
        if not self._has_only_routes:
            yield self.signature

    # Calls

    def prepare(self) -> None:
        """Once in an instance, before its first call."""
        for signature in self._signatures():
            signature.prepare()

    def respond(self, request: Request, run: Run) -> Response:
        try:
            return self.invoke(request, run)
        except HTTPError as error:
            return error.response()
        except Outcome as outcome:
            return Response(outcome.body, outcome.status, outcome.headers)

    def invoke(self, request: Request, run: Run) -> Response:
        if self._has_only_routes or (self.routes and _came_by_route(request)):
            signature = self.route_signature
            return signature.answer(self.apply(signature.read(request), run), self._status(request))
        signature = self.signature
        if self._takes_batches and "x-fission-mqtrigger-topic" in request.headers:
            return batches.respond(signature, request, lambda found: self.apply(found, run))
        return signature.answer(self.apply(signature.read(request), run))

    def apply(self, arguments: Json, run: Run) -> Any:
        result = self.fn(**arguments)
        return run(result) if inspect.isawaitable(result) else result

    def _status(self, request: Request) -> int:
        routes = self.routes
        if len(routes) > 1:
            routes = [each for each in routes if each.method == request.method] or routes
        status: int = routes[0].options.get("status", 200)
        return status

    # Resources

    @property
    def function_ref(self) -> Json:
        """What its triggers call."""
        return {"type": "name", "name": self.function_name}

    def function_spec(self) -> Json:
        """Without what all of the app's functions share, such as their package."""
        spec = function_fields(self.app.defaults, self.options)
        if self.tool is not None:
            tool = self.tool | {"description": self.tool["description"] or inspect.getdoc(self.fn)}
            if not tool["description"]:
                raise ValueError("a tool needs a docstring, which tells a model when to use it")
            spec = merged({"tool": tool | {"inputSchema": self.signature.object_schema()}}, spec)
        return spec

    def resources(self) -> Iterator[Resource]:
        for where, options in self.decorators:
            with blaming(where, self.name):
                function_fields({}, options)
        with blaming(self.where, self.name):
            self.check()
            function = Resource("Function", self.function_name, self.function_spec(), self.where)
        yield function
        kinds: set[str] = set()
        for trigger in self.triggers:
            # The one nearest to the `def` keeps its name when more are added above it.
            name = self.function_name
            if trigger.kind in kinds:
                name = derived_name(name, trigger.subject)
            kinds.add(trigger.kind)
            with blaming(trigger.where, self.name):
                self._check_trigger(trigger)
                spec = trigger.spec(self.function_ref)
                if isinstance(trigger, TopicTrigger) and self._takes_text(trigger):
                    spec = {"contentType": "text/plain"} | spec
            yield Resource(trigger.kind, name, spec, trigger.where)

    def _takes_text(self, trigger: TopicTrigger) -> bool:
        """Whether an event that names no content type is text to it, and not JSON."""
        only = batches.item_of(self.signature) if self._takes_batches else self.signature.whole_body
        is_typed = getattr(trigger.topic, "annotation", Any) is not Any
        return bool(only and only.kinds == [str] and not is_typed)

    def check(self) -> None:
        """Raises TypeError for a handler that no call could reach."""
        if inspect.isgeneratorfunction(self.fn) or inspect.isasyncgenfunction(self.fn):
            raise TypeError("a handler cannot yield; to stream, return Response(a_generator)")
        for signature in self._signatures():
            signature.check()
        # A route's caller may send more fields than the handler takes.
        if self.listed_in == "calls" and not self.routes and (key := self.options.get("key")):
            fields.check_paths("key", key, self.signature.body_schema())

    def _check_trigger(self, trigger: Trigger) -> None:
        if isinstance(trigger, Route):
            self._check_route(trigger)
            return
        takes = self.signature.body
        needed = [each.name for each in takes if each.required]
        if trigger.kind == "TimeTrigger":
            if needed:
                raise TypeError(f"a timer sends no data for {needed[0]!r}; give it a default")
        elif len(takes) > 1 or (takes and self.tool is not None):
            raise TypeError(
                "an event fills one parameter, so this handler can have no other, "
                "apart from an Event or a Request, and cannot be a tool"
            )
        if isinstance(trigger, TopicTrigger):
            if bool(trigger.options.get("batch")) != self._takes_batches:
                raise TypeError("give batch= to all of a handler's topics, or to none")
            self._check_topic(trigger)

    def _check_topic(self, trigger: TopicTrigger) -> None:
        only = batches.item_of(self.signature) if self._takes_batches else self.signature.whole_body
        sent = _types.schema(getattr(trigger.topic, "annotation", Any))
        for option in ("key", "filter"):
            fields.check_paths(option, trigger.options.get(option) or "", sent)
        if only and only.kinds != [bytes]:
            fields.check_fit(trigger.subject, sent, _types.schema(only.annotation))

    def _check_route(self, route: Route) -> None:
        status = route.options.get("status", 200)
        if status not in phrases or not 200 <= status < 400:
            raise ValueError(f"status takes one of HTTP's from 200 to 308, not {status!r}")
        signature = self.route_signature
        unmarked = {each.name: each for each in signature.parameters if not each.mark}
        for found in _OTHERS_PARAMETER.finditer(route.path):
            if (name := found[1] or found[2]) in unmarked:
                raise ValueError(f"write {{{name}}} in the path, not {found[0]}")
        spare = [name for name in route.parameters if name.isidentifier() and name not in unmarked]
        for name, each in unmarked.items():
            if each.place == "body" and all(one.method == "GET" for one in self.routes):
                raise TypeError(
                    f"parameter {name!r} would come from the body, which a GET lacks; "
                    "take plain values, or a list as Annotated[list[T], Query()]"
                )
            if spare and each.place == "query" and each.required and not signature.takes_request:
                raise TypeError(
                    f"the path has {{{spare[0]}}}, which no parameter takes; "
                    f"give {name!r} that name, or add a parameter for it"
                )


def _came_by_route(request: Request) -> bool:
    return not request.headers.get("x-fission-full-url", _DIRECT_CALL).startswith(_DIRECT_CALL)
