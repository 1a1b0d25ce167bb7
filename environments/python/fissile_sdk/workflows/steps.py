"""What a workflow's code is given: `Steps` in a `def`, and `AsyncSteps` in an `async def`."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import json
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial, wraps
from inspect import CORO_CREATED, getcoroutinestate
from typing import Any, Literal, NoReturn, Protocol, TypeVar, cast, overload, runtime_checkable

from .. import _durations, _types
from .._app.topics import Topic
from .._durations import Duration
from .._errors import RetryAfter
from .._publishing import PublishError, publish
from . import values
from .errors import ContinueAsNew
from .execution import Execution, exception_of
from .history import Entry
from .step import Attempt, Step, current

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
V_co = TypeVar("V_co", covariant=True)
Undo = Callable[..., object] | None

MOST_CONCURRENCY = 1000
MOST_ITEMS = 200_000
_USUAL_CONCURRENCY = 64
_LONGEST_WAIT = 10 * 365 * 86_400
_UNDO_RETRIES = 5


@runtime_checkable
class Callee(Protocol[V_co]):
    """What `app.function` or `app.workflow` returns."""

    function_name: str

    def encode(self, *args: Any, **kwargs: Any) -> bytes: ...

    def decode(self, body: bytes) -> V_co: ...


class Code(Protocol):
    """The workflow that is running."""

    fn: Callable[..., Any]

    def arguments(self, text: str) -> dict[str, Any]: ...

    def input(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str: ...

    def output(self, result: object) -> str: ...


class _Steps:
    def __init__(self, execution: Execution, code: Code) -> None:
        self._execution = execution
        self._code = code

    @property
    def run_id(self) -> str:
        """What `signal` takes."""
        started = self._execution.history.started
        return str(started.get("key") or started["id"])

    @property
    def key(self) -> str:
        """Inside a step: the same each time that it runs, so it can make its effect idempotent."""
        return self._attempt("key").key

    @property
    def attempt(self) -> int:
        """Inside a step: from 1."""
        return self._attempt("attempt").number

    def continue_as_new(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Starts the workflow over with this input and an empty history, as the same run."""
        if current.get():
            raise RuntimeError("continue_as_new is inside a step; call it in the workflow itself")
        raise ContinueAsNew(self._code.input(args, kwargs))

    def _attempt(self, what: str) -> Attempt:
        if (attempt := current.get()) is None:
            raise RuntimeError(
                f"step.{what} is known only while a step runs; read it in the step's function, "
                f'as in step.run("pay", lambda: pay(order, step.{what}))'
            )
        return attempt

    def _map(
        self,
        name: str,
        function: Callee[Any] | str,
        items: Iterable[Any],
        concurrency: int,
        keep_going: bool,
    ) -> Step:
        if type(concurrency) is not int or not 1 <= concurrency <= MOST_CONCURRENCY:
            raise ValueError(f"concurrency is from 1 to {MOST_CONCURRENCY}, not {concurrency!r}")
        texts = [_body(function, (item,)) or "null" for item in items]
        if len(texts) > MOST_ITEMS:
            raise ValueError(f"a map has at most {MOST_ITEMS:,} items; let each be a list of some")
        data = values.checked(_types.dump(texts), f"the list of items of step {name!r}")
        outcomes = self._execution.history.outcomes

        def read(entry: Entry) -> list[Any]:
            found = (outcomes[f"{entry['step']}[{i}]"][1] for i in range(int(entry["data"])))
            return [
                exception_of(step, it) if it["type"] == "StepFailed" else _result(function, it)
                for it in found
            ]

        request = {"data": data, "concurrency": concurrency, "keep_going": bool(keep_going)}
        step = Step(name, read, _target(function) | request)
        return step


