"""The one way to a function: resolves a target to its pool, and keeps the pools in step."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from fissile.bus.bus import Bus
from fissile.bus.events.instances import InstanceDraining, InstanceGone, SpecializeFailed, StillBusy
from fissile.bus.events.telemetry import Reported, ReportRequested
from fissile.model.instances import Instance
from fissile.model.plans import NotReady, Plan, Revision, Target, revision_key
from fissile.model.targets import pick
from fissile.router.budget import Budget
from fissile.router.instances import failures
from fissile.router.instances.executor_client import ExecutorClient
from fissile.router.instances.pool import Pool, PoolServices
from fissile.router.instances.publishing import PublishSessions
from fissile.router.instances.recorder import Recorder
from fissile.router.instances.run_starter import RunStarter
from fissile.service.machine import usable_cores
from fissile.service.tasks import together
from fissile.storage.runs.driver import Driver


class Invoker:
    """`plans` is the router's live copy. Its owner calls `on_revision` when one of them changes."""

    def __init__(self, bus: Bus, plans: Mapping[str, Plan], budget: Budget | None = None) -> None:
        self.bus = bus
        self.budget = budget or Budget()
        self.publish_sessions = PublishSessions(bus, plans, self.budget)
        self.recorder = Recorder(bus, plans)
        self.driver = Driver(bus, plans, self.recorder.reporter)
        self.instances = bus.instances.watch(">", Instance, self._on_instance)
        self._executor = ExecutorClient(bus)
        self._services = PoolServices(
            bus, self.recorder, self.publish_sessions, self._executor, usable_cores()
        )
        self._plans = plans
        # Both by revision key. A function gets a pool when it is first called.
        self._pools: dict[str, Pool] = {}
        self._ready: defaultdict[str, dict[str, Instance]] = defaultdict(dict)
        self._draining: set[str] = set()
        self._starters: dict[tuple[str, str], RunStarter] = {}

    def resolve(self, target: Target) -> Pool | None:
        """None when the function, its alias or its version does not exist."""
        revision: Plan | None
        if target.workflow:
            return self._starter(target)
        if target.version and (original := self._original(target)):
            return original
        if target.weights or target.alias:
            revision = pick(self._plans, target)
            key = revision.key if revision else ""
        else:
            key = revision_key(target.namespace, target.name, target.version)
            if known := self._pools.get(key):
                return known
            revision = self._plans.get(key)
        if not isinstance(revision, Revision):
            return None
        pool = self._pools.get(key)
        if pool is None:
            pool = self._pools[key] = Pool(self._services, revision)
            self._offer_all(pool)
        return pool

    def _starter(self, target: Target) -> RunStarter | None:
        key = (target.key, target.run_id)
        if target.key not in self._plans:
            self._starters.pop(key, None)
            return None
        if key not in self._starters:
            self._starters[key] = RunStarter(self._services, self.driver.runs, self._plans, target)
        return self._starters[key]

    def _original(self, target: Target) -> Pool | None:
        """A revision that is kept for runs needs no instances of its own until a deploy."""
        copy = self._plans.get(target.key)
        if not isinstance(copy, Revision) or not copy.copy_of:
            return None
        pool = self.resolve(Target(namespace=target.namespace, name=target.name))
        return pool if pool and pool.revision.id == copy.copy_of else None

    async def run(self) -> None:
        await self.bus.on(SpecializeFailed, self._on_failed)
        await self.bus.on(InstanceGone, self._services.exits.on_gone)
        await self.bus.answer(InstanceDraining, self._on_draining)
        await self.bus.answer(ReportRequested, self._report)
        try:
            await together(
                {
                    "router.instances": self.instances.run(),
                    "router.taps": self._executor.run(self._count_routers),
                    "router.reports": self.recorder.reporter.run(),
                }
            )
        finally:
            for pool in self._pools.values():
                pool.withdraw_request()

    def on_revision(self, key: str, revision: Revision | None) -> None:
        pool = self._pools.get(key)
        if pool and revision:
            pool.revise(revision)
            self._offer_all(pool)
        elif pool:
            del self._pools[key]
            deleted = NotReady(message="the function was deleted")
            pool.revise(pool.revision.model_copy(update={"id": "", "obstacle": deleted}))

    def _offer_all(self, pool: Pool) -> None:
        for instance in list(self._ready.get(pool.revision.key, {}).values()):
            self._offer(pool, instance)

    def _offer(self, pool: Pool, instance: Instance) -> None:
        revision = pool.revision
        known = pool.upstreams.get(instance.id)
        if known and (known.abandoned or not known.retired):
            return
        if instance.revision != revision.id or instance.id in self._draining:
            return
        if not revision.once_only or instance.requested_by == self.bus.name:
            pool.add(instance)

    def _on_instance(self, _: str, old: Instance | None, new: Instance | None) -> None:
        instance = new or old
        if instance is None or not instance.function:
            return
        key = revision_key(instance.namespace, instance.function, instance.version)
        pool = self._pools.get(key)
        if new and new.state == "ready":
            if old and old.state != "ready" and new.requested_by == self.bus.name:
                self.recorder.count("cold_start", new.namespace, new.function)
            self._ready[key][new.id] = new
            if pool:
                self._offer(pool, new)
            return
        self._draining.discard(instance.id)
        self._ready[key].pop(instance.id, None)
        if not self._ready[key]:
            del self._ready[key]
        if pool and (upstream := pool.upstreams.pop(instance.id, None)):
            pool.retire(upstream)

    async def _on_failed(self, event: SpecializeFailed) -> None:
        pool = self._pools.get(revision_key(event.namespace, event.function, event.version))
        if pool and pool.revision.id == event.revision:
            if pool.waiting:
                self.recorder.count("cold_start_error", event.namespace, event.function)
            pool.load_failed(failures.cannot_start(event.message, event.detail), event.retry_after)

    async def _on_draining(self, event: InstanceDraining) -> StillBusy:
        asked = set(event.instances)
        for key, ready in self._ready.items():
            for instance_id in ready.keys() & asked:
                self._draining.add(instance_id)
                if (pool := self._pools.get(key)) and (upstream := pool.upstreams.get(instance_id)):
                    pool.retire(upstream)
        return StillBusy(instances=tuple(self._executor.busy_instances() & asked))

    async def _report(self, _: ReportRequested) -> Reported:
        await self.recorder.reporter.flush()
        in_flight: Counter[str] = Counter()
        for pool in self._pools.values():
            in_flight[f"{pool.revision.namespace}/{pool.revision.name}"] += pool.in_flight
        return Reported(in_flight=+in_flight)

    def _count_routers(self) -> None:
        self._services.routers = max(1, len(self.bus.members.live("router")))
