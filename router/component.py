"""The router: follows the plans, and serves HTTP and lanes by them."""

import asyncio
import gc
from contextlib import suppress
from pathlib import Path
from typing import cast

from pydantic import Field

from fissile.bus.bus import Bus
from fissile.bus.events.base import Done
from fissile.bus.events.resources import PlansChanged
from fissile.bus.kv import WatchCache
from fissile.model.plans import (
    Alias,
    EventSchema,
    Lane,
    Parking,
    Plan,
    Redrive,
    Revision,
    Route,
    WorkflowPlan,
    decode_plan,
    revision_key,
)
from fissile.router.budget import DEFAULT_SIZE, Budget
from fissile.router.dispatch.dispatcher import Dispatcher
from fissile.router.instances.invoker import Invoker
from fissile.router.proxy.login import Login, LoginSettings
from fissile.router.proxy.proxy import Proxy
from fissile.router.routes.table import RouteTable
from fissile.service.listening import listen, url_of
from fissile.service.tasks import stop
from fissile.service.tls import server_context


class Settings(LoginSettings):
    # Where routes are served.
    router_host: str = "127.0.0.1"
    router_port: int = 8888
    # Where functions call each other, with no login.
    internal_host: str = "127.0.0.1"
    internal_port: int = 8889
    # Listening sockets to use instead, inherited from the supervisor.
    router_fd: int | None = None
    internal_fd: int | None = None
    # Where running functions publish events. They are given this very address.
    fan_out_host: str = "127.0.0.1"
    fan_out_port: int = 0
    # Where the CLI reaches the routers, if not at the address that they listen on.
    public_url: str = ""
    # Serve /fission-function/ on the public port too.
    public_function_urls: bool = False
    # PEM files. With them the public port speaks HTTPS only.
    tls_cert: Path | None = None
    # The private key for FISSILE_TLS_CERT.
    tls_key: Path | None = None
    # Seconds for which a stopping router keeps serving, with `Connection: close` on each response.
    router_notice: float = 0
    # Seconds that calls get to finish when the router is told to stop.
    router_grace: float = 3
    # Bytes of events, answers and async bodies that each router worker may hold.
    router_buffer_bytes: int = Field(DEFAULT_SIZE, ge=1 << 20)
    # If false, no call is counted or recorded.
    telemetry: bool = True
    # The controller sends spans there. Routers only need to know that it does.
    otlp_endpoint: str = ""


class Router:
    def __init__(self, settings: Settings, bus: Bus) -> None:
        self._settings = settings
        self._bus = bus
        self._plans = WatchCache(bus.plans, ">", decode_plan, self._on_plan, packed=True)
        plans = self._plans.items
        self._routes = RouteTable()
        self._invoker = Invoker(bus, plans, Budget(settings.router_buffer_bytes))
        self._invoker.recorder.enabled = settings.telemetry
        self._invoker.recorder.tracing = settings.telemetry and bool(settings.otlp_endpoint)
        self._invoker.driver.recorder.tracing = self._invoker.recorder.tracing
        self._dispatcher = Dispatcher(bus, self._invoker, plans, self._plans.loaded)
        login = Login(settings, bus.signer) if settings.auth_password else None
        self._proxy = Proxy(
            bus, self._invoker, self._routes, plans, settings.public_function_urls, login=login
        )

    async def run(self) -> None:
        # These go on while calls finish, so they are stopped last.
        tasks = [
            asyncio.create_task(self._plans.run(), name="router.plans"),
            asyncio.create_task(self._invoker.run(), name="router.invoker"),
            asyncio.create_task(self._dispatcher.run(), name="router.dispatcher"),
        ]
        grace = self._settings.router_grace
        try:
            await self._open()
            for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
        finally:
            callers_gone = self._proxy.drain(grace, self._settings.router_notice)
            await asyncio.gather(callers_gone, self._dispatcher.stop(grace))
            await self._proxy.stop(0)
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._invoker.recorder.reporter.flush()
            for task in tasks:
                await stop(task)

    async def _open(self) -> None:
        settings = self._settings
        tls = server_context(settings.tls_cert, settings.tls_key)
        public = listen(settings.router_host, settings.router_port, settings.router_fd)
        internal = listen(settings.internal_host, settings.internal_port, settings.internal_fd)
        fan_out = listen(settings.fan_out_host, settings.fan_out_port)
        await self._plans.loaded.wait()
        await self._invoker.instances.loaded.wait()
        await self._proxy.start(public, internal, fan_out, tls)
        await self._bus.answer(PlansChanged, self._confirm)
        public_url = settings.public_url or url_of(public, bool(tls))
        await self._bus.serve("router", public=public_url, internal=url_of(internal))
        # What exists by now lives for good, and would only slow each collection down.
        gc.freeze()

    async def _confirm(self, question: PlansChanged) -> Done:
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._plans.reach(question.version)
            return Done()
        return Done(problem=f"{self._bus.name} has not caught up with the change")

    def _on_plan(self, key: str, old: Plan | None, new: Plan | None) -> None:
        match new or old:
            case Revision() as revision:
                if isinstance(old, Revision) and old.keyspace:
                    # Once no function uses a keyspace, it may be deleted and made anew.
                    self._proxy.site.state.store.forget()
                self._invoker.on_revision(key, cast(Revision | None, new))
                self._dispatcher.on_revision(revision_key(revision.namespace, revision.name))
            case Alias() as alias:
                self._dispatcher.on_revision(revision_key(alias.namespace, alias.function))
            case WorkflowPlan() as workflow:
                self._dispatcher.on_revision(revision_key(workflow.namespace, workflow.name))
            case Route() as route if new:
                self._routes.put(route)
                self._dispatcher.on_route(cast(Route | None, old), route)
            case Route() as route:
                self._routes.remove(route)
                self._dispatcher.on_route(route, None)
            case EventSchema():
                self._invoker.publish_sessions.schemas.note(old, new)
            case Lane():
                self._dispatcher.on_lane(cast(Lane | None, old), cast(Lane | None, new))
            case Redrive() as redrive if new:
                self._dispatcher.on_redrive(redrive)
            case Parking() as parking:
                self._dispatcher.refresh(parking.lane)


async def run(settings: Settings, bus: Bus) -> None:
    await Router(settings, bus).run()
