"""Decides a graph's next steps from its journal, at a constant cost for each entry.

A step is named after its state: `charge`, `charge#2` on a second visit, and `each/17/charge` in
the branch of item 17. The pause before a retry is a step of its own, `charge:backoff`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import orjson

from fissile.model import runs
from fissile.model.graphs import documents
from fissile.model.graphs.documents import Failure
from fissile.model.names import token
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.states import ANY_ERROR, BRANCH_FAILED, BranchState, State, StepRetry
from fissile.model.resources.workflow import WorkflowSpec
from fissile.model.runs import (
    BranchesJoined,
    Entry,
    RunError,
    RunFailed,
    RunRedriven,
    RunStarted,
    RunSucceeded,
    StepFailed,
    StepScheduled,
    StepSucceeded,
)

BACKOFF = ":backoff"
TASK_TIMEOUT = 300.0
CONCURRENCY = 10

_ABANDONED = RunError(type=runs.CANCELLED, message="another branch failed")
_spec_of = lru_cache(maxsize=256)(WorkflowSpec.model_validate_json)
_seconds = lru_cache(maxsize=256)(parse_duration)


@dataclass(slots=True, eq=False)
class Cursor:
    """Where the run, or one of its branches, has come to."""

    states: Mapping[str, BranchState]
    document: Any
    # For a branch: its fan-out, and its place in that.
    parent: "FanOut | None" = None
    index: int = 0
    name: str = ""
    step: str = ""
    visits: Counter[str] = field(default_factory=Counter)
    # This visit's attempt, and how many of them count against its retry policy.
    attempt: int = 1
    failures: int = 0
    # Calls made by each state, over all visits.
    calls: Counter[str] = field(default_factory=Counter)
    # The step whose outcome it waits for.
    awaited: str = ""
    # The states since its last step. To meet one of them again would be to loop for ever.
    passed: set[str] = field(default_factory=set)
    # Its last step, if that failed and no other has run since: state, step, attempt and document.
    failed: tuple[str, str, int, Any] | None = None
    # While `failed` is set: what went wrong.
    caught: str = ""

    @property
    def state(self) -> BranchState:
        return self.states[self.name]

    def note_failure(self, failure: Failure) -> None:
        self.failed = (self.name, self.step, self.attempt, self.document)
        self.caught = f"{self.step} failed with {failure.error_type}: {failure.message}"

    @property
    def place(self) -> str:
        """Its state in the whole graph, where all of a Map's items share one branch."""
        if self.parent is None:
            return self.name
        index = self.index if self.parent.state.type == "Parallel" else 0
        return f"{self.parent.owner.name}/{index}/{self.name}"


@dataclass(slots=True, eq=False)
class FanOut:
    owner: Cursor
    state: State
    inputs: list[Any]
    outputs: dict[int, Any] = field(default_factory=dict)
    running: dict[int, Cursor] = field(default_factory=dict)
    size: int = 0

    @property
    def begun(self) -> int:
        return len(self.outputs) + len(self.running)


