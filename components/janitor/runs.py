"""Deletes finished runs by their workflows' retention. Their blobs follow their journals."""

import itertools
import math
import time
from collections.abc import Mapping

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model import defaults
from fissile.model.plans import Plan, WorkflowPlan, workflow_key
from fissile.model.runs import Summary
from fissile.storage.runs import Runs
from fissile.storage.runs.inbox import inbox_subject

_ENDED = ("Succeeded", "Failed", "Cancelled", "TimedOut")
# Seconds in which whoever waits for a run can still read its result.
GRACE = 5.0
_BATCH = 1000


class RunTrimmer:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan]) -> None:
        self._bus = bus
        self._plans = plans
        self._runs = Runs(bus)
        # Nothing is to do before this time, unless a run ends or a workflow changes.
        self._due = math.inf
        self._last_sequence = 0
        self._workflows: list[WorkflowPlan] = []
        # By phase: before this sequence, no run belongs to a deleted workflow.
        self._searched: dict[str, int] = {}

    async def sweep(self, now: float | None = None) -> None:
        now = now or time.time()
        last = await self._bus.jetstream.last_sequence(layout.RUNS)
        if not last:
            return
        workflows = [self._plans[key] for key in self._plans if key.startswith("workflows.")]
        if workflows != self._workflows:
            self._workflows = [it for it in workflows if isinstance(it, WorkflowPlan)]
            self._searched.clear()
        elif last == self._last_sequence and now < self._due:
            return
        self._due = 0
        dues = [await self._trim(workflow, now) for workflow in self._workflows]
        dues += [await self._trim_orphans(phase, now) for phase in _ENDED]
        self._due, self._last_sequence = min(dues), last

    async def _trim(self, workflow: WorkflowPlan, now: float) -> float:
        """Returns when its next run expires."""
        index, place = self._runs.index, (workflow.namespace, workflow.name)
        age = workflow.max_age or (math.inf if workflow.max_count else defaults.RUN_RETENTION)
        most = workflow.max_count or math.inf
        # The first look is at one run only, for mostly there is nothing to do.
        for limit in itertools.chain([1], itertools.repeat(_BATCH)):
            found = [await index.oldest(*place, phase, limit=limit) for phase in _ENDED]
            if not (oldest := sorted(itertools.chain(*found), key=lambda it: it[0])[:limit]):
                break
            # Counted from the newest, so that another janitor's deletions change nothing.
            rank, later = len(oldest), oldest[-1][0] + 1
            for phase, some in zip(_ENDED, found, strict=True):
                rank += await index.count(*place, phase, later) if some and most < math.inf else 0
            for _, summary in oldest:
                due = (summary.finished or 0) + max(GRACE, 0 if rank > most else age)
                if due > now or not await self._expire(summary):
                    return due
                rank -= 1
        return math.inf

    async def _trim_orphans(self, phase: str, now: float) -> float:
        """The runs of a workflow that was deleted have the default retention."""
        while head := await self._runs.index.oldest("*", "*", phase, self._searched.get(phase, 1)):
            sequence, summary = head[0]
            due = (summary.finished or 0) + defaults.RUN_RETENTION
            orphaned = workflow_key(summary.namespace, summary.workflow) not in self._plans
            if due > now or (orphaned and not await self._expire(summary)):
                return due
            self._searched[phase] = sequence + 1
        return math.inf

    async def _expire(self, summary: Summary) -> bool:
        """Not while a command waits for it, such as one that has yet to tell its parent."""
        selector = {"seq": 1, "next_by_subj": inbox_subject(summary.namespace, summary.name)}
        if await self._bus.jetstream.message(layout.INBOX, selector):
            return False
        await self._runs.expire(summary)
        return True
