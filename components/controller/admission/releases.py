"""Rules for versions, aliases and canaries, and for what refers to them."""

from collections.abc import Iterator

from fissile.components.controller.admission.changes import Change
from fissile.components.controller.catalog import Draft, references_of, trigger_key
from fissile.components.controller.planning import versions
from fissile.components.controller.planning.canaries import split_of
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.model.names import function_of, version_name
from fissile.model.resources.base import Resource
from fissile.model.resources.canary import CanaryConfig
from fissile.model.resources.function import Function
from fissile.model.resources.versions import FunctionAlias, FunctionVersion

# Leaves room in a version's name for `-v` and five digits.
LONGEST_VERSIONED_NAME = 56


def check_release(change: Change, draft: Draft) -> Iterator[str]:
    """Yields warnings, or raises."""
    resource = change.new
    assert resource is not None
    changed = getattr(resource, "spec", None) != getattr(change.old, "spec", None)
    try:
        match resource:
            case Function() if resource.spec.versioning:
                check_versionable(resource)
            case FunctionVersion() if changed:
                _function(resource, draft)
            case FunctionAlias() if changed:
                _check_alias(resource, draft)
            case CanaryConfig() if changed:
                _check_canary(resource, draft)
    except (Invalid, NotFound) as error:
        raise Invalid(f"{resource.noun} {resource.name!r}: {error}") from None
    for reference in references_of(resource):
        function = draft.get(Function, resource.namespace, reference.name)
        missing = versions.missing_pin(draft, resource.namespace, reference)
        if function and missing and not _is_coming(function, draft):
            yield missing


def check_versionable(function: Function) -> None:
    if len(function.name) > LONGEST_VERSIONED_NAME:
        raise Invalid(
            f"a function with versions has a name of at most {LONGEST_VERSIONED_NAME} characters; "
            "create it under a shorter one"
        )


def dependents_of(function: Function, draft: Draft) -> list[Resource]:
    """What is deleted with it."""
    return [*draft.users(function.key, FunctionAlias), *draft.users(function.key, FunctionVersion)]


def _function(resource: FunctionVersion | FunctionAlias, draft: Draft) -> Function:
    name = resource.spec.function_name
    if function := draft.get(Function, resource.namespace, name):
        return function
    raise Invalid(f"function {name!r} does not exist; see `fissile fn list`")


def _is_coming(function: Function, draft: Draft) -> bool:
    """Whether this request may lead to a new version of it."""
    versioning = function.spec.versioning
    return bool(versioning and versioning.mode == "auto" and draft.touches(function.key))


def _check_alias(alias: FunctionAlias, draft: Draft) -> None:
    function = _function(alias, draft)
    published = versions.versions_of(draft, alias.namespace, function.name)
    known = {version.name for version in published}
    if _is_coming(function, draft):
        known.add(version_name(function.name, published[-1].spec.sequence + 1 if known else 1))
    for name in filter(None, (alias.spec.version, alias.spec.secondary_version)):
        if name not in known:
            raise Invalid(versions.no_version(function.name, name))


def _check_canary(canary: CanaryConfig, draft: Draft) -> None:
    try:
        split_of(canary, draft)
    except NotFound:
        function = draft.get(Function, canary.namespace, function_of(canary.spec.new_function))
        if not (function and _is_coming(function, draft)):
            raise
    for other in draft.users(trigger_key(canary), CanaryConfig):
        if other.key != canary.key:
            raise Conflict(
                f"{canary.noun} {other.name!r} is still moving trigger {canary.spec.trigger!r}; "
                "wait for its end, or delete it"
            )
