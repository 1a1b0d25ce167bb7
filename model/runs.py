"""A run of a workflow: the entries of its journal, and the commands that lead to them.

Users' values are JSON text, which the platform passes on without reading it.
"""

from typing import Annotated, Literal

import orjson
from pydantic import Field, TypeAdapter

from fissile.model.errors import Invalid, TooLarge
from fissile.model.names import check_name, token
from fissile.model.record import Record

# Of an input, a result, a signal or all the items of a map.
LARGEST_VALUE = 16 << 20
LARGEST_JOURNAL = 256 << 20
# Each item of a map is a step.
MOST_STEPS = 250_000
MOST_CONCURRENCY = 1000
LONGEST_NAME = 256
LONGEST_WAIT = 10 * 365 * 86_400

# Types of error. Fission has the first three.
PERMANENT_ERROR = "Fission.PermanentError"
FUNCTION_ERROR = "Fission.FunctionError"
TIMEOUT = "Fission.Timeout"
CANCELLED = "Fissile.Cancelled"
CODE_FAILED = "Fissile.CodeFailed"
LIMIT_EXCEEDED = "Fissile.LimitExceeded"

Phase = Literal["Running", "Succeeded", "Failed", "Cancelled", "TimedOut"]
Wait = Annotated[float, Field(ge=0, le=LONGEST_WAIT)]


class RunError(Record):
    type: str
    message: str = ""
    # Of a call's last answer. 0 if there was none.
    status: int = 0
    # The start of that answer, or what rebuilds an exception.
    data: str = ""


class Ticket(Record):
    """Says what an outcome is for: a call, a child run or an activation."""

    namespace: str
    run: str
    run_id: str
    # The place in the journal of the entry that asked for it.
    index: int
    # For a call: its step, which is the same in every attempt.
    step: str = ""
    # The lane makes one attempt, whatever the function's policy.
    once: bool = False
    activation: bool = False


# How an activation's ticket ends, for a lane that has no time to parse it.
ACTIVATION_MARK = '"activation":true}'


class _Entry(Record):
    # Unix time. The engine sets it.
    time: float = 0


class RunStarted(_Entry):
    type: Literal["RunStarted"] = "RunStarted"
    workflow: str
    # Unlike the name it is never used again, not even when the run continues as new.
    id: str
    # The id that its starter chose, if any.
    key: str = ""
    input: str = "null"
    # Either the Workflow's spec as JSON, or a function and the pin of its revision.
    graph: str = ""
    function: str = ""
    pin: str = ""
    timeout: float | None = None
    parent: Ticket | None = None
    # The invocation or run that started it, and how many came before that.
    cause: str = ""
    depth: int = 0
    # Trace context and correlation id, which go with each of its calls.
    headers: dict[str, str] = {}
    # How often it has continued as new.
    generation: int = 0
    previous_pin: str = ""
    signal_ids: tuple[str, ...] = ()


class StepScheduled(_Entry):
    """Work for the engine. A step that runs in the workflow's own instance has no such entry."""

    type: Literal["StepScheduled"] = "StepScheduled"
    # Unique in the run, such as `charge#2`. A step that has ended may be scheduled again.
    step: str
    name: str = ""
    kind: Literal["call", "workflow", "sleep", "signal"]
    # A function as its URL spells it, a workflow, or the name of a signal.
    target: str = ""
    data: str = "null"
    headers: dict[str, str] = {}
    attempt: int = 1
    # One attempt, for a caller that retries by itself.
    once: bool = False
    # How long a sleep lasts, or a call is put off.
    delay: Wait = 0
    # Counts from the end of the delay.
    timeout: Wait | None = None
    # Makes it a map: `data` is a list of JSON texts, and each becomes a step named `STEP[i]`.
    concurrency: Annotated[int, Field(ge=1, le=MOST_CONCURRENCY)] | None = None
    # A map goes on after an item has failed, and succeeds when each item has ended.
    keep_going: bool = False
    # For an item of a map: the map's step.
    map: str = ""


class StepSucceeded(_Entry):
    type: Literal["StepSucceeded"] = "StepSucceeded"
    step: str
    name: str = ""
    data: str = "null"
    # What the SDK needs to give the value its types back.
    types: str = ""
    attempt: int = 1
    # The call that did the work, or the child run's name.
    invocation: str = ""
    # The seconds that a call, a child run or a step in the workflow's own instance took.
    took: float | None = None


class StepFailed(_Entry):
    type: Literal["StepFailed"] = "StepFailed"
    step: str
    name: str = ""
    error: RunError
    attempt: int = 1
    invocation: str = ""
    took: float | None = None
    # Set if it is not over: the workflow's code tries again after this many seconds.
    pause: Wait | None = None


class BranchesJoined(_Entry):
    type: Literal["BranchesJoined"] = "BranchesJoined"
    step: str
    name: str = ""


class SignalReceived(_Entry):
    type: Literal["SignalReceived"] = "SignalReceived"
    name: str
    data: str = "null"
    id: str


class TimerSet(_Entry):
    """A run has a timer only for its next deadline, so most timeouts never need one."""

    type: Literal["TimerSet"] = "TimerSet"
    due: float


class TimerFired(_Entry):
    type: Literal["TimerFired"] = "TimerFired"
    due: float


class Activated(_Entry):
    """The workflow's function is called, to replay its code and go on. One call at a time."""

    type: Literal["Activated"] = "Activated"
    delay: float = 0
    # Several activations in a row died like this, so the step that comes next fails with it.
    blame: RunError | None = None


class Suspended(_Entry):
    """The code has seen every entry before this one, and can only wait."""

    type: Literal["Suspended"] = "Suspended"
    # It could go on, but has had its instance for long enough.
    again: bool = False


