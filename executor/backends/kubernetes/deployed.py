"""A function with a Deployment of its own: newdeploy or container."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from fissile.bus.events.instances import SpecializeRequested
from fissile.executor.lifecycle import InstanceLifecycle, Services
from fissile.executor.scaling.demand import lifetime
from fissile.executor.scaling.failures import load_backoff
from fissile.executor.trial import trial_backoff
from fissile.kube.kinds import AUTOSCALERS, DEPLOYMENTS, PODS, Object
from fissile.kube.pods import health, labels
from fissile.kube.pods.labels import label
from fissile.kube.pods.manifests import drain_port
from fissile.model.errors import FissileError, Unavailable
from fissile.model.plans import Revision
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.versions import FunctionVersion

from .autoscaling import Demand
from .backend import PodBackend
from .objects import DesiredState, group_of
from .replicas import DRAINED_GRACE, Replicas
from .rollout import roll_out, set_floor, set_replicas

log = logging.getLogger(__name__)

# Replicas turn idle, and pauses end, without any event.
_RESYNC_EVERY = 0.5
_RETRY_AFTER = 5.0
_RESYNC_AT_ZERO = 20.0


class DeploymentController:
    """With `trial`, a second Deployment whose one pod loads the function's next revision."""

    def __init__(
        self,
        services: Services,
        backend: PodBackend,
        launch: Callable[[InstanceLifecycle], None],
        namespace: str,
        function: str,
        version: str,
        trial: bool,
    ) -> None:
        self._wake = asyncio.Event()
        self.replicas = Replicas(
            services, backend, launch, self._wake.set, trial_backoff if trial else load_backoff
        )
        self._services = services
        self._backend = backend
        self._cache = backend.cache
        self._namespace = namespace
        self._pod_namespace = backend.cache.settings.pod_namespaces("function").get(namespace, "")
        self._name = group_of(namespace, function, version, trial)
        self._demand = Demand()
        self._desired: DesiredState | None = None
        self._stale = True
        # Why the objects cannot be made, and when to try again.
        self._refused: tuple[FissileError, float] | None = None
        self._reported = ""
        self._attempt = 0
        # The pods that have been told that they are drained.
        self._stopping: set[str] = set()

    def revise(self, revision: Revision | None) -> None:
        """Also for when only its environment has changed."""
        self.replicas.revise(revision)
        self._stale, self._refused, self._reported = True, None, ""
        self._wake.set()

    def try_out(self, revision: Revision | None, attempt: int) -> None:
        if attempt != self._attempt:
            self._attempt = attempt
            self.replicas.forget_failures()
        self.revise(revision)

    def want_one(self) -> None:
        self._demand.ask(1, time.monotonic())
        self._wake.set()

    def request(self, event: SpecializeRequested) -> None:
        revision = self.replicas.revision
        now = time.monotonic()
        if revision is None or revision.id != event.revision or event.wanted <= 0:
            self._demand.stand(event.router, 0, now)
            return
        wanted = min(event.wanted, revision.max_instances)
        self._demand.ask(wanted, now)
        self._demand.stand(event.router, wanted, now + lifetime(event))
        self._wake.set()
        if error := self.replicas.load_error or self._start_error():
            self.replicas.refuse(error)

    def wake(self) -> None:
        """One of its objects has changed."""
        self._wake.set()

    def pod(self, name: str) -> Object | None:
        return self._cache.get(PODS, self._pod_namespace, name) if self._pod_namespace else None

    async def run(self) -> None:
        """Returns when the function has no Deployment any more, nor needs one."""
        if found := self._deployment():
            # What routers asked of an earlier executor holds for one more idle timeout.
            self._demand.ask(found["spec"]["replicas"], time.monotonic())
        while (
            self.replicas.revision or self.replicas.lifecycles or self._deployment() or self._pods()
        ):
            self._wake.clear()
            await self._services.lease.acquired.wait()
            try:
                await self._reconcile()
            except Unavailable as error:
                log.warning("cannot reconcile the Deployment %s: %s", self._name, error)
                await asyncio.sleep(_RESYNC_EVERY)
            except FissileError as error:
                self._refused = (error, time.monotonic() + _RETRY_AFTER)
            except Exception as error:
                # A podspec is any JSON at all, and one function must not stop the executor.
                log.exception("cannot reconcile the Deployment %s", self._name)
                failure = FissileError(f"cannot make its Deployment ({error!r}); check the podspec")
                self._refused = (failure, time.monotonic() + _RETRY_AFTER)
            self._report()
            found = self._deployment()
            asleep = found and not (found["spec"]["replicas"] or self._refused or self._stale)
            with suppress(TimeoutError):
                async with asyncio.timeout(_RESYNC_AT_ZERO if asleep else _RESYNC_EVERY):
                    await self._wake.wait()

    async def _reconcile(self) -> None:
        cache, replicas = self._cache, self.replicas
        replicas.reconcile(self._pods(), self._desired)
        await self._delete_drained()
        revision = replicas.revision
        if revision is None:
            if found := self._deployment():
                await cache.delete(DEPLOYMENTS, found)
            return
        if self._refused and time.monotonic() < self._refused[1]:
            return
        if self._stale or self._desired is None:
            self._desired, self._stale = None, False
            self._desired = await self._read_desired(revision)
        if desired := self._desired:
            replicas.reconcile(self._pods(), desired)
            deployment = self._deployment()
            # While an update waits, the resources describe its pods and not those that serve.
            held = (
                revision.update and deployment and label(deployment, labels.REVISION) == revision.id
            )
            if deployment is None or not held:
                resources = self._services.bus.resources
                deployment = await roll_out(cache, resources, self._pod_namespace, desired)
            await self._scale(deployment, desired)
            self._refused = None

    async def _read_desired(self, revision: Revision) -> DesiredState | None:
        """Reads the bucket itself: a local copy could be older than the revision."""
        self._cache.settings.pod_namespace("function", self._namespace)
        resources, namespace = self._services.bus.resources, self._namespace
        if revision.version:
            key = FunctionVersion.key_for(namespace, revision.version)
            version = await resources.get(key, FunctionVersion)
            function = version.as_function() if version else None
        else:
            function = await resources.get(Function.key_for(namespace, revision.name), Function)
        environment = None
        if revision.strategy != "container":
            key = Environment.key_for(namespace, revision.environment)
            environment = await resources.get(key, Environment)
        if function is None:
            return None
        return DesiredState.of(self._backend.specs, self._name, revision, function, environment)

    async def _scale(self, deployment: Object, desired: DesiredState) -> None:
        cache, now = self._cache, time.monotonic()
        serving = self.replicas.serving
        autoscaler = cache.get(AUTOSCALERS, self._pod_namespace, self._name) or {}
        autoscaled = health.condition(autoscaler, "ScalingActive").get("status") == "True"
        # Silence from the routers means nothing while the bus is away.
        heard = self._services.bus.connection.is_connected
        uses = [lifecycle.last_used if heard else now for lifecycle, _ in serving]
        replicas = deployment["spec"]["replicas"]
        scale = self._demand.scale(desired.revision, replicas, uses, autoscaled, now)
        await set_floor(cache, deployment, desired, scale.floor)
        await set_replicas(cache, deployment, scale.replicas, [claim.pod for _, claim in serving])

    async def _delete_drained(self) -> None:
        """A pod whose SIGTERM comes late need not wait for it once routers have left it."""
        pods = {pod["metadata"]["name"]: pod for pod in self._pods()}
        self._stopping &= pods.keys()
        for name, pod in pods.items():
            if name in self.replicas.lifecycles or name in self._stopping:
                continue
            # One that got a longer grace from its instance may have a silent router's call. If it
            # was being deleted already, the kubelet keeps the first grace, so we end this one.
            grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
            since = self.replicas.terminating.get(name)
            unused = since is None or grace <= DRAINED_GRACE or time.monotonic() > since + grace
            port = drain_port(pod["spec"]) if "podIP" in pod["status"] else None
            if not health.is_terminating(pod):
                if health.is_finished(pod) and name not in self.replicas.terminating:
                    await self._cache.delete(PODS, pod)
            elif unused and port and await self._backend.let_stop(pod, port):
                self._stopping.add(name)

    def _start_error(self) -> FissileError | None:
        if self._refused:
            return self._refused[0]
        desired = self._desired
        if desired is None or self._stale:
            return None
        pods = [
            pod
            for pod in self._pods()
            if label(pod, labels.TEMPLATE) == desired.fingerprint and not health.is_terminating(pod)
        ]
        failures = [self._cache.start_failure(pod) for pod in pods]
        # While one pod serves or is on its way, so is the function.
        if None in failures:
            return None
        failure = failures[0] if failures else health.replica_failure(self._deployment())
        return FissileError(failure.message) if failure else None

    def _report(self) -> None:
        error = self._start_error()
        if error and str(error) != self._reported:
            self.replicas.refuse(error)
        self._reported = str(error or "")

    def _deployment(self) -> Object | None:
        return (
            self._cache.get(DEPLOYMENTS, self._pod_namespace, self._name)
            if self._pod_namespace
            else None
        )

    def _pods(self) -> list[Object]:
        return self._cache.pods(self._pod_namespace, self._name)
