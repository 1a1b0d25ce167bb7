"""A version as a revision of its own, and an alias as the shares of its versions."""

from datetime import datetime

from fissile.components.controller.catalog import Draft, Lookup
from fissile.components.controller.planning.provisioning import with_provision
from fissile.components.controller.planning.revisions import revision_of
from fissile.model import plans
from fissile.model.names import token
from fissile.model.resources.base import Condition, Metadata, Resource
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.package import Package, PackageStatus
from fissile.model.resources.references import FunctionRef
from fissile.model.resources.versions import (
    CODE_FILENAME,
    DIGEST_PREFIX,
    AliasSwitch,
    FunctionAlias,
    FunctionVersion,
)

LONGEST_HISTORY = 10


def versions_of(resources: Lookup, namespace: str, function: str) -> list[FunctionVersion]:
    """Oldest first."""
    found = resources.users(Function.key_for(namespace, function), FunctionVersion)
    return sorted(found, key=lambda version: version.spec.sequence)


def find_version(
    resources: Lookup, namespace: str, function: str, name: str
) -> FunctionVersion | None:
    found = resources.get(FunctionVersion, namespace, name)
    return found if found and found.spec.function_name == function else None


def no_version(function: str, name: str) -> str:
    return (
        f"function {function!r} has no version {name!r}; "
        f"see `fissile fn versions --name {function}`"
    )


def missing_pin(resources: Lookup, namespace: str, reference: FunctionRef) -> str:
    """Why the alias or version that it names leads nowhere, if it does."""
    function = reference.name
    if reference.version and not find_version(resources, namespace, function, reference.version):
        return no_version(function, reference.version)
    if reference.alias:
        alias = resources.get(FunctionAlias, namespace, reference.alias)
        if alias is None or alias.spec.function_name != function:
            return (
                f"function {function!r} has no alias {reference.alias!r}; "
                f"see `fissile alias list --function {function}`"
            )
        if alias_of(alias, resources) is None:
            return f"alias {alias.name!r} leads to no version; see `fissile alias get {alias.name}`"
    return ""


def revision_of_version(
    version: FunctionVersion, resources: Lookup, now: datetime
) -> plans.Revision:
    function = version.as_function()
    frozen = Draft(resources)
    name = function.spec.package.package_ref.name
    has_copy = version.own_package and resources.get(Package, version.namespace, name)
    if name and not has_copy and function.spec.executor_type != "container":
        package = _frozen_package(version, name)
        frozen.set(package.key, package)
    revision = with_provision(revision_of(function, frozen), function, now)
    update: dict[str, object] = {"version": version.name, "id": token(revision.id, version.name)}
    if resources.users(version.key, Resource):
        update["retained_instances"] = max(revision.retained_instances, 1)
    else:
        # Or every version that is merely kept would hold instances.
        update |= {"min_instances": 0, "retained_instances": 0}
    return revision.model_copy(update=update)


def _frozen_package(version: FunctionVersion, name: str) -> Package:
    status = PackageStatus(
        build_status="none",
        archive=version.spec.package_digest.removeprefix(DIGEST_PREFIX),
        filename=version.metadata.annotations.get(CODE_FILENAME, ""),
    )
    spec = {"environment": {"name": version.spec.snapshot.environment.name}}
    metadata = Metadata(name=name, namespace=version.namespace)
    return Package.model_validate({"metadata": metadata, "spec": spec, "status": status})


def wanted_version(alias: FunctionAlias, resources: Lookup) -> FunctionVersion | None:
    """Of several versions with the alias's digest, the newest."""
    spec = alias.spec
    if spec.version:
        return find_version(resources, alias.namespace, spec.function_name, spec.version)
    versions = reversed(versions_of(resources, alias.namespace, spec.function_name))
    return next((it for it in versions if it.spec.package_digest == spec.package_digest), None)


def serving_version(alias: FunctionAlias, resources: Lookup) -> FunctionVersion | None:
    """Until the wanted version is published, the one before it serves."""
    return wanted_version(alias, resources) or find_version(
        resources, alias.namespace, alias.spec.function_name, alias.status.resolved_version
    )


def alias_of(alias: FunctionAlias, resources: Lookup) -> plans.Alias | None:
    spec, primary = alias.spec, serving_version(alias, resources)
    if primary is None:
        return None
    weights = {primary.name: 100}
    secondary = find_version(resources, alias.namespace, spec.function_name, spec.secondary_version)
    if secondary and secondary.name != primary.name and spec.weight is not None:
        weights = {primary.name: spec.weight, secondary.name: 100 - spec.weight}
    return plans.Alias(
        namespace=alias.namespace, name=alias.name, function=spec.function_name, weights=weights
    )


def with_resolution(alias: FunctionAlias, resources: Lookup, now: datetime) -> FunctionAlias:
    status, serving = alias.status, serving_version(alias, resources)
    if serving is None or serving.name == status.resolved_version:
        return alias
    history = status.history
    if status.resolved_version:
        last = resources.get(FunctionVersion, alias.namespace, status.resolved_version)
        digest = last.spec.package_digest if last else ""
        switch = AliasSwitch(
            version=status.resolved_version, package_digest=digest, switched_at=now
        )
        history = (*history, switch)[-LONGEST_HISTORY:]
    status = status.model_copy(update={"resolved_version": serving.name, "history": history})
    return alias.model_copy(update={"status": status})


def alias_conditions(alias: FunctionAlias, resources: Lookup) -> list[Condition]:
    resolved = _resolution(alias, resources)
    found = [resolved, resolved.model_copy(update={"type": "Ready"})]
    if serving := serving_version(alias, resources):
        found.insert(1, _drift(serving, resources))
    return found


def _resolution(alias: FunctionAlias, resources: Lookup) -> Condition:
    spec, function = alias.spec, alias.spec.function_name
    for name in filter(None, (spec.version, spec.secondary_version)):
        if not find_version(resources, alias.namespace, function, name):
            message = no_version(function, name)
            return Condition(
                type="Resolved", status="False", reason="VersionNotFound", message=message
            )
    if wanted_version(alias, resources) is None:
        message = f"no version of function {function!r} has this digest; see `fissile fn publish`"
        return Condition(type="Resolved", status="False", reason="DigestUnmatched", message=message)
    return Condition(type="Resolved", status="True", reason="Resolved")


def _drift(version: FunctionVersion, resources: Lookup) -> Condition:
    name = version.spec.snapshot.environment.name
    environment = resources.get(Environment, version.namespace, name)
    if environment and environment.metadata.generation != version.spec.env_observed_generation:
        message = f"environment {name!r} has changed since {version.name} was published"
        return Condition(
            type="EnvDrift", status="True", reason="EnvGenerationDrift", message=message
        )
    return Condition(type="EnvDrift", status="False", reason="EnvCurrent")
