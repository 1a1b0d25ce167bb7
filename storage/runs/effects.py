"""Does the work that entries ask for. All of it may be done twice."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.envelope import Envelope, users_headers
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.model.names import token
from fissile.model.plans import Lane, Target
from fissile.model.run_state import Run, Work
from fissile.model.runs import (
    PERMANENT_ERROR,
    Activated,
    Alarm,
    Cancel,
    CancelRequested,
    CodeChanged,
    End,
    Outcome,
    RunError,
    RunRedriven,
    RunStarted,
    RunSucceeded,
    Start,
    StepScheduled,
    Ticket,
    TimerSet,
    error_of,
    run_name,
)
from fissile.model.targets import labelled
from fissile.storage.lanes.calls import Calls, async_lane, new_call_id
from fissile.storage.runs.inbox import envelope_of, inbox_subject
from fissile.storage.runs.journal import Journal
from fissile.storage.runs.recorder import RunRecorder
from fissile.storage.runs.runs import Runs
from fissile.storage.schedule import Key, Schedule

_REQUEST = "POST / HTTP/1.1\r\nHost: fissile\r\nContent-Type: application/json\r\n"


class Effects:
    def __init__(self, bus: Bus, runs: Runs, recorder: RunRecorder) -> None:
        self._runs = runs
        self._recorder = recorder
        self._calls = Calls(bus)
        self._schedule = Schedule(bus)

    async def carry_out(self, journal: Journal, work: list[Work]) -> None:
        run = journal.existing()
        if run.end:
            await _all(self._finish(journal, run, run.end))
            return
        if any(isinstance(entry, RunStarted | RunRedriven | CodeChanged) for _, entry in work):
            # Before anything can end the run, or this summary could outlast the last one.
            await self._runs.index.update(journal)
        await _all(self._begin(journal, run, work))

    async def drop_timers(self, run: Run) -> None:
        await _all(self._schedule.cancel(_timer_key(run, due)) for due in run.timers)

    async def report(self, journal: Journal, parent: Ticket, end: End) -> None:
        data = end.output if isinstance(end, RunSucceeded) else "null"
        outcome = Outcome(ticket=parent, data=data, error=error_of(end), invocation=journal.name)
        await self._runs.inbox.report(outcome)

    def _begin(self, journal: Journal, run: Run, work: list[Work]) -> Iterator[Awaitable[object]]:
        for index, entry in work:
            match entry:
                case StepScheduled(concurrency=None) if run.is_open(entry.step, index):
                    if entry.kind == "call":
                        yield self._call(journal, run, index, entry)
                    elif entry.kind == "workflow":
                        yield self._start_child(journal, run, index, entry)
                case Activated():
                    yield self._activate(journal, run, index, entry)
                case TimerSet() if entry.due in run.timers:
                    yield self._set_timer(journal, run, entry.due)
                case CancelRequested():
                    yield from self._cancel_children(journal, run, only_marked=True)
                case RunStarted() if entry.generation:
                    yield journal.purge(before=journal.first)

    def _finish(self, journal: Journal, run: Run, end: End) -> Iterator[Awaitable[object]]:
        if parent := run.started.parent:
            yield self.report(journal, parent, end)
        yield self._runs.index.update(journal)
        yield from self._cancel_children(journal, run, only_marked=False)
        if run.timers:
            yield self.drop_timers(run)

    async def _call(self, journal: Journal, run: Run, index: int, step: StepScheduled) -> None:
        ticket = _ticket(journal, run, index, once=step.once).model_copy(update={"step": step.step})
        target = labelled(journal.namespace, step.target)
        if not await self._runs.pins.revision(target):
            # After an undeploy, the copy that was made for the run.
            target = Target(namespace=journal.namespace, name=step.target, version=run.pin)
            if not run.pin or ":" in step.target or not await self._runs.pins.revision(target):
                message = f"function {step.target!r} does not exist; see `fissile fn list`"
                await self._refuse(ticket, NotFound(message))
                return
        attempt = {"X-Fission-Workflow-Attempt": str(step.attempt)} if step.once else {}
        headers = attempt | step.headers
        await self._enqueue(target, ticket, run, headers, step.data, step)

    async def _activate(self, journal: Journal, run: Run, index: int, entry: Activated) -> None:
        ticket = _ticket(journal, run, index, once=True, activation=True)
        target = Target(namespace=journal.namespace, name=run.function, version=run.pin)
        await self._enqueue(target, ticket, run, {}, "{}", entry)

    async def _enqueue(
        self,
        target: Target,
        ticket: Ticket,
        run: Run,
        headers: dict[str, str],
        body: str,
        entry: StepScheduled | Activated,
    ) -> None:
        lane = async_lane(target.namespace, target.name, target.alias, target.version)
        if not await self._runs.pins.plan(lane.key, Lane):
            await self._calls.lanes.declare(lane)
        started = run.started
        inherited = self._recorder.headers(run, entry if isinstance(entry, StepScheduled) else None)
        fields = users_headers(inherited | headers) | {"X-Fission-Workflow-Run": ticket.run}
        head = _REQUEST + "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        await self._calls.enqueue(
            Envelope(
                body.encode(),
                request=head.encode().decode("latin-1"),
                invocation=new_call_id(lane, work_key(started.id, ticket.index)),
                cause=started.id,
                depth=started.depth + (not ticket.activation),
                due=entry.time + entry.delay if entry.delay else 0,
                ticket=ticket.model_dump_json(exclude_defaults=True),
            )
        )

    async def _start_child(
        self, journal: Journal, run: Run, index: int, step: StepScheduled
    ) -> None:
        ticket, origin = _ticket(journal, run, index), run.open[step.step].origin
        try:
            first = await self._runs.first_entry(journal.namespace, step.target, step.data)
        except (NotFound, Conflict, Invalid) as error:
            await self._refuse(ticket, error)
            return
        inherited = {
            # A repeat must find the run that the first try made.
            "id": token(run.started.id, str(index), size=16),
            "key": work_key(run.started.id, origin),
            "parent": ticket,
            "cause": run.started.id,
            "depth": run.started.depth + 1,
            "headers": self._recorder.headers(run, step),
        }
        start = Start(started=first.model_copy(update=inherited))
        await self._runs.inbox.send(
            journal.namespace, child_name(run.started.id, origin, step), start
        )

    def _cancel_children(
        self, journal: Journal, run: Run, only_marked: bool
    ) -> Iterator[Awaitable[object]]:
        for step in run.open.values():
            it = step.scheduled
            if it.kind == "workflow" and not step.map and (step.cancelled or not only_marked):
                name = child_name(run.started.id, step.origin, it)
                yield self._runs.inbox.send(journal.namespace, name, Cancel())

    async def _set_timer(self, journal: Journal, run: Run, due: float) -> None:
        alarm = envelope_of(Alarm(run_id=run.started.id, due=due))
        subject = inbox_subject(journal.namespace, journal.name)
        await self._schedule.put(_timer_key(run, due), due, layout.INBOX, subject, alarm, once=True)

    async def _refuse(self, ticket: Ticket, error: NotFound | Conflict | Invalid) -> None:
        refusal = RunError(type=PERMANENT_ERROR, message=str(error), status=error.status)
        await self._runs.inbox.report(Outcome(ticket=ticket, error=refusal))


def child_name(run_id: str, index: int, step: StepScheduled) -> str:
    return run_name(step.target, work_key(run_id, index))


def work_key(run_id: str, index: int) -> str:
    """Names the call or the child run that an entry asks for."""
    return f"{run_id}.{index}"


def _ticket(
    journal: Journal, run: Run, index: int, once: bool = False, activation: bool = False
) -> Ticket:
    return Ticket(
        namespace=journal.namespace,
        run=journal.name,
        run_id=run.started.id,
        index=index,
        once=once,
        activation=activation,
    )


def _timer_key(run: Run, due: float) -> Key:
    return Key("run", run.started.id, f"{run.redrives} {due!r}")


async def _all(work: Iterable[Awaitable[object]]) -> None:
    """Waits for all of them, even if one fails, so that none outlives its journal's turn."""
    pending = list(work)
    if len(pending) == 1:
        await pending[0]
    elif pending:
        for outcome in await asyncio.gather(*pending, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
