"""Makes instances of the pods of one function's Deployment."""

import logging
import secrets
import time
from collections.abc import Callable

from fissile.bus.events.instances import SpecializeFailed
from fissile.executor.backends.protocol import Template
from fissile.executor.environments import LaunchConfig
from fissile.executor.fleet import NOBODY
from fissile.executor.lifecycle import InstanceLifecycle, Services
from fissile.executor.specialization import LoadFailed
from fissile.kube.kinds import Object
from fissile.kube.pods import health, labels
from fissile.kube.pods.claims import Claim
from fissile.kube.pods.contract import PRE_STOP_SECONDS
from fissile.kube.pods.labels import label
from fissile.kube.pods.manifests import serving_port
from fissile.model.errors import FissileError, Unavailable
from fissile.model.instances import Instance
from fissile.model.plans import Revision
from fissile.service.backoff import Backoff

from .backend import PodBackend
from .objects import DesiredState

log = logging.getLogger(__name__)

# In an instance's `workload`, the name of its pod, if that is a replica.
REPLICA = "replica"
# Seconds left to a pod that waits out its grace period, once it has no call.
DRAINED_GRACE = PRE_STOP_SECONDS + 2
_SHORTEST_REFUSAL = 1.0


class Replicas:
    def __init__(
        self,
        services: Services,
        backend: PodBackend,
        launch: Callable[[InstanceLifecycle], None],
        changed: Callable[[], None],
        new_backoff: Callable[[], Backoff],
    ) -> None:
        self.revision: Revision | None = None
        # By the pod's name.
        self.lifecycles: dict[str, tuple[InstanceLifecycle, Claim]] = {}
        # Pods that got the grace that their last instance asked for, and when.
        self.terminating: dict[str, float] = {}
        self._services = services
        self._backend = backend
        self._launch = launch
        self._changed = changed
        self._new_backoff = new_backoff
        self._backoff = new_backoff()
        self._load_error: FissileError | None = None

    @property
    def serving(self) -> list[tuple[InstanceLifecycle, Claim]]:
        """The least recently used first."""
        ready = (pair for pair in self.lifecycles.values() if pair[0].stage == "ready")
        return sorted(ready, key=lambda pair: pair[0].last_used)

    def revise(self, revision: Revision | None) -> None:
        if not (revision and self.revision and revision.id == self.revision.id):
            self.forget_failures()
        self.revision = revision
        for lifecycle, claim in self.lifecycles.values():
            if revision is None or lifecycle.record.revision != revision.id:
                # Its ReplicaSet would only make another. The rollout deletes it.
                claim.keep_pod = True
                lifecycle.retire("its function changed" if revision else "its function was deleted")

    def forget_failures(self) -> None:
        self._backoff, self._load_error = self._new_backoff(), None

    def adopt(self, record: Instance, pod: Object) -> None:
        claim = self._backend.claims.follow(record.id, pod, record.workload["restarts"])
        lifecycle = InstanceLifecycle(self._services, self, record)
        self.lifecycles[pod["metadata"]["name"]] = (lifecycle, claim)
        self._launch(lifecycle)
        if not health.is_ready(pod):
            claim.keep_pod = True
            lifecycle.retire("it was not ready")
        self.revise(self.revision)

    def reconcile(self, pods: list[Object], desired: DesiredState | None) -> None:
        for name in self.terminating.keys() - {pod["metadata"]["name"] for pod in pods}:
            del self.terminating[name]
        if desired is None or desired.revision != self.revision:
            return
        can_serve = health.has_started if desired.environment else health.is_ready
        for pod in pods:
            name = pod["metadata"]["name"]
            known = name in self.lifecycles or name in self.terminating
            current = label(pod, labels.REVISION) == desired.revision.id
            usable = current and can_serve(pod) and not health.is_terminating(pod)
            if usable and not known and not health.is_finished(pod) and not self._pause():
                self._start(pod, desired)

    def refuse(self, error: FissileError) -> None:
        if revision := self.revision:
            self._services.bus.emit(
                SpecializeFailed(
                    namespace=revision.namespace,
                    function=revision.name,
                    version=revision.version,
                    revision=revision.id,
                    message=str(error),
                    detail=error.detail if isinstance(error, LoadFailed) else "",
                    retry_after=max(self._pause(), _SHORTEST_REFUSAL),
                )
            )

    @property
    def load_error(self) -> FissileError | None:
        return self._load_error if self._pause() else None

    def became_ready(self, lifecycle: InstanceLifecycle) -> None:
        self.forget_failures()
        self._changed()

    def failed(self, lifecycle: InstanceLifecycle, error: FissileError) -> None:
        current = self.revision is not None and lifecycle.record.revision == self.revision.id
        if current and not isinstance(error, Unavailable):
            log.warning("function %s cannot start: %s", lifecycle.record.function, error)
            self._backoff.failed(time.monotonic())
            self._load_error = error
            self.refuse(error)

    def crashed(self, lifecycle: InstanceLifecycle) -> None:
        """Making a new pod is pause enough."""

    def ended(self, lifecycle: InstanceLifecycle) -> None:
        name = lifecycle.record.workload[REPLICA]
        _, claim = self.lifecycles.pop(name)
        if not claim.keep_pod:
            self.terminating[name] = time.monotonic()
        self._changed()

    def _pause(self) -> float:
        return self._backoff.remaining(time.monotonic())

    def _start(self, pod: Object, desired: DesiredState) -> None:
        revision, environment = desired.revision, desired.environment
        name = pod["metadata"]["name"]
        # A runtime that was restarted has lost its function, and its fetcher takes no second.
        restarts = 0 if environment else health.restarts(pod)
        record = Instance(
            id=secrets.token_hex(6),
            namespace=revision.namespace,
            environment=revision.environment,
            state="generic",
            address=health.address(pod, serving_port(pod["spec"])),
            pod=labels.full_name(pod),
            created=time.time(),
            workload={REPLICA: name, "restarts": restarts},
        )
        image = pod["spec"]["containers"][0]["image"]
        version, grace = 0, DRAINED_GRACE
        if environment:
            version = environment.spec.version
            if self._backend.cache.settings.is_ours("function", image):
                grace = environment.spec.termination_grace_period
        launch_config = LaunchConfig(
            revision.namespace, revision.environment, Template(image, ""), version, 0, grace
        )
        lifecycle = InstanceLifecycle(self._services, self, record)
        lifecycle.assign(self, launch_config, revision, NOBODY)
        self.lifecycles[name] = (lifecycle, self._backend.claims.follow(record.id, pod, restarts))
        self._launch(lifecycle)
