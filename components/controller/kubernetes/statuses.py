"""Copies each resource's status from the bus to its object in the cluster."""

import time
from datetime import UTC, datetime

from fissile.components.controller.catalog import links_of
from fissile.components.controller.kubernetes.cluster import Cluster
from fissile.components.controller.kubernetes.conventions import Conventions
from fissile.components.controller.kubernetes.intake import Intake
from fissile.components.controller.kubernetes.translation import (
    is_configuration,
    kind_in_cluster,
    split_key,
)
from fissile.components.controller.planning.conditions import READY
from fissile.components.controller.store import Store
from fissile.components.controller.views import InstancesView, PlansView
from fissile.kube.kinds import Object
from fissile.kube.pods import health
from fissile.model.errors import NotFound
from fissile.model.instances import Instance
from fissile.model.plans import Plan, Revision, revision_key
from fissile.model.resources.base import Resource, Status
from fissile.model.resources.function import Function
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.package import Package
from fissile.service.work_queue import WorkQueue
from fissile.storage.builds import remote_deployment

# Seconds to wait, so that changes which come together are one write.
_AFTER_CHANGE = 0.1
_AFTER_SCALING = 2.0
# Fission's own controllers may still be writing there too.
_AFTER_OVERWRITE = 5.0
# Fission's CLI updates a package and then its functions, and gives up if one has changed meanwhile.
_AFTER_PACKAGE_UPDATE = 2.0

_LONGEST_LOG = 16_000
_LONGEST_MESSAGE = 4000

# A condition of any other type is another controller's, and stays.
OUR_CONDITIONS = frozenset(
    {
        *("Accepted", "BindingReady", "BrokerReady", "BuildSucceeded", "BuilderReady", "EnvDrift"),
        *("Exposed", "Loaded", "NothingDropped", "PackageReady", "PoolReady", "Progressing"),
        *("Provisioned", "Ready", "Resolved", "RouteAdmitted", "Scheduled", "Subscribed"),
        *("ToolExposed", "UpToDate", "Validated", "WithinMemory"),
        # Fission left it, and nobody would keep it true.
        "OCIPublished",
    }
)


