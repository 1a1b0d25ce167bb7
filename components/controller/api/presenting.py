"""Resources as the API shows them."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from fissile.components.controller.services import Services
from fissile.model.plans import revision_key
from fissile.model.resources.base import Resource
from fissile.model.resources.configuration import Secret
from fissile.model.resources.function import Function
from fissile.model.resources.package import Package
from fissile.model.resources.trigger import Trigger

# kubectl keeps the whole manifest here, values included.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# For this long after a switch, a reader of packages waits until the routers have it.
_ROUTERS_LAG = 2


class SecretKeys(Secret):
    """A secret as it is shown: its keys, without their values."""

    data: dict[str, None]  # type: ignore[assignment]


async def refresh(services: Services, kind: type[Resource]) -> None:
    """Brings up to date all that `present` reads."""
    if kind is Function:
        await asyncio.gather(
            services.store.sync(), services.plans.sync(), services.instances.sync()
        )
    elif kind is Package:
        async with services.reports.rollout:
            await asyncio.gather(services.store.sync(), services.plans.sync())
        if time.monotonic() < services.rollouts.last_switch + _ROUTERS_LAG:
            await services.barrier.after_writing([])
    else:
        await services.store.sync()


def present(resource: Resource, services: Services) -> dict[str, Any]:
    shown = resource.to_json()
    if isinstance(resource, Secret):
        # Null is no legal value, so writing this back cannot blank the secret.
        return shown | {"metadata": metadata_of(resource), "data": dict.fromkeys(resource.data)}
    built = isinstance(resource, Package) and resource.status.build_status == "succeeded"
    if built and isinstance(resource, Package) and services.rollouts.is_loading(resource):
        # Scripts poll for the end of a build, and then expect its code to answer.
        shown["status"]["buildstatus"] = "running"
    if isinstance(resource, Function):
        shown["status"] |= _live_status(services, resource.namespace, resource.name)
    return shown


def listed(services: Services, kind: type[Resource], namespace: str, app: str) -> Iterator[object]:
    """Each as `present` shows it. An empty namespace or app is all of them."""
    catalog, listings = services.store.catalog, services.store.listings
    listings.keep()

    def write(key: str) -> object:
        return present(catalog.items[key], services)

    for key in catalog.keys(kind, namespace or None, app):
        if kind is Function or issubclass(kind, Trigger):
            live = kind is Function and _live_status(services, *key.split(".", 2)[1:])
            yield listings.get(key, live, partial(write, key))
        else:
            yield write(key)


def _live_status(services: Services, namespace: str, name: str) -> dict[str, object]:
    running = services.instances.of_function(namespace, name)
    return {
        "revision": services.plans.revision_ids.get(revision_key(namespace, name), ""),
        "instances": sum(instance.state == "ready" for instance in running),
    }


def metadata_of(resource: Resource) -> dict[str, Any]:
    metadata = resource.metadata.to_json()
    if isinstance(resource, Secret):
        metadata.get("annotations", {}).pop(_LAST_APPLIED, None)
    return metadata