class ActivationFailed(_Entry):
    type: Literal["ActivationFailed"] = "ActivationFailed"
    error: RunError
    invocation: str = ""


class CancelRequested(_Entry):
    type: Literal["CancelRequested"] = "CancelRequested"
    # The run's own timeout asks for it.
    timed_out: bool = False


class CodeChanged(_Entry):
    type: Literal["CodeChanged"] = "CodeChanged"
    function: str
    pin: str


class ParentChanged(_Entry):
    """Its parent was redriven, and waits for it again."""

    type: Literal["ParentChanged"] = "ParentChanged"
    parent: Ticket


class RunRedriven(_Entry):
    """All that may follow an end. Steps that were open then are forgotten."""

    type: Literal["RunRedriven"] = "RunRedriven"


class _End(_Entry):
    # For code: the steps that a redrive runs again, and those of them that were undone.
    redo: tuple[str, ...] = ()
    undone: tuple[str, ...] = ()


class RunSucceeded(_End):
    type: Literal["RunSucceeded"] = "RunSucceeded"
    output: str = "null"


class RunFailed(_End):
    type: Literal["RunFailed"] = "RunFailed"
    error: RunError
    step: str = ""


class RunCancelled(_End):
    type: Literal["RunCancelled"] = "RunCancelled"


class RunTimedOut(_End):
    type: Literal["RunTimedOut"] = "RunTimedOut"


End = RunSucceeded | RunFailed | RunCancelled | RunTimedOut
Entry = (
    RunStarted
    | StepScheduled
    | StepSucceeded
    | StepFailed
    | BranchesJoined
    | SignalReceived
    | TimerSet
    | TimerFired
    | Activated
    | Suspended
    | ActivationFailed
    | CancelRequested
    | CodeChanged
    | ParentChanged
    | RunRedriven
    | End
)

_PHASES: dict[str, Phase] = {
    "RunSucceeded": "Succeeded",
    "RunFailed": "Failed",
    "RunCancelled": "Cancelled",
    "RunTimedOut": "TimedOut",
}


def phase_of(end: End | None) -> Phase:
    return _PHASES[end.type] if end else "Running"


def error_of(end: End | None) -> RunError | None:
    match end:
        case RunFailed():
            return end.error
        case RunCancelled():
            return RunError(type=CANCELLED, message="the run was cancelled")
        case RunTimedOut():
            return RunError(type=TIMEOUT, message="the run passed its timeout")
    return None


class Start(Record):
    type: Literal["Start"] = "Start"
    started: RunStarted


class Signal(Record):
    type: Literal["Signal"] = "Signal"
    id: str
    name: str
    data: str = "null"


class Cancel(Record):
    type: Literal["Cancel"] = "Cancel"
    # It ends at once, and nothing is undone.
    force: bool = False


class Redrive(Record):
    type: Literal["Redrive"] = "Redrive"
    # How many redrives its sender saw, so that a repeat does nothing.
    after: int
    code: CodeChanged | None = None


class Outcome(Record):
    type: Literal["Outcome"] = "Outcome"
    ticket: Ticket
    data: str = "null"
    error: RunError | None = None
    attempts: int = 1
    invocation: str = ""


class Alarm(Record):
    type: Literal["Alarm"] = "Alarm"
    run_id: str
    due: float


# Each may arrive twice, or late.
Command = Start | Signal | Cancel | Redrive | Outcome | Alarm

_LAZY = {"defer_build": True}
ENTRIES: TypeAdapter[list[Entry]] = TypeAdapter(
    list[Annotated[Entry, Field(discriminator="type")]],
    config=_LAZY,  # type: ignore[arg-type]
)
COMMAND: TypeAdapter[Command] = TypeAdapter(
    Annotated[Command, Field(discriminator="type")],
    config=_LAZY,  # type: ignore[arg-type]
)


class Summary(Record):
    """What a list of runs shows."""

    namespace: str
    name: str
    workflow: str
    id: str
    key: str = ""
    phase: Phase
    started: float
    finished: float | None = None
    # Without its data.
    error: RunError | None = None
    pin: str = ""
    parent: str = ""
    # Of two summaries of one run, the one with the greater number is the later.
    sequence: int = 0


def run_name(workflow: str, key: str) -> str:
    """Any text may be a run's id, so the name holds a hash of it."""
    return f"{workflow[:42].rstrip('-_')}-{token(workflow, key, size=10)}"


def name_of_run(text: str) -> str:
    """From its name, or from `WORKFLOW/ID`."""
    workflow, has_id, key = text.partition("/")
    check_name(workflow)
    return run_name(workflow, check_label(key, "id of a run")) if has_id else text


def check_label(text: str, what: str) -> str:
    if not 0 < len(text) <= LONGEST_NAME or not text.isprintable():
        raise Invalid(f"invalid {what} {text[:80]!r}: use 1 to {LONGEST_NAME} printable characters")
    return text


def check_size(size: int, what: str) -> None:
    if size > LARGEST_VALUE:
        raise TooLarge(
            f"{what} is larger than {LARGEST_VALUE >> 20} MiB; store it elsewhere and pass its name"
        )


def json_text(value: str | bytes, what: str) -> str:
    """The value as it was written, so that long numbers stay exact."""
    check_size(len(value), what)
    try:
        orjson.loads(value)
    except orjson.JSONDecodeError as error:
        raise Invalid(f"{what} is not JSON: {error}") from None
    return (value if isinstance(value, str) else value.decode()).strip()


def as_json(body: bytes) -> str:
    """An answer or an event as a value: itself if it is JSON, and else a string."""
    try:
        orjson.loads(body or b"null")
    except orjson.JSONDecodeError:
        return orjson.dumps(body.decode(errors="replace")).decode()
    return body.decode().strip() or "null"
