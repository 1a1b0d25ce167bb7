"""WorkflowRun: an object that starts a run of its own name, and the shape of every run's status."""

from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import AfterValidator, AwareDatetime, Field

from fissile.model.errors import Invalid
from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.fields import BigCount, Name
from fissile.model.resources.model import Model

CANCEL_REQUESTED = "fission.io/cancel-requested"
LARGEST_INPUT = 256 << 10
LARGEST_OUTPUT = 64 << 10
# The models' own JSON goes less deep than a run's.
DEEPEST = 64

RunPhase = Literal["Pending", "Running", "Succeeded", "Failed", "Cancelled", "TimedOut"]


def fits(value: Any, size: int) -> bool:
    """Whether an object can hold this JSON value."""
    level = [value]
    for _ in range(DEEPEST):
        inner = (it.values() if isinstance(it, dict) else it for it in level if _nests(it))
        if not (level := [item for items in inner for item in items]):
            try:
                return len(orjson.dumps(value)) <= size
            except orjson.JSONEncodeError:
                break
    return False


def _nests(value: Any) -> bool:
    return isinstance(value, dict | list)


def _check_input(value: Any) -> Any:
    if not fits(value, LARGEST_INPUT):
        raise Invalid(
            f"must be JSON of at most {LARGEST_INPUT >> 10} KiB and {DEEPEST} levels; "
            "`fissile workflow run` takes more"
        )
    return value


class WorkflowRunSpec(Model):
    kept_empty = frozenset({"input"})

    workflow_ref: Name
    input: Annotated[Any, AfterValidator(_check_input)] = None
    # Fission's note of which graph ran. The journal holds the graph itself.
    workflow_generation: BigCount | None = None


class Wait(Model):
    """Something that a run waits for."""

    step: str = ""
    kind: Literal["call", "workflow", "sleep", "signal", "retry", "code"]
    # The function, workflow or signal.
    target: str = ""
    attempt: int = 1
    since: AwareDatetime | None = None
    # When a pause ends, or anything else times out.
    until: AwareDatetime | None = None
    # Of a call that is being retried.
    last_failure: str = ""


class Progress(Model):
    """Of a map, a Map or a Parallel."""

    step: str
    done: int
    running: int
    total: int


class RecentEvent(Model):
    seq: int
    at: AwareDatetime
    type: str
    state: str = ""
    attempt: int | None = None
    note: str = ""


class WorkflowRunStatus(Status):
    kept_empty = frozenset({"output"})

    phase: RunPhase = "Pending"
    active_states: tuple[str, ...] = ()
    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None
    output: Any = None
    # In place of an output that is too large: its path in the API.
    output_ref: str = ""
    error_type: str = ""
    cause: str = ""
    recent_events: tuple[RecentEvent, ...] = ()

    # The id that its starter chose.
    run_id: str = ""
    # The run that started it as a step.
    parent: str = ""
    failed_step: str = ""
    deadline: AwareDatetime | None = None
    redrives: int | None = None
    # It is being cancelled, and may be undoing its steps.
    cancelling: bool | None = None
    waiting_for: tuple[Wait, ...] = ()
    progress: tuple[Progress, ...] = ()
    # The names of signals that have come and that no step has taken.
    untaken_signals: tuple[str, ...] = ()
    # The steps that were undone, last first.
    undone_steps: tuple[str, ...] = ()


class WorkflowRun(FissionResource):
    plural = "workflowruns"
    noun = "workflow run"

    kind: Literal["WorkflowRun"] = "WorkflowRun"
    spec: WorkflowRunSpec
    status: WorkflowRunStatus = Field(default_factory=WorkflowRunStatus)

    def check_update(self, previous: Self) -> None:
        if (self.spec.workflow_ref, self.spec.input) != (
            previous.spec.workflow_ref,
            previous.spec.input,
        ):
            raise Invalid(
                f"the spec of workflow run {self.name!r} cannot change; give a new run a new name"
            )
