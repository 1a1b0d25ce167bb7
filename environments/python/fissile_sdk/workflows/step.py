"""One step that the code has asked for, and how one that runs in this instance is tried."""

from __future__ import annotations

import asyncio
import inspect
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .. import _session
from .._app.http import Run
from .._calling import in_thread
from .._errors import Outcome, Reject, RetryAfter
from ..state import StateError
from . import failures, values
from .errors import ResultError
from .history import Entry

LONGEST_PAUSE = 300.0


@dataclass(slots=True, eq=False)
class Step:
    name: str
    # Turns its StepSucceeded into what the code gets.
    read: Callable[[Entry], Any]
    # For the engine: the fields of its StepScheduled. Otherwise `fn` runs here.
    request: Entry | None = None
    fn: Callable[..., Any] = bool
    args: tuple[Any, ...] = ()
    retries: int = 0
    backoff: float = 0.5
    undo: Step | None = None
    # The rest belongs to the execution.
    id: str = ""
    # It undoes another, so it is never cancelled.
    undoes: str = ""
    # The place in the journal of the last outcome that the code had when it asked.
    asked_at: int = 0
    future: asyncio.Future[Any] | None = None
    # Its function is running, or its outcome is on its way to the journal.
    busy: bool = False
    # On the monotonic clock: when it may be tried again, if this call saw it fail.
    retry_at: float = float("inf")
    # Its function returned, even if the code could not be given the result.
    took_effect: bool = False
    # What its function raised in this call, for the traceback.
    cause: BaseException | None = None

    @property
    def kind(self) -> str:
        if self.request is None:
            return "run"
        return "map" if self.request.get("concurrency") else str(self.request["kind"])

    def failure(self, error: Entry, attempt: int = 1) -> Entry:
        fields = {"step": self.id, "name": self.name, "attempt": attempt}
        return {"type": "StepFailed", **fields, "error": error}


current: ContextVar[Attempt | None] = ContextVar("step", default=None)


@dataclass(slots=True)
class Attempt:
    step: Step
    key: str
    number: int
    # Of the call's session, or rather of this attempt's.
    url: str

    def run(self, run: Run) -> Entry:
        began = time.perf_counter()
        try:
            with self._entered():
                result = self.step.fn(*self.step.args)
                if inspect.isawaitable(result):
                    result = run(result)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            return self.failed(error, began)
        return self._succeeded(result, began)

    async def run_async(self) -> Entry:
        began, fn = time.perf_counter(), self.step.fn
        try:
            with self._entered():
                if inspect.iscoroutinefunction(inspect.unwrap(fn)):
                    result = fn(*self.step.args)
                else:
                    result = await in_thread(fn, *self.step.args)
                if inspect.isawaitable(result):
                    result = await result
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            return self.failed(error, began)
        return self._succeeded(result, began)

    def failed(self, error: BaseException, began: float, final: bool = False) -> Entry:
        step = self.step
        if isinstance(error, StateError) and error.status == 503:
            # The bus is away, which is no fault of the step's.
            error = RetryAfter(1, str(error))
        step.cause = error
        if not isinstance(error, Outcome) and error.__traceback__:
            print(f"step {step.id!r} failed in attempt {self.number}:", file=sys.stderr)
            sys.stderr.write(failures.traceback_of(error))
        # A later try that the step asks for spends no attempt.
        postponed = isinstance(error, RetryAfter)
        entry = step.failure(failures.record_error(error), self.number - postponed)
        entry["took"] = round(time.perf_counter() - began, 6)
        if isinstance(error, RetryAfter):
            entry["pause"] = error.seconds
        elif self.number <= step.retries and not (final or isinstance(error, Reject)):
            pause = min(
                step.backoff * 2 ** min(self.number - 1, 32), max(LONGEST_PAUSE, step.backoff)
            )
            entry["pause"] = pause * (1 - random.random() / 2)
        return entry

    def _succeeded(self, result: object, began: float) -> Entry:
        step = self.step
        try:
            # Nobody reads what an undo returns.
            data, types = ("null", "") if step.undoes else values.record(result, step.fn)
        except Exception as error:
            refusal = ResultError(str(error)).with_traceback(error.__traceback__)
            return self.failed(refusal, began, final=True)
        entry = {"type": "StepSucceeded", "step": step.id, "name": step.name, "data": data}
        took = round(time.perf_counter() - began, 6)
        return entry | {"types": types, "attempt": self.number, "took": took}

    @contextmanager
    def _entered(self) -> Iterator[None]:
        outer, outer_url = current.set(self), _session.publish_url.set(self.url)
        try:
            yield
        finally:
            current.reset(outer)
            _session.publish_url.reset(outer_url)
