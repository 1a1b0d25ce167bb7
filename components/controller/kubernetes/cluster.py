"""The resources as the API server holds them, in the namespaces that are served."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

from fissile.components.controller.kubernetes import pruned_fields, translation
from fissile.components.controller.kubernetes.settings import EVERY_NAMESPACE
from fissile.components.controller.kubernetes.translation import kind_in_cluster, split_key
from fissile.kube.client import Kube, Selection
from fissile.kube.informer import Informer, without_managed_fields
from fissile.kube.kinds import Object
from fissile.kube.names import to_kube
from fissile.model.errors import Conflict, Forbidden, Invalid, NotFound
from fissile.model.resources.base import Resource
from fissile.model.resources.configuration import Configuration
from fissile.model.resources.kinds import KINDS
from fissile.model.resources.package import Package

R = TypeVar("R", bound=Resource)


def _trim(found: Object) -> Object:
    (found["metadata"].get("annotations") or {}).pop(translation.LAST_APPLIED, None)
    return without_managed_fields(found)


def unless_deleted(found: Object | None) -> Object | None:
    """An object that only someone's finalizer still holds counts as gone."""
    return None if found is None or found["metadata"].get("deletionTimestamp") else found


class Cluster:
    """Addresses objects by their resource's key."""

    def __init__(self, kube: Kube, namespaces: tuple[str, ...]) -> None:
        self.kube = kube
        # Each is called with the key of an object that changed.
        self.listeners: list[Callable[[str], None]] = []
        # From an object's UID to its resource's, which differ after a restore.
        self.restored_uids: dict[str, str] = {}
        self._scopes = ("",) if EVERY_NAMESPACE in namespaces else tuple(dict.fromkeys(namespaces))
        self.informers: dict[tuple[type[Resource], str], Informer] = {}
        for kind in KINDS:
            for scope in self._scopes:
                # Values are read only for those that something refers to.
                bare = issubclass(kind, Configuration)
                selection = Selection(kind_in_cluster(kind), scope, metadata_only=bare)
                self.informers[kind, scope] = informer = Informer(kube, selection, _trim)
                informer.listeners.append(partial(self._changed, kind))

    def serves(self, namespace: str) -> bool:
        return self._scopes == ("",) or namespace in self._scopes

    def check_served(self, namespace: str) -> None:
        if "_" in namespace:
            raise Invalid(f"namespace {namespace!r} cannot exist in Kubernetes; use '-', not '_'")
        if not self.serves(namespace):
            raise Forbidden(
                f"namespace {namespace!r} is not served; use one of {', '.join(self._scopes)}, or "
                "add it to the chart's `namespaces`"
            )

    def uid_of(self, found: Object) -> str:
        """That of the resource which the object stands for."""
        own: str = found["metadata"]["uid"]
        return self.restored_uids.get(own, own)

    def born_as(self, resource: R, found: Object, with_time: bool = False) -> R:
        """The cluster's times are whole seconds, so one that we took orders routes better."""
        birth: Object = {"uid": self.uid_of(found)}
        if with_time:
            created = found["metadata"]["creationTimestamp"]
            birth["creation_timestamp"] = datetime.fromisoformat(created)
        return resource.model_copy(update={"metadata": resource.metadata.model_copy(update=birth)})

    def is_known(self, key: str) -> bool:
        """Whether `cached` can tell an absent object from one that is not listed yet."""
        informer = self._informer(key)
        return informer is None or informer.loaded.is_set()

    def cached(self, key: str) -> Object | None:
        return unless_deleted(self.cached_even_if_deleted(key))

    def cached_even_if_deleted(self, key: str) -> Object | None:
        _, namespace, name = split_key(key)
        informer = self._informer(key)
        return informer.get(namespace, to_kube(name)) if informer else None

    async def fetch(self, key: str) -> Object | None:
        kind, namespace, name = split_key(key)
        if not self.serves(namespace):
            return None
        return await self.kube.find(kind_in_cluster(kind), namespace, to_kube(name))

    async def read(self, key: str) -> Resource | None:
        found = unless_deleted(await self.fetch(key))
        return translation.resource_of(split_key(key)[0], found) if found else None

    async def read_all(self, kind: type[R], namespace: str = "") -> list[Resource]:
        """Leaves out those that we cannot name."""
        if namespace:
            self.check_served(namespace)
        resources = []
        for scope in [namespace] if namespace else self._scopes:
            listing = await self.kube.list(Selection(kind_in_cluster(kind), scope))
            for found in filter(unless_deleted, listing.items):
                with suppress(Invalid):
                    resources.append(translation.resource_of(kind, found))
        return sorted(resources, key=lambda resource: (resource.namespace, resource.name))

    async def delete(self, resource: Resource, current: Object) -> None:
        metadata = current["metadata"]
        kind = kind_in_cluster(type(resource))
        await self.kube.delete(kind, resource.namespace, metadata["name"], uid=metadata["uid"])

    async def drop_deployment(self, package: Object) -> Object:
        """Raises `Conflict` unless `package` is the latest."""
        metadata = package["metadata"]
        patch = {
            "metadata": {"resourceVersion": metadata["resourceVersion"]},
            "spec": {"deployment": None},
        }
        kind = kind_in_cluster(Package)
        return await self.kube.patch(kind, metadata["namespace"], metadata["name"], patch)

    async def write(self, resource: Resource, current: Object | None) -> Object:
        """Raises `Conflict` unless `current` is the latest."""
        if current and not unless_deleted(current):
            raise Invalid(
                f"{resource.noun} {resource.name!r} is still being deleted; wait, or remove its "
                "finalizers with kubectl"
            )
        body = translation.object_of(resource, current)
        try:
            return await self._send(resource, body, fieldValidation="Strict")
        except Invalid:
            if isinstance(resource, Configuration):
                raise
        # The CRD is Fission's, or an older one of ours. A dry run shows what it would keep.
        spec = pruned_fields.with_stand_ins(resource.spec, body["spec"])  # type: ignore[attr-defined]
        kept = await self._send(resource, body | {"spec": spec}, dryRun="All")
        return await self._send(
            resource, translation.with_pruned_fields(resource, body, kept["spec"])
        )

    async def _send(self, resource: Resource, body: Object, **query: str) -> Object:
        kind, metadata = kind_in_cluster(type(resource)), body["metadata"]
        exists = "uid" in metadata
        path = kind.path(resource.namespace, metadata["name"] if exists else None)
        try:
            return await self.kube.call(
                "PUT" if exists else "POST", path, kind.type_fields | body, query=query
            )
        except Conflict:
            raise Conflict(
                f"{resource.noun} {resource.name!r} changed meanwhile; try again"
            ) from None
        except NotFound:
            informer = self._informer(resource.key)
            if informer and isinstance(informer.problem, NotFound):
                raise Invalid(
                    f"the cluster has no CRD for {resource.plural}, as Helm adds none in an "
                    f"upgrade; run `kubectl create -f` on crds/{resource.plural}.yaml of the chart"
                ) from None
            raise

    def _informer(self, key: str) -> Informer | None:
        kind, namespace, _ = split_key(key)
        return self.informers.get((kind, "")) or self.informers.get((kind, namespace))

    def _changed(self, kind: type[Resource], old: Object | None, new: Object | None) -> None:
        if found := new or old:
            for listener in self.listeners:
                listener(translation.key_of(kind, found))
