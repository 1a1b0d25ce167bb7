"""The controller's parts, wired together."""

from typing import Final

from fissile.bus.bus import Bus
from fissile.components.controller.applier import Applier
from fissile.components.controller.barrier import Barrier
from fissile.components.controller.kubernetes.applier import ClusterApplier
from fissile.components.controller.kubernetes.sync import ClusterSync
from fissile.components.controller.reconciler import Reconciler
from fissile.components.controller.releases.canaries import Canaries
from fissile.components.controller.releases.measures import Prometheus, RouterCounts
from fissile.components.controller.releases.publishing import Publisher
from fissile.components.controller.replays import StartingPoints
from fissile.components.controller.reports import Reports
from fissile.components.controller.rollouts import Rollouts
from fissile.components.controller.runs.objects import RunObjects
from fissile.components.controller.runs.replays import Replays
from fissile.components.controller.settings import Settings
from fissile.components.controller.store import Store
from fissile.components.controller.telemetry.aggregator import MetricsAggregator
from fissile.components.controller.views import InstancesView, PlansView
from fissile.kube.client import Kube
from fissile.storage.archives import Archives
from fissile.storage.lanes.calls import Calls
from fissile.storage.lanes.dead_letters import DeadLetters
from fissile.storage.logs.influxdb import InfluxSettings
from fissile.storage.runs import Runs
from fissile.storage.topics import Topics


class Services:
    """Complete when it is made. Make it before its views start, so that all hear of each load."""

    def __init__(self, bus: Bus, settings: Settings, url: str, kube: Kube | None) -> None:
        self.bus: Final = bus
        self.url: Final = url
        self.publishers_url: Final = settings.publishers_url
        self.influxdb: Final[InfluxSettings] = settings
        self.archives: Final = Archives(bus, settings)
        self.topics: Final = Topics(bus)
        self.calls: Final = Calls(bus)
        self.dead_letters: Final = DeadLetters(bus)
        self.store: Final = Store(bus, on_kubernetes=kube is not None)
        self.plans: Final = PlansView(bus)
        self.instances: Final = InstancesView(bus)
        self.runs: Final = Runs(bus, self.plans.cache.items)
        self.replays: Final = Replays(bus)
        self.aggregator: Final = MetricsAggregator(bus, self.plans.cache.items)
        self.reconciler: Final = Reconciler(bus, self.store, self.plans, self.instances)
        self.rollouts: Final = Rollouts(bus, self.store, self.plans, self.reconciler)
        self.cluster_sync: Final = (
            ClusterSync(kube, settings, bus, self.store, self.plans, self.instances, self.archives)
            if kube
            else None
        )
        # On Kubernetes, most secrets and configmaps are there and not on the bus.
        self.cluster: Final = self.cluster_sync.cluster if self.cluster_sync else None

        # The followers' own writes lead to no further ones, so their barrier has no followers.
        plain = self._applier(Barrier(bus, self.reconciler))
        prometheus = settings.prometheus_url
        measure = Prometheus(prometheus) if prometheus else RouterCounts(bus)
        self.publisher: Final = Publisher(bus, self.store, plain, self.rollouts)
        self.canaries: Final = Canaries(self.store, plain, measure)
        self.run_objects: Final = RunObjects(
            bus, self.store, plain, self.reconciler, self.runs, self.replays
        )
        followers = (self.publisher.follow, self.canaries.follow, self.run_objects.follow)
        self.barrier: Final = Barrier(bus, self.reconciler, followers)
        self.applier: Final = self._applier(self.barrier)
        self.starts: Final = StartingPoints(bus, self.store)
        self.reports: Final = Reports(bus, self.store, self.barrier)

    def _applier(self, barrier: Barrier) -> Applier:
        common = (self.bus, self.store, self.archives, barrier, self.rollouts)
        if sync := self.cluster_sync:
            return ClusterApplier(*common, sync.cluster, sync.intake)
        return Applier(*common)