class Steps(_Steps):
    """Each method takes the step's name first. A name that is used again is numbered."""

    @overload
    def run(
        self,
        name: str,
        fn: Callable[..., Awaitable[T]],
        /,
        *args: Any,
        retries: int = ...,
        backoff: Duration = ...,
        undo: Undo = ...,
    ) -> T: ...
    @overload
    def run(
        self,
        name: str,
        fn: Callable[..., T],
        /,
        *args: Any,
        retries: int = ...,
        backoff: Duration = ...,
        undo: Undo = ...,
    ) -> T: ...
    def run(
        self,
        name: str,
        fn: Callable[..., Any],
        /,
        *args: Any,
        retries: int = 0,
        backoff: Duration = 0.5,
        undo: Undo = None,
    ) -> Any:
        """Runs `fn` here and records what came of it. `undo` gets the same arguments."""
        return self._finish(_run(name, fn, args, retries, backoff, undo))

    def call(self, name: str, function: Callee[T] | str, /, *args: Any, undo: Undo = None) -> T:
        """Runs a function, with its own retries and limits, or a workflow as a child run."""
        result: T = self._finish(_call(name, function, args, undo))
        return result

    @overload
    def map(
        self,
        name: str,
        function: Callee[T] | str,
        items: Iterable[Any],
        concurrency: int = ...,
        *,
        return_exceptions: Literal[False] = ...,
    ) -> list[T]: ...
    @overload
    def map(
        self,
        name: str,
        function: Callee[T] | str,
        items: Iterable[Any],
        concurrency: int = ...,
        *,
        return_exceptions: bool,
    ) -> list[T | Exception]: ...
    def map(
        self,
        name: str,
        function: Callee[T] | str,
        items: Iterable[Any],
        concurrency: int = _USUAL_CONCURRENCY,
        *,
        return_exceptions: bool = False,
    ) -> Any:
        """`call` for each item, with results in order. `return_exceptions` is as in `gather`."""
        return self._finish(self._map(name, function, items, concurrency, return_exceptions))

    def sleep(self, name: str, duration: Duration) -> None:
        self._finish(_sleep(name, duration))

    @overload
    def wait_for(self, name: str, timeout: Duration | None = ..., *, type: type[T]) -> T: ...
    @overload
    def wait_for(self, name: str, timeout: Duration | None = ..., *, type: Any = ...) -> Any: ...
    def wait_for(self, name: str, timeout: Duration | None = None, *, type: Any = Any) -> Any:  # noqa: A002
        """The data of the next signal of this name, as a `type`. Raises TimeoutError."""
        return self._finish(_wait_for(name, timeout, type))

    def publish(self, name: str, topic: Topic[T] | str, data: T, **options: Any) -> None:
        """Publishes one event, once. It takes the options of `publish`, such as `key`."""
        self._finish(_publish(name, topic, data, options))

    def _finish(self, step: Step) -> Any:
        self._execution.ask(step)
        _, result, error = self._execution.take()
        if error:
            raise error
        return result


def _watched(method: F) -> F:
    """Notes each coroutine, since one that is never awaited would skip its step silently."""

    @wraps(method)
    def make(self: AsyncSteps, *args: Any, **kwargs: Any) -> Any:
        coroutine = method(self, *args, **kwargs)
        self._coroutines.append((coroutine, args[0] if args else kwargs["name"]))
        return coroutine

    return cast("F", make)


class AsyncSteps(_Steps):
    """As `Steps`. Those that are awaited together, as by `asyncio.gather`, run side by side."""

    def __init__(self, execution: Execution, code: Code) -> None:
        super().__init__(execution, code)
        self._coroutines: list[tuple[Coroutine[Any, Any, Any], str]] = []

    def check_awaited(self) -> None:
        """Fissile calls this when the workflow returns."""
        unawaited = [it for it in self._coroutines if getcoroutinestate(it[0]) == CORO_CREATED]
        for coroutine, _ in unawaited:
            coroutine.close()
        if unawaited:
            raise RuntimeError(f"step {unawaited[0][1]!r} never ran; put `await` before it")

    @overload
    async def run(
        self,
        name: str,
        fn: Callable[..., Awaitable[T]],
        /,
        *args: Any,
        retries: int = ...,
        backoff: Duration = ...,
        undo: Undo = ...,
    ) -> T: ...
    @overload
    async def run(
        self,
        name: str,
        fn: Callable[..., T],
        /,
        *args: Any,
        retries: int = ...,
        backoff: Duration = ...,
        undo: Undo = ...,
    ) -> T: ...
    @_watched
    async def run(
        self,
        name: str,
        fn: Callable[..., Any],
        /,
        *args: Any,
        retries: int = 0,
        backoff: Duration = 0.5,
        undo: Undo = None,
    ) -> Any:
        """A plain function runs in a thread."""
        return await self._finish(_run(name, fn, args, retries, backoff, undo))

    @_watched
    async def call(
        self, name: str, function: Callee[T] | str, /, *args: Any, undo: Undo = None
    ) -> T:
        result: T = await self._finish(_call(name, function, args, undo))
        return result

    @overload
    async def map(
        self,
        name: str,
        function: Callee[T] | str,
        items: Iterable[Any],
        concurrency: int = ...,
        *,
        return_exceptions: Literal[False] = ...,
    ) -> list[T]: ...
    @overload
    async def map(
        self,
        name: str,
        function: Callee[T] | str,
        items: Iterable[Any],
        concurrency: int = ...,
        *,
        return_exceptions: bool,
    ) -> list[T | Exception]: ...
    @_watched
    async def map(
        self,
        name: str,
        function: Callee[T] | str,
        items: Iterable[Any],
        concurrency: int = _USUAL_CONCURRENCY,
        *,
        return_exceptions: bool = False,
    ) -> Any:
        return await self._finish(self._map(name, function, items, concurrency, return_exceptions))

    @_watched
    async def sleep(self, name: str, duration: Duration) -> None:
        await self._finish(_sleep(name, duration))

    @overload
    async def wait_for(self, name: str, timeout: Duration | None = ..., *, type: type[T]) -> T: ...
    @overload
    async def wait_for(
        self, name: str, timeout: Duration | None = ..., *, type: Any = ...
    ) -> Any: ...
    @_watched
    async def wait_for(
        self,
        name: str,
        timeout: Duration | None = None,
        *,
        type: Any = Any,  # noqa: A002
    ) -> Any:
        return await self._finish(_wait_for(name, timeout, type))

    @_watched
    async def publish(self, name: str, topic: Topic[T] | str, data: T, **options: Any) -> None:
        await self._finish(_publish(name, topic, data, options))

    def _finish(self, step: Step) -> asyncio.Future[Any]:
        step.future = asyncio.get_running_loop().create_future()
        self._execution.ask(step)
        return step.future


