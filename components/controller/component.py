"""Runs the controller."""

import asyncio
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

from fissile.bus.bus import Bus
from fissile.components.controller.access.authorizers import BuiltIn, choose_authorizer
from fissile.components.controller.access.tokens import Tokens
from fissile.components.controller.api.fission_storage import serving_fission_storage
from fissile.components.controller.api.metrics import serving_metrics
from fissile.components.controller.api.server import serving
from fissile.components.controller.console.site import console
from fissile.components.controller.services import Services
from fissile.components.controller.settings import Settings
from fissile.components.controller.telemetry.spans import SpanExporter
from fissile.kube.health import monitored
from fissile.service.listening import listen, url_of
from fissile.service.tasks import together
from fissile.service.tls import server_context


async def run(settings: Settings, bus: Bus) -> None:
    authorizer = choose_authorizer(settings.authorizer, BuiltIn(settings.token, Tokens(bus)))
    tls = server_context(settings.tls_cert, settings.tls_key)
    with listen(settings.api_host, settings.api_port, settings.api_fd) as listener:
        url = settings.api_url or url_of(listener, bool(tls))
        async with AsyncExitStack() as stack:
            kube = None
            if settings.kubernetes:
                kube = await stack.enter_async_context(monitored(settings, bus))
            services = Services(bus, settings, url, kube)
            stack.callback(bus.on_reconnect.discard, services.reconciler.resync)
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            views = (services.store, services.plans, services.instances)
            for view in views:
                tasks.create_task(view.cache.run(), name=f"controller.{view.bucket.stream}")
            for view in views:
                await view.cache.loaded.wait()
            services.reconciler.start()
            if services.cluster_sync:
                await services.cluster_sync.start(tasks)
            tasks.create_task(services.reconciler.run(), name="controller.reconcile")
            tasks.create_task(services.aggregator.run(), name="controller.aggregator")
            if settings.otlp_endpoint:
                tasks.create_task(SpanExporter(bus, settings).run(), name="controller.spans")
            releases = {
                "controller.publisher": services.publisher.run(),
                "controller.canaries": services.canaries.run(),
                "controller.runs": services.run_objects.run(),
            }
            tasks.create_task(together(releases), name="controller.releases")
            await services.reports.listen()
            await stack.enter_async_context(serving_metrics(services, settings))
            if port := settings.fission_storage_port:
                await stack.enter_async_context(serving_fission_storage(services.archives, port))
            front = console(services, _own_names(settings))
            async with serving(services, authorizer, listener, tls, front):
                await bus.serve("controller", api=services.url)
                await asyncio.Future()


def _own_names(settings: Settings) -> list[str]:
    advertised = urlsplit(settings.api_url).hostname or ""
    return [settings.api_host, advertised, *settings.console_hosts.split(",")]
