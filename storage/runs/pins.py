"""Keeps the code that a run began on: a pin is a copy of a revision, among the plans.

Routers and the executor treat it as a version of the function, and its archive stays while a plan
names it. The functions of the same package that it may call are copied too, for an undeploy.
"""

from collections.abc import Mapping
from typing import TypeVar

from fissile.bus.bus import Bus
from fissile.model.errors import Conflict, NotFound, Unavailable
from fissile.model.names import token
from fissile.model.plans import (
    Alias,
    Plan,
    Revision,
    Target,
    WorkflowPlan,
    revision_key,
    workflow_key,
)
from fissile.model.record import Record
from fissile.model.runs import CodeChanged
from fissile.model.targets import pick

P = TypeVar("P", bound=Record)

# These change while the function stays the same.
_PASSING = {"loaded", "update", "resource_version", "min_instances", "retained_instances"}


def pin_of(revision: Revision) -> str:
    return f"pin-{token(revision.model_dump_json(exclude=_PASSING), size=6)}"


class Pins:
    """`plans` may lag, or be empty. What it lacks is looked for on the bus."""

    def __init__(self, bus: Bus, plans: Mapping[str, Plan]) -> None:
        self._bus = bus
        self._plans = plans

    async def plan(self, key: str, model: type[P]) -> P | None:
        found = self._plans.get(key)
        return found if isinstance(found, model) else await self._bus.plans.get(key, model)

    async def workflow(self, namespace: str, name: str) -> WorkflowPlan:
        plan = await self.plan(workflow_key(namespace, name), WorkflowPlan)
        if plan is None:
            raise NotFound(f"no workflow {name!r}; see `fissile workflow list`")
        return plan

    async def revision(self, target: Target) -> Revision | None:
        if not target.alias:
            return await self.plan(target.key, Revision)
        alias = await self.plan(target.key, Alias)
        if alias is None:
            return None
        plans: dict[str, Plan] = {alias.key: alias}
        for version in alias.weights:
            key = revision_key(target.namespace, target.name, version)
            if found := await self.plan(key, Revision):
                plans[key] = found
        return pick(plans, target)

    async def pin(self, target: Target) -> CodeChanged:
        """The function as it serves now, which is kept from here on."""
        revision = await self.revision(target)
        if revision is None:
            raise NotFound(f"the workflow's function {target.label!r} does not exist")
        if obstacle := revision.obstacle:
            problem = f"the workflow's function {target.label!r} cannot start: {obstacle.message}"
            raise Unavailable(problem) if obstacle.passing else Conflict(problem)
        if revision.code is None:
            # A container's image is not ours to keep.
            return CodeChanged(function=revision.name, pin="")
        pin = pin_of(revision)
        if not await self.plan(revision_key(revision.namespace, revision.name, pin), Revision):
            # The workflow's own copy goes last, and says that the rest are there.
            for each in [*await self._siblings(revision), revision]:
                copy = _copy(each, pin)
                await self._bus.plans.put(copy.key, copy)
        return CodeChanged(function=revision.name, pin=pin)

    async def _siblings(self, revision: Revision) -> list[Revision]:
        if not revision.calls or not revision.code:
            return []
        every = await self._bus.plans.load(revision_key(revision.namespace, "*"), Revision)
        return [
            it
            for it in every.values()
            if it.code and it.code.digest == revision.code.digest
            if not it.version and it.name != revision.name
            if it.name in revision.calls or "*" in revision.calls
        ]


def _copy(revision: Revision, pin: str) -> Revision:
    changes = {
        "id": token(revision.id, pin),
        "version": pin,
        "copy_of": revision.id,
        "update": None,
        # A Deployment needs a resource to describe it, and that may be gone.
        "strategy": "poolmgr",
        "min_instances": 0,
        "retained_instances": 0,
    }
    return revision.model_copy(update=changes)