class Graph:
    def __init__(self, started: RunStarted) -> None:
        self._spec = spec = _spec_of(started.graph)
        self._seed = started.id
        self._main = Cursor(spec.states, None, name=spec.start_at)
        self.fan_out: FanOut | None = None
        # By `Cursor.place`: whether the state's last visit succeeded.
        self.outcomes: dict[str, bool] = {}
        self._waiting: dict[str, Cursor] = {}
        # What the journal does not hold yet, by step.
        self._due: dict[str, Entry] = {}
        self._end: RunSucceeded | RunFailed | None = None
        # Those whose failure ended the run.
        self._halted: list[Cursor] = []
        # The last fan-out whose `catch` was followed: its failed branch, and those under way.
        self._abandoned: tuple[FanOut, Cursor, list[Cursor]] | None = None
        try:
            self._main.document = documents.decode(started.input)
        except Failure as failure:
            self._halt(self._main, failure)
        else:
            self._go(self._main, spec.start_at)
            self._fill()

    @property
    def active(self) -> list[Cursor]:
        return list(self._waiting.values())

    @property
    def can_redrive(self) -> bool:
        """Whether there is a step to try again. A decision would only come out the same."""
        return all(cursor.failed for cursor in self._halted)

    def decide(self) -> list[Entry]:
        if self._end is None:
            return list(self._due.values())
        return [*(it for it in self._due.values() if not isinstance(it, StepScheduled)), self._end]

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, StepScheduled | BranchesJoined):
            self._due.pop(entry.step, None)
        elif isinstance(entry, StepSucceeded | StepFailed):
            self._due.pop(entry.step, None)
            if cursor := self._waiting.pop(entry.step, None):
                self._resume(cursor, entry)
                self._fill()
        elif isinstance(entry, RunRedriven) and self.can_redrive:
            self._redrive()
            self._fill()

    def _go(self, cursor: Cursor, name: str) -> None:
        """Until it waits, ends or fails. No name is its end."""
        try:
            while name:
                name = self._enter(cursor, name)
                if cursor.awaited or (self.fan_out and self.fan_out.owner is cursor):
                    return
                self.outcomes[cursor.place] = True
            self._finish(cursor)
        except Failure as failure:
            self._fail(cursor, failure)

    def _enter(self, cursor: Cursor, name: str) -> str:
        """Returns the next state, if this one decides that at once."""
        cursor.name, cursor.attempt, cursor.failures = name, 1, 0
        cursor.visits[name] = visit = cursor.visits[name] + 1
        scope = f"{cursor.parent.owner.step}/{cursor.index}/" if cursor.parent else ""
        cursor.step = scope + (name if visit == 1 else f"{name}#{visit}")
        if name in cursor.passed:
            raise _Endless(runs.PERMANENT_ERROR, "it is in a loop that has no Task or Wait")
        cursor.passed.add(name)
        state = cursor.state
        match state.type:
            case "Choice":
                return documents.choose(state, cursor.document)
            case "Fail":
                after = f", after {cursor.caught}" if cursor.failed else ""
                raise Failure(documents.FAILED, None, f"a Fail state was reached{after}")
            case "Task" | "Wait":
                cursor.failed = None
                self._schedule(cursor)
            case "Parallel" | "Map":
                assert isinstance(state, State)
                cursor.failed = None
                self.fan_out = FanOut(cursor, state, _inputs(state, cursor.document))
        return ""

    def _schedule(self, cursor: Cursor) -> None:
        state = cursor.state
        timeout = _seconds(state.timeout) if state.timeout else None
        fields: dict[str, Any]
        if state.function:
            reference = state.function
            pin = reference.alias or reference.version
            is_child = reference.type == "workflow"
            # Fission counts a state's attempts over all visits, and functions deduplicate by that.
            headers = {"X-Fission-Workflow-Attempt": str(cursor.calls[cursor.name] + 1)}
            if cursor.parent:
                headers["X-Fission-Workflow-Branch"] = str(cursor.index)
            fields = {
                "kind": "workflow" if is_child else "call",
                "target": f"{reference.name}:{pin}" if pin else reference.name,
                "data": documents.encode(documents.pick(state.input_path, cursor.document)),
                "headers": headers,
                "once": True,
                "timeout": timeout or (None if is_child else TASK_TIMEOUT),
            }
        elif state.duration:
            fields = {"kind": "sleep", "delay": _seconds(state.duration)}
        else:
            fields = {"kind": "signal", "target": state.signal, "timeout": timeout}
        self._await(cursor, cursor.step, **fields)

    def _await(self, cursor: Cursor, step: str, **fields: Any) -> None:
        cursor.awaited = step
        self._waiting[step] = cursor
        self._due[step] = StepScheduled(
            step=step, name=cursor.name, attempt=cursor.attempt, **fields
        )

    def _resume(self, cursor: Cursor, entry: StepSucceeded | StepFailed) -> None:
        state, cursor.awaited = cursor.state, ""
        if entry.step != cursor.step:
            self._schedule(cursor)
            return
        cursor.calls[cursor.name] += 1
        cursor.passed.clear()
        if cursor.parent:
            cursor.parent.owner.passed.clear()
        try:
            if isinstance(entry, StepFailed):
                raise documents.failure_of(entry.error)
            if not state.duration:
                result = documents.decode(entry.data)
                cursor.document = documents.with_result(state, cursor.document, result)
        except Failure as failure:
            if not self._retry(cursor, failure):
                cursor.note_failure(failure)
                self._fail(cursor, failure)
        else:
            self.outcomes[cursor.place] = True
            self._go(cursor, state.next)

    def _retry(self, cursor: Cursor, failure: Failure) -> bool:
        policy = cursor.state.retry or self._spec.default_retry or StepRetry()
        cursor.failures += 1
        attempts = (policy.max_attempts or 1) if cursor.state.function else 1
        if cursor.failures >= attempts or not failure.is_transient:
            return False
        cursor.attempt += 1
        pause = policy.longest_pause(cursor.failures)
        if policy.jitter is not False:
            # From a hash, so that a replay chooses the same.
            pause *= int(token(self._seed, cursor.step, str(cursor.attempt), size=2), 16) / 0xFFFF
        if pause:
            self._await(cursor, cursor.step + BACKOFF, kind="sleep", delay=pause)
        else:
            self._schedule(cursor)
        return True

    def _finish(self, cursor: Cursor) -> None:
        text = documents.encode(cursor.document)
        if (fan_out := cursor.parent) is None:
            self._end = RunSucceeded(output=text)
            return
        documents.check_size(fan_out.size + len(text))
        fan_out.size += len(text) + 1
        fan_out.outputs[cursor.index] = fan_out.running.pop(cursor.index).document

    def _fill(self) -> None:
        """Starts branches while there is room, and joins them once all have ended."""
        while (fan_out := self.fan_out) and self._end is None:
            state, count = fan_out.state, len(fan_out.inputs)
            if len(fan_out.outputs) == count:
                self._join(fan_out)
                continue
            index, room = fan_out.begun, state.max_concurrency or CONCURRENCY
            if index == count or len(fan_out.running) >= room:
                return
            branch = state.branches[index if state.type == "Parallel" else 0]
            cursor = Cursor(branch.states, fan_out.inputs[index], fan_out, index)
            fan_out.running[index] = cursor
            self._go(cursor, branch.start_at)

    def _join(self, fan_out: FanOut) -> None:
        owner, self.fan_out = fan_out.owner, None
        self._due[owner.step] = BranchesJoined(step=owner.step, name=owner.name)
        results = [fan_out.outputs[index] for index in range(len(fan_out.inputs))]
        try:
            owner.document = documents.with_result(fan_out.state, owner.document, results)
        except Failure as failure:
            self._fail(owner, failure)
        else:
            self.outcomes[owner.place] = True
            self._go(owner, fan_out.state.next)

    def _fail(self, cursor: Cursor, failure: Failure) -> None:
        """Follows the first `catch` that fits: the state's own, or else its fan-out's."""
        catching = cursor
        while True:
            self.outcomes[catching.place] = False
            fitting = () if isinstance(failure, _Endless) else (failure.error_type, ANY_ERROR)
            catcher = next((it for it in catching.state.catch if it.error_type in fitting), None)
            if catcher:
                try:
                    placed = documents.place(
                        catcher.result_path, catching.document, failure.document
                    )
                except Failure as unplaced:
                    failure = unplaced
                else:
                    if catching is not cursor and cursor.parent and cursor.failed:
                        catching.note_failure(failure)
                        self._abandoned = (cursor.parent, cursor, self.active)
                    self._abandon_branches_of(catching)
                    catching.document = placed
                    self._go(catching, catcher.next)
                    return
            if catching.parent is None:
                self._halt(cursor, failure)
                return
            cause = {"branch": str(catching.index), **failure.document}
            message = f"{catching.step} failed with {failure.error_type}: {failure.message}"
            failure = Failure(BRANCH_FAILED, cause, message)
            catching = catching.parent.owner

    def _abandon_branches_of(self, cursor: Cursor) -> None:
        """A call that is under way finishes unheard, and no other starts."""
        if cursor.parent is None and self.fan_out:
            self.fan_out = None
            for step, it in self._waiting.items():
                if self._due.pop(step, None) is None:
                    closed = StepFailed(
                        step=step, name=it.name, error=_ABANDONED, attempt=it.attempt
                    )
                    self._due[step] = closed
            self._waiting.clear()

    def _halt(self, cursor: Cursor, failure: Failure) -> None:
        """All stays as it is, for a redrive."""
        self._halted.append(cursor)
        data = orjson.dumps(failure.cause).decode()
        error = RunError(type=failure.error_type, message=failure.message, data=data)
        self._end = self._end or RunFailed(error=error, step=cursor.step)

    def _redrive(self) -> None:
        waiting, halted = self.active, self._halted
        if halted:
            self._end, self._halted = None, []
        self._due = {step: it for step, it in self._due.items() if isinstance(it, BranchesJoined)}
        self._waiting.clear()
        for cursor in halted:
            self._return_to_failure(cursor)
            if cursor.state.type in ("Parallel", "Map"):
                assert self._abandoned is not None
                self.fan_out, branch, waiting = self._abandoned
                self._return_to_failure(branch)
                self._schedule(branch)
            else:
                self._schedule(cursor)
        for cursor in waiting:
            self._schedule(cursor)

    def _return_to_failure(self, cursor: Cursor) -> None:
        assert cursor.failed is not None
        self.outcomes.pop(cursor.place, None)
        cursor.name, cursor.step, attempt, cursor.document = cursor.failed
        cursor.attempt, cursor.failures, cursor.failed = attempt + 1, 0, None


class _Endless(Failure):
    """Its own state cannot catch it, as that could be part of the loop."""


def _inputs(state: State, document: Any) -> list[Any]:
    given = documents.pick(state.input_path, document)
    if state.type == "Parallel":
        return [given] * len(state.branches)
    items = documents.pick(state.items_path, given)
    if not isinstance(items, list):
        raise Failure(runs.PERMANENT_ERROR, f"itemsPath {state.items_path} does not pick a list")
    if len(items) > runs.MOST_STEPS:
        raise Failure(runs.LIMIT_EXCEEDED, f"a Map takes at most {runs.MOST_STEPS:,} items")
    return items