def _run(
    name: str,
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    retries: int,
    backoff: Duration,
    undo: Undo,
) -> Step:
    if not callable(fn):
        raise TypeError(f"step {name!r} takes a function and then its arguments, not a result")
    if type(retries) is not int or retries < 0:
        raise ValueError(f"retries takes a whole number from 0, not {retries!r}")
    pause = _seconds(backoff, "backoff")

    def read(entry: Entry) -> Any:
        return values.restore(entry["data"], entry.get("types", ""), fn)

    step = Step(name, read, None, fn, args, retries, pause)
    if undo is not None:
        step.undo = _undo(name, undo, args, retries, pause)
    return step


def _undo(
    name: str, undo: Callable[..., object], args: tuple[Any, ...], retries: int, backoff: float
) -> Step:
    if isinstance(undo, Callee):
        return _call(f"undo {name}", undo, args, None)
    if not callable(undo):
        raise TypeError(f"undo= of step {name!r} takes a function, not a result")
    kept = tuple(map(_as_it_is_now, args))
    return Step(f"undo {name}", _nothing, None, undo, kept, max(retries, _UNDO_RETRIES), backoff)


def _as_it_is_now(value: object) -> object:
    """Later code may change data. What is not data, such as a connection, is not copied."""
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "model_dump")
    if is_record or isinstance(value, dict | list | set):
        with suppress(Exception):
            return copy.deepcopy(value)
    return value


def _call(name: str, function: Callee[Any] | str, args: tuple[Any, ...], undo: Undo) -> Step:
    request = _target(function) | {"data": _body(function, args)}
    step = Step(name, partial(_result, function), request)
    if undo is not None:
        step.undo = _undo(name, undo, args, 0, step.backoff)
    return step


def _target(function: Callee[Any] | str) -> Entry:
    if isinstance(function, str):
        kind, _, target = function.rpartition("/")
        return {"kind": "workflow" if kind == "workflow" else "call", "target": target}
    if not hasattr(function, "function_name"):
        raise TypeError(
            f"{function!r:.80} is not an @app.function or an @app.workflow; "
            "to run a plain function, use step.run"
        )
    return {"kind": getattr(function, "step_kind", "call"), "target": function.function_name}


def _body(function: Callee[Any] | str, args: tuple[Any, ...]) -> str:
    if not isinstance(function, str):
        _target(function)
        body = function.encode(*args)
    elif len(args) > 1:
        raise TypeError(f"a function that is called by its name takes one value, not {len(args)}")
    else:
        body = _types.dump(args[0]) if args else b""
    if any(isinstance(arg, bytes) for arg in args):
        raise TypeError("a step passes JSON, which has no bytes; pass text, such as base64")
    return values.checked(body, "a step's argument")


def _result(function: Callee[Any] | str, entry: Entry) -> Any:
    text = entry["data"]
    return json.loads(text) if isinstance(function, str) else function.decode(text.encode())


def _sleep(name: str, duration: Duration) -> Step:
    return Step(name, _nothing, {"kind": "sleep", "delay": _seconds(duration, "a sleep")})


def _wait_for(name: str, timeout: Duration | None, annotation: Any) -> Step:
    request: Entry = {"kind": "signal", "target": name}
    if timeout is not None:
        request["timeout"] = _seconds(timeout, "timeout")
    return Step(name, lambda entry: _types.load(annotation, entry["data"]), request)


def _publish(name: str, topic: Topic[Any] | str, data: object, options: dict[str, Any]) -> Step:
    send = partial(publish, topic) if isinstance(topic, str) else topic.publish
    return Step(name, _nothing, None, partial(_send, send, data, options))


def _send(send: Callable[..., None], data: object, options: dict[str, Any]) -> None:
    try:
        send(data, **options)
    except PublishError as error:
        # A full topic or a lost bus will pass. A refusal will not.
        if error.status and error.status >= 500:
            raise RetryAfter(1, str(error)) from error
        raise


def _seconds(duration: Duration, what: str) -> float:
    seconds = _durations.seconds(duration, what)
    if seconds > _LONGEST_WAIT:
        raise ValueError(f"{what} is at most ten years")
    return seconds


def _nothing(_: Entry) -> None:
    return None
