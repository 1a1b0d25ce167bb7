"""The executor on Kubernetes: the usual one for poolmgr, and a Deployment for other functions."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from fissile.bus.bus import Bus
from fissile.bus.events.instances import InstanceAbandoned, SpecializeRequested
from fissile.bus.leases import Lease
from fissile.executor.drains import Drains
from fissile.executor.lifecycle import Services
from fissile.executor.manager import Manager
from fissile.executor.scaling.strategy import Strategy
from fissile.executor.trial import trial_key
from fissile.kube.health import monitored
from fissile.kube.kinds import DEPLOYMENTS, Kind, Object
from fissile.kube.pods import labels
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.claims import Claim
from fissile.kube.pods.labels import label
from fissile.kube.pods.settings import PodSettings
from fissile.kube.pods.sidecars import Sidecars
from fissile.kube.settings import KubeSettings
from fissile.model.instances import KUBELET_DELAY, Instance
from fissile.model.plans import Revision, Update, revision_key
from fissile.model.resources.environment import Environment
from fissile.model.resources.pods import memory_limit
from fissile.service.tasks import happens, persist, together
from fissile.storage.archives import Archives

from .archive_server import ArchiveServer
from .backend import PodBackend
from .deployed import DeploymentController
from .loader import PodLoader
from .objects import group_of, is_deployed
from .replicas import REPLICA
from .warm_records import WARM, keep_warm_records

_TRIAL_CHECK = 0.25
# How long a further update waits for the trial Deployment, while that still serves.
_LONGEST_HANDOVER = 30


@asynccontextmanager
async def pod_managers(
    cluster: KubeSettings, settings: PodSettings, bus: Bus, archives: Archives, strategy: Strategy
) -> AsyncIterator[Callable[[Lease, int], Manager]]:
    """Gives what makes the manager of each term, from the lease and the most instances."""
    async with (
        monitored(cluster, bus) as kube,
        Sidecars.open(bus.signer) as sidecars,
        ArchiveServer(archives, bus.signer).listen(
            settings.archive_host, settings.archive_port
        ) as server,
    ):

        def manager(lease: Lease, limit: int) -> Manager:
            backend = PodBackend(PodCache(kube, settings, "function"), sidecars, bus, lease)
            loader = PodLoader(backend, sidecars, server)
            services = Services(
                bus,
                lease,
                backend,
                loader,
                Drains(bus),
                backend.launch_config,
                strategy,
                backend.pod_of,
                backend.meter,
            )
            return PodManager(services, backend, limit)

        yield manager


class PodManager(Manager):
    def __init__(self, services: Services, backend: PodBackend, limit: int) -> None:
        super().__init__(services, limit)
        self._backend = backend
        self._controllers: dict[str, DeploymentController] = {}
        # While a trial's pod serves: the revision and the attempt that it is to try next.
        self._next_trials: dict[str, tuple[Revision | None, int]] = {}
        self._adopted = asyncio.Event()

    async def run(self, on_working: Callable[[], Awaitable[None]]) -> None:
        await together(
            {"executor.backend": self._backend.run(), "executor.term": super().run(on_working)}
        )

    def on_request(self, event: SpecializeRequested) -> None:
        controller = self._controllers.get(
            revision_key(event.namespace, event.function, event.version)
        )
        if controller and controller.replicas.revision:
            controller.request(event)
        else:
            super().on_request(event)

    def on_abandoned(self, event: InstanceAbandoned) -> None:
        claim = self._backend.claims.held.get(event.instance)
        main = claim.pod["spec"]["containers"][0] if claim else {}
        if claim and event.reason == "unreachable" and memory_limit(main.get("resources")):
            self._tasks.create_task(self._end_once_explained(claim, event), name="executor.exit")
        else:
            super().on_abandoned(event)

    async def _end_once_explained(self, claim: Claim, event: InstanceAbandoned) -> None:
        """It may have run out of memory, which nobody would learn once its pod is deleted."""
        if not await happens(claim.over, KUBELET_DELAY):
            super().on_abandoned(event)

    def _on_revision(self, key: str, old: Revision | None, new: Revision | None) -> None:
        own = new is not None and is_deployed(new)
        super()._on_revision(key, old, None if own else new)
        # Routers answer for a function with an obstacle, and it needs no pods.
        if new and own and not new.obstacle:
            self._controller_for(new.namespace, new.name, new.version).revise(new)
        elif controller := self._controllers.get(key):
            controller.revise(None)

    def _on_trial(self, key: str, plan: Revision | None, update: Update) -> None:
        revision = update.revision if update.revision and is_deployed(update.revision) else None
        super()._on_trial(key, plan, Update() if revision else update)
        if revision:
            revision = revision.model_copy(update={"min_instances": 1, "max_instances": 1})
            self._controller_for(revision.namespace, revision.name, "", trial=True)
        if not (trial := self._controllers.get(trial_key(key))):
            return
        tried = trial.replicas.revision
        if key in self._next_trials:
            self._next_trials[key] = revision, update.attempt
        elif plan and tried and plan.id == tried.id:
            self._next_trials[key] = revision, update.attempt
            self._tasks.create_task(self._end_trial(key, trial, tried), name="executor.trial")
        else:
            trial.try_out(revision, update.attempt)

    async def _end_trial(self, key: str, trial: DeploymentController, tried: Revision) -> None:
        """Its pod takes the calls until the function's own Deployment has one."""
        patience = time.monotonic() + _LONGEST_HANDOVER
        while (own := self._controllers.get(key)) and not own.replicas.serving:
            current = own.replicas.revision and own.replicas.revision.id == tried.id
            in_the_way = self._next_trials[key][0] and time.monotonic() > patience
            if not current or not trial.replicas.serving or in_the_way:
                break
            own.want_one()
            await asyncio.sleep(_TRIAL_CHECK)
        trial.try_out(*self._next_trials.pop(key))

    def _on_environment(self, key: str, old: Environment | None, new: Environment | None) -> None:
        super()._on_environment(key, old, new)
        if old and new and old.spec == new.spec:
            return
        for controller in self._controllers.values():
            revision = controller.replicas.revision
            if revision and Environment.key_for(revision.namespace, revision.environment) == key:
                controller.revise(revision)

    async def _records(self) -> list[Instance]:
        """Takes up the records of replicas and warm pods, and returns those of claimed pods."""
        records, cache = await super()._records(), self._backend.cache
        await cache.loaded()
        for record in records:
            if REPLICA in record.workload:
                await self._adopt_replica(record)
        cache.listeners.append(self._on_object)
        for deployment in cache.every(DEPLOYMENTS, "replica"):
            self._on_object(DEPLOYMENTS, deployment, False)
        self._adopted.set()
        warm = {record.key for record in records if WARM in record.workload}
        showing = keep_warm_records(cache, self._bus.instances, self._services.lease, warm)
        self._tasks.create_task(showing, name="executor.warm-records")
        return [record for record in records if not record.workload.keys() & {REPLICA, WARM}]

    async def _adopt_replica(self, record: Instance) -> None:
        controller = self._controller_for(record.namespace, record.function, record.version)
        pod = controller.pod(record.workload[REPLICA])
        if pod:
            controller = self._controller_of(pod)
        known = record.workload[REPLICA] in controller.replicas.lifecycles
        if pod and not known and record.state in ("ready", "draining"):
            controller.replicas.adopt(record, pod)
        else:
            await persist(partial(self._bus.instances.delete, record.key))

    def _on_object(self, kind: Kind, found: Object, gone: bool) -> None:
        if label(found, labels.STATE) == "replica":
            self._controller_of(found).wake()

    def _controller_of(self, found: Object) -> DeploymentController:
        names = label(found, labels.FUNCTION_NAMESPACE), label(found, labels.FUNCTION)
        trial = label(found, labels.GROUP) == group_of(*names, trial=True)
        return self._controller_for(*names, label(found, labels.VERSION), trial)

    def _controller_for(
        self, namespace: str, function: str, version: str, trial: bool = False
    ) -> DeploymentController:
        key = revision_key(namespace, function, version)
        key = trial_key(key) if trial else key
        if key not in self._controllers:
            self._controllers[key] = DeploymentController(
                self._services, self._backend, self._launch, namespace, function, version, trial
            )
            self._tasks.create_task(
                self._run_controller(key), name=f"executor.deployment.{function}"
            )
        return self._controllers[key]

    async def _run_controller(self, key: str) -> None:
        await self._adopted.wait()
        await self._controllers[key].run()
        del self._controllers[key]
