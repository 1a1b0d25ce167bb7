"""What can be asked of runs from outside: to start, signal, cancel, redrive, read and delete."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from fissile.bus.bus import Bus
from fissile.model.errors import Conflict, Full, Invalid, NotFound
from fissile.model.names import check_name
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure, Plan
from fissile.model.run_state import Interpreter, Run
from fissile.model.runs import (
    ENTRIES,
    Cancel,
    Command,
    End,
    Entry,
    Redrive,
    RunStarted,
    Signal,
    Start,
    Summary,
    check_label,
    json_text,
    phase_of,
    run_name,
)
from fissile.service.backoff import Backoff
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.runs.inbox import Handled, Inbox
from fissile.storage.runs.index import Index, summary_of
from fissile.storage.runs.journal import Journal, end_in
from fissile.storage.runs.news import News
from fissile.storage.runs.pins import Pins

# A signal may overtake the event that starts its run, so it waits this many seconds for it.
_START_GRACE = 3.0
_LOOK_EVERY = 2.0


class Started(NamedTuple):
    name: str
    # False if a run of that name was there already.
    created: bool


class Runs:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan] | None = None) -> None:
        self._bus = bus
        self._plans = {} if plans is None else plans
        self._envelopes = EnvelopeStore(bus)
        self.inbox = Inbox(bus, self._envelopes)
        self.index = Index(bus, self._envelopes)
        self.news = News(bus)
        self.pins = Pins(bus, self._plans)

    def journal(
        self,
        namespace: str,
        name: str,
        interpret: Callable[[RunStarted], Interpreter] | None = None,
    ) -> Journal:
        check_name(namespace, "namespace")
        check_name(name, "name of a run")
        return Journal(self._bus, self._envelopes, namespace, name, interpret)

    async def first_entry(self, namespace: str, workflow: str, input: str) -> RunStarted:  # noqa: A002
        """For a run of the workflow as it is now."""
        plan = await self.pins.workflow(namespace, check_name(workflow, "name of a workflow"))
        code = await self.pins.pin(plan.function) if plan.function else None
        return RunStarted(
            time=time.time(),
            workflow=workflow,
            id=os.urandom(16).hex(),
            input=input,
            graph=plan.graph,
            function=code.function if code else "",
            pin=code.pin if code else "",
            timeout=plan.timeout,
        )

    async def start(
        self,
        namespace: str,
        workflow: str,
        input: str | bytes = "null",  # noqa: A002
        *,
        key: str = "",
        name: str = "",
        run_id: str = "",
        cause: str = "",
        depth: int = 0,
        headers: Mapping[str, str] | None = None,
    ) -> Started:
        """`key` is the user's id for the run, from which its name follows unless that is given."""
        if isinstance(pressure := self._plans.get(DISK_PRESSURE_KEY), DiskPressure):
            raise Full(pressure.message)
        if key:
            check_label(key, "id of a run")
        first = await self.first_entry(namespace, workflow, json_text(input, "the input"))
        origin = {"key": key, "cause": cause, "depth": depth, "headers": dict(headers or {})}
        started = first.model_copy(update=origin | {"id": run_id or first.id})
        journal = self.journal(namespace, name or run_name(workflow, key or started.id))
        if handled := await self.inbox.ask(namespace, journal.name, Start(started=started)):
            return Started(journal.name, handled.id == started.id)
        # The command is stored, so the run will go on. Until then it must at least be found.
        try:
            await journal.store([started])
        except Conflict:
            await journal.read()
            return Started(journal.name, journal.existing().started.id == started.id)
        return Started(journal.name, created=True)

    async def signal(
        self,
        namespace: str,
        name: str,
        signal: str,
        data: str | bytes = "null",
        id: str = "",  # noqa: A002
    ) -> None:
        """A run takes the signal of one `id` once."""
        command = Signal(
            id=check_label(id, "id of a signal") if id else os.urandom(12).hex(),
            name=check_label(signal, "name of a signal"),
            data=json_text(data, "the signal's data"),
        )
        deadline, backoff = time.monotonic() + _START_GRACE, Backoff(0.01, 0.25)
        while True:
            try:
                return await self._tell(namespace, name, command, "takes no more signals")
            except NotFound:
                if time.monotonic() > deadline:
                    raise
            await backoff.sleep()

    async def cancel(self, namespace: str, name: str, force: bool = False) -> None:
        """With `force` it ends at once, and nothing is undone."""
        await self._tell(namespace, name, Cancel(force=force), "cannot be cancelled")

    async def redrive(self, namespace: str, name: str, latest: bool = False) -> None:
        """With `latest` it moves to the workflow's present code, also while it is running."""
        run = await self.read(namespace, name)
        code = None
        if latest:
            plan = await self.pins.workflow(namespace, run.started.workflow)
            if run.started.graph or plan.function is None:
                raise Invalid("only a workflow in code can move to its latest; start a new run")
            code = await self.pins.pin(plan.function)
        if run.phase not in ("Failed", "TimedOut") and not (code and run.end is None):
            raise Conflict(
                f"run {name!r} is {run.phase}; only one that failed or timed out can be redriven"
            )
        await self.inbox.ask(namespace, name, Redrive(after=run.redrives, code=code))

    async def read(self, namespace: str, name: str) -> Run:
        journal = self.journal(namespace, name)
        await journal.read()
        return journal.existing()

    async def history(self, namespace: str, name: str) -> list[Entry]:
        journal = self.journal(namespace, name)
        messages = await journal.read()
        journal.existing()
        return [entry for message in messages for entry in ENTRIES.validate_json(message.body)]

    async def wait(self, namespace: str, name: str, timeout: float) -> End | None:
        """The run's end, or None if it has none in time."""
        journal, deadline = self.journal(namespace, name), time.monotonic() + timeout
        async with self.news.listen(journal) as news:
            while True:
                exists, end = await journal.peek()
                if not exists:
                    journal.existing()
                left = deadline - time.monotonic()
                if end or left <= 0:
                    return end
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, _LOOK_EVERY)):
                        while (message := await news.get()).body:
                            if end := end_in(message):
                                return end

    async def delete(self, namespace: str, name: str) -> None:
        """A run that is still going is first ended, with nothing undone."""
        run = await self.read(namespace, name)
        if run.end is None:
            with suppress(Conflict):
                await self.cancel(namespace, name, force=True)
            run = await self.read(namespace, name)
        summary = summary_of(namespace, name, run)
        await self.journal(namespace, name).purge()
        for phase, pin in run.listings:
            await self.index.remove(summary.model_copy(update={"phase": phase, "pin": pin}))

    async def expire(self, summary: Summary) -> None:
        """`delete` for a run that has ended, without reading its journal."""
        journal = self.journal(summary.namespace, summary.name)
        _, end = await journal.peek()
        # Unless it has been redriven since.
        if end and end.time == summary.finished:
            await journal.purge()
        if end is None or end.time == summary.finished or phase_of(end) != summary.phase:
            await self.index.remove(summary)

    async def _tell(self, namespace: str, name: str, command: Command, refusal: str) -> None:
        journal = self.journal(namespace, name)
        handled = await self.inbox.ask(namespace, name, command)
        if handled is None:
            exists, end = await journal.peek()
            # The command may be what has just ended it.
            late = end is not None and not isinstance(command, Cancel)
            handled = Handled(id=name if exists else "", phase=phase_of(end if late else None))
        if not handled.id:
            journal.existing()
        if handled.phase != "Running":
            raise Conflict(f"run {name!r} has ended as {handled.phase}, and {refusal}")
