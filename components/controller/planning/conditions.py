"""A resource's conditions, from the resources around it and from what components reported."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

from fissile.components.controller.catalog import Lookup, callees_of, references_of
from fissile.components.controller.planning.canaries import canary_conditions
from fissile.components.controller.planning.revisions import blocker_of, revision_of
from fissile.components.controller.planning.routes import (
    conflicts_of,
    describe_conflict,
    why_keyless,
)
from fissile.components.controller.planning.tools import why_not_offered
from fissile.components.controller.planning.versions import alias_conditions, missing_pin
from fissile.components.controller.support import why_idle
from fissile.model.instances import WITHIN_MEMORY, Instance
from fissile.model.plans import Update
from fissile.model.resources.base import Condition, Resource, Status, with_condition
from fissile.model.resources.canary import CanaryConfig
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.message_queue_trigger import BROKER_READY, MessageQueueTrigger
from fissile.model.resources.package import Package
from fissile.model.resources.trigger import EventTrigger, Trigger, creation_order
from fissile.model.resources.versions import FunctionAlias
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.model.resources.workflow import Workflow
from fissile.model.resources.workflow_run import WorkflowRun

R = TypeVar("R", bound=Resource)

READY = "Ready"
# Present, and false, while the revision in the function's stored status fails to load.
LOADED = "Loaded"
# False while a function serves an earlier revision than its resources ask for.
UP_TO_DATE = "UpToDate"
TOOL_EXPOSED = "ToolExposed"
# On Kubernetes: a route's Ingress or HTTPRoute, and an environment's pods.
EXPOSED = "Exposed"
POOL_READY = "PoolReady"
BUILDER_READY = "BuilderReady"

_BUILDS: dict[str, tuple[bool | None, str]] = {
    "pending": (None, "BuildPending"),
    "running": (None, "BuildRunning"),
    "succeeded": (True, "BuildSucceeded"),
    "failed": (False, "BuildFailed"),
    "none": (True, "NoBuildRequired"),
}


def condition(name: str, holds: bool | None, reason: str, message: str = "") -> Condition:
    status: Any = "Unknown" if holds is None else str(holds)
    return Condition(type=name, status=status, reason=reason, message=message)


def with_conditions(resource: R, changes: Iterable[Condition], now: datetime) -> R:
    status = getattr(resource, "status", None)
    if not isinstance(status, Status):
        return resource
    generation, conditions = resource.metadata.generation, status.conditions
    for change in changes:
        observed = change.model_copy(update={"observed_generation": generation})
        conditions = with_condition(conditions, observed, now)
    return with_status(resource, conditions=conditions, observed_generation=generation)


def with_status(resource: R, **changes: object) -> R:
    status: Status = resource.status  # type: ignore[attr-defined]
    return resource.model_copy(update={"status": status.model_copy(update=changes)})


def without_load_failure(function: Function) -> Function:
    kept = tuple(found for found in function.status.conditions if found.type != LOADED)
    return with_status(function, conditions=kept, revision="")


def load_failure_is_over(function: Function, revision: str, instances: Iterable[Instance]) -> bool:
    failure = function.status.condition(LOADED)
    if failure is None or failure.last_transition_time is None:
        return False
    since = failure.last_transition_time.timestamp()
    return function.status.revision != revision or any(
        it.state == "ready" and it.revision == revision and it.created > since for it in instances
    )


def conditions_of(
    resource: Resource, resources: Lookup, has_lanes: bool, update: Update | None = None
) -> list[Condition]:
    if isinstance(resource, Function):
        up_to_date = condition(UP_TO_DATE, True, "UpToDate")
        if update:
            message = f"{update.message}; the previous revision is serving"
            up_to_date = condition(UP_TO_DATE, False, update.reason, message)
        details = [*_memory(resource, resources), *_tool(resource, resources)]
        return [up_to_date, *details, *_of_function(resource, resources, waits=bool(update))]
    if message := why_idle(resource, resources.on_kubernetes):
        return [condition(READY, False, "NotSupported", message)]
    match resource:
        case Package():
            holds, reason = _BUILDS[resource.status.build_status]
            return [condition("BuildSucceeded", holds, reason), condition(READY, holds, reason)]
        case FunctionAlias():
            return alias_conditions(resource, resources)
        case CanaryConfig():
            return canary_conditions(resource)
        case WorkflowRun():
            return _of_run(resource)
        case Workflow():
            return [
                condition("Validated", True, "GraphValid"),
                _missing_function(resource, resources) or condition(READY, True, "Available"),
            ]
        case HTTPTrigger():
            admitted = _missing_function(resource, resources) or _admission(resource, resources)
            ready = _failure(resource, EXPOSED) if admitted.status == "True" else None
            return [admitted.model_copy(update={"type": "RouteAdmitted"}), ready or admitted]
        case EventTrigger():
            # A watch has its lane before the cluster has answered.
            is_watch = isinstance(resource, KubernetesWatchTrigger)
            binding = _binding(resource, has_lanes and not is_watch)
            ready = binding.model_copy(update={"type": READY, "last_transition_time": None})
            broker = _broker(resource)
            if broker and broker[0].status != "True" and binding.status != "False":
                ready = broker[0].model_copy(update={"type": READY, "last_transition_time": None})
            return [binding, *broker, _missing_function(resource, resources) or ready]
    return [_failure(resource, POOL_READY, BUILDER_READY) or condition(READY, True, "Available")]


def _failure(resource: Resource | None, *names: str) -> Condition | None:
    """Ready, as the first of these reported conditions that is false would have it."""
    status: Status = getattr(resource, "status", Status())
    for name in names:
        if (found := status.condition(name)) and found.status == "False":
            return condition(READY, False, found.reason, found.message)
    return None


def _of_function(function: Function, resources: Lookup, waits: bool) -> list[Condition]:
    ready = condition(READY, True, "Available")
    if not waits and (found := blocker_of(function, resources)):
        ready = condition(READY, False, found.reason, found.message)
    elif failure := function.status.condition(LOADED):
        ready = condition(READY, False, failure.reason, failure.message)
    elif failure := _pool_failure(function, resources):
        ready = failure
    if function.spec.executor_type == "container":
        return [ready]
    package = resources.get(Package, function.namespace, function.spec.package.package_ref.name)
    if package is None:
        return [condition("PackageReady", False, "PackageNotFound"), ready]
    holds, reason = _BUILDS[package.status.build_status]
    reason = {True: "PackageReady", False: "PackageBuildFailed", None: reason}[holds]
    serving = "the last good build is serving" if package.status.archive and not holds else ""
    return [condition("PackageReady", holds, reason, serving), ready]


def _of_run(run: WorkflowRun) -> list[Condition]:
    """It is ready once it has succeeded, which `kubectl wait` can wait for."""
    phase, cause = run.status.phase, run.status.cause
    accepted = condition("Accepted", True, "Started")
    if phase == "Pending":
        accepted = condition("Accepted", False if cause else None, phase, cause)
    ready = None if phase in ("Pending", "Running") else phase == "Succeeded"
    return [accepted, condition(READY, ready, phase, cause)]


def _memory(function: Function, resources: Lookup) -> list[Condition]:
    """The executor's report names a revision, and holds until the function has another."""
    reported = function.status.condition(WITHIN_MEMORY)
    if reported is None or revision_of(function, resources).id[:12] in reported.message:
        return []
    return [condition(WITHIN_MEMORY, True, "NewRevision")]


