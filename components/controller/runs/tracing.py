"""A run's steps as spans."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fissile.components.controller.runs.history import RunStep, StepAttempt, steps_of
from fissile.model.runs import Entry, RunRedriven, RunStarted
from fissile.storage.runs.recorder import span_of
from fissile.storage.telemetry.context import Span


class StepSpan(NamedTuple):
    span: Span
    step: RunStep
    attempt: StepAttempt


def step_spans(namespace: str, entries: Sequence[Entry], redrives: int) -> Iterator[StepSpan]:
    """One for each attempt from that redrive, or from the start, up to the end that followed."""
    started = entries[0]
    assert isinstance(started, RunStarted)
    restarts = [it.time for it in entries if isinstance(it, RunRedriven)]
    since, until = [0, *restarts, float("inf"), float("inf")][redrives : redrives + 2]
    for step in steps_of(namespace, entries):
        for attempt in step.attempts:
            if since <= attempt.started < until:
                # The engine makes one entry for all of a lane's attempts at a call.
                number = attempt.attempt if started.graph or step.kind == "run" else 1
                yield StepSpan(span_of(started, redrives, step.step, number), step, attempt)
