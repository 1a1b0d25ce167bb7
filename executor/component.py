"""The executor component: it runs instances, here or as pods, while it holds the lease."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from pydantic import Field

from fissile.bus.bus import Bus
from fissile.bus.events.instances import (
    InstanceAbandoned,
    MemoryRequested,
    MemoryUsed,
    SpecializeRequested,
    Tapped,
)
from fissile.bus.leases import Lease
from fissile.executor.backends.process.backend import ProcessBackend
from fissile.executor.backends.process.layout import Layout
from fissile.executor.backends.process.loader import ProcessLoader
from fissile.executor.backends.process.relay import OutputRelay
from fissile.executor.backends.site import Site
from fissile.executor.drains import Drains
from fissile.executor.lifecycle import Services
from fissile.executor.manager import Manager
from fissile.executor.meter import ProcessMeter
from fissile.executor.scaling.strategy import Strategy
from fissile.fetcher.cache import CodeCache
from fissile.kube.pods.settings import PodSettings
from fissile.kube.settings import KubeSettings
from fissile.model.errors import Invalid
from fissile.service import entry_points, machine
from fissile.service.cgroups import delegated_cgroup, own_cgroup
from fissile.service.isolation import IsolationSettings
from fissile.service.tasks import stop
from fissile.service.watchdog import WatchdogSettings
from fissile.storage.archives import Archives, StorageSettings
from fissile.storage.logs.limiter import DEFAULT_RATE

# Several times what a small function takes, to leave room for large ones and for the rest.
_MEMORY_PER_INSTANCE = 32 << 20


def _instances_for_memory() -> int:
    return min(max(machine.memory().total // _MEMORY_PER_INSTANCE, 8), 2000)


class Settings(StorageSettings, KubeSettings, IsolationSettings, WatchdogSettings):
    # With these, instances are pods.
    pods: PodSettings | None = None
    # Plug-ins, by their names in the groups `fissile.backends` and `fissile.strategies`.
    backend: str = ""
    strategy: str = ""
    data_dir: Path
    # Private, and short enough for Unix sockets. Holds instances' secrets while they run.
    run_dir: Path
    # The most instances that hold a function, on this machine.
    max_instances: int = Field(default_factory=_instances_for_memory, ge=1)
    # A cgroup of version 2 with no process in it, under which instances get memory limits. Without
    # it, one that systemd has delegated is used.
    cgroup: Path | None = None
    # An instance's log takes at most twice this many bytes.
    log_size: int = Field(default=1 << 20, ge=1024)
    # How many logs of instances that have ended are kept.
    kept_logs: int = Field(default=200, ge=0)
    # Bytes a second of one instance's output that are kept on the bus.
    log_rate: int = Field(default=DEFAULT_RATE, ge=1024)


async def run(settings: Settings, bus: Bus) -> None:
    if settings.pods is None:
        await _Executor(settings, bus).run()
        return
    if settings.backend:
        raise Invalid("FISSILE_BACKEND and FISSILE_PODS each choose a back end; unset one")
    from fissile.executor.backends.kubernetes.manager import pod_managers

    archives, strategy = Archives(bus, settings), _strategy(settings.strategy)
    async with pod_managers(settings, settings.pods, bus, archives, strategy) as managers:
        await _Executor(settings, bus, managers).run()


def _strategy(name: str) -> Strategy:
    return (
        entry_points.load("fissile.strategies", name, "FISSILE_STRATEGY")() if name else Strategy()
    )


class _Executor:
    def __init__(
        self, settings: Settings, bus: Bus, managers: Callable[[Lease, int], Manager] | None = None
    ) -> None:
        self._new_manager = managers or self._process_manager
        self._settings = settings
        self._bus = bus
        self._lease = bus.lease("executor")
        self._lease_changed = asyncio.Event()
        logs, code = ((settings.data_dir / name).resolve() for name in ("logs", "code"))
        self._layout = Layout(settings.run_dir.resolve(), logs, (*settings.hidden,), (str(code),))
        self._cache = CodeCache(code, Archives(bus, settings))
        self._manager: Manager | None = None
        self._serving = False

    async def run(self) -> None:
        await self._bus.on(SpecializeRequested, self._on_event, concurrent=True)
        await self._bus.on(Tapped, self._on_event)
        await self._bus.on(InstanceAbandoned, self._on_event)
        await self._bus.answer(MemoryRequested, self._memory_used)
        keeper = asyncio.create_task(
            self._lease.keep(self._lease_changed.set), name="executor.lease"
        )
        tidying = self._cache.keep_tidy(self._layout.links_to_cache)
        tidier = asyncio.create_task(tidying, name="executor.cache")
        try:
            while True:
                await self._lease.acquired.wait()
                await self._serve_term()
        finally:
            await stop(tidier)
            await stop(keeper)

    def _process_manager(self, lease: Lease, limit: int) -> Manager:
        settings, bus = self._settings, self._bus
        backend = ProcessBackend(
            self._layout,
            private_mounts=settings.private_mounts,
            log_size=settings.log_size,
            kept_logs=settings.kept_logs,
            log_rate=settings.log_rate,
            hang_timeout=settings.hang_timeout,
            cgroup=settings.cgroup or delegated_cgroup(own_cgroup()),
            relay=OutputRelay(bus),
        )
        site = Site(backend, ProcessLoader(backend, self._cache), self._cache)
        if settings.backend:
            site = entry_points.load("fissile.backends", settings.backend, "FISSILE_BACKEND")(site)
        services = Services(
            bus,
            lease,
            site.backend,
            site.loader,
            Drains(bus),
            strategy=_strategy(settings.strategy),
            meter=ProcessMeter(backend.usage),
        )
        return Manager(services, limit)

    async def _serve_term(self) -> None:
        """Returns when another executor may have acted, so that what is known here is stale."""
        lease = self._lease
        self._manager = manager = self._new_manager(lease, self._settings.max_instances)
        work = asyncio.create_task(manager.run(self._announce), name="executor.manager")
        work.add_done_callback(lambda _: self._lease_changed.set())
        term = lease.term
        try:
            while lease.term == term and not work.done():
                await self._lease_changed.wait()
                self._lease_changed.clear()
            if work.done():
                work.result()
        finally:
            self._manager = None
            await stop(work)
            await manager.close()

    async def _announce(self) -> None:
        if not self._serving:
            await self._bus.serve("executor")
            self._serving = True

    async def _memory_used(self, _: MemoryRequested) -> MemoryUsed:
        return MemoryUsed(instances=await self._manager.memory() if self._manager else {})

    async def _on_event(self, event: SpecializeRequested | Tapped | InstanceAbandoned) -> None:
        if self._manager is None:
            return
        match event:
            case SpecializeRequested():
                await self._manager.hold_request(event)
            case Tapped():
                self._manager.on_tap(event)
            case InstanceAbandoned():
                self._manager.on_abandoned(event)
