"""Keeps revisions, aliases, routes and statuses in step with the resources."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from fissile.bus.bus import Bus
from fissile.bus.events.builds import BuildRequested
from fissile.components.controller.catalog import (
    Lookup,
    links_of,
    release_links,
    route_link,
    tool_link,
)
from fissile.components.controller.planning import (
    builds,
    conditions,
    provisioning,
    updates,
    versions,
)
from fissile.components.controller.planning.debugging import for_debugging
from fissile.components.controller.planning.revisions import revision_of
from fissile.components.controller.planning.routes import route_of
from fissile.components.controller.planning.workflows import workflow_plan_of
from fissile.components.controller.store import Store
from fissile.components.controller.views import InstancesView, PlansView
from fissile.model.errors import Conflict
from fissile.model.instances import Instance
from fissile.model.names import function_of
from fissile.model.plans import (
    Alias,
    EventSchema,
    Lane,
    Plan,
    Revision,
    Route,
    WorkflowPlan,
    revision_key,
)
from fissile.model.resources.base import Resource
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.kinds import BY_LANE
from fissile.model.resources.package import Package
from fissile.model.resources.topic_schema import TopicSchema
from fissile.model.resources.trigger import EventTrigger
from fissile.model.resources.versions import FunctionAlias, FunctionVersion
from fissile.model.resources.workflow import Workflow
from fissile.service.tasks import to_next_beat, together
from fissile.service.work_queue import WorkQueue

Planned = Revision | Alias | WorkflowPlan | Route | EventSchema

# In the order of writing, so that no plan leads to one that is not there yet.
_PLANS: dict[str, tuple[str, type[Planned]]] = {
    TopicSchema.plural: ("schemas", EventSchema),
    Function.plural: ("revisions", Revision),
    FunctionVersion.plural: ("revisions", Revision),
    FunctionAlias.plural: ("aliases", Alias),
    Workflow.plural: ("workflows", WorkflowPlan),
    HTTPTrigger.plural: ("routes", Route),
}
# The loop's clock stops while a laptop sleeps, so wall-clock time is checked this often.
_LONGEST_ALARM = 60
# A revision's first load is noted in its plan this much later, out of the cold call's way.
_NOTE_LOADS_EVERY = 5


def plan_of(resource: Resource | None, resources: Lookup) -> Planned | None:
    now = datetime.now(UTC)
    match resource:
        case Function():
            return provisioning.with_provision(revision_of(resource, resources), resource, now)
        case FunctionVersion():
            return versions.revision_of_version(resource, resources, now)
        case FunctionAlias():
            return versions.alias_of(resource, resources)
        case Workflow():
            return workflow_plan_of(resource)
        case HTTPTrigger():
            return route_of(resource, resources)
        case TopicSchema(spec=spec):
            names = {"namespace": resource.namespace, "name": resource.name}
            return EventSchema(**names, topic=spec.topic, document=spec.json_schema)
    return None


class Reconciler:
    def __init__(self, bus: Bus, store: Store, plans: PlansView, instances: InstancesView) -> None:
        self._bus = bus
        self._store = store
        self._catalog = store.catalog
        self._plans = plans
        self._instances = instances
        # The keys of resources whose plan or status may be out of date.
        self._work = WorkQueue("write the plans of", batch_size=100, longest_pause=0.5)
        # After a start or an outage, all keys. Nearly all are in order, so only a request that
        # concerns one waits for it. The batches are small, as each delays the requests beside it.
        self._unchecked = WorkQueue("check the plans of", batch_size=20, longest_pause=0.5)
        # The revision that each function has been seen to load, until its plan says so.
        self._newly_loaded: dict[str, str] = {}
        # By function, the session of the `fissile dev` that debugs it.
        self._debugged: dict[str, str] = {}
        self._started = False
        instances.listeners.append(self._instance_changed)
        store.listeners.append(self._resource_changed)
        plans.listeners.append(self._plan_changed)
        bus.on_reconnect.add(self.resync)

    def start(self) -> None:
        """Once the views have loaded. What they held by then is checked in the background."""
        self._started = True
        self.resync()

    async def run(self) -> None:
        await together(
            {
                "controller.plans": self._work.run_steps(self.settle),
                "controller.resync": self._unchecked.run_batches(self._check),
            }
        )

    async def settle(self, about: Iterable[Resource] = ()) -> None:
        """Returns once everything written so far has its plans and statuses.

        What was written before a resync is covered only if it bears on `about`.
        """
        self.check_first(about)
        async with self._store.lock:
            while True:
                await asyncio.gather(self._store.sync(), self._plans.sync())
                if self._work.empty:
                    return
                with self._work.batch() as keys:
                    await self._reconcile(keys)

    def check_first(self, resources: Iterable[Resource]) -> None:
        """Has the next `settle` cover these, all that they need, and all that needs them."""
        if self._unchecked.empty:
            return
        keys, items = [it.key for it in resources], self._catalog.items
        needs = _reach(keys, lambda key: links_of(items[key]) if key in items else ())
        users = _reach(keys, self._catalog.user_keys)
        self._work.add(*filter(self._unchecked.remove, needs | users))

    async def _check(self, keys: list[str]) -> None:
        self._work.add(*keys)
        await self.settle()

    def is_debugging(self, function: Function) -> bool:
        return function.key in self._debugged

    @contextmanager
    def debugging(self, function: Function, session: str) -> Iterator[None]:
        self._debugged[function.key] = session
        self._work.add(function.key)
        try:
            yield
        finally:
            del self._debugged[function.key]
            self._work.add(function.key)

    def resync(self) -> None:
        self._unchecked.add(*self._catalog.items)
        plans = self._plans.cache.items
        # These may have lost their resources.
        owners = (_owner_of(plans[key]) for key in plans if not self._has_resource(key))
        self._unchecked.add(*filter(None, owners))

    def _has_resource(self, plan_key: str) -> bool:
        """For the kinds of plan that are many, and without decoding."""
        prefix, _, rest = plan_key.partition(".")
        kind = {"revisions": Function, "routes": HTTPTrigger}.get(prefix)
        return kind is not None and f"{kind.plural}.{rest}" in self._catalog.items

    def _resource_changed(self, key: str, old: Resource | None, new: Resource | None) -> None:
        if not self._started:
            return
        self._work.add(key)
        links = [route_link(it) for it in (old, new) if isinstance(it, HTTPTrigger)]
        links += [tool_link(it.tool_name) for it in (old, new) if isinstance(it, Function)]
        if _relevant_part(old) != _relevant_part(new):
            links.append(key)
            links += [user.key for user in self._catalog.users(key, FunctionVersion)]
            if isinstance(release := new or old, FunctionVersion | FunctionAlias):
                # An alias that follows a digest names no version, nor does a trigger on it.
                links.append(Function.key_for(release.namespace, release.spec.function_name))
        for link in links:
            self._work.add(*sorted(self._catalog.user_keys(link)))
        # A version keeps instances only while something uses it.
        before, after = (release_links(it) if it else set() for it in (old, new))
        self._work.add(*(before ^ after))

    def _instance_changed(self, _: str, old: Instance | None, new: Instance | None) -> None:
        instance = new or old
        function = instance and self._catalog.get(Function, instance.namespace, instance.function)
        if function and function.spec.provisioned_concurrency:
            self._work.add(function.key)
        if function and new and new.state == "ready" and (plan := self._plan_of(function)):
            if plan.update:
                self._work.add(function.key)
            if not plan.loaded and plan.id == new.revision:
                self._newly_loaded[function.key] = plan.id
                self._work.add_later(function.key, to_next_beat(_NOTE_LOADS_EVERY))

    def _plan_changed(self, key: str, old: Plan | None, new: Plan | None) -> None:
        if self._started and (owner := _owner_of(new or old)):
            self._work.add(owner)

    async def _reconcile(self, keys: list[str]) -> None:
        for key in keys:
            self._set_alarm(key)
        stale = sorted(filter(self._plan_differs, keys), key=_writing_order)
        for key in set(keys) - set(stale):
            self._newly_loaded.pop(key, None)
        if stale:
            # Plans first, then resources: so another controller's newer plan is never undone.
            stored = await asyncio.gather(*map(self._stored_plan, stale))
            await self._store.sync()
            await asyncio.gather(*map(self._write_plan, stale, stored))
            # Statuses follow from the new plans.
            await self._plans.sync()
        now = datetime.now(UTC)
        present = filter(None, map(self._catalog.items.get, keys))
        pairs = [(resource, self._with_status(resource, now)) for resource in present]
        await asyncio.gather(*(self._write_status(old, new) for old, new in pairs if old != new))

    def _set_alarm(self, key: str) -> None:
        """Provisioning windows open and close with no write."""
        found, now = self._catalog.items.get(key), datetime.now(UTC)
        function = found.as_function() if isinstance(found, FunctionVersion) else found
        if isinstance(function, Function) and (due := provisioning.next_change(function, now)):
            wait = min((due - now).total_seconds(), _LONGEST_ALARM)
            self._work.add_later(key, wait)

    def _plan_of(self, function: Function) -> Revision | None:
        plan = self._plans.cache.items.get(revision_key(function.namespace, function.name))
        return plan if isinstance(plan, Revision) else None

    def _plan_for(self, key: str, current: Plan | None) -> Planned | None:
        resource = self._catalog.items.get(key)
        plan = plan_of(resource, self._catalog)
        if not (isinstance(resource, Function) and isinstance(plan, Revision)):
            return plan
        if session := self._debugged.get(key):
            plan = for_debugging(plan, session)
        if not isinstance(current, Revision):
            current = None
        elif self._newly_loaded.get(key) == current.id:
            current = current.model_copy(update={"loaded": True})
        running = self._instances.of_function(resource.namespace, resource.name)
        ready = {it.revision for it in running if it.state == "ready" and not it.version}
        plan = updates.next_plan(resource, plan, current, self._catalog, ready)
        return updates.fitted(plan, self._store.largest_record)

    def _plan_differs(self, key: str) -> bool:
        if key.partition(".")[0] not in _PLANS:
            return False
        current = self._plans.cache.items.get(_plan_key(key))
        return self._plan_for(key, current) != current

    async def _stored_plan(self, key: str) -> tuple[Planned | None, int]:
        model = _PLANS[key.partition(".")[0]][1]
        return await self._bus.plans.entry(_plan_key(key), model)

    async def _write_plan(self, key: str, stored: tuple[Planned | None, int]) -> None:
        current, version = stored
        try:
            await self._bus.plans.swap(_plan_key(key), self._plan_for(key, current), version)
        except Conflict:
            self._work.add(key)

    def _with_status(self, resource: Resource, now: datetime) -> Resource:
        namespace, name = resource.namespace, resource.name
        if isinstance(resource, Package):
            environment = self._catalog.get(Environment, namespace, resource.spec.environment.name)
            resource = builds.follow_environment(resource, environment, now)
        elif isinstance(resource, Function):
            resource = self._with_instances(resource, now)
        elif isinstance(resource, FunctionAlias):
            resource = versions.with_resolution(resource, self._catalog, now)
        lane_kind = resource.lane_kind if isinstance(resource, EventTrigger) else ""
        lanes = self._plans.lanes(lane_kind, namespace, name)
        plan = self._plan_of(resource) if isinstance(resource, Function) else None
        update = plan.update if plan else None
        found = conditions.conditions_of(resource, self._catalog, bool(lanes), update)
        return conditions.with_conditions(resource, found, now)

    def _with_instances(self, function: Function, now: datetime) -> Function:
        ready = 0
        if function.status.revision or function.spec.provisioned_concurrency:
            plan = self._plan_of(function)
            revision = plan.id if plan else ""
            running = self._instances.of_function(function.namespace, function.name)
            ready = sum((it.state, it.revision) == ("ready", revision) for it in running)
            if conditions.load_failure_is_over(function, revision, running):
                function = conditions.without_load_failure(function)
        return provisioning.with_provision_status(function, ready, now)

    async def _write_status(self, old: Resource, new: Resource) -> None:
        if not await self._store.set_status(old, new):
            self._work.add(old.key)
        elif isinstance(new, Package) and new.status.build_status == "pending":
            self._bus.emit(BuildRequested(namespace=new.namespace, package=new.name))


def _owner_of(plan: Plan | None) -> str:
    """The key of the resource that it is made from, if this controller keeps the two in step."""
    match plan:
        case Revision() if plan.copy_of:
            # Runs make it, and the component `workflows` removes it.
            return ""
        case Revision() if plan.version:
            return FunctionVersion.key_for(plan.namespace, plan.version)
        case Revision():
            return Function.key_for(plan.namespace, plan.name)
        case Alias():
            return FunctionAlias.key_for(plan.namespace, plan.name)
        case WorkflowPlan():
            return Workflow.key_for(plan.namespace, plan.name)
        case Route():
            return HTTPTrigger.key_for(plan.namespace, plan.name)
        case EventSchema():
            return TopicSchema.key_for(plan.namespace, plan.name)
        case Lane() if kind := BY_LANE.get(plan.kind):
            return kind.key_for(plan.namespace, plan.trigger)
    return ""


def _reach(keys: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(keys)
    unvisited = list(found)
    while unvisited:
        new = set(step(unvisited.pop())) - found
        found |= new
        unvisited += new
    return found


def _plan_key(key: str) -> str:
    plural, namespace, name = key.split(".", 2)
    if plural == FunctionVersion.plural:
        return revision_key(namespace, function_of(name), name)
    return f"{_PLANS[plural][0]}.{namespace}.{name}"


def _writing_order(key: str) -> int:
    return list(_PLANS).index(key.partition(".")[0])


def _relevant_part(resource: Resource | None) -> object:
    """All of a resource that matters to those that refer to it."""
    if resource is None:
        return None
    if isinstance(resource, Function):
        return True
    mark = (resource.metadata.uid, resource.metadata.generation)
    if isinstance(resource, Package):
        return mark, resource.status.build_status, resource.status.archive
    if isinstance(resource, FunctionAlias):
        return mark, resource.status.resolved_version
    if isinstance(resource, Environment):
        return mark, resource.status.condition(conditions.POOL_READY)
    return mark
