"""Workflow: a graph of states, or a function whose code is the workflow."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Literal, Self

from pydantic import Field, model_validator

from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.choices import OptionalStateName, StateName
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.fields import Count, Duration
from fissile.model.resources.json_paths import path_of
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField
from fissile.model.resources.references import FunctionRef, NamedFunctionRef
from fissile.model.resources.states import (
    ANY_ERROR,
    BRANCH_FAILED,
    MOST_STATES,
    Span,
    State,
    StepRetry,
    check_graph,
    every_state,
)
from fissile.model.runs import LIMIT_EXCEEDED

_FAN_OUT_ERRORS = (
    ANY_ERROR,
    BRANCH_FAILED,
    LIMIT_EXCEEDED,
    "Fission.InvalidPath",
    "Fission.PermanentError",
)

_FISSIONS_ERRORS = (
    *(it for it in _FAN_OUT_ERRORS if it != LIMIT_EXCEEDED),
    "Fission.FunctionError",
    "Fission.Timeout",
    "Fission.NoChoiceMatched",
    "Fission.Failed",
)

GRAPH_TIMEOUT = 86_400.0


class HistoryRetention(Model):
    """Of finished runs."""

    max_count: Count | None = None
    max_age: Duration | None = None


class WorkflowSpec(Model):
    function: NamedFunctionRef | None = None
    start_at: OptionalStateName = ""
    states: dict[StateName, State] = Field(default_factory=dict)
    default_retry: StepRetry | None = None
    timeout: Span | None = None
    history_retention: HistoryRetention | None = None

    @property
    def timeout_seconds(self) -> float | None:
        """Code may run for ever. A graph has Fission's default."""
        if self.timeout:
            return parse_duration(self.timeout)
        return None if self.function else GRAPH_TIMEOUT

    @property
    def references(self) -> list[FunctionRef]:
        """The functions that it calls."""
        tasks = (state.function for _, state in every_state(self.states))
        return [reference for reference in (self.function, *tasks) if reference]

    @model_validator(mode="after")
    def _check(self) -> Self:
        graph = {"startAt": self.start_at, "states": self.states}
        if self.function:
            for field, value in (graph | {"defaultRetry": self.default_retry}).items():
                if value:
                    raise InvalidField(field, "is for a graph; remove it, or remove function")
            return self
        for field, value in graph.items():
            if not value:
                raise InvalidField(field, "is required, unless function names a workflow in code")
        check_graph(self.start_at, self.states, MOST_STATES)
        return self


class Workflow(FissionResource):
    plural = "workflows"
    noun = "workflow"

    kind: Literal["Workflow"] = "Workflow"
    spec: WorkflowSpec
    status: Status = Field(default_factory=Status)

    def advice(self) -> Iterator[str]:
        for name, state in every_state(self.spec.states):
            where = f"spec.states.{name}"
            items = state.items_path if isinstance(state, State) else ""
            paths = {"input": state.input_path, "output": state.output_path, "items": items}
            for field, text in paths.items():
                if text and not path_of(text).singular:
                    yield f"{where}.{field}Path may match several values, and gives only the first"
            if ANY_ERROR in [catcher.error_type for catcher in state.catch[:-1]]:
                yield f"{where}.catch: nothing after {ANY_ERROR} can match; put it last"
            for caught in (catcher.error_type for catcher in state.catch):
                if caught.lower().startswith("fission.") and caught not in _FISSIONS_ERRORS:
                    [meant] = get_close_matches(caught, _FISSIONS_ERRORS, n=1, cutoff=0)
                    yield f"{where}.catch: there is no error {caught}; did you mean {meant}?"
                elif state.type in ("Parallel", "Map") and caught not in _FAN_OUT_ERRORS:
                    yield (
                        f"{where}.catch never gets {caught}, as a branch's error comes "
                        f"as {BRANCH_FAILED}; catch that, or catch inside the branch"
                    )
            wait = state.duration or (state.signal and state.timeout)
            if wait and parse_duration(wait) >= (self.spec.timeout_seconds or 0):
                limit = self.spec.timeout or "24h"
                yield f"{where} waits {wait}, but a run times out after {limit}; raise spec.timeout"
