"""Tells the other components, and so `fissile check`, while the API server cannot be reached."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fissile.bus.bus import Bus
from fissile.kube.client import Kube
from fissile.kube.settings import KubeSettings
from fissile.model.errors import FissileError
from fissile.service.tasks import stop

log = logging.getLogger(__name__)

# Seconds between requests, while they succeed and while they fail.
_WELL, _UNWELL = 10, 1


@asynccontextmanager
async def monitored(settings: KubeSettings, bus: Bus) -> AsyncIterator[Kube]:
    """`Kube.connect` for a component that cannot work without the cluster."""
    bus.members.problem = "it has yet to reach the Kubernetes API server"
    async with Kube.connect(settings) as kube:
        await _ask(kube, bus)
        asking = asyncio.create_task(_keep_asking(kube, bus), name="kube.health")
        try:
            yield kube
        finally:
            await stop(asking)


async def _keep_asking(kube: Kube, bus: Bus) -> None:
    while True:
        await asyncio.sleep(_UNWELL if bus.members.problem else _WELL)
        await _ask(kube, bus)


async def _ask(kube: Kube, bus: Bus) -> None:
    problem = ""
    try:
        await kube.call("GET", "/version")
    except FissileError as error:
        problem = str(error)
        if problem != bus.members.problem:
            log.warning("not ready: %s", problem)
    bus.members.problem = problem
