"""A run's part in a trace: its record, how it stands, and its steps."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fissile.components.controller.runs.history import RunStep, steps_of
from fissile.components.controller.runs.replays import Replays
from fissile.components.controller.runs.status import waits_of
from fissile.model.errors import Invalid, NotFound
from fissile.model.runs import Phase, error_of, name_of_run
from fissile.storage.runs.recorder import record_of
from fissile.storage.telemetry.records import Invocation

MOST_STEPS = 200


@dataclass
class TracedRun:
    record: Invocation
    # For a run in code.
    function: str
    phase: Phase
    detail: str
    steps: list[RunStep]
    truncated: bool

    def calls(self) -> Iterator[Invocation]:
        """What the journal knows of them: for calls under way, or whose records were not kept."""
        for step in self.steps:
            for attempt in step.attempts:
                if attempt.function and attempt.invocation:
                    error = attempt.error if step.kind == "call" else None
                    # 0 while there is no answer.
                    status = error.status if error else 200 if attempt.finished else 0
                    yield Invocation(
                        id=attempt.invocation,
                        namespace=self.record.namespace,
                        function=attempt.function,
                        kind="async",
                        cause=self.record.id,
                        time=attempt.started,
                        duration=(attempt.finished or attempt.started) - attempt.started,
                        status=status,
                        message=error.message if error else "",
                    )


async def traced_run(replays: Replays, namespace: str, name: str) -> TracedRun | None:
    """`name` may also be `WORKFLOW/ID`."""
    with suppress(Invalid, NotFound):
        name = name_of_run(name)
        replay = await replays.read(namespace, name)
        run = replay.existing()
        record = Invocation.model_validate(record_of(namespace, name, run, run.end))
        phase, detail = run.phase, ""
        if error := error_of(run.end):
            detail = f"{error.type}: {error.message}"
        elif not run.end and (wait := next(waits_of(run), None)):
            until = f" until {wait.until:%Y-%m-%dT%H:%M:%SZ}" if wait.until else ""
            detail = f"{wait.kind} {wait.target or wait.step}{until}"
        steps = await asyncio.to_thread(steps_of, namespace, replay.entries.copy())
        # Of a long run, the end says most.
        shown = steps[-MOST_STEPS:]
        return TracedRun(record, run.function, phase, detail, shown, len(shown) < len(steps))
    return None
