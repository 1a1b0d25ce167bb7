"""When a function moves from the revision that serves to the one that its resources ask for."""

from collections.abc import Container

from fissile.components.controller.catalog import Lookup
from fissile.components.controller.planning.revisions import (
    blocker_of,
    configuration_of,
    lost_source,
)
from fissile.model.names import token
from fissile.model.plans import Revision, Update
from fissile.model.resources.function import Function
from fissile.model.resources.package import Package

NO_CHECK = "fissile.io/no-check"

BUILDING = "Building"
LOADING = "Loading"
LOAD_FAILED = "LoadFailed"

_IS_LOADING = "an instance is loading the new revision"
_DELETED = {"EnvironmentNotFound", "PackageNotFound", "SecretNotFound", "ConfigMapNotFound"}
_TOO_LARGE = (
    "the old and the new revision are too large for the bus to hold both; move long variables "
    "to a configmap, or raise nats-server's max_payload"
)


def next_plan(
    function: Function,
    desired: Revision,
    current: Revision | None,
    resources: Lookup,
    ready: Container[str],
) -> Revision:
    """`desired`, or `current` with the update that waits. `ready` revisions have an instance."""
    if current is None or current.obstacle or current.uid != desired.uid:
        return _loaded(desired, desired.id in ready)
    earlier = current.update or Update()
    serving = current.model_copy(
        update={"update": None, "loaded": current.loaded or current.id in ready}
    )
    own_change = (desired.resource_version, desired.code) != (
        serving.resource_version,
        serving.code,
    )
    package = resources.get(Package, function.namespace, function.spec.package.package_ref.name)
    build = package.status.build_status if package and desired.strategy != "container" else ""
    name = package.name if package else ""
    # Unlike the target, it is the same before a build and after.
    inputs = package.status.content_hash or package.status.archive if package else ""
    change = token(str(function.metadata.generation), inputs, desired.configuration)
    update = Update(
        target=desired.id,
        own_change=own_change,
        attempt=earlier.attempt,
        unchecked=earlier.unchecked and earlier.change == change,
        change=change,
    )
    unchecked = update.unchecked or skips_check(function)
    guarded = serving.loaded and not unchecked

    if build in ("pending", "running"):
        update = _because(update, BUILDING, f"package {name!r} is being built")
    elif guarded and build == "failed":
        message = f"package {name!r} failed to build; see `fissile pkg info --name {name}`"
        update = _stalled(
            _because(update, "PackageBuildFailed", message), earlier, serving, resources
        )
    elif desired.id == serving.id:
        return _loaded(desired, serving.loaded)
    elif not guarded or desired.id in ready:
        return _loaded(desired, desired.id in ready)
    elif blocker := blocker_of(function, resources):
        # Whoever deletes a secret or a package by force means the function to stop using it.
        same_function = desired.resource_version == serving.resource_version
        if blocker.reason in _DELETED and (same_function or lost_source(serving, resources)):
            return desired
        update = _stalled(
            _because(update, blocker.reason, blocker.message), earlier, serving, resources
        )
    elif (earlier.target, earlier.reason) == (desired.id, LOAD_FAILED):
        failed = {"detail": earlier.detail, "revision": desired}
        update = _because(update, LOAD_FAILED, earlier.message).model_copy(update=failed)
        if own_change:
            update = _stalled(update, earlier, serving, resources)
    else:
        update = _because(update, LOADING, _IS_LOADING)
        update = update.model_copy(update={"revision": desired, "loading": True})

    if update.revision and update.revision.id in ready:
        # Not the target, but the serving revision with its secrets' new values.
        current = update.revision.model_copy(update={"update": earlier, "loaded": True})
        return next_plan(function, desired, current, resources, ready)
    return serving.model_copy(update={"update": update})


def skips_check(function: Function) -> bool:
    return function.metadata.annotations.get(NO_CHECK) == "true"


def after_failed_load(plan: Revision, revision: str, message: str, detail: str) -> Revision:
    update = plan.update
    if update is None or update.revision is None or update.revision.id != revision:
        return plan
    update = update.model_copy(update={"loading": False})
    if revision == update.target:
        update = _because(update, LOAD_FAILED, message).model_copy(update={"detail": detail})
    return plan.model_copy(update={"update": update})


def asked_again(plan: Revision, unchecked: bool) -> Revision:
    """A request that names the function gets a new attempt, and not an old one's failure."""
    update = plan.update
    if update is None:
        return plan
    if update.reason == LOAD_FAILED:
        update = _because(update, LOADING, _IS_LOADING).model_copy(
            update={"attempt": update.attempt + 1, "loading": True, "detail": ""}
        )
    return plan.model_copy(update={"update": update.model_copy(update={"unchecked": unchecked})})


def fitted(plan: Revision, largest: int) -> Revision:
    """A plan that the bus refuses would leave its update waiting, with no word of why."""
    shorter: list[dict[str, object]] = [
        {"detail": ""},
        {"revision": None, "loading": False, "reason": LOAD_FAILED, "message": _TOO_LARGE},
    ]
    for changes in shorter:
        if plan.update and len(plan.model_dump_json(exclude_none=True).encode()) > largest:
            plan = plan.model_copy(update={"update": plan.update.model_copy(update=changes)})
    return plan


def _stalled(update: Update, earlier: Update, serving: Revision, resources: Lookup) -> Update:
    """An update that cannot go on must not keep a secret's new value from the code that serves."""
    configuration = configuration_of(serving, resources)
    if configuration == serving.configuration:
        return update
    changes = {"id": token(serving.id, configuration), "configuration": configuration}
    refreshed = serving.model_copy(update=changes)
    tried = earlier.revision == refreshed and not earlier.loading
    return update.model_copy(update={"revision": refreshed, "loading": not tried})


def _because(update: Update, reason: str, message: str) -> Update:
    return update.model_copy(update={"reason": reason, "message": message})


def _loaded(revision: Revision, loaded: bool) -> Revision:
    return revision.model_copy(update={"loaded": True}) if loaded else revision
