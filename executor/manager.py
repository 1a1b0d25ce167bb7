"""The executor for one term of its lease: it adopts what runs, then follows the bus."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from fissile.bus.events.instances import (
    REQUEST_LIFETIME,
    InstanceAbandoned,
    SpecializeRequested,
    Tapped,
)
from fissile.bus.events.resources import StatusReported
from fissile.executor.fleet import Fleet
from fissile.executor.lifecycle import InstanceLifecycle, Services
from fissile.executor.pools import Pools
from fissile.executor.scaling.idle import SHORTEST_IDLE
from fissile.executor.scheduler import Scheduler
from fissile.executor.trial import trial_key
from fissile.model.errors import FissileError
from fissile.model.instances import OUT_OF_MEMORY, WITHIN_MEMORY, Instance
from fissile.model.plans import Revision, Update, revision_key
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.service.tasks import persist

log = logging.getLogger(__name__)

# A `onceOnly` instance exits by itself, after the function's exit handlers.
_USED_GRACE = 2.0


class Manager:
    def __init__(self, services: Services, limit: int) -> None:
        self._services = services
        self._bus = services.bus
        self._lifecycles: dict[str, InstanceLifecycle] = {}
        # By revision key and router.
        self._standing: dict[str, dict[str, SpecializeRequested]] = {}
        self._tasks = asyncio.TaskGroup()
        self._pools = Pools(services, self._launch, limit)
        self._scheduler = Scheduler(services, self._pools, self._launch, limit)

    async def run(self, on_working: Callable[[], Awaitable[None]]) -> None:
        bus, tasks = self._bus, self._tasks
        revisions = bus.plans.watch(revision_key("*", "*"), Revision, self._on_plan)
        environments = bus.resources.watch(
            Environment.key_for("*", "*"), Environment, self._on_environment
        )
        bus.on_reconnect.add(self._restart_idle_clocks)
        try:
            async with tasks:
                tasks.create_task(revisions.run(), name="executor.revisions")
                tasks.create_task(environments.run(), name="executor.environments")
                await revisions.loaded.wait()
                await environments.loaded.wait()
                await self._adopt()
                tasks.create_task(self._watch_exits(), name="executor.deaths")
                tasks.create_task(self._services.drains.run(), name="executor.drains")
                tasks.create_task(self._scheduler.run(), name="executor.scheduler")
                tasks.create_task(self._pools.run(), name="executor.pools")
                tasks.create_task(self._reap(), name="executor.reaper")
                async with bus.own_queue("executor"):
                    await on_working()
                    await asyncio.Future()
        finally:
            bus.on_reconnect.discard(self._restart_idle_clocks)

    async def close(self) -> None:
        await self._services.backend.close()

    async def hold_request(self, event: SpecializeRequested) -> None:
        """A request stays stored while this runs, so that a successor gets it too."""
        self.on_request(event)
        if not event.standing or event.wanted <= 0:
            return
        key = revision_key(event.namespace, event.function, event.version)
        standing = self._standing.setdefault(key, {})
        standing[event.router] = event
        try:
            await asyncio.sleep(REQUEST_LIFETIME)
        finally:
            if standing.get(event.router) is event:
                del standing[event.router]
                if not standing:
                    del self._standing[key]

    def on_request(self, event: SpecializeRequested) -> None:
        fleet = self._scheduler.fleet(revision_key(event.namespace, event.function, event.version))
        fleet.request(event, time.monotonic(), self._scheduler.limit)

    def on_tap(self, event: Tapped) -> None:
        now = time.monotonic()
        for instance in event.instances:
            if lifecycle := self._lifecycles.get(instance):
                lifecycle.last_used = now
                if isinstance(lifecycle.owner, Fleet):
                    self._scheduler.trim(lifecycle.owner)

    async def memory(self) -> dict[str, int]:
        """Of each instance that holds a function."""
        loaded = [it.id for it in self._lifecycles.values() if it.record.function]
        return await meter.memory(loaded) if (meter := self._services.meter) else {}

    def on_abandoned(self, event: InstanceAbandoned) -> None:
        if lifecycle := self._lifecycles.get(event.instance):
            if event.reason == "fenced":
                lifecycle.retire("it may run a call that no router waits for")
            else:
                lifecycle.end(event.reason, _USED_GRACE if event.reason == "used" else 0)

    def _on_plan(self, key: str, old: Revision | None, new: Revision | None) -> None:
        self._on_revision(key, old, new)
        update = new.update if new else None
        if update or (old and old.update):
            self._on_trial(key, new, update or Update())
        # A request may overtake the plan that it is for.
        for event in self._standing.get(key, {}).values():
            self.on_request(event)

    def _on_revision(self, key: str, _: Revision | None, revision: Revision | None) -> None:
        self._scheduler.fleet(key).revise(revision)

    def _on_trial(self, key: str, plan: Revision | None, update: Update) -> None:
        trial = self._scheduler.trial(key)
        trial.hand_over(self._scheduler.fleet(key))
        self._scheduler.review(self._scheduler.fleet(key))
        trial.follow(update.revision, update.attempt)

    def _on_environment(self, key: str, _: Environment | None, new: Environment | None) -> None:
        self._pools.update(key, new)
        for fleet in self._scheduler.fleets.values():
            revision = fleet.revision
            if revision and Environment.key_for(revision.namespace, revision.environment) == key:
                self._scheduler.review(fleet)

    def _launch(self, lifecycle: InstanceLifecycle) -> None:
        self._lifecycles[lifecycle.id] = lifecycle
        self._tasks.create_task(
            self._run_instance(lifecycle), name=f"executor.instance.{lifecycle.id}"
        )

    async def _run_instance(self, lifecycle: InstanceLifecycle) -> None:
        await lifecycle.run()
        del self._lifecycles[lifecycle.id]

    async def _adopt(self) -> None:
        """Adopt what is recorded and runs. End the rest, and delete records of what is gone."""
        services = self._services
        records = await self._records()
        running = await services.backend.survey()
        for record in records:
            found = running.pop(record.id, None)
            address = found.address if found else ""
            lifecycle = self._resume(record.model_copy(update={"address": address}))
            if lifecycle is None:
                await services.backend.remove(record.id, 0)
                await persist(partial(self._bus.instances.delete, record.key))
                continue
            # How far a load had come is not known.
            if not found or record.state == "starting" or (found.used and not record.function):
                lifecycle.end("it was lost when the executor restarted")
            self._launch(lifecycle)
        self._pools.trim()
        for workload in running:
            log.info("ending instance %s, of which there is no record", workload)
            await services.backend.remove(workload, 0)

    async def _records(self) -> list[Instance]:
        return list((await persist(lambda: self._bus.instances.load(">", Instance))).values())

    def _resume(self, record: Instance) -> InstanceLifecycle | None:
        if record.function:
            key = revision_key(record.namespace, record.function, record.version)
            fleet = self._scheduler.fleet(key)
            trial = self._scheduler.fleets.get(trial_key(key))
            if trial and trial.revision and trial.revision.id == record.revision:
                fleet = trial
            lifecycle = InstanceLifecycle(self._services, fleet, record)
            fleet.lifecycles.append(lifecycle)
            self._scheduler.review(fleet)
            return lifecycle
        pool = self._pools.find(record.namespace, record.environment)
        if pool is None:
            return None
        lifecycle = InstanceLifecycle(self._services, pool, record)
        pool.lifecycles.append(lifecycle)
        return lifecycle

    async def _watch_exits(self) -> None:
        async for ended in self._services.backend.watch():
            lifecycle = self._lifecycles.get(ended.workload)
            if lifecycle and ended.ahead:
                lifecycle.retire(f"it {ended.cause}")
            elif lifecycle:
                lifecycle.died(ended.cause)
                if OUT_OF_MEMORY in ended.cause:
                    self._report_out_of_memory(lifecycle, ended.cause)

    def _report_out_of_memory(self, lifecycle: InstanceLifecycle, cause: str) -> None:
        # A pool has no revision. A fleet and a Deployment's replicas have one.
        revision: Revision | None = getattr(lifecycle.owner, "revision", None)
        if revision and not revision.version and lifecycle.record.revision == revision.id:
            self._bus.emit(
                StatusReported(
                    namespace=revision.namespace,
                    plural=Function.plural,
                    name=revision.name,
                    uid=revision.uid,
                    condition=WITHIN_MEMORY,
                    status="False",
                    reason="OutOfMemory",
                    message=f"an instance of revision {revision.id[:12]} {cause}",
                )
            )

    async def _reap(self) -> None:
        moved = self._scheduler.moved
        while True:
            moved.clear()
            soonest = min(self._idle_deadlines().values(), default=None)
            if soonest is None or soonest > time.monotonic():
                with suppress(TimeoutError):
                    async with asyncio.timeout(soonest and soonest - time.monotonic()):
                        await moved.wait()
                # No deadline is nearer than this, and a cold start may be under way.
                await asyncio.sleep(SHORTEST_IDLE / 10)
            elif await self._bus_is_up():
                heard_at = time.monotonic()
                # A bus that has just thawed may answer before it passes on the routers' taps.
                await asyncio.sleep(SHORTEST_IDLE / 2)
                for fleet in self._scheduler.fleets.values():
                    fleet.retire_idle(heard_at)
            else:
                self._restart_idle_clocks()

    def _idle_deadlines(self) -> dict[str, float]:
        fleets = (fleet for fleet in self._scheduler.fleets.values() if fleet.lifecycles)
        return {key: due for fleet in fleets for key, due in fleet.idle_deadlines().items()}

    async def _bus_is_up(self) -> bool:
        """Whether silence from the routers means that nothing is used, and not an outage."""
        with suppress(FissileError, TimeoutError):
            async with asyncio.timeout(SHORTEST_IDLE):
                await self._bus.instances.last_version()
            return self._services.lease.held
        return False

    def _restart_idle_clocks(self) -> None:
        now = time.monotonic()
        for lifecycle in self._lifecycles.values():
            lifecycle.last_used = now
