"""Finds runs that cannot go on until someone acts."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.errors import NotFound
from fissile.model.plans import Plan, Revision, revision_key
from fissile.model.record import Record
from fissile.model.run_state import Run
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.runs import Runs

# Seconds by which work must be late.
LATE = 30.0
# Of the oldest and of the newest runs, this many journals are read.
MOST_READ = 100


class StuckRun(Record):
    namespace: str
    name: str
    workflow: str
    problem: str
    fix: str


class StuckRuns(Record):
    items: list[StuckRun]
    running: int
    # Less than `running` if there were too many to read them all.
    examined: int


async def find_stuck(
    bus: Bus, runs: Runs, plans: Mapping[str, Plan], namespace: str, only: str = ""
) -> StuckRuns:
    """An empty namespace is all of them. `only` names the one run to look at."""
    namespace, now = namespace or "*", time.time()
    running = await runs.index.count(namespace, phase="Running")
    chosen = {(namespace, only)} if only else await _oldest_and_newest(runs, namespace)
    stuck: dict[tuple[str, str], tuple[str, str]] = {}
    workflows: dict[tuple[str, str], str] = {}
    reading = asyncio.Semaphore(8)

    async def examine(space: str, name: str) -> None:
        async with reading:
            with suppress(NotFound):
                run = await runs.read(space, name)
                workflows[space, name] = run.started.workflow
                if found := why_stuck(space, run, plans, now):
                    stuck.setdefault((space, name), found)

    selector = {"seq": 1, "next_by_subj": f"fissile.inbox.{namespace}.{only or '*'}"}
    command = await EnvelopeStore(bus).fetch(layout.INBOX, selector)
    if command and now - command.time > LATE:
        _, _, space, name = command.subject.split(".")
        stuck[space, name] = (
            f"its next step has been due for {now - command.time:.0f} s",
            "see `fissile status`, and the log of the component `workflows`",
        )
    await asyncio.gather(*(examine(*key) for key in chosen | stuck.keys()))
    items = [
        StuckRun(
            namespace=space,
            name=name,
            workflow=workflows.get((space, name), ""),
            problem=problem,
            fix=fix,
        )
        for (space, name), (problem, fix) in sorted(stuck.items())
    ]
    return StuckRuns(items=items, running=running, examined=len(chosen))


async def _oldest_and_newest(runs: Runs, namespace: str) -> set[tuple[str, str]]:
    newest, more = await runs.index.page(namespace, phase="Running", limit=MOST_READ)
    chosen = {(it.namespace, it.name) for it in newest}
    if more:
        async with aclosing(runs.index.scan(namespace, phase="Running")) as oldest:
            async for summary in oldest:
                chosen.add((summary.namespace, summary.name))
                if len(chosen) >= 2 * MOST_READ:
                    break
    return chosen


def why_stuck(
    namespace: str, run: Run, plans: Mapping[str, Plan], now: float
) -> tuple[str, str] | None:
    """The problem and its fix. A wait is no problem, however long, until its time has passed."""
    if run.end:
        return None
    if (late := now - min(run.timers, default=now)) > LATE:
        fix = "see `fissile status`, and the logs of the components `timer` and `workflows`"
        return f"its timer was due {late:.0f} s ago", fix
    calls = [it.scheduled for it in run.open.values() if it.scheduled.kind == "call"]
    awaited = {(it.target.partition(":")[0], "") for it in calls if now - it.time > LATE}
    if run.activation and now - run.activation[1].time > LATE:
        awaited.add((run.function, run.pin))
    for function, pin in sorted(awaited):
        revision = plans.get(revision_key(namespace, function, pin)) or plans.get(
            revision_key(namespace, function, run.pin)
        )
        fix = "mend the function, or end the run with `fissile workflow runs cancel --force`"
        if not isinstance(revision, Revision):
            return f"it waits for function {function!r}, which does not exist", fix
        if obstacle := revision.obstacle:
            return (
                f"it waits for function {function!r}, which cannot start: {obstacle.message}",
                fix,
            )
    return None
