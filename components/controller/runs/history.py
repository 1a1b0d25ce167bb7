"""A journal as people read it: as events, and as steps with their attempts. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

import orjson

from fissile.components.controller.runs.replays import Replay
from fissile.model import runs
from fissile.model.children import Children
from fissile.model.graphs.interpreter import BACKOFF
from fissile.model.plans import Lane
from fissile.model.runs import (
    ActivationFailed,
    CodeChanged,
    Entry,
    RunError,
    RunFailed,
    RunStarted,
    RunSucceeded,
    SignalReceived,
    StepFailed,
    StepScheduled,
    StepSucceeded,
)
from fissile.model.targets import labelled
from fissile.storage.lanes.calls import async_lane, new_call_id
from fissile.storage.runs.effects import child_name, work_key

StepKind = Literal["call", "workflow", "sleep", "signal", "map", "run"]
StepState = Literal["running", "waiting", "retrying", "succeeded", "failed", "abandoned"]

_PLUMBING = (runs.TimerSet, runs.TimerFired, runs.Activated, runs.Suspended, runs.ParentChanged)


@dataclass(slots=True)
class RunEvent:
    # Its place in the journal, from 1. Entries that tell a reader nothing leave gaps.
    seq: int
    time: float
    type: str
    step: str = ""
    # The state, or the name that the code gave the step, or a signal's name.
    name: str = ""
    attempt: int | None = None
    invocation: str = ""
    error: RunError | None = None
    input: Any = None
    output: Any = None


@dataclass(slots=True)
class StepAttempt:
    attempt: int
    started: float
    finished: float | None = None
    # These find its log and records. For a child run, `invocation` is that run's name.
    function: str = ""
    invocation: str = ""
    error: RunError | None = None


@dataclass(slots=True)
class RunStep:
    step: str
    name: str
    # `run` is a step in the workflow's own instance.
    kind: StepKind
    target: str
    state: StepState
    started: float
    finished: float | None = None
    # For an item of a map in code: the map's step.
    map: str = ""
    attempts: list[StepAttempt] = field(default_factory=list)
    input: Any = None
    output: Any = None


def events_of(replay: Replay, io: bool = False, after: int = 0) -> Iterator[RunEvent]:
    """With `io`, users' values pass through unparsed."""
    for index in range(max(after, 0), len(replay.entries)):
        entry = replay.entries[index]
        if isinstance(entry, _PLUMBING):
            continue
        woke = index in replay.wakings
        event = RunEvent(index + 1, entry.time, "TimerFired" if woke else entry.type)
        for name in ("step", "name", "attempt", "invocation", "error"):
            setattr(event, name, getattr(entry, name, getattr(event, name)))
        match entry:
            case RunStarted() if io:
                event.input = orjson.Fragment(entry.input)
            case StepScheduled() | SignalReceived() if io:
                event.input = _input_of(entry)
            case StepSucceeded() if io:
                event.output = orjson.Fragment(entry.data)
            case RunSucceeded() if io:
                event.output = orjson.Fragment(entry.output)
            case RunFailed() | ActivationFailed() | StepFailed() if not io:
                event.error = entry.error.model_copy(update={"data": ""})
        yield event


