"""The builder component: it works through pending packages while it holds the lease."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from fissile.bus.bus import Bus
from fissile.bus.events.builds import BuildRequested
from fissile.bus.leases import Lease
from fissile.components.builder.collector import Collector
from fissile.components.builder.layered_runner import LayeredRunner
from fissile.components.builder.manager import Manager
from fissile.components.builder.pipeline import Pipeline
from fissile.components.builder.process_runner import ProcessRunner
from fissile.components.builder.results import Results
from fissile.components.builder.runner import Runner
from fissile.components.builder.sources import Sources
from fissile.components.builder.workspaces import Workspaces
from fissile.kube.pods.settings import PodSettings
from fissile.kube.settings import KubeSettings
from fissile.model.resources.package import Package
from fissile.service import entry_points
from fissile.service.isolation import IsolationSettings
from fissile.service.tasks import stop, together
from fissile.storage.archives import Archives, StorageSettings

if TYPE_CHECKING:
    from fissile.components.builder.pod_runner import PodRunner

_LEASE_CHECK = 0.25


class Settings(StorageSettings, KubeSettings, IsolationSettings):
    # With these, builds run in pods.
    pods: PodSettings | None = None
    # A plug-in, by its name in the group `fissile.builders`.
    builder: str = ""
    data_dir: Path
    # Seconds for one build, from fetching its source to storing its result.
    build_timeout: float = Field(default=1800, gt=0)
    # Builds at once: half of the cores, and at least 2. Others stay pending.
    parallel_builds: int = Field(default_factory=lambda: max(2, (os.cpu_count() or 1) // 2), ge=1)
    # Seconds for which an archive is kept while nothing refers to it.
    archive_grace: float = Field(default=3600, gt=0)


async def run(settings: Settings, bus: Bus) -> None:
    lease = bus.lease("builder")
    if settings.pods is None:
        await _serve(settings, bus, lease, None)
        return
    from fissile.components.builder.pod_runner import PodRunner

    limit = settings.max_archive_bytes
    async with PodRunner.open(settings, settings.pods, bus, lease, limit) as pods:
        await together(
            {"builder.pods": pods.keep_pools(), "builder": _serve(settings, bus, lease, pods)}
        )


async def _serve(settings: Settings, bus: Bus, lease: Lease, pods: "PodRunner | None") -> None:
    archives = Archives(bus, settings)
    workspaces = Workspaces(settings.data_dir / "builds")
    machine = dict(os.environ)
    results = Results(bus, archives)
    runner: Runner = pods or ProcessRunner(machine, settings.hidden)
    if settings.builder:
        # A plug-in may look into a result or change it, so it gets the whole as one file.
        runner = entry_points.load("fissile.builders", settings.builder, "FISSILE_BUILDER")(runner)
    else:
        runner = LayeredRunner(runner, archives, results, pods.has_our_image if pods else None)
    pipeline = Pipeline(
        archives,
        Sources(archives, machine),
        runner,
        results,
        workspaces,
        settings.build_timeout,
    )
    manager = Manager(bus, pipeline, settings.parallel_builds)

    async def on_request(event: BuildRequested) -> None:
        manager.look_at(Package.key_for(event.namespace, event.package))

    async def work() -> None:
        await workspaces.clear()
        async with bus.own_queue("builder"), asyncio.TaskGroup() as tasks:
            tasks.create_task(manager.run(), name="builder.manager")
            collector = Collector(bus, archives, settings.archive_grace)
            tasks.create_task(collector.run(), name="builder.collector")

    await bus.on(BuildRequested, on_request)
    keeper = asyncio.create_task(lease.keep(), name="builder.lease")
    try:
        await bus.serve("builder")
        while True:
            await lease.acquired.wait()
            await _while_held(lease, asyncio.create_task(work(), name="builder.work"))
    finally:
        await stop(keeper)


async def _while_held(lease: Lease, work: asyncio.Task[None]) -> None:
    term = lease.term
    try:
        while lease.acquired.is_set() and lease.term == term and not work.done():
            await asyncio.wait([work], timeout=_LEASE_CHECK)
        if work.done():
            work.result()
    finally:
        await stop(work)
