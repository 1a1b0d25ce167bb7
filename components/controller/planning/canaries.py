"""What a canary moves, and what it does next. Nothing here does I/O."""

from dataclasses import dataclass
from itertools import count
from typing import Any

from fissile.components.controller.catalog import Lookup
from fissile.components.controller.planning.versions import find_version, missing_pin, no_version
from fissile.model.errors import Invalid, NotFound
from fissile.model.kinds import KIND_TABLE
from fissile.model.names import function_of
from fissile.model.resources.base import Condition, Resource
from fissile.model.resources.canary import CanaryConfig, CanaryConfigSpec
from fissile.model.resources.function import Function
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.kinds import BY_KIND
from fissile.model.resources.trigger import Trigger
from fissile.model.resources.versions import FunctionAlias

# The annotation by which a spec folder owns an object.
SPEC_OWNER = "fission-uid"


@dataclass(frozen=True)
class Split:
    """The route or alias that shares a trigger's calls between the old and the new."""

    trigger: Trigger
    holder: HTTPTrigger | FunctionAlias
    old: str
    new: str
    # The new one's, in percent.
    share: int

    def at(self, share: int) -> dict[str, Any]:
        """A patch that holds only if nothing else has changed the holder."""
        if isinstance(self.holder, FunctionAlias):
            return self._patch({"weight": 100 - share, "secondaryVersion": self.new})
        weights = {self.old: 100 - share, self.new: share}
        return self._patch({"functionref": {"functionweights": weights}})

    def ended(self, promoted: bool) -> dict[str, Any]:
        if isinstance(self.holder, HTTPTrigger):
            return self.at(100 if promoted else 0)
        version = self.new if promoted else self.old
        return self._patch({"version": version, "weight": None, "secondaryVersion": None})

    def _patch(self, spec: dict[str, Any]) -> dict[str, Any]:
        metadata = {
            "name": self.holder.name,
            "resourceVersion": self.holder.metadata.resource_version,
        }
        return {"metadata": metadata, "spec": spec}


def split_of(canary: CanaryConfig, resources: Lookup) -> Split:
    """Raises `NotFound` for what may yet be created, and `Invalid` for what does not fit."""
    spec, kind = canary.spec, BY_KIND[canary.spec.trigger_kind]
    trigger = resources.get(kind, canary.namespace, spec.trigger)
    if not isinstance(trigger, Trigger):
        raise NotFound(f"{kind.noun} {spec.trigger!r} does not exist; create it first")
    if trigger.spec.function_ref.alias:
        return _split_by_alias(spec, trigger, resources)
    old, new = spec.old_function, spec.new_function
    subject = f"{trigger.noun} {trigger.name!r}"
    functions = {name: resources.get(Function, trigger.namespace, name) for name in (old, new)}
    if not all(functions.values()) and all(
        find_version(resources, trigger.namespace, function_of(old), name) for name in (old, new)
    ):
        raise Invalid(
            f"{subject} names no alias, which a canary between versions needs; "
            f"run {_commands_for_alias(spec, trigger, resources)}"
        )
    if not isinstance(trigger, HTTPTrigger):
        raise Invalid(
            f"{subject} names no alias; give it one with --function-alias, "
            "and name versions as the old and the new"
        )
    for name, function in functions.items():
        if function is None:
            raise NotFound(
                f"function {name!r} does not exist, and the old and the new are not two versions "
                "of one; see `fissile fn list` and `fissile fn versions`"
            )
    return _split_by_weights(spec, trigger)


def _commands_for_alias(spec: CanaryConfigSpec, trigger: Trigger, resources: Lookup) -> str:
    """Always with a new alias: a canary on one that exists would move its other users too."""
    namespace, function = trigger.namespace, function_of(spec.old_function)
    names = (f"canary-{number}" for number in count(1))
    alias = next(name for name in names if not resources.get(FunctionAlias, namespace, name))
    command = KIND_TABLE[spec.trigger_kind].command
    return (
        f"`fissile alias create --name {alias} --function {function} "
        f"--version {spec.old_function} -n {namespace}`, and then `fissile {command} update "
        f"--name {trigger.name} --function {function} --function-alias {alias} "
        f"--function-version= -n {namespace}`"
    )


def _split_by_weights(spec: CanaryConfigSpec, trigger: HTTPTrigger) -> Split:
    old, new = spec.old_function, spec.new_function
    weights = trigger.spec.function_ref.function_weights
    if not {old, new} <= weights.keys() or weights[old] + weights[new] != sum(weights.values()):
        raise Invalid(
            f"{trigger.noun} {trigger.name!r} must name an alias, or weigh {old!r} and {new!r} "
            f"and nothing else; run `fissile route update --name {trigger.name} --function {old} "
            f"--weight 100 --function {new} --weight 0 -n {trigger.namespace}`"
        )
    return Split(trigger, trigger, old, new, round(100 * weights[new] / sum(weights.values())))


def _split_by_alias(spec: CanaryConfigSpec, trigger: Trigger, resources: Lookup) -> Split:
    old, new, reference = spec.old_function, spec.new_function, trigger.spec.function_ref
    if message := missing_pin(resources, trigger.namespace, reference):
        raise NotFound(message)
    alias = resources.get(FunctionAlias, trigger.namespace, reference.alias)
    assert alias is not None
    for name in (old, new):
        if not find_version(resources, trigger.namespace, reference.name, name):
            raise NotFound(no_version(reference.name, name))
    subject = f"alias {alias.name!r}"
    if alias.spec.package_digest:
        raise Invalid(f"{subject} follows a digest; point it at a version with --version")
    if SPEC_OWNER in alias.metadata.annotations:
        raise Invalid(
            f"{subject} belongs to a spec folder, whose next apply would undo the canary; "
            "use an alias from `fissile alias create`"
        )
    if alias.spec.version != old:
        raise Invalid(f"{subject} is at {alias.spec.version!r}, and not at the old version {old!r}")
    if alias.spec.secondary_version not in ("", new):
        raise Invalid(
            f"{subject} shares its calls with {alias.spec.secondary_version!r}; "
            f"end that with `fissile alias update --name {alias.name} --clear-weight "
            f"-n {alias.namespace}`"
        )
    weight = alias.spec.weight
    return Split(trigger, alias, old, new, 0 if weight is None else 100 - weight)


def fails(spec: CanaryConfigSpec, calls: int, failures: int) -> bool:
    return failures * 100 // calls > spec.failure_threshold


def starts_over(canary: Resource, previous: Resource) -> bool:
    """Any change runs an ended canary again. One under way goes on, if only its pace changed."""
    if not isinstance(canary, CanaryConfig) or not isinstance(previous, CanaryConfig):
        return False
    if previous.status.status != "pending":
        return canary.spec != previous.spec
    pace = {"weight_increment", "duration", "failure_threshold"}
    return canary.spec.model_dump(exclude=pace) != previous.spec.model_dump(exclude=pace)


def canary_conditions(canary: CanaryConfig) -> list[Condition]:
    state, message = canary.status.status, canary.status.message
    reason = "InProgress" if state == "pending" else state.title()
    return [
        Condition(type=name, status="True" if holds else "False", reason=reason, message=message)
        for name, holds in (("Progressing", state == "pending"), ("Ready", state == "succeeded"))
    ]
