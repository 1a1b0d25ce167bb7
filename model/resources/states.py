"""The states of a workflow's graph, and the rules of their shape."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from fissile.model.resources.choices import OptionalStateName, ReadPath, Rule, StateName
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.fields import DurationOrZero, checked_by, duration_within, shaped_like
from fissile.model.resources.json_paths import check_writable
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField
from fissile.model.resources.references import NamedRef

MOST_STATES = 100
MOST_BRANCH_STATES = 20
MOST_BRANCHES = 10
MOST_ATTEMPTS = 10
MOST_CONCURRENCY = 1000
LONGEST_WAIT = 10 * 365 * 86_400.0
ANY_ERROR = "Fission.All"
BRANCH_FAILED = "Fission.BranchFailed"

StateType = Literal["Task", "Choice", "Parallel", "Map", "Wait", "Succeed", "Fail"]
WritePath = Annotated[str, checked_by(check_writable, optional=True)]
Span = Annotated[str, duration_within(most=LONGEST_WAIT)]
SignalName = Annotated[
    str, shaped_like(r"[-_A-Za-z0-9]{1,64}", "at most 64 letters, digits, '-', '_'", optional=True)
]

_ONWARD = ("next", "end")
_WITH_RESULT = (*_ONWARD, "resultPath", "outputPath", "catch")
_FAN_OUT = (*_WITH_RESULT, "inputPath", "branches", "maxConcurrency")
# For each form of state: the fields that it needs, and those that it may have.
_FIELDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "Task": (("function",), (*_WITH_RESULT, "inputPath", "timeout", "retry")),
    "Choice": (("choices",), ("default",)),
    "Parallel": (("branches",), _FAN_OUT),
    "Map": (("branches", "itemsPath"), _FAN_OUT),
    "Wait": (("duration",), _ONWARD),
    "Wait with a signal": (("signal",), (*_WITH_RESULT, "timeout")),
    "Succeed": ((), ()),
    "Fail": ((), ()),
}


class StepRetry(Model):
    max_attempts: Annotated[int, Field(strict=True, ge=1, le=MOST_ATTEMPTS)] | None = None
    backoff_base: DurationOrZero | None = None
    backoff_cap: DurationOrZero | None = None
    jitter: StrictBool | None = None

    def longest_pause(self, failures: int) -> float:
        """Before the next attempt. When only one end is set, the other's default gives way."""
        base = parse_duration(self.backoff_base or "1s")
        cap = parse_duration(self.backoff_cap) if self.backoff_cap else max(60.0, base)
        return min(cap, base * 2.0 ** (failures - 1), LONGEST_WAIT)

    @model_validator(mode="after")
    def _check(self) -> Self:
        base, cap = self.backoff_base, self.backoff_cap
        if base and cap and parse_duration(cap) < parse_duration(base):
            raise InvalidField("backoffCap", f"must be at least backoffBase, {base}")
        return self


class Catcher(Model):
    error_type: Annotated[str, Field(min_length=1, max_length=256)]
    next: StateName
    result_path: WritePath = ""


class BranchState(Model):
    """All that a state can be, but for a fan-out."""

    type: StateType
    function: NamedRef | None = None
    timeout: Span | None = None
    retry: StepRetry | None = None
    choices: tuple[Rule, ...] = ()
    default: OptionalStateName = ""
    duration: Span | None = None
    signal: SignalName = ""
    input_path: ReadPath = ""
    result_path: WritePath = ""
    output_path: ReadPath = ""
    catch: tuple[Catcher, ...] = ()
    next: OptionalStateName = ""
    end: StrictBool | None = None

    @property
    def ends(self) -> bool:
        return bool(self.end) or self.type in ("Succeed", "Fail")

    @property
    def transitions(self) -> dict[str, str]:
        """The states that may follow, by the field that names each."""
        named = {"next": self.next}
        named |= {f"choices.{i}.next": rule.next for i, rule in enumerate(self.choices)}
        named |= {"default": self.default}
        named |= {f"catch.{i}.next": catcher.next for i, catcher in enumerate(self.catch)}
        return {field: name for field, name in named.items() if name}

    @model_validator(mode="after")
    def _check(self) -> Self:
        fields = type(self).model_fields
        if self.type in ("Parallel", "Map") and "branches" not in fields:
            raise InvalidField("type", f"a branch cannot hold a {self.type}; move it to the top")
        form = "Wait with a signal" if self.type == "Wait" and self.signal else self.type
        needed, allowed = _FIELDS[form]
        given = [field.alias or name for name, field in fields.items() if getattr(self, name)]
        for key in given:
            if key not in ("type", *needed, *allowed):
                raise InvalidField(key, f"does not apply to a {form}; remove it")
        for key in needed:
            if key not in given:
                other = ", or else signal" if form == "Wait" else ""
                raise InvalidField(key, f"is required in a {form}{other}")
        if "next" in allowed and bool(self.next) == bool(self.end):
            raise InvalidField("next", "give exactly one of next and `end: true`")
        caught: list[str] = []
        for index, catcher in enumerate(self.catch):
            if catcher.error_type in caught:
                raise InvalidField(f"catch.{index}.errorType", "is caught above already; remove it")
            caught.append(catcher.error_type)
        return self


class Branch(Model):
    start_at: StateName
    states: dict[StateName, BranchState]

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_graph(self.start_at, self.states, MOST_BRANCH_STATES)
        return self


class State(BranchState):
    items_path: ReadPath = ""
    max_concurrency: Annotated[int, Field(strict=True, ge=0, le=MOST_CONCURRENCY)] | None = None
    branches: tuple[Branch, ...] = ()

    @model_validator(mode="after")
    def _check_branches(self) -> Self:
        if self.type == "Map" and len(self.branches) != 1:
            raise InvalidField("branches", "a Map has exactly one, which runs for each item")
        if len(self.branches) > MOST_BRANCHES:
            raise InvalidField("branches", f"holds at most {MOST_BRANCHES}; a Map runs more")
        return self


def every_state(states: Mapping[str, State]) -> Iterator[tuple[str, BranchState]]:
    """With those in branches, each under its path from `states`."""
    for name, state in states.items():
        yield name, state
        for index, branch in enumerate(state.branches):
            for inner_name, inner in branch.states.items():
                yield f"{name}.branches[{index}].states.{inner_name}", inner


def check_graph(start_at: str, states: Mapping[str, BranchState], most: int) -> None:
    if not 1 <= len(states) <= most:
        raise InvalidField("states", f"must hold between 1 and {most} states")
    named = {"startAt": start_at}
    for name, state in states.items():
        named |= {f"states.{name}.{field}": to for field, to in state.transitions.items()}
    for field, target in named.items():
        if target not in states:
            known = ", ".join(list(states)[:MOST_BRANCH_STATES])
            raise InvalidField(field, f"there is no state {target!r} here; the states are {known}")
    reached = [start_at]
    for name in reached:
        reached += {*states[name].transitions.values()}.difference(reached)
    for name in states:
        if name not in reached:
            raise InvalidField(f"states.{name}", "nothing leads to it; connect it or remove it")
    if not any(state.ends for state in states.values()):
        raise InvalidField("states", "none ends; give one `end: true`, or add a Succeed")
