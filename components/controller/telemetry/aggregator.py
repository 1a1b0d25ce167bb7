"""Adds up all routers' counts.

The totals are a checkpoint plus the reports after it. So every controller has the same ones, and
they never fall when a router or a controller restarts.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.events.telemetry import Reported
from fissile.bus.jetstream import TIMEOUT
from fissile.bus.kv import Bucket
from fissile.bus.reader import Stored
from fissile.model import defaults
from fissile.model.errors import FissileError, Unavailable
from fissile.model.plans import Plan, revision_key, workflow_key
from fissile.model.record import Record
from fissile.service.tasks import persist
from fissile.storage.telemetry.counts import SUBJECT, Counts, Report, Series, Tally, request_reports

K = TypeVar("K", bound=Hashable)

LONGEST_WINDOW = defaults.LONGEST_METRICS_WINDOW
STEP = 10
STEPS = 90
_CHECKPOINT_EVERY = 30
_CHECKPOINT = "counts"


class _Checkpoint(Record):
    sequence: int
    totals: bytes


@dataclass(slots=True)
class Load:
    # Fractions, where a report lies partly outside the window.
    calls: float = 0
    errors: float = 0
    latency: Tally = field(default_factory=Tally)

    def add(self, series: Series, tally: Tally, share: float = 1) -> None:
        calls = tally.calls * share
        self.calls += calls
        self.errors += calls * series.failed
        self.latency.add(tally)


class MetricsAggregator:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan]) -> None:
        # Its series name no revision, or each deployment would add some for good.
        self.totals = Report()
        self._bus = bus
        self._plans = plans
        self._meta = Bucket("meta", bus.jetstream, bus.reader, bus.writer)
        self._recent: deque[tuple[float, Report]] = deque()
        # By namespace and function, and then by the step's number since 1970.
        self._steps: defaultdict[tuple[str, str], dict[int, Load]] = defaultdict(dict)
        # The sequence of the last report that was read, is in the totals, and is in the checkpoint.
        self._read = -1
        self._counted = self._saved = 0
        self._advanced = asyncio.Event()

    async def run(self) -> None:
        await persist(self._load)
        self._advanced.set()
        tidied = time.monotonic()
        async for stored in self._bus.reader.follow(layout.COUNTS, SUBJECT, self._read + 1):
            if stored:
                self._take(stored)
            # Until the reports before the checkpoint are read, what is in use looks forgotten.
            if self._read >= self._counted and time.monotonic() - tidied > _CHECKPOINT_EVERY:
                tidied = time.monotonic()
                self._forget()
                await self._save()

    async def catch_up(self) -> tuple[list[Reported], list[str]]:
        """Returns once every call that has ended is counted. Also names the silent routers."""
        answers = await request_reports(self._bus)
        state = (await self._bus.jetstream.stream(layout.COUNTS))["state"]
        last = state["last_seq"] if state["messages"] else 0
        try:
            async with asyncio.timeout(TIMEOUT):
                while self._read < last:
                    self._advanced.clear()
                    await self._advanced.wait()
        except TimeoutError:
            raise Unavailable("the bus is not available: its counts are still being read") from None
        return answers.given, answers.silent

    def total(self, key: Callable[[Series], K]) -> defaultdict[K, Load]:
        loads: defaultdict[K, Load] = defaultdict(Load)
        for series, tally in self.totals.tallies.items():
            loads[key(series)].add(series, tally)
        return loads

    def since(self, moment: float, key: Callable[[Series], K]) -> defaultdict[K, Load]:
        loads: defaultdict[K, Load] = defaultdict(Load)
        for stored_at, report in reversed(self._recent):
            if stored_at <= moment:
                break
            share = min((stored_at - moment) / report.span, 1) if report.span else 1
            for series, tally in report.tallies.items():
                loads[key(series)].add(series, tally, share)
        return loads

    def history(self, namespace: str, function: str, now: float) -> list[tuple[int, Load]]:
        """Each step's start and load. The last one is under way."""
        steps, last = self._steps.get((namespace, function), {}), int(now // STEP)
        return [(n * STEP, steps.get(n) or Load()) for n in range(last - STEPS + 1, last + 1)]

    async def _load(self) -> None:
        checkpoint = await self._meta.get(_CHECKPOINT, _Checkpoint)
        last = await self._bus.jetstream.last_sequence(layout.COUNTS)
        recent = await Counts(self._bus).first_since(time.time() - STEP * STEPS) if last else None
        # One from beyond the end was made for an earlier stream.
        if checkpoint and checkpoint.sequence <= last:
            self.totals = Report.decode(checkpoint.totals)
            self._counted = self._saved = checkpoint.sequence
        self._read = min(self._counted, recent - 1 if recent else last)

    def _take(self, stored: Stored) -> None:
        report = Report.decode(stored.data)
        if stored.sequence > self._counted:
            self._counted = stored.sequence
            for series, tally in report.tallies.items():
                self.totals.tallies[series._replace(revision="")].add(tally)
            self.totals.add_counts(report)
        step = int(stored.time // STEP)
        for series, tally in report.tallies.items():
            steps = self._steps[series.namespace, series.function]
            steps.setdefault(step, Load()).add(series, tally)
        self._recent.append((stored.time, report))
        while self._recent[0][0] < stored.time - LONGEST_WINDOW:
            self._recent.popleft()
        self._read = stored.sequence
        self._advanced.set()

    def _forget(self) -> None:
        """Old steps, and then the totals of what was deleted."""
        oldest = time.time() // STEP - STEPS
        for function, steps in list(self._steps.items()):
            self._steps[function] = {step: load for step, load in steps.items() if step > oldest}
            if not self._steps[function]:
                del self._steps[function]
        for series in list(self.totals.tallies):
            if self._is_gone(series.namespace, series.function, series.version):
                del self.totals.tallies[series]
        for happening in list(self.totals.counters):
            place = (happening.namespace, happening.function)
            is_run = happening.what == "run"
            if workflow_key(*place) not in self._plans if is_run else self._is_gone(*place):
                del self.totals.counters[happening]
        for step in list(self.totals.steps):
            if workflow_key(step.namespace, step.workflow) not in self._plans:
                del self.totals.steps[step]

    def _is_gone(self, namespace: str, function: str, version: str = "") -> bool:
        planned = revision_key(namespace, function, version) in self._plans
        return not planned and (namespace, function) not in self._steps

    async def _save(self) -> None:
        if self._counted > self._saved:
            checkpoint = _Checkpoint(sequence=self._counted, totals=self.totals.encode())
            with suppress(FissileError):
                await self._meta.put(_CHECKPOINT, checkpoint)
                self._saved = checkpoint.sequence
