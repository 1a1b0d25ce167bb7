"""Serves /metrics: in the API, and on a port of its own where Prometheus needs no token."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from fissile.components.controller.access.grants import NOBODY
from fissile.components.controller.api.endpoint import TEXT, Call, Endpoint, Query
from fissile.components.controller.api.side_port import serving_on
from fissile.components.controller.api.stats import look
from fissile.components.controller.services import Services
from fissile.components.controller.telemetry.settings import TelemetrySettings
from fissile.model.errors import FissileError
from fissile.model.resources.workflow import Workflow


async def metrics(call: Call, query: Query) -> web.Response:
    # Most installations are never scraped, and need not load the library.
    from fissile.components.controller.api.exposition import CONTENT_TYPE, render

    services, running = call.services, dict[tuple[str, ...], int]()
    for workflow in services.store.catalog.all(Workflow):
        place = (workflow.namespace, workflow.name)
        running[place] = await services.runs.index.count(*place, "Running")
    text = render(services, await look(call, ""), running)
    response = web.Response(body=text, headers={"Content-Type": CONTENT_TYPE})
    response.enable_compression()
    return response


@asynccontextmanager
async def serving_metrics(services: Services, settings: TelemetrySettings) -> AsyncIterator[None]:
    if settings.metrics_port is None:
        yield
        return

    async def handle(request: web.Request) -> web.Response:
        try:
            return await metrics(Call(request, services, NOBODY), Query())
        except FissileError as error:
            return web.Response(status=error.status, text=f"{error}\n")

    application = web.Application()
    application.router.add_get("/metrics", handle)
    async with serving_on(settings.metrics_host, settings.metrics_port, application):
        yield


ENDPOINTS = [
    Endpoint("GET", "/metrics", "Read metrics", metrics, answer=TEXT, scope="installation"),
]