def _tool(function: Function, resources: Lookup) -> list[Condition]:
    if function.spec.tool is None:
        was_tool = function.status.condition(TOOL_EXPOSED)
        return [condition(TOOL_EXPOSED, False, "NoTool")] if was_tool else []
    if problem := why_not_offered(function, function.spec.tool, resources):
        return [condition(TOOL_EXPOSED, False, *problem)]
    return [condition(TOOL_EXPOSED, True, "Exposed")]


def _pool_failure(function: Function, resources: Lookup) -> Condition | None:
    if function.spec.executor_type != "poolmgr":
        return None
    environment = resources.get(Environment, function.namespace, function.spec.environment.name)
    return _failure(environment, POOL_READY)


def _missing_function(caller: Trigger | Workflow, resources: Lookup) -> Condition | None:
    for reference in references_of(caller):
        for kind, name in callees_of(reference):
            if resources.get(kind, caller.namespace, name) is None:
                message = f"{kind.noun} {name!r} does not exist"
                return condition(READY, False, f"{kind.__name__}NotFound", message)
        if message := missing_pin(resources, caller.namespace, reference):
            return condition(READY, False, "FunctionNotFound", message)
    return None


def _admission(trigger: HTTPTrigger, resources: Lookup) -> Condition:
    # Admission refuses a taken route, unless two controllers admit one each at the same time.
    for other in conflicts_of(trigger, resources):
        if creation_order(other) < creation_order(trigger):
            return condition(READY, False, "RouteConflict", describe_conflict(trigger, other))
    if message := why_keyless(trigger, resources):
        return condition(READY, False, "SignatureKeyMissing", message)
    return condition(READY, True, "RouteAdmitted")


def _broker(trigger: EventTrigger) -> list[Condition]:
    reported = trigger.status.condition(BROKER_READY)
    if isinstance(trigger, MessageQueueTrigger) and trigger.spec.outside:
        if reported and reported.reason != "NotUsed":
            return [reported]
        return [condition(BROKER_READY, None, "Connecting", "no bridge has reached the broker yet")]
    return [condition(BROKER_READY, True, "NotUsed")] if reported else []


def _binding(trigger: EventTrigger, has_lanes: bool) -> Condition:
    """What the trigger's own component reports. Ready follows from it."""
    name, reason = trigger.info().binding or ("BindingReady", "Subscribed")
    reported = trigger.status.condition(name)
    if reported and reported.status != "Unknown":
        return reported
    if has_lanes:
        return condition(name, True, reason)
    return reported or condition(name, None, "Pending", "it has no source of events yet")
