"""Runs a workflow's code for one call, and ends the run when that ends: with undos if it failed."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

from .. import _session
from .._app.http import Run
from .._errors import Reject, RetryAfter
from . import failures
from .errors import Cancelled, ContinueAsNew, Unwind
from .execution import Execution
from .history import Entry, History
from .journal import Interrupted, Journal, Over, Refused
from .loop import ReplayLoop
from .steps import AsyncSteps, Code, Steps

_AGAIN_AFTER = 0.5


def activate(code: Code, url: str, run: Run) -> None:
    """Returns once the run waits or has ended. Raises RetryAfter if it must be called again."""
    journal = Journal(url)
    try:
        history = History(journal.open())
    except Over:
        return
    except Refused as error:
        raise Reject(str(error)) from None
    except Interrupted as error:
        raise RetryAfter(_AGAIN_AFTER, str(error)) from None
    execution = Execution(journal, history, run, inspect.iscoroutinefunction(code.fn))
    # Outside its steps, the router refuses whatever the code asks of it.
    outer = _session.publish_url.set(f"{url}~")
    try:
        with suppress(Unwind):
            _see_through(execution, code)
        if isinstance(refusal := execution.over, Refused):
            with suppress(Unwind):
                execution.abort("Fissile.InvalidStep", str(refusal))
    finally:
        _session.publish_url.reset(outer)
        execution.close()
    if execution.over:
        raise RetryAfter(_AGAIN_AFTER, str(execution.over))


def _see_through(execution: Execution, code: Code) -> NoReturn:
    try:
        arguments = code.arguments(execution.history.started["input"])
    except ValueError as error:
        execution.stop("Fissile.InvalidInput", str(error))
    call = _call_async if inspect.iscoroutinefunction(code.fn) else _call
    try:
        output = code.output(call(execution, code, arguments))
    except ContinueAsNew as request:
        execution.drain()
        execution.continue_as_new(request.text)
        _fail(execution, Cancelled(), cancelled=True)
    except (KeyboardInterrupt, SystemExit, Unwind):
        raise
    except BaseException as error:
        if execution.is_over:
            raise Unwind from None
        _fail(execution, error, cancelled=execution.history.cancelled_at < execution.position)
    execution.drain()
    execution.end({"type": "RunSucceeded", "output": output})


def _call(execution: Execution, code: Code, arguments: dict[str, Any]) -> Any:
    return code.fn(Steps(execution, code), **arguments)


def _call_async(execution: Execution, code: Code, arguments: dict[str, Any]) -> Any:
    loop = ReplayLoop()  # type: ignore[abstract]
    steps = AsyncSteps(execution, code)
    main = loop.create_task(code.fn(steps, **arguments))
    try:
        loop.run_ready()
        while not main.done():
            if not execution.waiting:
                raise RuntimeError("the workflow awaits something that is not a step")
            step, result, error = execution.take()
            assert step.future is not None
            if step.future.cancelled():
                continue
            if error:
                step.future.set_exception(error)
            else:
                step.future.set_result(result)
            loop.run_ready()
        output = main.result()
        steps.check_awaited()
        return output
    finally:
        execution.closing = True
        loop.close()


def _fail(execution: Execution, error: BaseException, cancelled: bool) -> NoReturn:
    execution.raised = error
    execution.drain()
    failed = [(step, raised) for step, raised in execution.finished if raised]
    places = {id(raised): index for index, (_, raised) in enumerate(failed)}
    culprit = next((places[id(cause)] for cause in _chain(error) if id(cause) in places), None)
    # Failures before that one were handled by the code, and stay as they are in a redrive.
    first = len(failed) if culprit is None else culprit
    redo = [step.id for step, raised in failed[:first] if isinstance(raised, Cancelled)]
    redo += [step.id for step, _ in failed[first:]]
    undone, failed_undos, problems = [], [], []
    for step, _ in execution.finished[::-1]:
        if step.undo and step.took_effect:
            step.undo.undoes = step.id
            redo.append(execution.ask(step.undo).id)
            if problem := execution.take()[2]:
                failed_undos.append(step.undo.id)
                problems.append(f"step {step.id!r} could not be undone ({problem})")
            else:
                undone.append(step.id)
    end: Entry = {"type": "RunTimedOut" if execution.history.timed_out else "RunCancelled"}
    if not cancelled or problems:
        recorded = failures.record_error(error)
        if problems:
            why = "it was cancelled" if cancelled else f"{recorded['type']}: {recorded['message']}"
            message = f"{'; '.join(problems[:10])}, after {why}"
            recorded = {"type": "Fissile.UndoFailed", "message": message}
        step_id = "" if culprit is None else failed[culprit][0].id
        end = {"type": "RunFailed", "error": recorded, "step": step_id}
        if culprit is None:
            print(f"run {execution.journal.run_name} failed:", file=sys.stderr)
            sys.stderr.write(failures.traceback_of(error))
    is_final = execution.history.is_withdrawn and end["type"] == "RunFailed"
    execution.end(end | {"redo": failed_undos if is_final else redo + undone, "undone": undone})


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The exception, and those that led to it, nearest first."""
    pending, seen = [error], set()
    while pending:
        each = pending.pop(0)
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            causes = (*getattr(each, "exceptions", ()), each.__cause__, each.__context__)
            pending += [cause for cause in causes if isinstance(cause, BaseException)]
