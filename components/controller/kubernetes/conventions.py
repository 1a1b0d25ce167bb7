"""Does for an object what Fission's CLI expects of Fission's own controllers."""

from contextlib import suppress
from datetime import UTC, datetime

from fissile.bus.bus import Bus
from fissile.bus.events.builds import BuildRequested
from fissile.components.controller.kubernetes import translation
from fissile.components.controller.kubernetes.cluster import Cluster
from fissile.components.controller.kubernetes.translation import kind_in_cluster, split_key
from fissile.components.controller.planning import builds
from fissile.components.controller.store import Store
from fissile.kube.kinds import Object
from fissile.kube.pods.health import condition
from fissile.model.errors import NotFound
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.package import Package
from fissile.model.resources.versions import FunctionVersion
from fissile.service.work_queue import WorkQueue
from fissile.storage.builds import needs_work

# Fission's executor puts it on each function, and is no longer there to take it off.
FINALIZER = "fission.io/function-cleanup"


class Conventions:
    def __init__(self, bus: Bus, store: Store, cluster: Cluster) -> None:
        self._bus = bus
        self._store = store
        self._cluster = cluster
        self._work = WorkQueue("update the metadata of")
        # By key: the version of the package's object that asked for the last rebuild.
        self._rebuilt: dict[str, str] = {}
        cluster.listeners.append(self._changed)

    async def run(self) -> None:
        await self._work.run(self._update_metadata)

    async def rebuild_if_asked(self, key: str, found: Object) -> bool:
        """Fission's CLI asks for a build by setting the status to pending, and nothing else."""
        package, metadata = self._store.catalog.items.get(key), found["metadata"]
        last = condition(found, "BuildSucceeded")
        if not (
            isinstance(package, Package)
            and package.status.content_hash
            and not needs_work(package)
            and found.get("status", {}).get("buildstatus") == "pending"
            # We write the two together, and a change of the spec has had its own build.
            and last.get("status") in ("True", "False")
            and last.get("observedGeneration") == metadata["generation"]
            and self._rebuilt.get(key) != metadata["resourceVersion"]
        ):
            return False
        namespace, name = package.namespace, package.name
        environment = self._store.catalog.get(Environment, namespace, package.spec.environment.name)
        await self._store.amend(
            Package, namespace, name, lambda it: builds.restart(it, environment, datetime.now(UTC))
        )
        self._rebuilt[key] = metadata["resourceVersion"]
        self._bus.emit(BuildRequested(namespace=namespace, package=name))
        return True

    def _changed(self, key: str) -> None:
        if split_key(key)[0] in (Function, FunctionVersion):
            self._work.add(key)
        elif key in self._rebuilt and not self._cluster.cached(key):
            del self._rebuilt[key]

    async def _update_metadata(self, key: str) -> None:
        kind, found = split_key(key)[0], self._cluster.cached_even_if_deleted(key)
        if found is None:
            return
        metadata, changes = found["metadata"], Object()
        if "deletionTimestamp" in metadata and FINALIZER in metadata.get("finalizers", ()):
            changes["finalizers"] = [it for it in metadata["finalizers"] if it != FINALIZER]
        labels = translation.labels_for_fission(kind, found.get("spec", {}))
        if labels.items() - metadata.get("labels", {}).items():
            changes["labels"] = labels
        if changes:
            patch = {"metadata": changes | {"resourceVersion": metadata["resourceVersion"]}}
            with suppress(NotFound):
                await self._cluster.kube.patch(
                    kind_in_cluster(kind), metadata["namespace"], metadata["name"], patch
                )
