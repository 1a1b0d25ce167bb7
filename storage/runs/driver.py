"""Takes a run as far as it can go: appends what the pure engine decides, and does that work.

Whoever calls this holds a stored message, a command or an activation, which is acknowledged only
afterwards. So if it dies between an append and its effects, another is asked to `recover`.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from fissile.bus.bus import Bus
from fissile.model.errors import Conflict, Full, Unavailable
from fissile.model.plans import Plan
from fissile.model.run_state import Run, over_limit, stamped
from fissile.model.runs import LARGEST_JOURNAL, Alarm, Command, Entry, RunSucceeded, Start
from fissile.service.backoff import Backoff
from fissile.storage.runs.effects import Effects
from fissile.storage.runs.journal import Journal
from fissile.storage.runs.recorder import RunRecorder
from fissile.storage.runs.runs import Runs
from fissile.storage.telemetry.reporter import Reporter

# Entries in one message, give or take one decision.
_LARGEST_BATCH = 2000
# A journal with fewer entries is cheap to read again.
_SHORT = 200
# Seconds, within the SDK's own timeout for a request.
_PATIENCE = 45


class Driver:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan], reporter: Reporter) -> None:
        self.runs = Runs(bus, plans)
        self.recorder = RunRecorder(reporter)
        self.effects = Effects(bus, self.runs, self.recorder)

    async def handle(self, journal: Journal, commands: Sequence[Command]) -> bool:
        """Returns whether each command made an entry. The journal may be behind, or unread."""
        run = journal.run
        # A graph is mostly where we left it, and a new run's name is mostly free.
        current = not (run.started.graph if run else isinstance(commands[0], Start))
        if current:
            await journal.read()
        while True:
            # A timer may come from a machine whose clock is ahead.
            now = max([time.time(), *(it.due for it in commands if isinstance(it, Alarm))])
            entries = _accepted(journal, commands, now)
            complete = len(entries) >= len(commands)
            try:
                if complete or current:
                    await self.advance(journal, entries, now)
                    if not complete:
                        await self._report_again(journal, commands)
                    return complete
            except Conflict:
                journal.contended = True
            await journal.read()
            current = True

    async def _report_again(self, journal: Journal, commands: Sequence[Command]) -> None:
        """A parent that is redriven may ask for a child that has succeeded meanwhile."""
        for command in commands:
            parent = command.started.parent if isinstance(command, Start) else None
            if parent and journal.run and isinstance(end := journal.run.end, RunSucceeded):
                await self.effects.report(journal, parent, end)

    async def advance(
        self, journal: Journal, entries: list[Entry], now: float, by_code: bool = False
    ) -> None:
        """Appends the entries and all that follows. On Conflict, some may have been appended."""
        while entries := entries or _decided(journal, now):
            run = journal.run
            code_may_wait = not by_code and run is not None and run.activation is not None
            if by_code:
                await _store_patiently(journal, entries)
                work = journal.apply(entries)
            elif run and run.length > _SHORT and (journal.contended or run.function):
                await journal.store(entries)
                work = journal.apply(entries)
            else:
                # One write in place of several. If it is refused, the journal is read anew.
                try:
                    work = journal.apply(entries)
                    while len(work) < _LARGEST_BATCH and (more := _decided(journal, now)):
                        work += journal.apply(more)
                    await journal.store([entry for _, entry in work])
                except BaseException:
                    journal.forget()
                    raise
            self.recorder.stored(journal, work)
            if code_may_wait or journal.existing().end:
                self.runs.news.tell(journal)
            await self.effects.carry_out(journal, work)
            entries = []

    async def recover(self, journal: Journal, by_code: bool = False) -> None:
        """For when a writer may have died between an append and its effects."""
        if journal.run is None:
            return
        own = journal.run.activation if by_code else None
        await self.effects.carry_out(journal, [it for it in journal.run.owed() if it != own])
        while True:
            # If the run has ended meanwhile, we may just have listed it as running.
            if await journal.read() and journal.run and journal.run.end:
                await self.runs.index.update(journal)
            with suppress(Conflict):
                await self.advance(journal, [], time.time(), by_code)
                return


async def _store_patiently(journal: Journal, entries: list[Entry]) -> None:
    """A step's result is only in memory, and to give it up means to run the step again."""
    deadline, backoff = time.monotonic() + _PATIENCE, Backoff(0.02, 1)
    while True:
        try:
            return await journal.store(entries)
        except (Full, Unavailable):
            if time.monotonic() > deadline:
                raise
        await backoff.sleep()


def _accepted(journal: Journal, commands: Sequence[Command], now: float) -> list[Entry]:
    if journal.run:
        return journal.run.accept(commands, now)
    for command in commands:
        if isinstance(command, Start):
            return [command.started, *Run.begin(command.started).accept(commands, now)]
    return []


def _decided(journal: Journal, now: float) -> list[Entry]:
    if journal.run is None or journal.run.end:
        return []
    if journal.size > LARGEST_JOURNAL:
        return stamped([over_limit(f"{LARGEST_JOURNAL >> 20} MiB of history")], now)
    return journal.run.decide(now)
