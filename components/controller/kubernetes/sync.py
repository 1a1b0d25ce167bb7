"""The controller's parts for Kubernetes, wired together."""

import asyncio
from functools import partial

from fissile.bus.bus import Bus
from fissile.components.controller.kubernetes.cluster import Cluster
from fissile.components.controller.kubernetes.conventions import Conventions
from fissile.components.controller.kubernetes.exposer import Exposer
from fissile.components.controller.kubernetes.gateways import Backend
from fissile.components.controller.kubernetes.intake import Intake
from fissile.components.controller.kubernetes.restore import Restore
from fissile.components.controller.kubernetes.settings import ClusterSyncSettings
from fissile.components.controller.kubernetes.statuses import Statuses
from fissile.components.controller.store import Store
from fissile.components.controller.views import InstancesView, PlansView
from fissile.kube.client import Kube
from fissile.kube.informer import Informer
from fissile.model.resources.base import Resource
from fissile.storage.archives import Archives


class ClusterSync:
    """Make it before the views start, so that it hears of all that they load."""

    def __init__(
        self,
        kube: Kube,
        settings: ClusterSyncSettings,
        bus: Bus,
        store: Store,
        plans: PlansView,
        instances: InstancesView,
        archives: Archives,
    ) -> None:
        self._catalog = store.catalog
        self.cluster = cluster = Cluster(kube, settings.namespaces)
        self.intake = intake = Intake(bus, store, archives, cluster)
        self._restore = partial(Restore(bus, store.catalog, cluster).run, settings.restored)
        self._conventions = Conventions(bus, store, cluster)
        self._statuses = Statuses(store, plans, instances, cluster, intake, self._conventions)
        backend = Backend(settings.router_service, settings.router_service_port)
        self._exposer = Exposer(store, cluster, backend)

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Returns once the bus has what changed meanwhile, unless the API server is down."""
        await self._restore()
        watched = self.cluster.informers
        for informer in (*watched.values(), *self._exposer.informers.values()):
            tasks.create_task(informer.run(), name=f"controller.watch {informer.selection}")
        for (kind, _), informer in watched.items():
            tasks.create_task(self._look_for_deleted(kind, informer))
        for informer in watched.values():
            await informer.tried.wait()
        tasks.create_task(self.intake.run(), name="controller.intake")
        await self.intake.work.caught_up.wait()
        tasks.create_task(self._statuses.run(), name="controller.statuses")
        tasks.create_task(self._conventions.run(), name="controller.conventions")
        tasks.create_task(self._exposer.run(), name="controller.exposer")

    async def _look_for_deleted(self, kind: type[Resource], informer: Informer) -> None:
        """A first list tells only of what exists."""
        await informer.loaded.wait()
        stored = self._catalog.all(kind, informer.selection.namespace or None)
        self.intake.work.add(*(resource.key for resource in stored))
