"""Copies the cluster's objects onto the bus, whoever wrote them and whenever."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import groupby
from typing import TypeVar

from fissile.bus.bus import Bus
from fissile.bus.events.builds import BuildRequested
from fissile.bus.events.resources import ResourceChanged, TopicsChanged
from fissile.components.controller.admission.changes import (
    Change,
    Deletion,
    EventsPending,
    Refusal,
    Write,
)
from fissile.components.controller.admission.drafting import adopt, source_package_name
from fissile.components.controller.admission.pending_events import PendingEventsCheck
from fissile.components.controller.backlogs import BacklogGuard
from fissile.components.controller.catalog import links_of, topics_of
from fissile.components.controller.kubernetes import translation
from fissile.components.controller.kubernetes.cluster import Cluster, unless_deleted
from fissile.components.controller.kubernetes.translation import is_configuration, split_key
from fissile.components.controller.reconciler import plan_of
from fissile.components.controller.replays import StartingPoints
from fissile.components.controller.store import Store, next_version
from fissile.kube.kinds import Object
from fissile.model.errors import Conflict, Forbidden, Invalid, TooLarge
from fissile.model.resources.base import Resource
from fissile.model.resources.function import Function
from fissile.model.resources.kinds import KINDS
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.package import Package
from fissile.service.work_queue import WorkQueue
from fissile.storage.archives import Archives
from fissile.storage.topics import Topics

log = logging.getLogger(__name__)

T = TypeVar("T")

# Another controller stores a secret just before the function that needs it.
_UNUSED_FOR = 1.0
# A change that is held back is tried again after this many seconds. A slow check holds the store's
# lock, so it is followed by a rest of this many times its length.
_HELD_FOR = 2.0
_REST = 50


class Intake:
    def __init__(self, bus: Bus, store: Store, archives: Archives, cluster: Cluster) -> None:
        self.work = WorkQueue("take in")
        # Why the latest version of an object is not on the bus. The one before it keeps working.
        self.problems: dict[str, str] = {}
        # The keys of those among them that wait for pending events.
        self.held: set[str] = set()
        # Each is called with a key that has been looked at.
        self.listeners: list[Callable[[str], None]] = []
        self._bus = bus
        self._store = store
        self._catalog = store.catalog
        self._archives = archives
        self._cluster = cluster
        self._topics = Topics(bus)
        self._backlogs = BacklogGuard(bus)
        self._starts = StartingPoints(bus, store)
        # The marks of both sides when they were last compared.
        self._compared: dict[str, object] = {}
        self._unused_since: dict[str, float] = {}
        cluster.listeners.append(self.work.add)
        store.listeners.append(self._resource_changed)

    async def run(self) -> None:
        await self.work.run_batches(self._look_at)

    def is_current(self, key: str, found: Object | None) -> bool:
        """Whether the bus, or else `problems`, stands for this version of the object."""
        return self._compared.get(key) == self._marks(key, found)

    async def take(self, key: str, found: Object | None, force: bool = False) -> bool:
        """Makes the bus agree with `found`, and says whether that changed it.

        Hold the store's lock. `found` must have been read after the store was synced, so that a
        later version is never undone.
        """
        marks = self._marks(key, found)
        if marks and self._compared.get(key) == marks and key not in self.held:
            return False
        changed, problem, held, began = False, "", False, time.monotonic()
        try:
            changed = await self._adopt(key, found, force)
        except (Refusal, Invalid, TooLarge) as error:
            problem = str(error)
            if found and isinstance(error, Refusal) and isinstance(error.error, EventsPending):
                command = translation.command_to_force(split_key(key)[0], found)
                fix = f"the change is made once they are settled, or at once after `{command}`"
                problem, held = f"{error.error.finding}; {fix}", True
                self.work.add_later(key, max(_HELD_FOR, (time.monotonic() - began) * _REST))
        (self.held.add if held else self.held.discard)(key)
        if not changed:
            _keep(self._compared, key, marks)
        self._note(key, problem)
        return changed

    async def store(self, change: Change) -> None:
        """Writes to the bus, after the secrets and configmaps that the change needs."""
        for link in sorted({*links_of(change.new)}) if change.new else ():
            if is_configuration(link):
                await self.take_configuration(link, needed=True)
        await self._store.replace(change.old, change.new)

    async def take_configuration(self, key: str, needed: bool = False) -> None:
        """A secret or configmap is on the bus only while something refers to it."""
        if not needed and not self._catalog.users(key, Resource):
            await self._drop_unused(key)
            return
        self._unused_since.pop(key, None)
        kind, _, _ = split_key(key)
        old, version = await self._store.bucket.entry(key, kind)
        try:
            new = await self._cluster.read(key)
            if new:
                self._store.check_size(new, None)
                new = _stamped_configuration(new, old)
        except (Forbidden, Invalid, TooLarge) as error:
            self._note(key, str(error))
            return
        if new != old:
            try:
                await self._store.bucket.swap(key, new, version)
            except Conflict:
                await self.take_configuration(key, needed)
        self._note(key, "")

    def _resource_changed(self, key: str, old: Resource | None, new: Resource | None) -> None:
        before, after = ({*links_of(it)} if it else set() for it in (old, new))
        self.work.add(key, *filter(is_configuration, before ^ after))
        if isinstance(old, Package) and new is None:
            self.work.add(*(user.key for user in self._catalog.users(key, Function)))

    async def _look_at(self, keys: list[str]) -> None:
        def rank(key: str) -> int:
            return KINDS.index(split_key(key)[0])

        due = [key for key in keys if self._is_due(key)]
        if due:
            async with self._store.lock:
                for _, of_one_kind in groupby(sorted(due, key=rank), rank):
                    await self._store.sync()
                    await self.work.process_all(of_one_kind, self._look)
        for key in keys:
            self._tell(key)

    def _is_due(self, key: str) -> bool:
        if is_configuration(key):
            in_use = key in self._catalog.items or self._catalog.users(key, Resource)
            return bool(in_use) or key in self.problems
        if not self._cluster.is_known(key):
            return False
        return key in self.held or not self.is_current(key, self._cluster.cached(key))

    async def _look(self, key: str) -> None:
        if is_configuration(key):
            await self.take_configuration(key)
            return
        found, old = self._cluster.cached(key), self._catalog.items.get(key)
        # The cache may be behind a write of our own, so it is believed only when it agrees.
        if not (found and old and self._agree(old, found)):
            found = unless_deleted(await self._cluster.fetch(key))
        await self.take(key, found)

    def _marks(self, key: str, found: Object | None) -> object:
        old = self._catalog.items.get(key)
        if not old and not found:
            return None
        theirs = found and translation.mark_of(found)
        return theirs, old and (old.metadata.resource_version, self._lacks_source_package(old))

    def _agree(self, old: Resource, found: Object) -> bool:
        if old.metadata.uid != self._cluster.uid_of(found) or self._lacks_source_package(old):
            return False
        try:
            read = translation.resource_of(type(old), found)
        except Invalid:
            return False
        return translation.desired_state(read) == translation.desired_state(old)

    def _lacks_source_package(self, resource: Resource) -> bool:
        if not isinstance(resource, Function) or not resource.spec.package.source:
            return False
        name = source_package_name(resource.name)
        return self._catalog.get(Package, resource.namespace, name) is None

    async def _adopt(self, key: str, found: Object | None, force: bool) -> bool:
        kind, namespace, name = split_key(key)
        old, now = self._catalog.items.get(key), datetime.now(UTC)
        if old and found and self._agree(old, found):
            return False
        if old and (found is None or self._cluster.uid_of(found) != old.metadata.uid):
            await self._carry_out(key, adopt(self._catalog, Deletion(kind, namespace, name), now))
            await self._store.sync()
            if found:
                self.work.add(key)
            return True
        if found is None:
            return False
        if isinstance(old, Package) and _outdates_fissions_build(old, found):
            found = await self._cluster.drop_deployment(found)
        filename = translation.annotation(found, translation.FILENAME)
        force = force or translation.is_forced(found)
        write = Write(
            kind, namespace, translation.document_of(found), filename=filename, force=force
        )
        steps = adopt(self._catalog, write, now)
        for change in steps:
            if change.new and change.new.key == key:
                if change.old is None:
                    change.new = self._cluster.born_as(change.new, found, with_time=True)
                    change.new = translation.with_progress(change.new, found)
                self._store.check_size(change.new, plan_of(change.new, self._catalog))
        warnings = await self._backlogs.check(steps, only_deletes=False)
        warnings += await PendingEventsCheck(self._bus).run(steps, self._catalog)
        for warning in warnings:
            log.warning("%s: %s", key, warning)
        await self._carry_out(key, steps)
        return bool(steps)

    async def _carry_out(self, key: str, steps: list[Change]) -> None:
        for change in steps:
            if change.subject.key != key:
                await self._write_dependent(change)
            new = change.new
            if isinstance(new, Package) and new.spec.deployment and new.spec.deployment.literal:
                await self._archives.put_bytes(new.spec.deployment.literal_bytes)
            for topic in sorted(topics_of(new)) if new else ():
                if await self._topics.ensure(topic):
                    self._bus.emit(TopicsChanged(topic=topic))
            if isinstance(new, MessageQueueTrigger):
                change.new = await self._starts.fix(new, change.old)
            await self.store(change)
            self._announce(change)

    async def _write_dependent(self, change: Change) -> None:
        """A function's source package, versions and aliases follow it, in the cluster too."""
        key = change.subject.key
        current = await self._cluster.fetch(key)
        if change.new is None:
            if current:
                await self._cluster.delete(change.subject, current)
            return
        if current and (
            change.old is None or change.old.metadata.uid != self._cluster.uid_of(current)
        ):
            await self.take(key, unless_deleted(current))
            if problem := self.problems.get(key):
                raise Invalid(problem)
            raise Conflict(f"package {change.subject.name!r} changed meanwhile; try again")
        change.new = self._cluster.born_as(
            change.new, await self._cluster.write(change.new, current)
        )

    def _announce(self, change: Change) -> None:
        it = change.subject
        self._bus.emit(ResourceChanged(namespace=it.namespace, plural=it.plural, name=it.name))
        if isinstance(change.new, Package) and change.new.status.build_status == "pending":
            self._bus.emit(BuildRequested(namespace=it.namespace, package=it.name))

    async def _drop_unused(self, key: str) -> None:
        self._note(key, "")
        if key not in self._catalog.items:
            return
        waited = time.monotonic() - self._unused_since.setdefault(key, time.monotonic())
        if waited < _UNUSED_FOR:
            self.work.add_later(key, _UNUSED_FOR - waited)
            return
        await self._store.bucket.delete(key)
        del self._unused_since[key]

    def _note(self, key: str, problem: str) -> None:
        if problem != self.problems.get(key, ""):
            _keep(self.problems, key, problem)
            if problem:
                log.warning("%s is not in use: %s", key, problem)
            for affected in (key, *(user.key for user in self._catalog.users(key, Resource))):
                self._tell(affected)

    def _tell(self, key: str) -> None:
        for listener in self.listeners:
            listener(key)


def _outdates_fissions_build(old: Package, found: Object) -> bool:
    """Fission's builder left its result in the spec, where it would win over a new source."""
    new = translation.resource_of(Package, found)
    assert isinstance(new, Package)
    before, after = old.spec, new.spec
    built = before.source and before.deployment and before.deployment.is_in_fissions_storage
    changed = (before.source, before.build_command) != (after.source, after.build_command)
    return bool(built and after.source and changed and after.deployment == before.deployment)


def _keep(values: dict[str, T], key: str, value: T) -> None:
    if value:
        values[key] = value
    else:
        values.pop(key, None)


def _stamped_configuration(new: Resource, old: Resource | None) -> Resource:
    """Revisions go by its generation, so that moves with its values and never repeats."""
    wishes = [
        translation.desired_state(it) | {"metadata": it.metadata.uid} for it in (new, old) if it
    ]
    generation = int(next_version(None, datetime.now(UTC)))
    if old:
        last = old.metadata.generation
        generation = last if wishes[0] == wishes[1] else max(generation, last + 1)
    metadata = new.metadata.model_copy(update={"generation": generation})
    return new.model_copy(update={"metadata": metadata})
