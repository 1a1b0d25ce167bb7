"""Carries out the API's writes on Kubernetes: in the cluster first, and then on the bus."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypeVar

from fissile.bus.bus import Bus
from fissile.components.controller.admission.changes import (
    Change,
    Deletion,
    Refusal,
    Verdict,
    Write,
    blaming,
)
from fissile.components.controller.admission.drafting import admit
from fissile.components.controller.applier import Applier
from fissile.components.controller.barrier import Barrier
from fissile.components.controller.catalog import Draft, Index
from fissile.components.controller.kubernetes import translation
from fissile.components.controller.kubernetes.cluster import Cluster, unless_deleted
from fissile.components.controller.kubernetes.intake import Intake
from fissile.components.controller.rollouts import Rollouts
from fissile.components.controller.store import Store
from fissile.kube.kinds import Object
from fissile.model.errors import Conflict, Full, Invalid, Unavailable
from fissile.model.resources.base import Resource
from fissile.model.resources.configuration import Configuration
from fissile.storage.archives import Archives

R = TypeVar("R", bound=Resource)

# Each status that is written gives the object a new version.
_MOST_TRIES = 5


class _ClusterLookup:
    """The catalog, with secrets and configmaps from the cluster. It notes those that it lacks."""

    on_kubernetes = True

    def __init__(self, catalog: Index) -> None:
        self.fetched: dict[str, Resource | None] = {}
        self.lacking: set[str] = set()
        self._catalog = catalog

    def get(self, kind: type[R], namespace: str, name: str) -> R | None:
        if not issubclass(kind, Configuration):
            return self._catalog.get(kind, namespace, name)
        key = kind.key_for(namespace, name)
        if key not in self.fetched:
            self.lacking.add(key)
        found = self.fetched.get(key)
        return found if isinstance(found, kind) else None

    def users(self, link: str, kind: type[R]) -> list[R]:
        return self._catalog.users(link, kind)


class ClusterApplier(Applier):
    def __init__(
        self,
        bus: Bus,
        store: Store,
        archives: Archives,
        barrier: Barrier,
        rollouts: Rollouts,
        cluster: Cluster,
        intake: Intake,
    ) -> None:
        super().__init__(bus, store, archives, barrier, rollouts)
        self._cluster = cluster
        self._intake = intake

    async def _draft(
        self, writes: Sequence[Write], deletions: Sequence[Deletion]
    ) -> tuple[Verdict, Draft]:
        lookup = _ClusterLookup(self._store.catalog)
        while True:
            try:
                verdict, draft = admit(lookup, writes, deletions, datetime.now(UTC))
            except Refusal:
                if not lookup.lacking:
                    raise
            else:
                if not lookup.lacking:
                    break
            keys, lookup.lacking = list(lookup.lacking), set()
            found = await asyncio.gather(*map(self._cluster.read, keys))
            lookup.fetched.update(zip(keys, found, strict=True))
        for change in verdict.writes:
            with blaming(change.item):
                self._cluster.check_served(change.subject.namespace)
            # The bus has it already, and the cluster has a broken version to be replaced.
            if change.old == change.new and change.subject.key in self._intake.problems:
                verdict.steps.append(change)
        return verdict, draft

    async def _replace(self, change: Change) -> None:
        key = change.subject.key
        for tries_left in reversed(range(_MOST_TRIES)):
            await self._store.sync()
            current = await self._cluster.fetch(key)
            await self._check_basis(change, unless_deleted(current))
            try:
                written = await self._write(change, current)
                break
            except Conflict:
                if not tries_left:
                    raise
        try:
            await self._follow(change, written)
        except Full as error:
            raise Unavailable(
                f"it is stored in Kubernetes, and waits for the bus: {error}"
            ) from None

    async def _check_basis(self, change: Change, current: Object | None) -> None:
        """Raises `Conflict` if the change was worked out from something that is out of date."""
        subject, version = change.subject, change.old and change.old.metadata.resource_version
        if isinstance(subject, Configuration):
            outdated = version != (current and current["metadata"]["resourceVersion"])
        else:
            stored = self._store.catalog.items.get(subject.key)
            outdated = version != (stored and stored.metadata.resource_version)
            outdated = outdated or await self._intake.take(subject.key, current)
        if outdated:
            raise Conflict(f"{subject.noun} {subject.name!r} changed meanwhile; try again")
        if current and not change.old:
            raise Invalid(
                f"the cluster has a broken {subject.noun} {subject.name!r}; fix or delete it with "
                f"kubectl: {self._intake.problems.get(subject.key)}"
            )

    async def _write(self, change: Change, current: Object | None) -> Object | None:
        if change.new:
            return await self._cluster.write(change.new, current)
        if current:
            await self._cluster.delete(change.subject, current)
        return None

    async def _follow(self, change: Change, written: Object | None) -> None:
        subject = change.subject
        if isinstance(subject, Configuration):
            change.new = (written and translation.resource_of(type(subject), written)) or None
            await self._intake.take_configuration(subject.key)
            return
        if change.new and written:
            change.new = self._cluster.born_as(change.new, written)
        try:
            await self._intake.store(change)
        except Conflict:
            await self._take_latest(subject.key, written)

    async def _take_latest(self, key: str, written: Object | None) -> None:
        """Another controller, or a build's report, reached the bus first."""
        while True:
            await self._store.sync()
            found = unless_deleted(await self._cluster.fetch(key))
            # What this request wrote has passed the checks for pending events, or was forced.
            ours = found and written and translation.mark_of(found) == translation.mark_of(written)
            try:
                await self._intake.take(key, found, force=bool(ours))
                return
            except Conflict:
                continue
