"""Finds a kind by any name that kubectl would take for it."""

import asyncio
import difflib

from fissile.kube.client import Kube
from fissile.kube.kinds import Kind, Object, root_of
from fissile.model.errors import FissileError, NotFound, Unavailable


async def discover(kube: Kube, written: str) -> Kind:
    """Takes a kind, plural or short name in any case, with `.group` or `.version.group` or not.

    Like kubectl, it prefers the core group and then the API server's order.
    """
    name, _, place = written.lower().partition(".")
    known: set[str] = set()
    outage: Unavailable | None = None
    for versions in [["v1"]] if place == "v1" else await _versions(kube, place):
        answers = await asyncio.gather(*(_resources(kube, version) for version in versions))
        for version, resources in zip(versions, answers, strict=True):
            if isinstance(resources, Unavailable):
                outage = resources
                continue
            for resource in resources:
                if name in (names := _names(resource)):
                    return Kind(version, resource["kind"], resource["name"], resource["namespaced"])
                known |= names
    if outage and place:
        raise outage
    close = difflib.get_close_matches(name, sorted(known), n=1)
    hint = f"did you mean {close[0]!r}?" if close else "see `kubectl api-resources`"
    raise NotFound(f"the cluster has no kind {written[:80]!r}; {hint}")


async def _versions(kube: Kube, place: str) -> list[list[str]]:
    """In rounds, the likeliest first: the core, each group's preferred version, and the rest."""
    preferred: list[str] = []
    others: list[str] = []
    for group in (await kube.call("GET", "/apis"))["groups"]:
        for served in group["versions"]:
            if place in ("", group["name"], f"{served['version']}.{group['name']}"):
                first = served == group.get("preferredVersion")
                (preferred if first else others).append(served["groupVersion"])
    return [[] if place else ["v1"], preferred, others]


async def _resources(kube: Kube, api_version: str) -> list[Object] | Unavailable:
    """An add-on's API that is down must not hide the others."""
    try:
        resources = (await kube.call("GET", root_of(api_version))).get("resources") or ()
    except FissileError as error:
        if api_version == "v1":
            raise
        return error if isinstance(error, Unavailable) else []
    return [resource for resource in resources if "/" not in resource["name"]]


def _names(resource: Object) -> set[str]:
    names = (resource["name"], resource["kind"].lower(), resource.get("singularName"))
    return {*filter(None, names), *(resource.get("shortNames") or ())}
