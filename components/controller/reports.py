"""Writes what other components report into the resources' statuses."""

import asyncio
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

from fissile.bus.bus import Bus
from fissile.bus.events.base import Done
from fissile.bus.events.builds import BuildFinished, BuildStarted
from fissile.bus.events.instances import InstanceReady, SpecializeFailed
from fissile.bus.events.resources import StatusReported
from fissile.components.controller.barrier import Barrier
from fissile.components.controller.planning import builds, conditions, updates
from fissile.components.controller.planning.conditions import LOADED, READY
from fissile.components.controller.store import Store
from fissile.model.plans import Revision, revision_key
from fissile.model.resources.base import Condition, Resource
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.kinds import BY_PLURAL
from fissile.model.resources.package import Package
from fissile.storage.builds import build_inputs

_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 16_000


class Reports:
    def __init__(self, bus: Bus, store: Store, barrier: Barrier) -> None:
        self._bus = bus
        self._store = store
        self._catalog = store.catalog
        self._barrier = barrier
        # Held until routers serve a build's result, so that nobody hears of it sooner.
        self.rollout = asyncio.Lock()
        # A repeated outcome must not end a rebuild of the same inputs.
        self._finished: deque[str] = deque(maxlen=256)

    async def listen(self) -> None:
        await self._bus.on(StatusReported, self._status_reported)
        await self._bus.on(SpecializeFailed, self._load_failed)
        await self._bus.on(InstanceReady, self._loaded)
        await self._bus.answer(BuildStarted, self._build_started)
        await self._bus.answer(BuildFinished, self._build_finished)
        await self._bus.share_queue("controller")

    async def _status_reported(self, event: StatusReported) -> None:
        kind = BY_PLURAL.get(event.plural)
        if kind is None:
            return
        # Ready has one writer, the reconciler, which takes a trigger's own word into account.
        name = event.condition
        if name == READY and (binding := kind.info().binding):
            name = binding[0]
        message = event.message[:_LONGEST_MESSAGE]
        reported = Condition(type=name, status=event.status, reason=event.reason, message=message)

        def record(resource: Resource) -> Resource:
            if resource.metadata.uid != event.uid:
                return resource
            return conditions.with_conditions(resource, [reported], datetime.now(UTC))

        await self._store.amend(kind, event.namespace, event.name, record)

    async def _load_failed(self, event: SpecializeFailed) -> None:
        if event.version:
            return
        message, detail = event.message[:_LONGEST_MESSAGE], event.detail[-_LONGEST_TRACEBACK:]

        def failed(plan: Revision | None) -> Revision | None:
            plan = plan and updates.after_failed_load(plan, event.revision, message, detail)
            return plan and updates.fitted(plan, self._store.largest_record)

        key = revision_key(event.namespace, event.function)
        plan = await self._bus.plans.change(key, Revision, failed)
        if plan is None or plan.id != event.revision or plan.obstacle:
            return
        failure = conditions.condition(LOADED, False, "LoadFailed", message)

        def record(function: Function) -> Function:
            if function.status.revision != event.revision:
                function = conditions.without_load_failure(function)
            function = conditions.with_status(function, revision=event.revision)
            return conditions.with_conditions(function, [failure], datetime.now(UTC))

        # It also answers each request that comes before the next try.
        known = self._catalog.get(Function, event.namespace, event.function)
        shown = known.status.condition(LOADED) if known else None
        if (
            known
            and shown
            and (known.status.revision, shown.message) == (event.revision, failure.message)
        ):
            return
        await self._store.sync()
        await self._store.amend(Function, event.namespace, event.function, record)

    async def _loaded(self, event: InstanceReady) -> None:
        def clear(function: Function) -> Function:
            failed = function.status.revision == event.revision
            return conditions.without_load_failure(function) if failed else function

        known = self._catalog.get(Function, event.namespace, event.function)
        if known and known.status.revision:
            await self._store.amend(Function, event.namespace, event.function, clear)

    async def _build_started(self, event: BuildStarted) -> Done:
        return await self._record_build(event, lambda it: builds.start(it, datetime.now(UTC)))

    async def _build_finished(self, event: BuildFinished) -> Done:
        if event.id in self._finished:
            return Done()
        async with self.rollout:
            done = await self._record_build(
                event, lambda it: builds.finish(it, event, datetime.now(UTC))
            )
            if not done.problem:
                self._finished.append(event.id)
                await self._barrier.after_writing([])
        return done

    async def _record_build(
        self, event: BuildStarted | BuildFinished, edit: Callable[[Package], Package]
    ) -> Done:
        def is_current(package: Package) -> bool:
            name = package.spec.environment.name
            inputs = build_inputs(package, self._catalog.get(Environment, event.namespace, name))
            has_build = bool(package.status.content_hash)
            return has_build and (package.metadata.uid, inputs) == (event.uid, event.inputs)

        await self._store.sync()
        package = await self._store.amend(
            Package, event.namespace, event.package, lambda it: edit(it) if is_current(it) else it
        )
        if package is None or not is_current(package):
            return Done(problem=f"package {event.package!r} is gone, or has changed")
        return Done()
