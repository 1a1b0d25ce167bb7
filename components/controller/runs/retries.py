"""Adds to a run's status what its journal lacks: routers retry the calls of code by themselves."""

import asyncio

from fissile.bus.bus import Bus
from fissile.components.controller.runs.history import call_id
from fissile.components.controller.runs.replays import Replay
from fissile.components.controller.runs.status import in_full
from fissile.model.resources.workflow_run import Wait, WorkflowRun
from fissile.storage.lanes.attempts import Attempts, attempts_key


async def with_retries(bus: Bus, replay: Replay) -> WorkflowRun:
    shown, run = in_full(replay), replay.existing()
    if run.started.graph:
        return shown
    # Read before any await, since other requests advance the replay.
    calls = {
        wait.step: call_id(replay.namespace, run.started.id, step.index, step.scheduled)
        for wait in shown.status.waiting_for
        if wait.kind == "call" and (step := run.open.get(wait.step))
    }

    async def completed(wait: Wait) -> Wait:
        if wait.kind != "call" or wait.step not in calls:
            return wait
        failed = await bus.attempts.get(attempts_key(calls[wait.step], 0), Attempts)
        if failed is None or failed.verdict:
            return wait
        changes = {"attempt": failed.count + 1, "last_failure": failed.explanation}
        return wait.model_copy(update=changes)

    waits = tuple(await asyncio.gather(*map(completed, shown.status.waiting_for)))
    status = shown.status.model_copy(update={"waiting_for": waits})
    return shown.model_copy(update={"status": status})
