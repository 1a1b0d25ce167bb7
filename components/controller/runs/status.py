"""A run as a WorkflowRun. No I/O."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import orjson

from fissile.components.controller.runs.history import events_of
from fissile.components.controller.runs.replays import Replay
from fissile.model.graphs.interpreter import BACKOFF, Graph
from fissile.model.resources.base import Metadata
from fissile.model.resources.workflow_run import (
    LARGEST_INPUT,
    LARGEST_OUTPUT,
    Progress,
    RecentEvent,
    Wait,
    WorkflowRun,
    WorkflowRunSpec,
    WorkflowRunStatus,
    fits,
)
from fissile.model.run_state import Run
from fissile.model.runs import RunFailed, RunSucceeded, Summary
from fissile.storage.runs import summary_of

MOST_LISTED = 20
_LONGEST_CAUSE = 1024
_TOO_LARGE: Any = object()


def in_brief(summary: Summary) -> WorkflowRun:
    """What is known of it without its journal."""
    error = summary.error
    metadata = Metadata(
        name=summary.name,
        namespace=summary.namespace,
        uid=summary.id,
        creation_timestamp=_moment(summary.started),
    )
    status = WorkflowRunStatus(
        phase=summary.phase,
        started_at=_moment(summary.started),
        finished_at=_moment(summary.finished),
        error_type=error.type if error else "",
        cause=error.message[:_LONGEST_CAUSE] if error else "",
        run_id=summary.key,
        parent=summary.parent,
    )
    spec = WorkflowRunSpec(workflow_ref=summary.workflow)
    return WorkflowRun(metadata=metadata, spec=spec, status=status)


def in_full(replay: Replay) -> WorkflowRun:
    namespace, name, run = replay.namespace, replay.name, replay.existing()
    brief = in_brief(summary_of(namespace, name, run))
    recent = [
        RecentEvent(
            seq=event.seq,
            at=datetime.fromtimestamp(event.time, UTC),
            type=event.type,
            state=event.name,
            attempt=event.attempt,
            note=event.error.type if event.error else "",
        )
        # Some of the last entries are not shown.
        for event in deque(events_of(replay, after=run.length - 10 * MOST_LISTED), MOST_LISTED)
    ]
    more: dict[str, Any] = {"recent_events": tuple(recent), "redrives": run.redrives or None}
    untaken = (signal for signal, kept in run.signals.items() if kept)
    more["untaken_signals"] = tuple(islice(untaken, MOST_LISTED))
    if run.end:
        more["undone_steps"] = run.end.undone[:MOST_LISTED]
    else:
        names = dict.fromkeys(it.scheduled.name or step for step, it in run.open.items())
        more |= {
            "active_states": tuple(islice(names, MOST_LISTED)),
            "waiting_for": tuple(islice(waits_of(run), MOST_LISTED)),
            "deadline": _moment(run.deadline),
            "cancelling": True if run.cancel else None,
        }
    if isinstance(run.end, RunSucceeded):
        output = _inline(run.end.output, LARGEST_OUTPUT)
        path = f"/v2/runs/{name}/result?namespace={namespace}"
        more |= {"output_ref": path} if output is _TOO_LARGE else {"output": output}
    else:
        more["progress"] = tuple(islice(_progress(run), MOST_LISTED))
        more["failed_step"] = run.end.step if isinstance(run.end, RunFailed) else ""
    given = _inline(run.started.input, LARGEST_INPUT)
    spec = brief.spec.model_copy(update={} if given is _TOO_LARGE else {"input": given})
    return brief.model_copy(update={"spec": spec, "status": brief.status.model_copy(update=more)})


def waits_of(run: Run) -> Iterator[Wait]:
    if run.activation:
        yield Wait(kind="code", target=run.function, since=_moment(run.activation[1].time))
    for step, (due, failed) in run.pauses.items():
        yield Wait(
            step=step,
            kind="retry",
            attempt=failed.attempt + 1,
            since=_moment(failed.time),
            until=_moment(due),
            last_failure=f"{failed.error.type}: {failed.error.message}"[:_LONGEST_CAUSE],
        )
    for step, found in run.open.items():
        it = found.scheduled
        retries = bool(run.started.graph) and step.endswith(BACKOFF)
        if not found.map:
            yield Wait(
                step=step.removesuffix(BACKOFF) if retries else step,
                kind="retry" if retries else it.kind,
                target=it.target,
                attempt=it.attempt,
                since=_moment(it.time),
                until=_moment(found.deadline),
            )


def marks_of(run: Run) -> dict[str, str]:
    """How each state of its graph that it has come to stands."""
    graph = run.interpreter
    assert isinstance(graph, Graph)
    marks = {place: "succeeded" if it else "failed" for place, it in graph.outcomes.items()}
    if run.end is None:
        marks |= {graph.fan_out.owner.name: "running"} if graph.fan_out else {}
        marks |= {it.place: "running" if it.state.function else "waiting" for it in graph.active}
    return marks


def _progress(run: Run) -> Iterator[Progress]:
    for step, found in run.open.items():
        if it := found.map:
            yield Progress(step=step, done=it.done, running=it.running, total=len(it.items))
    if isinstance(run.interpreter, Graph) and (fan_out := run.interpreter.fan_out):
        running = 0 if run.end else len(fan_out.running)
        done, total = len(fan_out.outputs), len(fan_out.inputs)
        yield Progress(step=fan_out.owner.step, done=done, running=running, total=total)


def _inline(text: str, size: int) -> Any:
    try:
        value = orjson.loads(text) if len(text) <= 2 * size else _TOO_LARGE
    except orjson.JSONDecodeError:
        return _TOO_LARGE
    return value if fits(value, size) else _TOO_LARGE


def _moment(when: float | None) -> datetime | None:
    return None if when is None else datetime.fromtimestamp(when, UTC)
