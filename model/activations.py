"""What a workflow's code may write in its run's journal. It is users' code, so all is checked."""

import orjson

from fissile.model import runs
from fissile.model.errors import Invalid
from fissile.model.names import check_name
from fissile.model.plans import Revision
from fissile.model.run_state import Run
from fissile.model.runs import (
    End,
    Entry,
    RunCancelled,
    RunError,
    RunFailed,
    RunStarted,
    RunSucceeded,
    RunTimedOut,
    StepFailed,
    StepScheduled,
    StepSucceeded,
    Suspended,
    check_label,
    json_text,
)

# A run that continues as new still knows a repeat of this many of its latest signals.
_SIGNALS_REMEMBERED = 256
_LONGEST_STEP = 2 * runs.LONGEST_NAME


def admitted(run: Run, entries: list[Entry], revision: Revision) -> list[Entry]:
    """The same list, unless a step is not allowed: then that is followed by its failure."""
    if not entries:
        raise Invalid("give at least one entry")
    result: list[Entry] = []
    steps: set[str] = set()
    for entry in entries:
        result.append(entry)
        if isinstance(entry, StepSucceeded | StepFailed | StepScheduled):
            _check_step(run, entry, steps)
            if isinstance(entry, StepScheduled) and (error := _refusal(entry, revision)):
                result.append(StepFailed(step=entry.step, name=entry.name, error=error))
        elif not isinstance(entry, Suspended | End):
            raise Invalid(f"only the engine writes {entry.type}")
        elif entry is not entries[-1]:
            raise Invalid(f"nothing may follow {entry.type}")
        elif isinstance(entry, RunSucceeded):
            json_text(entry.output, "the output")
        elif isinstance(entry, RunFailed):
            runs.check_size(len(entry.error.message) + len(entry.error.data), "the error")
        elif isinstance(entry, RunCancelled | RunTimedOut) and run.cancel is None:
            raise Invalid("nobody has cancelled this run")
    if len(result) == len(entries):
        return entries
    # The code has not seen that failure, so it cannot have decided to wait.
    return [Suspended(again=True) if isinstance(it, Suspended) else it for it in result]


def continued(run: Run, latest: RunStarted | None, text: str, new_id: str) -> list[Entry]:
    """The first entries of the next generation. It takes the latest code, if that still exists."""
    code = latest if latest and latest.function else run
    changes = {
        "id": new_id,
        "input": text,
        "function": code.function,
        "pin": code.pin,
        "previous_pin": run.pin,
        "generation": run.started.generation + 1,
        "signal_ids": tuple(run.signal_ids)[-_SIGNALS_REMEMBERED:],
    }
    kept = [signal for waiting in run.signals.values() for signal in waiting]
    return [run.started.model_copy(update=changes), *kept]


def _check_step(
    run: Run, entry: StepSucceeded | StepFailed | StepScheduled, seen: set[str]
) -> None:
    step = entry.step
    if not (0 < len(step) <= _LONGEST_STEP and step.isprintable()) or step.endswith("]"):
        raise Invalid(f"invalid step {step[:80]!r}: use printable text that does not end in ']'")
    open_kind = run.open[step].scheduled.kind if step in run.open else ""
    gives_up_wait = isinstance(entry, StepFailed) and open_kind in ("sleep", "signal")
    if step in seen or step in run.succeeded or (open_kind and not gives_up_wait):
        raise Invalid(f"step {step!r} is in the journal already")
    seen.add(step)
    if isinstance(entry, StepFailed):
        runs.check_size(len(entry.error.message) + len(entry.error.data), "the error")
        return
    # A call may have no body.
    if entry.data or not (isinstance(entry, StepScheduled) and entry.kind == "call"):
        json_text(entry.data, f"the value of step {step!r}")
    if isinstance(entry, StepScheduled):
        _check_scheduled(entry)


def _check_scheduled(entry: StepScheduled) -> None:
    if entry.map or entry.headers:
        raise Invalid("only the engine sets a step's map and headers")
    if entry.kind == "signal":
        check_label(entry.target, "name of a signal")
    elif entry.kind != "sleep":
        for part in entry.target.split(":", entry.kind == "call"):
            check_name(part)
    if entry.concurrency:
        items = orjson.loads(entry.data)
        if entry.kind not in ("call", "workflow") or entry.timeout is not None:
            raise Invalid("a map calls a function or a workflow, and has no timeout")
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise Invalid("a map's data is a list of JSON texts")
        for item in items:
            json_text(item, "an item")


def _refusal(entry: StepScheduled, revision: Revision) -> RunError | None:
    name = entry.target.partition(":")[0]
    allowed, flag = (
        (revision.calls, "calls") if entry.kind == "call" else (revision.workflows, "workflows")
    )
    if entry.kind in ("sleep", "signal") or name in allowed or "*" in allowed:
        return None
    message = f"function {revision.name!r} may not use {name!r}; add `--{flag} {name}`"
    return RunError(type=runs.PERMANENT_ERROR, message=message, status=403)
