"""The app: its decorators take note of handlers, and leave them plain functions."""

from __future__ import annotations

import re
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from .. import _stage
from . import openapi
from . import options as known
from .declarations import AppError, Json, blaming, here
from .functions import Function
from .handlers import Handler
from .mounts import Mount
from .topics import Topic
from .triggers import Route, TimeTrigger, TopicTrigger, Trigger, WatchTrigger

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ..workflows.workflow import Workflow

F = TypeVar("F", bound=Callable[..., Any])
H = TypeVar("H", bound=Handler)
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

LONGEST_APP_NAME = 40

_NAME = re.compile(f"[a-z]([-a-z0-9]{{0,{LONGEST_APP_NAME - 2}}}[a-z0-9])?")
_FOR_ALL = known.names_in(known.FunctionOptions)
_FOR_STORED_CALLS = known.names_in(known.StoredCallOptions) - {"name"}
_FOR_ROUTES = known.names_in(known.RouteDefaults)


class _MakesFunction(Protocol):
    @overload
    def __call__(
        self, fn: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Function[P, Coroutine[Any, Any, R], R]: ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Function[P, R, R]: ...


class _MakesWorkflow(Protocol):
    @overload
    def __call__(self, fn: Callable[..., Coroutine[Any, Any, R]], /) -> Workflow[R]: ...
    @overload
    def __call__(self, fn: Callable[..., R], /) -> Workflow[R]: ...


class App:
    """Handlers that are deployed together, and share their code, topics and state."""

    def __init__(
        self,
        name: str,
        *,
        environment: str = "",
        max_keys: int = 1_000_000,
        openapi: str | None = "",
        **defaults: Unpack[known.AppOptions],
    ) -> None:
        """`openapi` is the document's path: /NAME/openapi.json unless given, and None for none."""
        self.where = here()
        with blaming(self.where, "App"):
            if not isinstance(name, str) or not _NAME.fullmatch(name):
                raise ValueError(
                    f"{name!r} is not a name; use up to {LONGEST_APP_NAME} lower-case letters, "
                    "digits and '-'"
                )
            known.check_names(defaults, known.names_in(known.AppOptions))
        self.name = name
        self.environment = environment
        self.max_keys = max_keys
        self.openapi_path = f"/{name}/openapi.json" if openapi == "" else openapi
        self.defaults: Mapping[str, Any] = defaults
        # By the names of their Functions.
        self.handlers: dict[str, Handler] = {}
        self.topics: dict[str, Topic[Any]] = {}
        self.startups: list[Callable[[], object]] = []

    def __repr__(self) -> str:
        return f"App({self.name!r})"

    @property
    def stage(self) -> str:
        """What `--stage` gave this copy, or nothing."""
        return _stage.current()

    def get(self, path: str, **options: Unpack[known.RouteOptions]) -> Callable[[F], F]:
        return self._route("GET", path, options)

    def post(self, path: str, **options: Unpack[known.RouteOptions]) -> Callable[[F], F]:
        return self._route("POST", path, options)

    def put(self, path: str, **options: Unpack[known.RouteOptions]) -> Callable[[F], F]:
        return self._route("PUT", path, options)

    def patch(self, path: str, **options: Unpack[known.RouteOptions]) -> Callable[[F], F]:
        return self._route("PATCH", path, options)

    def delete(self, path: str, **options: Unpack[known.RouteOptions]) -> Callable[[F], F]:
        return self._route("DELETE", path, options)

    def mount(
        self, prefix: str, app: Callable[..., Any], **options: Unpack[known.RouteOptions]
    ) -> None:
        """Hosts a whole ASGI or WSGI app under a prefix."""
        self._check("mount", options, known.RouteOptions, prefix)
        name = options.get("name") or "_".join(re.findall("[A-Za-z0-9]+", prefix)) or "root"
        handler = self.register(Mount(self, app, name))
        handler.configure(_among(options, _FOR_STORED_CALLS))
        given = {**_among(self.defaults, _FOR_ROUTES), **options}
        handler.triggers.append(Route("", prefix.rstrip("/") or "/", given))

    @overload
    def topic(self, name: str, type: type[T]) -> Topic[T]: ...
    @overload
    def topic(self, name: str, type: Any = ...) -> Topic[Any]: ...
    def topic(self, name: str, type: Any = Any) -> Topic[Any]:  # noqa: A002
        """Lets the app publish to a topic. With a type, events that break it are refused."""
        self._check("topic", {}, known.HandlerOptions, name)
        topic = self.topics.setdefault(name, Topic(name, type, here()))
        if topic.annotation != type:
            raise AppError(here(), f"topic {name!r} has another type at {topic.where}")
        return topic

    def on(self, topic: Topic[Any] | str, **options: Unpack[known.OnOptions]) -> Callable[[F], F]:
        """Runs the handler for each event of a topic. A name may have wildcards."""
        self._check("on", options, known.OnOptions)
        with blaming(here(), "on"):
            return self._triggered(TopicTrigger(topic, options), _FOR_ALL)

    def cron(self, line: str, **options: Unpack[known.CronOptions]) -> Callable[[F], F]:
        """Runs the handler on a schedule, such as "0 9 * * 1-5" or "@every 5m"."""
        self._check("cron", options, known.CronOptions, line)
        return self._triggered(TimeTrigger(line, options), _FOR_ALL)

    def watch(self, kind: str, **options: Unpack[known.WatchOptions]) -> Callable[[F], F]:
        """Runs the handler with each Kubernetes object of this kind that changes."""
        self._check("watch", options, known.WatchOptions, kind)
        return self._triggered(WatchTrigger(kind, options), _FOR_ALL)

    @overload
    def function(
        self, fn: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Function[P, Coroutine[Any, Any, R], R]: ...
    @overload
    def function(self, fn: Callable[P, R], /) -> Function[P, R, R]: ...
    @overload
    def function(self, **options: Unpack[known.StoredCallOptions]) -> _MakesFunction: ...
    def function(self, fn: Any = None, /, **options: Any) -> Any:  # type: ignore[misc]
        """A function with no trigger, which the app's handlers can call and submit."""
        self._check("function", options, known.StoredCallOptions)

        def decorate(fn: Callable[..., Any]) -> Any:
            handler = self._handler(fn, options, _FOR_STORED_CALLS)
            handler.listed_in = "calls"
            return Function(handler, handler.fn)

        return decorate if fn is None else decorate(fn)

    @overload
    def tool(self, fn: F, /) -> F: ...
    @overload
    def tool(
        self, *, description: str = "", tool_name: str = "", **options: Unpack[known.HandlerOptions]
    ) -> Callable[[F], F]: ...
    def tool(self, fn: Any = None, /, **options: Any) -> Any:  # type: ignore[misc]
        """An MCP tool, described by its docstring and its types."""
        tool = {"description": options.pop("description", "")}
        if name := options.pop("tool_name", ""):
            tool["toolName"] = f"{self.stage}-{name}" if self.stage else name
        self._check("tool", options, known.HandlerOptions)

        def decorate(fn: F) -> F:
            handler = self._handler(fn, options, _FOR_ALL)
            handler.tool = tool
            return fn

        return decorate if fn is None else decorate(fn)

    @overload
    def workflow(self, fn: Callable[..., Coroutine[Any, Any, R]], /) -> Workflow[R]: ...
    @overload
    def workflow(self, fn: Callable[..., R], /) -> Workflow[R]: ...
    @overload
    def workflow(self, **options: Unpack[known.WorkflowOptions]) -> _MakesWorkflow: ...
    def workflow(self, fn: Any = None, /, **options: Any) -> Any:  # type: ignore[misc]
        """A function whose steps are recorded, so that it outlasts waits, crashes and deploys."""
        # Imported here, since it brings asyncio, which other apps' instances may do without.
        from ..workflows.workflow import declare

        self._check("workflow", options, known.WorkflowOptions)

        def decorate(fn: Callable[..., Any]) -> Any:
            workflow = declare(self, fn, options)
            self.register(workflow.handler)
            return workflow

        return decorate if fn is None else decorate(fn)

    def startup(self, fn: F) -> F:
        """Runs once in each instance, before its first call."""
        self.startups.append(fn)
        return fn

    def openapi(self) -> Json:
        """The OpenAPI document of the app's routes."""
        return openapi.document(self.name, self.handlers.values())

    def all_handlers(self) -> list[Handler]:
        """The app's own, and the one that serves its OpenAPI document."""
        handlers = list(self.handlers.values())
        routes = (each for one in handlers for each in one.triggers if isinstance(each, Route))
        if self.openapi_path is None or not any(route.method for route in routes):
            return handlers
        document = Handler(self, self.openapi)
        if taken := self.handlers.get(document.function_name):
            raise AppError(taken.where, "the name openapi is taken; see App(openapi=None)")
        document.options = {"min_instances": 0}
        document.triggers = [Route("GET", self.openapi_path, _among(self.defaults, _FOR_ROUTES))]
        document.where = document.triggers[0].where = self.where
        return [*handlers, document]

    def register(self, handler: H) -> H:
        first = self.handlers.setdefault(handler.function_name, handler)
        if first is not handler:
            raise AppError(
                handler.where,
                f"two handlers have the name {handler.function_name}: this one, and the one at "
                f"{first.where}; rename one, or give it name=",
            )
        return handler

    def _route(self, method: str, path: str, options: Mapping[str, Any]) -> Callable[[F], F]:
        self._check(method.lower(), options, known.RouteOptions, path)
        given = {**_among(self.defaults, _FOR_ROUTES), **options}
        return self._triggered(Route(method, path, given), _FOR_STORED_CALLS)

    def _triggered(self, trigger: Trigger, for_function: frozenset[str]) -> Callable[[F], F]:
        def decorate(fn: F) -> F:
            self._handler(fn, trigger.options, for_function).triggers.append(trigger)
            return fn

        return decorate

    def _handler(
        self, fn: Callable[..., Any], options: Mapping[str, Any], for_function: frozenset[str]
    ) -> Handler:
        """The one that an inner decorator made, unless this decorator names another."""
        if not callable(fn):
            raise AppError(here(), f"a handler is a function, and {fn!r} is not")
        inner = getattr(fn, "handler", None)
        plain = inner.fn if isinstance(inner, Handler) else fn
        name = options.get("name", "")
        same = (one for one in self.handlers.values() if one.fn is plain and name in ("", one.name))
        handler = next(same, None) or self.register(Handler(self, plain, name))
        handler.configure(_among(options, for_function))
        return handler

    @staticmethod
    def _check(decorator: str, options: Mapping[str, Any], allowed: type, first: Any = "") -> None:
        with blaming(here(), decorator):
            if not isinstance(first, str):
                raise TypeError(f'it takes text first, as in app.{decorator}("...")')
            known.check_names(options, known.names_in(allowed))


def _among(options: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in names}
