"""Counts what enters journals, and leaves a record of each run by which a trace finds it."""

from collections.abc import Iterable

from fissile.model.run_state import Run, Work
from fissile.model.runs import (
    End,
    RunStarted,
    StepFailed,
    StepScheduled,
    StepSucceeded,
    error_of,
    phase_of,
)
from fissile.storage.runs.journal import Journal
from fissile.storage.telemetry import context
from fissile.storage.telemetry.counts import CounterKey, StepSeries
from fissile.storage.telemetry.records import LONGEST_TEXT, RUN
from fissile.storage.telemetry.reporter import Reporter

_RECORDED = {"RunStarted", "RunSucceeded", "RunFailed", "RunCancelled", "RunTimedOut"}


class RunRecorder:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        # Spans are exported, so each run gets one.
        self.tracing = False

    def headers(self, run: Run, step: StepScheduled | None = None) -> dict[str, str]:
        """Those that go with a call or a child run, which continue the run's trace."""
        if not self.tracing:
            return run.started.headers
        name, attempt = (step.step, step.attempt) if step else ("", 0)
        span = span_of(run.started, run.redrives, name, attempt)
        return context.headers_with(span, run.started.headers)

    def stored(self, journal: Journal, work: Iterable[Work]) -> None:
        run, namespace = journal.existing(), journal.namespace
        workflow = run.started.workflow
        for _, entry in work:
            if entry.type in _RECORDED:
                self._record(journal, run, entry if isinstance(entry, End) else None)
            elif isinstance(entry, StepSucceeded | StepFailed) and entry.took is not None:
                # Code may make up any number of names.
                state = entry.name if run.started.graph else ""
                outcome = "succeeded" if isinstance(entry, StepSucceeded) else "failed"
                series = StepSeries(namespace, workflow, state, outcome)
                self._reporter.report.steps[series].observe(entry.took)
                self._reporter.wake()

    def _record(self, journal: Journal, run: Run, end: End | None) -> None:
        record = record_of(journal.namespace, journal.name, run, end)
        if end:
            key = CounterKey("run", journal.namespace, run.started.workflow, phase_of(end))
            self._reporter.count(key)
        inherited = context.in_headers(run.started.headers)
        own = span_of(run.started, run.redrives) if self.tracing else None
        record |= context.facts(own, inherited) | ({} if end else {"sampled": False})
        self._reporter.record(record, failed=error_of(end) is not None)


def record_of(namespace: str, name: str, run: Run, end: End | None) -> dict[str, object]:
    """The fields of an `Invocation`."""
    started, error = run.started, error_of(end)
    return {
        "id": started.id,
        "namespace": namespace,
        "function": started.workflow,
        "kind": RUN,
        "event_id": name,
        "request_id": started.key,
        "cause": started.cause,
        "redrives": run.redrives,
        "time": started.time,
        "duration": end.time - started.time if end else 0,
        "status": 500 if error else 200,
        "reason": error.type if error else "",
        "message": error.message[:LONGEST_TEXT] if error else "",
    }


def span_of(started: RunStarted, redrives: int, step: str = "", attempt: int = 0) -> context.Span:
    """The run's span, or that of an attempt at one of its steps. Any process derives the same."""
    run = context.derived(context.in_headers(started.headers), started.id, str(redrives))
    return context.derived(run, run.id, step, str(attempt)) if step else run