class Statuses:
    def __init__(
        self,
        store: Store,
        plans: PlansView,
        instances: InstancesView,
        cluster: Cluster,
        intake: Intake,
        conventions: Conventions,
    ) -> None:
        self._catalog = store.catalog
        self._plans = plans
        self._instances = instances
        self._cluster = cluster
        self._intake = intake
        self._conventions = conventions
        self._work = WorkQueue("write the status of")
        # What we last sent, what the CRD's schema kept of it, and when.
        self._written: dict[str, tuple[Object, Object, float]] = {}
        # By function: until when its status waits for an update that may be on its way.
        self._held: dict[str, float] = {}
        intake.listeners.append(self._changed)
        plans.listeners.append(self._plan_changed)
        instances.listeners.append(self._instance_changed)

    async def run(self) -> None:
        await self._work.run(self._write)

    def _changed(self, key: str) -> None:
        if not is_configuration(key):
            self._work.add_later(key, _AFTER_CHANGE)
        found = self._cluster.cached(key) if split_key(key)[0] is Package else None
        if found and 0 < _shown_generation(found) < found["metadata"]["generation"]:
            for function in self._catalog.users(key, Function):
                self._held[function.key] = time.monotonic() + _AFTER_PACKAGE_UPDATE

    def _plan_changed(self, key: str, old: Plan | None, new: Plan | None) -> None:
        if isinstance(new, Revision):
            self._changed(Function.key_for(new.namespace, new.name))

    def _instance_changed(self, key: str, old: Instance | None, new: Instance | None) -> None:
        if (it := new or old) and it.function:
            self._work.add_later(Function.key_for(it.namespace, it.function), _AFTER_SCALING)

    async def _write(self, key: str) -> None:
        found = self._cluster.cached(key)
        if found is None:
            self._written.pop(key, None)
            self._held.pop(key, None)
            return
        wait = self._held.get(key, 0) - time.monotonic()
        if wait > 0 and _shown_generation(found) == found["metadata"]["generation"]:
            self._work.add_later(key, wait)
            return
        self._held.pop(key, None)
        if not self._intake.is_current(key, found):
            return
        if await self._conventions.rebuild_if_asked(key, found):
            return
        wanted, shown = self._status_of(key, found), found.get("status") or {}
        sent, kept, sent_at = self._written.get(key, ({}, {}, 0.0))
        if wanted == shown or not wanted.get("conditions") or (wanted, shown) == (sent, kept):
            return
        if wanted == sent and (wait := sent_at + _AFTER_OVERWRITE - time.monotonic()) > 0:
            self._work.add_later(key, wait)
            return
        metadata = found["metadata"]
        patch = [
            {
                "op": "replace",
                "path": "/metadata/resourceVersion",
                "value": metadata["resourceVersion"],
            },
            {"op": "add", "path": "/status", "value": wanted},
        ]
        kind = kind_in_cluster(split_key(key)[0])
        try:
            written = await self._cluster.kube.patch(
                kind, metadata["namespace"], metadata["name"], patch, "status"
            )
        except NotFound:
            # It is gone, or its CRD has no status.
            written = found
        self._written[key] = (wanted, written.get("status") or {}, time.monotonic())

    def _status_of(self, key: str, found: Object) -> Object:
        resource = self._catalog.items.get(key)
        status = self._on_bus(resource) if resource else {}
        conditions = {it["type"]: it for it in status.get("conditions", ())}
        links = filter(is_configuration, links_of(resource)) if resource else ()
        if problem := self._intake.problems.get(key):
            kept = "; its last valid version is still in use" if resource else ""
            reason = "PendingEvents" if key in self._intake.held else "Invalid"
            conditions[READY] = _not_ready(reason, problem + kept, found)
            if reason == "Invalid" and (accepted := _accepted_condition(split_key(key)[0])):
                conditions[accepted] = conditions[READY] | {"type": accepted}
        elif problem := next(filter(None, map(self._intake.problems.get, links)), ""):
            conditions[READY] = _not_ready("ConfigurationUnusable", problem, found)
        elif resource and not hasattr(resource, "status"):
            conditions[READY] = _not_ready("Stored", "", found) | {"status": "Unknown"}
        elif resource and status.get("observedGeneration") != resource.metadata.generation:
            # The reconciler has not seen this version yet.
            return {}
        generation = {"observedGeneration": found["metadata"]["generation"]}
        shown = [_in_cluster(condition) | generation for condition in conditions.values()]
        others = [
            it
            for it in (found.get("status") or {}).get("conditions") or ()
            if it.get("type") not in conditions and it.get("type") not in OUR_CONDITIONS
        ]
        return status | generation | {"conditions": shown and shown + others}

    def _on_bus(self, resource: Resource) -> Object:
        status = getattr(resource, "status", None)
        shown = status.to_json() if isinstance(status, Status) else {}
        if len(log := shown.get("buildlog", "")) > _LONGEST_LOG:
            shown["buildlog"] = f"(see `fissile pkg info` for the start)\n{log[-_LONGEST_LOG:]}"
        if isinstance(resource, Package) and resource.status.archive:
            # On the bus, only what needs a build has one.
            shown.setdefault("contentHash", resource.status.archive)
        if isinstance(resource, Package) and _awaits_download(resource):
            # Fission may still be serving it, and would start no pod under any other status.
            shown["buildstatus"] = "none"
        if isinstance(resource, Function):
            namespace, name = resource.namespace, resource.name
            revision = self._plans.cache.items.get(revision_key(namespace, name))
            running = self._instances.of_function(namespace, name)
            shown["revision"] = revision.id if isinstance(revision, Revision) else ""
            shown["instances"] = sum(instance.state == "ready" for instance in running)
        return shown


def _awaits_download(package: Package) -> bool:
    deployment = remote_deployment(package)
    return bool(deployment and deployment.type != "git") and (
        package.status.build_status != "succeeded"
    )


def _shown_generation(found: Object) -> int:
    return int(health.condition(found, READY).get("observedGeneration", 0))


def _accepted_condition(kind: type[Resource]) -> str:
    """What scripts for Fission wait for, to learn whether a trigger was taken up."""
    binding = kind.info().binding
    return "RouteAdmitted" if kind is HTTPTrigger else binding[0] if binding else ""


def _not_ready(reason: str, message: str, found: Object) -> Object:
    shown = (found.get("status") or {}).get("conditions") or ()
    before: Object = next(
        (it for it in shown if (it.get("type"), it.get("reason")) == (READY, reason)), {}
    )
    since = before.get("lastTransitionTime") or datetime.now(UTC).isoformat()
    return {
        "type": READY,
        "status": "False",
        "reason": reason,
        "message": message,
        "lastTransitionTime": since,
    }


def _in_cluster(condition: Object) -> Object:
    """Kubernetes' conditions need every field, and their times are whole seconds."""
    since = datetime.fromisoformat(condition.get("lastTransitionTime") or "1970-01-01T00:00:00Z")
    return condition | {
        "reason": condition.get("reason") or "Unspecified",
        "message": condition.get("message", "")[:_LONGEST_MESSAGE],
        "lastTransitionTime": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
    }
