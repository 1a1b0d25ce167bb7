"""A run as its journal leaves it, and what follows from that. Pure: time is passed in.

Only `apply` changes a `Run`. `accept` and `decide` propose entries, which count once they are in
the journal and have been applied.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

import orjson

from fissile.model import runs
from fissile.model.children import Children
from fissile.model.runs import (
    Activated,
    ActivationFailed,
    Alarm,
    Cancel,
    CancelRequested,
    CodeChanged,
    Command,
    End,
    Entry,
    Outcome,
    ParentChanged,
    Redrive,
    RunCancelled,
    RunError,
    RunFailed,
    RunRedriven,
    RunStarted,
    RunSucceeded,
    RunTimedOut,
    Signal,
    SignalReceived,
    Start,
    StepFailed,
    StepScheduled,
    StepSucceeded,
    Suspended,
    TimerFired,
    TimerSet,
)

# Activations that fail in a row before the next step takes the blame, and before the run fails.
BLAME_AFTER = 3
GIVE_UP_AFTER = 6
_FIRST_PAUSE = 0.25

# An entry that asks for work, and its place in the journal.
Work = tuple[int, Entry]

_CANCELLED = RunError(type=runs.CANCELLED, message="the run is being cancelled")


class Interpreter(Protocol):
    """Decides for a graph what code decides in its instance."""

    def apply(self, entry: Entry) -> None:
        """Gets every entry after `RunStarted`, its own included."""

    def decide(self) -> Sequence[Entry]:
        """What the applied entries call for and do not hold yet. Asking again gives the same."""


@dataclass(slots=True)
class Map:
    items: list[str]
    # Items that have succeeded or were allowed to fail, and that are under way.
    done: int = 0
    running: int = 0
    # No item below this is still to be started.
    next: int = 0
    failure: StepFailed | None = None


@dataclass(slots=True)
class OpenStep:
    index: int
    scheduled: StepScheduled
    map: Map | None = None
    # The run was cancelled before the step was over.
    cancelled: bool = False
    # For a child run: the place in the journal that names it.
    origin: int = 0

    @property
    def deadline(self) -> float | None:
        """When a sleep ends, or anything else times out."""
        it = self.scheduled
        if it.kind == "sleep":
            return it.time + it.delay
        return None if it.timeout is None else it.time + it.delay + it.timeout


@dataclass(slots=True)
class Run:
    """Made from the first entry. Without an interpreter, a graph can be read but not advanced."""

    started: RunStarted
    interpreter: Interpreter | None = None
    # How many entries it has.
    length: int = 1
    end: End | None = None
    open: dict[str, OpenStep] = field(default_factory=dict)
    succeeded: set[str] = field(default_factory=set)
    # Steps in the code's own instance that wait for their next attempt: until when, and why.
    pauses: dict[str, tuple[float, StepFailed]] = field(default_factory=dict)
    # Those that no step has taken yet, by name.
    signals: dict[str, deque[SignalReceived]] = field(default_factory=dict)
    signal_ids: dict[str, None] = field(default_factory=dict)
    timers: set[float] = field(default_factory=set)
    activation: tuple[int, Activated] | None = None
    # The code has scheduled a step since it was last activated.
    scheduled_by_code: bool = False
    cancel: CancelRequested | None = None
    deadline: float | None = None
    redrives: int = 0
    function: str = ""
    pin: str = ""
    # Each phase and pin under which the run has been listed.
    listings: set[tuple[runs.Phase, str]] = field(default_factory=set)
    _by_index: dict[int, str] = field(default_factory=dict)
    # The open steps that end by a signal, a deadline or their items. Plain calls are not here.
    _watched: dict[str, OpenStep] = field(default_factory=dict)
    # Something has happened since the code last looked.
    _news: bool = True
    # The code has changed since it was last activated.
    _untried: bool = False
    _children: Children = field(default_factory=Children)
    _failures: list[RunError] = field(default_factory=list)
    # Code hears of a cancellation once, so that it can still clean up in steps.
    _cancel_heard: bool = False

    @classmethod
    def begin(
        cls, started: RunStarted, interpret: Callable[[RunStarted], Interpreter] | None = None
    ) -> "Run":
        run = cls(started, interpret(started) if interpret and started.graph else None)
        run.function, run.pin = started.function, started.pin
        run.signal_ids = dict.fromkeys(started.signal_ids)
        run.listings.add((run.phase, run.pin))
        if started.generation:
            run.listings.add((run.phase, started.previous_pin))
        run._restart_clock(started.time)
        return run

    @property
    def phase(self) -> runs.Phase:
        return runs.phase_of(self.end)

    def is_open(self, step: str, index: int) -> bool:
        return self._by_index.get(index) == step

    def apply(self, entry: Entry) -> None:
        index = self.length
        self.length += 1
        match entry:
            case StepSucceeded() | StepFailed():
                self._close(entry)
            case StepScheduled():
                self._open(index, entry)
            case Activated():
                self.activation, self.scheduled_by_code = (index, entry), False
                self.pauses = {step: it for step, it in self.pauses.items() if it[0] > entry.time}
                self._untried = False
            case Suspended():
                self.activation, self._news = None, entry.again or self._untried
                self._failures.clear()
            case ActivationFailed():
                self.activation, self._news = None, True
                self._failures.append(entry.error)
            case SignalReceived():
                self.signals.setdefault(entry.name, deque()).append(entry)
                self.signal_ids[entry.id] = None
            case TimerSet():
                self.timers.add(entry.due)
            case TimerFired():
                self.timers.discard(entry.due)
            case CancelRequested():
                self.cancel, self._news = entry, True
                for step in self.open.values():
                    step.cancelled = True
            case CodeChanged():
                self.function, self.pin = entry.function, entry.pin
                self.listings.add((self.phase, self.pin))
                # A replay shows now, and not at the next signal, whether the code fits.
                self._news = self._untried = True
            case ParentChanged():
                self.started = self.started.model_copy(update={"parent": entry.parent})
            case RunRedriven():
                self._reopen(entry)
            case RunSucceeded() | RunFailed() | RunCancelled() | RunTimedOut():
                self.end, self.activation = entry, None
                self.listings.add((self.phase, self.pin))
        if self.interpreter:
            self.interpreter.apply(entry)

    def accept(self, commands: Iterable[Command], now: float) -> list[Entry]:
        """The entries for these commands. A repeat has none, and nor has what comes too late."""
        entries: dict[object, Entry] = {}
        for command in commands:
            if isinstance(command, Start):
                entries |= {entry.type: entry for entry in self._resume(command.started)}
            elif self.end:
                if isinstance(command, Redrive) and self._may_redrive(command):
                    code = [command.code] if command.code else []
                    return stamped([RunRedriven(), *code], now)
            elif isinstance(command, Cancel) and command.force:
                return stamped([*entries.values(), RunCancelled()], now)
            elif found := self._entry_for(command, now):
                entries.setdefault(*found)
        return stamped(entries.values(), now)

    def decide(self, now: float) -> list[Entry]:
        """What comes next. Apply it and ask again, until there is nothing."""
        if self.end:
            return []
        entries = (
            self._stop(now)
            or (self._watched and self._settle(now))
            or (self.interpreter and self.interpreter.decide())
            or self._activate(now)
            or self._set_timer()
        )
        return stamped(entries, now) if entries else []

    def owed(self) -> list[Work]:
        """All work that may be undone if a writer died between an append and its effects."""
        if self.end:
            return [(self.length - 1, self.end)]
        work: list[Work] = [(0, self.started)]
        work += [(step.index, step.scheduled) for step in self.open.values()]
        work += [(0, TimerSet(due=due)) for due in self.timers]
        work += [(0, self.cancel)] if self.cancel else []
        return work + ([self.activation] if self.activation else [])

    def _open(self, index: int, entry: StepScheduled) -> None:
        step = OpenStep(index, entry, cancelled=self.cancel is not None and not self._cancel_heard)
        if entry.kind == "workflow" and not entry.concurrency:
            step.origin = self._children.scheduled(index, entry)
        if entry.concurrency:
            step.map = Map(orjson.loads(entry.data))
            # A redrive keeps the items that had succeeded.
            if self.redrives:
                items = (item_step(entry.step, i) for i in range(len(step.map.items)))
                step.map.done = sum(item in self.succeeded for item in items)
        if parent := self._map_of(entry):
            parent.running += 1
            parent.next = item_index(entry.step) + 1
        else:
            self.scheduled_by_code = True
            self._failures.clear()
        self.open[entry.step] = step
        self._by_index[index] = entry.step
        if step.map or entry.kind == "signal" or step.deadline is not None:
            self._watched[entry.step] = step

    def _close(self, entry: StepSucceeded | StepFailed) -> None:
        failed = entry if isinstance(entry, StepFailed) else None
        if failed is None:
            self.succeeded.add(entry.step)
            self._children.succeeded(entry.step)
        step = self.open.pop(entry.step, None)
        parent = step and self._map_of(step.scheduled)
        if failed and failed.error.type == runs.CANCELLED and self.cancel and not parent:
            self._cancel_heard = True
        if step is None:
            self._failures.clear()
            self.pauses.pop(entry.step, None)
            if failed and failed.pause is not None:
                self.pauses[entry.step] = (entry.time + failed.pause, failed)
            return
        del self._by_index[step.index]
        self._watched.pop(entry.step, None)
        if parent:
            parent.running -= 1
            whole = self.open[step.scheduled.map]
            if whole.scheduled.keep_going and not whole.cancelled:
                failed = None
            parent.done += not failed
            parent.failure = parent.failure or failed
            return
        self._news = True
        if step.scheduled.kind == "signal" and not failed:
            self.signals[step.scheduled.target].popleft()

    def _map_of(self, entry: StepScheduled) -> Map | None:
        parent = self.open.get(entry.map) if entry.map else None
        return parent.map if parent else None

    def _reopen(self, entry: RunRedriven) -> None:
        self.succeeded.difference_update(self.end.redo if self.end else ())
        for forgotten in (self.open, self._by_index, self._watched, self.pauses, self.timers):
            forgotten.clear()
        self._failures.clear()
        self._children.redriven()
        # A run that failed while it was being cancelled goes on with that, and not with its work.
        if not (self.cancel and not self.cancel.timed_out and isinstance(self.end, RunFailed)):
            self.cancel, self._cancel_heard = None, False
        self.end, self._news = None, True
        self.redrives += 1
        self._restart_clock(entry.time)

    def _restart_clock(self, now: float) -> None:
        timeout = self.started.timeout
        self.deadline = None if timeout is None else now + timeout

    def _may_redrive(self, command: Redrive) -> bool:
        return command.after == self.redrives and self.phase in ("Failed", "TimedOut")

    def _resume(self, asked: RunStarted) -> list[Entry]:
        """For a child whose parent has been redriven. It moves to the latest code if it failed."""
        old, new = self.started.parent, asked.parent
        if not (old and new and new.index > old.index) or isinstance(self.end, RunSucceeded):
            return []
        if self.end is None:
            return [ParentChanged(parent=new)]
        is_changed = self.function and asked.function and asked.pin != self.pin
        code = [CodeChanged(function=asked.function, pin=asked.pin)] if is_changed else []
        return [RunRedriven(), ParentChanged(parent=new), *code]

    def _entry_for(self, command: Command, now: float) -> tuple[object, Entry] | None:
        """With what makes it the same as another command's."""
        match command:
            case Outcome() if command.ticket.run_id == self.started.id:
                entry = self._outcome(command, now)
                return (command.ticket.index, entry) if entry else None
            case Signal() if command.id not in self.signal_ids:
                signal = SignalReceived(id=command.id, name=command.name, data=command.data)
                return (Signal, command.id), signal
            case Alarm() if command.run_id == self.started.id and command.due in self.timers:
                return (Alarm, command.due), TimerFired(due=command.due)
            case Cancel() if self.cancel is None:
                return Cancel, CancelRequested()
            case Redrive(code=CodeChanged() as code) if code.pin != self.pin:
                return (Redrive, code) if command.after == self.redrives else None
        return None

    def _outcome(self, outcome: Outcome, now: float) -> Entry | None:
        index, invocation = outcome.ticket.index, outcome.invocation
        if outcome.error and self.activation and self.activation[0] == index:
            return ActivationFailed(error=outcome.error, invocation=invocation)
        if index not in self._by_index:
            return None
        it = self.open[self._by_index[index]].scheduled
        attempt = it.attempt if it.once else outcome.attempts
        facts: dict[str, Any] = {"step": it.step, "name": it.name, "attempt": attempt}
        facts |= {"invocation": invocation, "took": round(max(now - it.time, 0), 6)}
        if outcome.error:
            return StepFailed(error=outcome.error, **facts)
        return StepSucceeded(data=outcome.data, **facts)

    def _stop(self, now: float) -> list[Entry]:
        if self.cancel is None and self.deadline is not None and self.deadline <= now:
            return [CancelRequested(timed_out=True)]
        if self.cancel and self.started.graph:
            return [RunTimedOut() if self.cancel.timed_out else RunCancelled()]
        if len(self._failures) >= GIVE_UP_AFTER:
            message = f"the workflow's function keeps failing: {self._failures[-1].message}"
            error = self._failures[-1].model_copy(
                update={"type": runs.CODE_FAILED, "message": message}
            )
            return [RunFailed(error=error)]
        if len(self.succeeded) > runs.MOST_STEPS:
            return [over_limit(f"{runs.MOST_STEPS:,} steps")]
        return []

    def _settle(self, now: float) -> list[Entry]:
        entries: list[Entry] = []
        taken: Counter[str] = Counter()
        for step in self._watched.values():
            it, deadline = step.scheduled, step.deadline
            due = deadline is not None and deadline <= now
            if step.map:
                entries += self._advance_map(step, step.map)
            elif it.kind == "signal" and taken[it.target] < len(self.signals.get(it.target, ())):
                data = self.signals[it.target][taken[it.target]].data
                taken[it.target] += 1
                entries.append(StepSucceeded(step=it.step, name=it.name, data=data))
            elif step.cancelled and it.kind in ("sleep", "signal"):
                entries.append(StepFailed(step=it.step, name=it.name, error=_CANCELLED))
            elif due and it.kind == "sleep":
                entries.append(StepSucceeded(step=it.step, name=it.name))
            elif due:
                what = f"no signal {it.target!r}" if it.kind == "signal" else "no answer"
                error = RunError(type=runs.TIMEOUT, message=f"{what} within {it.timeout:g} s")
                failed = StepFailed(step=it.step, name=it.name, error=error, attempt=it.attempt)
                entries.append(failed.model_copy(update={"took": it.timeout}))
        return entries

    def _advance_map(self, step: OpenStep, state: Map) -> Iterator[Entry]:
        """After a failure no item starts, and the map ends when those under way have."""
        it = step.scheduled
        if state.done == len(state.items):
            yield StepSucceeded(step=it.step, name=it.name, data=str(state.done))
        elif not (state.failure or step.cancelled):
            unstarted = (
                index
                for index in range(state.next, len(state.items))
                if item_step(it.step, index) not in self.succeeded
            )
            for index in islice(unstarted, (it.concurrency or 1) - state.running):
                yield StepScheduled(
                    step=item_step(it.step, index),
                    name=it.name,
                    kind=it.kind,
                    target=it.target,
                    data=state.items[index],
                    map=it.step,
                )
        elif not state.running:
            error = _CANCELLED
            if state.failure and not step.cancelled:
                error = state.failure.error
                message = f"item {item_index(state.failure.step)}: {error.message}"
                error = error.model_copy(update={"message": message})
            yield StepFailed(step=it.step, name=it.name, error=error)

    def _activate(self, now: float) -> list[Entry]:
        if not self.function or self.activation:
            return []
        if not (self._news or self.open or self.pauses):
            message = "the workflow's function left the run with nothing to wait for; see its log"
            return [RunFailed(error=RunError(type=runs.CODE_FAILED, message=message))]
        if not self._news and all(due > now for due, _ in self.pauses.values()):
            return []
        failures = len(self._failures)
        delay = _FIRST_PAUSE * 2 ** (failures - 1) if failures else 0
        blame = self._failures[-1] if failures >= BLAME_AFTER else None
        return [Activated(delay=delay, blame=blame)]

    def _set_timer(self) -> list[Entry]:
        deadlines = [step.deadline for step in self._watched.values()]
        deadlines += () if self.activation else (due for due, _ in self.pauses.values())
        deadlines += () if self.cancel else (self.deadline,)
        due = min(filter(None, deadlines), default=None)
        if due is None or any(timer <= due for timer in self.timers):
            return []
        return [TimerSet(due=due)]


def item_step(step: str, index: int) -> str:
    return f"{step}[{index}]"


def item_index(step: str) -> int:
    return int(step[step.rindex("[") + 1 : -1])


def over_limit(limit: str) -> RunFailed:
    message = f"a run holds at most {limit}; split it into child runs, or continue as new"
    return RunFailed(error=RunError(type=runs.LIMIT_EXCEEDED, message=message))


def stamped(entries: Iterable[Entry], now: float) -> list[Entry]:
    return [entry.model_copy(update={"time": now}) for entry in entries]
