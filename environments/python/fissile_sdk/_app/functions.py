"""What `app.function` returns: a plain callable, which can also be run by Fissile."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

from .. import _calling, _types
from .._calling import Handle
from .._durations import Duration
from .._session import Response
from .arguments import BadArguments
from .handlers import Handler
from .http import BYTES, JSON, Request

P = ParamSpec("P")
# What a plain call returns, and what a call through Fissile does. They differ for `async def`.
R = TypeVar("R")
V = TypeVar("V")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
T = TypeVar("T")
F_co = TypeVar("F_co", covariant=True)


class _Calls(Protocol[F_co]):
    @property
    def call(self) -> F_co: ...


class Function(Generic[P, R, V]):
    def __init__(self, handler: Handler, fn: Callable[P, R]) -> None:
        functools.update_wrapper(self, fn)
        self.handler = handler
        self.function_name = handler.function_name
        self._fn = fn

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs it here, as any Python function."""
        return self._fn(*args, **kwargs)

    def call(self, *args: P.args, **kwargs: P.kwargs) -> V:
        """Runs it once in an instance of its own, and waits. Raises CallError if it fails."""
        body = self.encode(*args, **kwargs)
        return self.decode(_calling.answer_of(self.function_name, body, headers=self._headers).body)

    async def call_async(self, *args: P.args, **kwargs: P.kwargs) -> V:
        """`call`, while the event loop goes on."""
        return await _calling.in_thread(self.call, *args, **kwargs)

    # A ParamSpec cannot be followed by more keywords, so the usual lengths are spelled out.
    @overload
    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Handle[V]: ...
    @overload
    def submit(
        self: _Calls[Callable[[], T]], *, delay: Duration | None = ..., id: str | None = ...
    ) -> Handle[T]: ...
    @overload
    def submit(
        self: _Calls[Callable[[A], T]],
        a: A,
        /,
        *,
        delay: Duration | None = ...,
        id: str | None = ...,
    ) -> Handle[T]: ...
    @overload
    def submit(
        self: _Calls[Callable[[A, B], T]],
        a: A,
        b: B,
        /,
        *,
        delay: Duration | None = ...,
        id: str | None = ...,
    ) -> Handle[T]: ...
    @overload
    def submit(
        self: _Calls[Callable[[A, B, C], T]],
        a: A,
        b: B,
        c: C,
        /,
        delay: Duration | None = ...,
        id: str | None = ...,
    ) -> Handle[T]: ...
    def submit(self, *args: Any, **kwargs: Any) -> Handle[Any]:
        """Stores a call, which runs with retries after `delay`. One `id` makes one call."""
        own = {name: kwargs.pop(name) for name in ("delay", "id") if name in kwargs}
        for each in self.handler.signature.body[len(args) :]:
            if each.name in own:
                raise TypeError(
                    f"{each.name}= is an option of submit(); "
                    f"give {self.handler.name} its own {each.name} by position"
                )
        body = self.encode(*args, **kwargs)
        try:
            # Otherwise it would be stored, and become a dead letter when it is due.
            self.handler.signature.read(Request(headers=self._headers, body=body))
        except BadArguments as error:
            message = f"cannot submit {self.function_name!r}: {error.summary}"
            raise _calling.CallError(message, error.status) from None
        stored = _calling.submit(self.function_name, body, headers=self._headers, **own)
        return Handle(stored.id, self._result_of)

    def handle(self, call_id: str) -> Handle[V]:
        """A stored call again, by the `id` that `submit` was given, or by that of its handle."""
        return Handle(call_id, self._result_of, function=self.function_name)

    def _result_of(self, answer: Response) -> V:
        return self.decode(answer.body)

    def encode(self, *args: Any, **kwargs: Any) -> bytes:
        """The body of a call with these arguments."""
        try:
            return self.handler.signature.write(args, kwargs)
        except TypeError as error:
            raise TypeError(f"{self.handler.name}(): {error}") from None

    def decode(self, body: bytes) -> V:
        """The result in the body of an answer."""
        signature = self.handler.signature
        result: V = _types.load(signature.returns if signature.result else Any, body or b"null")
        return result

    @property
    def _headers(self) -> dict[str, str]:
        return {"Content-Type": BYTES if self.handler.signature.takes_bytes else JSON}
