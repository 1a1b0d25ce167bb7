"""The component `workflows`. Any number may run, and any may be killed at any instant."""

import asyncio

from pydantic import BaseModel, Field

from fissile.bus.bus import Bus
from fissile.bus.events.telemetry import Reported, ReportRequested
from fissile.components.workflows.pins import PinCollector
from fissile.components.workflows.plans import LazyPlans
from fissile.components.workflows.worker import Worker
from fissile.model.graphs.interpreter import Graph
from fissile.service.tasks import persist, together
from fissile.storage.runs.driver import Driver
from fissile.storage.runs.index import Index
from fissile.storage.telemetry.reporter import Reporter


class Settings(BaseModel):
    # Seconds for which an earlier deploy's code is kept after the last run needed it.
    release_code_after: float = Field(300, gt=0)
    # Spans are exported, so each run gets one.
    otlp_endpoint: str = Field("", repr=False)


async def _repair_index(bus: Bus, index: Index) -> None:
    """A killed nats-server 2.9 forgets its latest deletions, and lists ended runs as running."""
    connected = asyncio.Event()
    connected.set()
    bus.on_reconnect.add(connected.set)
    try:
        while await connected.wait():
            connected.clear()
            if bus.jetstream.is_older_than(2, 10):
                await persist(index.remove_stale)
    finally:
        bus.on_reconnect.discard(connected.set)


async def run(settings: Settings, bus: Bus) -> None:
    plans = LazyPlans(bus)
    reporter = Reporter(bus, plans.items, lambda: None)
    driver = Driver(bus, plans.items, reporter)
    driver.recorder.tracing = bool(settings.otlp_endpoint)
    collector = PinCollector(bus, driver.runs, plans, settings.release_code_after)
    worker = Worker(bus, driver, Graph, on_work=plans.wanted.set)

    async def report(_: ReportRequested) -> Reported:
        await reporter.flush()
        return Reported()

    await bus.answer(ReportRequested, report)
    await together(
        {
            "workflows.inbox": worker.run(),
            "workflows.index": _repair_index(bus, driver.runs.index),
            "workflows.plans": plans.run(),
            "workflows.pins": collector.run(),
            "workflows.reports": reporter.run(),
        }
    )
