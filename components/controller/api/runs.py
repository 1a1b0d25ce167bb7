"""Runs of workflows, however they were started."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field, JsonValue

from fissile.components.controller.admission.changes import Deletion
from fissile.components.controller.api.endpoint import (
    Call,
    Endpoint,
    Query,
    Seconds,
    Shape,
    Switch,
    scoped,
)
from fissile.components.controller.runs.history import (
    RunEvent,
    RunStep,
    StepState,
    events_of,
    fan_out_of,
    steps_of,
)
from fissile.components.controller.runs.retries import with_retries
from fissile.components.controller.runs.status import in_brief, in_full, marks_of
from fissile.components.controller.runs.stuck import StuckRuns, find_stuck
from fissile.model.envelope import check_header
from fissile.model.errors import Conflict, NotFound
from fissile.model.graphs.interpreter import Graph
from fissile.model.resources.fields import OptionalName
from fissile.model.resources.workflow import WorkflowSpec
from fissile.model.resources.workflow_run import WorkflowRun
from fissile.model.runs import (
    LARGEST_VALUE,
    Phase,
    RunError,
    RunFailed,
    RunSucceeded,
    Summary,
    error_of,
    phase_of,
)
from fissile.storage.telemetry import context

LONGEST_WAIT = 300
_READ_TOGETHER = 8

Cursor = Annotated[int, Field(ge=0, lt=2**63)]


class Starting(Query):
    id: str = ""


class Listing(Query):
    workflow: OptionalName = ""
    phase: Phase | None = None
    # Which runs get the part of their status that takes reading the journal.
    detail: Literal["none", "running", "all"] = "none"
    limit: Annotated[int, Field(ge=1, le=1000)] = 50
    cursor: Cursor = 0


class Waiting(Query):
    wait: Annotated[Seconds, Field(le=LONGEST_WAIT)] = 0


class Paging(Query):
    # With inputs and outputs.
    io: Switch = False
    limit: Annotated[int, Field(ge=1, le=10_000)] = 1000
    cursor: Cursor = 0


class PagingSteps(Paging):
    state: StepState | None = None
    step: str = ""
    # The state of a graph, or the name that the code gave.
    name: str = ""
    # The items of this map in code, or the steps in the branches of this state.
    within: str = ""
    # Without the items of maps in code.
    folded: Switch = False

    def selects(self, step: RunStep, is_graph: bool) -> bool:
        return (
            self.state in (None, step.state)
            and self.step in ("", step.step)
            and self.name in ("", step.name)
            and not (self.folded and step.map)
            and (not self.within or self.within == (fan_out_of(step) if is_graph else step.map))
        )


class Examining(Query):
    # Only this one.
    run: OptionalName = ""


class Signalling(Query):
    signal: str = ""
    id: str = ""


class Cancelling(Query):
    force: Switch = False


class Redriving(Query):
    latest: Switch = False


class StartedRun(Shape):
    name: str
    # False if a run with that id was there already.
    created: bool


class RunPage(Shape):
    items: list[WorkflowRun]
    # For the next page. 0 after the last.
    cursor: int


@dataclass
class EventPage:
    items: list[RunEvent]
    cursor: int


@dataclass
class StepPage:
    items: list[RunStep]
    cursor: int
    total: int


@dataclass
class RunResult:
    phase: Phase
    output: Any
    error: RunError | None
    # The one that failed.
    step: str


class RunGraph(Shape):
    # As the run began with it. None for code.
    spec: WorkflowSpec | None
    # By a state's name; in a branch, by `FAN-OUT/BRANCH'S INDEX/NAME`.
    states: dict[str, Literal["running", "waiting", "succeeded", "failed"]]


async def _value(call: Call, what: str) -> bytes:
    return (await call.read(LARGEST_VALUE, what)).removeprefix(b"\xef\xbb\xbf") or b"null"


async def start(call: Call, query: Starting) -> StartedRun:
    services, given = call.services, call.request.headers
    headers = {name: given[name] for name in context.HEADERS if name in given}
    for header in headers.items():
        check_header(*header)
    value = await _value(call, "a run's input")
    await services.plans.sync()
    started = await services.runs.start(query.home, call.name, value, key=query.id, headers=headers)
    if not services.bus.members.live("workflows"):
        call.warnings.append("the run is stored, and begins when the component `workflows` runs")
    return StartedRun(name=started.name, created=started.created)


async def index(call: Call, query: Listing) -> object:
    summaries, cursor = await call.services.runs.index.page(
        query.namespace or "*", query.workflow or "*", query.phase or "*", query.limit, query.cursor
    )
    reading = asyncio.Semaphore(_READ_TOGETHER)

    async def show(summary: Summary) -> object:
        if query.detail in ("all", summary.phase.lower()):
            async with reading:
                with suppress(NotFound):
                    replay = await call.services.replays.read(summary.namespace, summary.name)
                    return in_full(replay).to_json()
        return in_brief(summary).to_json()

    return {"items": await asyncio.gather(*map(show, summaries)), "cursor": cursor}


async def read(call: Call, query: Query) -> object:
    replay = await call.services.replays.read(query.home, call.name)
    return (await with_retries(call.services.bus, replay)).to_json()


async def result(call: Call, query: Waiting) -> RunResult:
    end = await call.services.runs.wait(query.home, call.name, query.wait)
    output = orjson.Fragment(end.output) if isinstance(end, RunSucceeded) else None
    step = end.step if isinstance(end, RunFailed) else ""
    return RunResult(phase_of(end), output, error_of(end), step)


async def history(call: Call, query: Paging) -> EventPage:
    replay = await call.services.replays.read(query.home, call.name)
    events = events_of(replay, query.io, query.cursor)
    items = list(islice(events, query.limit))
    return EventPage(items, items[-1].seq if next(events, None) else 0)


async def steps(call: Call, query: PagingSteps) -> StepPage:
    replay = await call.services.replays.read(query.home, call.name)
    entries, is_graph = replay.entries.copy(), bool(replay.existing().started.graph)

    def selected() -> list[RunStep]:
        return [it for it in steps_of(query.home, entries, query.io) if query.selects(it, is_graph)]

    # A long run would hold up everything else in this process.
    found = await asyncio.to_thread(selected)
    end = query.cursor + query.limit
    return StepPage(found[query.cursor : end], end if end < len(found) else 0, len(found))


async def graph(call: Call, query: Query) -> object:
    run = (await call.services.replays.read(query.home, call.name)).existing()
    if not run.started.graph:
        return {"spec": None, "states": {}}
    spec = WorkflowSpec.model_validate_json(run.started.graph)
    return {"spec": spec.to_json(), "states": marks_of(run)}


async def signal(call: Call, query: Signalling) -> None:
    value = await _value(call, "a signal's data")
    await call.services.runs.signal(query.home, call.name, query.signal, value, query.id)


async def cancel(call: Call, query: Cancelling) -> None:
    await call.services.runs.cancel(query.home, call.name, query.force)


async def redrive(call: Call, query: Redriving) -> None:
    run = (await call.services.replays.read(query.home, call.name)).existing()
    if isinstance(run.interpreter, Graph) and run.end and not run.interpreter.can_redrive:
        raise Conflict(
            f"run {call.name!r} has no failed step to try again: its graph decided that it fails, "
            "and would do so again; start a new run"
        )
    await call.services.plans.sync()
    await call.services.runs.redrive(query.home, call.name, query.latest)


async def delete(call: Call, query: Query) -> None:
    services = call.services
    await services.store.sync()
    if services.store.catalog.get(WorkflowRun, query.home, call.name):
        verdict = await services.applier.apply([], [Deletion(WorkflowRun, query.home, call.name)])
        call.warnings += verdict.warnings
    else:
        await services.runs.delete(query.home, call.name)


async def stuck(call: Call, query: Examining) -> StuckRuns:
    services = call.services
    await services.plans.sync()
    plans = services.plans.cache.items
    namespace = query.home if query.run else query.namespace
    return await find_stuck(services.bus, services.runs, plans, namespace, query.run)


_ONE = "/v2/runs/{name}"

ENDPOINTS = scoped(
    "namespace",
    Endpoint(
        "POST", "/v2/workflows/{name}/runs", "Start a run", start, Starting, JsonValue, StartedRun
    ),
    Endpoint("GET", "/v2/runs", "List runs, the latest first", index, Listing, answer=RunPage),
    Endpoint("GET", _ONE, "Read where a run stands", read, answer=WorkflowRun),
    Endpoint("GET", f"{_ONE}/result", "Wait for a run's end", result, Waiting, answer=RunResult),
    Endpoint("GET", f"{_ONE}/history", "List a run's events", history, Paging, answer=EventPage),
    Endpoint("GET", f"{_ONE}/steps", "List a run's steps", steps, PagingSteps, answer=StepPage),
    Endpoint("GET", f"{_ONE}/graph", "Read a run's graph", graph, answer=RunGraph),
    Endpoint("POST", f"{_ONE}/signal", "Send a run a signal", signal, Signalling, JsonValue),
    Endpoint("POST", f"{_ONE}/cancel", "Cancel a run", cancel, Cancelling),
    Endpoint("POST", f"{_ONE}/redrive", "Go on with a failed run", redrive, Redriving),
    Endpoint("DELETE", _ONE, "Delete a run and its history", delete),
    Endpoint(
        "GET", "/v2/stuckruns", "Find runs that cannot go on", stuck, Examining, answer=StuckRuns
    ),
)
