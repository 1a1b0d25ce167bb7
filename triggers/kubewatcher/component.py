"""The kubewatcher: declares a lane for each watch trigger. The one with the lease fills them."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fissile.bus.bus import Bus
from fissile.model.errors import FissileError
from fissile.model.plans import Lane
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.service.tasks import stop, stop_all, together
from fissile.storage.topics import Topics
from fissile.triggers.conditions import Conditions
from fissile.triggers.kubewatcher import store
from fissile.triggers.kubewatcher.lane import watch_lane
from fissile.triggers.kubewatcher.settings import Settings
from fissile.triggers.lanes import Reconciler, TriggerKind

if TYPE_CHECKING:
    from fissile.triggers.kubewatcher.cluster import Cluster
    from fissile.triggers.kubewatcher.follower import Follower

__all__ = ["Settings", "run"]

# How long a write waits for the watch to start: less than the controller waits for us.
_START_TIMEOUT = 1.5
_REPORT_EVERY = 2.0
_SWEEP_EVERY = 60.0


async def run(settings: Settings, bus: Bus) -> None:
    watches = _Watches(settings, bus)
    try:
        await together(
            {
                "kubewatcher.lease": watches.lease.keep(watches.wake.set),
                "kubewatcher.lead": watches.lead(),
                "kubewatcher": watches.reconciler.run("kubewatcher"),
            }
        )
    finally:
        await watches.close()


@dataclass(frozen=True)
class _Running:
    follower: "Follower"
    task: asyncio.Task[None]
    # The trigger's uid and spec, and the lease's term.
    basis: object
    awaited_until: float


class _Watches(TriggerKind[KubernetesWatchTrigger]):
    model = KubernetesWatchTrigger
    lane_kind = "watch"
    # A lane says nothing about the cluster, so `_report` does this instead.
    conditions = ()
    ready_reason = "Subscribed"
    failed_reason = "WatchStartFailed"

    def __init__(self, settings: Settings, bus: Bus) -> None:
        self.reconciler = Reconciler(bus, self)
        self.lease = bus.lease("kubewatcher")
        self.wake = asyncio.Event()
        self._settings = settings
        self._bus = bus
        self._stored = self.reconciler.stored
        self._conditions = Conditions(bus, ("Subscribed",))
        self._cluster: Cluster | None = None
        self._wanted: dict[str, KubernetesWatchTrigger] = {}
        self._running: dict[str, _Running] = {}
        self._lock = asyncio.Lock()

    async def lanes(self, trigger: KubernetesWatchTrigger) -> list[Lane]:
        for output in trigger.spec.outputs.values():
            await Topics(self._bus).ensure(output)
        return [watch_lane(trigger)]

    async def started(self, trigger: KubernetesWatchTrigger) -> None:
        self._wanted[trigger.key] = trigger
        async with self._lock:
            await self._reconcile(trigger.key)
        if running := self._running.get(trigger.key):
            with suppress(TimeoutError):
                async with asyncio.timeout(running.awaited_until - time.monotonic()):
                    await running.follower.tried.wait()
            self._report(trigger.key)
            if running.follower.problem:
                raise FissileError(running.follower.problem)

    async def ended(self, key: str) -> None:
        self._wanted.pop(key, None)
        self._conditions.forget(key)
        async with self._lock:
            await self._reconcile(key)
            if self.lease.held:
                await store.erase(self._bus, store.prefix_of(key))

    async def lead(self) -> None:
        """Follows the lease, and repeats the reports that statuses do not show."""
        await self._stored.loaded.wait()
        sweep_at = 0.0
        while True:
            self.wake.clear()
            async with self._lock:
                for key in {*self._wanted, *self._running}:
                    await self._reconcile(key)
                    self._report(key)
                if self.lease.held and time.monotonic() >= sweep_at:
                    with suppress(FissileError):
                        await store.erase_others(self._bus, {*self._stored.items, *self._wanted})
                        sweep_at = time.monotonic() + _SWEEP_EVERY
            with suppress(TimeoutError):
                async with asyncio.timeout(_REPORT_EVERY):
                    await self.wake.wait()

    async def close(self) -> None:
        await stop_all([running.task for running in self._running.values()])
        if self._cluster:
            await self._cluster.close()

    async def _reconcile(self, key: str) -> None:
        trigger = self._wanted.get(key) if self.lease.held else None
        basis = trigger and (trigger.metadata.uid, trigger.spec, self.lease.term)
        if (running := self._running.get(key)) and running.basis != basis:
            await stop(running.task)
            del self._running[key]
        if trigger and key not in self._running:
            follower = self._follower(trigger)
            task = asyncio.create_task(follower.run(), name=key)
            self._running[key] = _Running(follower, task, basis, time.monotonic() + _START_TIMEOUT)

    def _follower(self, trigger: KubernetesWatchTrigger) -> "Follower":
        # An installation with no watches loads no client.
        from fissile.triggers.kubewatcher.cluster import Cluster
        from fissile.triggers.kubewatcher.follower import Follower

        self._cluster = self._cluster or Cluster(self._settings)
        own = store.WatchStore(self._bus, trigger, self.lease)
        return Follower(trigger, self._cluster, own, self.wake.set)

    def _report(self, key: str) -> None:
        running, stored = self._running.get(key), self._stored.items.get(key)
        if running and running.follower.tried.is_set():
            trigger, problem = running.follower.trigger, running.follower.problem
            reason = self.failed_reason if problem else self.ready_reason
            self._conditions.report(trigger, (stored or trigger).status, reason, problem)
