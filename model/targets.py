"""Which revision a target leads to, by name, version, alias or weight."""

import random
from collections.abc import Mapping

from fissile.model.names import is_version_of
from fissile.model.plans import Alias, Plan, Revision, Target, revision_key
from fissile.model.resources.references import FunctionRef


def target_of(namespace: str, reference: FunctionRef, run_id: str = "") -> Target:
    return Target(
        namespace=namespace,
        name=reference.name,
        weights=reference.function_weights,
        alias=reference.alias,
        version=reference.version,
        workflow=bool(reference.workflow),
        run_id=run_id,
    )


def labelled(namespace: str, label: str) -> Target:
    """Reads `hello`, `hello:live` or `hello:hello-v2`."""
    name, _, pin = label.partition(":")
    if is_version_of(name, pin):
        return Target(namespace=namespace, name=name, version=pin)
    return Target(namespace=namespace, name=name, alias=pin)


def pick(plans: Mapping[str, Plan], target: Target) -> Revision | None:
    """The revision for one call, drawn by weight."""
    choices = [choice for choice in _choices(plans, target) if choice[1]]
    if target.alias:
        # A lane that drew a version that is not ready would hold up the other version's events.
        choices = [choice for choice in choices if not choice[0].obstacle] or choices
    if len(choices) < 2:
        return choices[0][0] if choices else None
    revisions, weights = zip(*choices, strict=True)
    drawn: Revision = random.choices(revisions, weights)[0]
    return drawn


def primary(plans: Mapping[str, Plan], target: Target) -> Revision | None:
    """The revision whose policies hold for all of a target's calls."""
    return next((revision for revision, _ in _choices(plans, target)), None)


def _choices(plans: Mapping[str, Plan], target: Target) -> list[tuple[Revision, int]]:
    namespace = target.namespace
    if target.weights:
        shares = {revision_key(namespace, name): share for name, share in target.weights.items()}
    elif not target.alias:
        shares = {target.key: 1}
    elif isinstance(alias := plans.get(target.key), Alias) and alias.function == target.name:
        shares = {
            revision_key(namespace, target.name, version): share
            for version, share in alias.weights.items()
        }
    else:
        return []
    found = ((plans.get(key), share) for key, share in shares.items())
    return [(revision, share) for revision, share in found if isinstance(revision, Revision)]