def steps_of(namespace: str, journal: Sequence[Entry], io: bool = False) -> list[RunStep]:
    """In the order in which they began."""
    steps: dict[str, RunStep] = {}
    unfinished: dict[str, RunStep] = {}
    run_id, is_graph, children = "", False, Children()
    # The workflow's function and its pin, and the call of it that runs steps now.
    function = pin = activation = ""
    for index, entry in enumerate(journal):
        if isinstance(entry, RunStarted):
            run_id, is_graph = entry.id, bool(entry.graph)
            function, pin = entry.function, entry.pin
        elif isinstance(entry, CodeChanged):
            function, pin = entry.function, entry.pin
        elif isinstance(entry, runs.RunRedriven):
            children.redriven()
        elif isinstance(entry, runs.Activated):
            lane = async_lane(namespace, function, version=pin)
            activation = new_call_id(lane, work_key(run_id, index))
        elif isinstance(entry, StepScheduled | StepSucceeded | StepFailed):
            if is_graph and entry.step.endswith(BACKOFF):
                step = steps[entry.step.removesuffix(BACKOFF)]
                step.state = "abandoned" if isinstance(entry, StepFailed) else "retrying"
            elif isinstance(entry, StepScheduled):
                step = _begin(steps, entry, io)
                # Known before it ends, and even if it never does.
                if step.kind == "call":
                    step.attempts[-1].invocation = call_id(namespace, run_id, index, entry)
                elif step.kind == "workflow":
                    origin = children.scheduled(index, entry)
                    step.attempts[-1].invocation = child_name(run_id, origin, entry)
            else:
                if isinstance(entry, StepSucceeded):
                    children.succeeded(entry.step)
                step = _end(steps, entry, (function, activation), io)
            if step.state in ("running", "waiting", "retrying"):
                step.finished, unfinished[step.step] = None, step
            else:
                step.finished = entry.time
                unfinished.pop(step.step, None)
        elif isinstance(entry, runs.End):
            while unfinished:
                step = unfinished.popitem()[1]
                step.state, step.finished = "abandoned", entry.time
    return list(steps.values())


def fan_out_of(step: RunStep) -> str:
    """For a graph's step: the Map or Parallel in whose branch it is, if any."""
    visit, in_branch, _ = step.step.partition("/")
    return visit.partition("#")[0] if in_branch else ""


def call_id(namespace: str, run_id: str, index: int, step: StepScheduled) -> str:
    return new_call_id(_lane_of(namespace, step.target), work_key(run_id, index))


@lru_cache(maxsize=256)
def _lane_of(namespace: str, label: str) -> Lane:
    target = labelled(namespace, label)
    return async_lane(namespace, target.name, target.alias, target.version)


def _begin(steps: dict[str, RunStep], entry: StepScheduled, io: bool) -> RunStep:
    kind: StepKind = "map" if entry.concurrency else entry.kind
    state: StepState = "waiting" if kind in ("sleep", "signal") else "running"
    fresh = RunStep(entry.step, entry.name, kind, entry.target, state, entry.time, map=entry.map)
    step = steps.setdefault(entry.step, fresh)
    step.state, step.input = state, _input_of(entry) if io else None
    function = entry.target.partition(":")[0] if kind == "call" else ""
    step.attempts.append(StepAttempt(entry.attempt, entry.time, function=function))
    return step


def _end(
    steps: dict[str, RunStep], entry: StepSucceeded | StepFailed, code: tuple[str, str], io: bool
) -> RunStep:
    started = entry.time - (entry.took or 0)
    step = steps.setdefault(
        entry.step, RunStep(entry.step, entry.name, "run", "", "running", started)
    )
    if step.kind == "run":
        step.attempts.append(StepAttempt(entry.attempt, started, None, *code))
    attempt = step.attempts[-1]
    attempt.attempt, attempt.finished = entry.attempt, entry.time
    attempt.invocation = entry.invocation or attempt.invocation
    if isinstance(entry, StepSucceeded):
        step.state = "succeeded"
        # A map's results are those of its items.
        step.output = orjson.Fragment(entry.data) if io and step.kind != "map" else None
    else:
        attempt.error = entry.error if io else entry.error.model_copy(update={"data": ""})
        given_up = "abandoned" if entry.error.type == runs.CANCELLED else "failed"
        step.state = given_up if entry.pause is None else "retrying"  # type: ignore[assignment]
    return step


def _input_of(entry: StepScheduled | SignalReceived) -> Any:
    is_map = isinstance(entry, StepScheduled) and entry.concurrency
    return None if is_map else orjson.Fragment(entry.data)
