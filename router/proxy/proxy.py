"""The router's listeners, from their start to their stop."""

import asyncio
import socket
import ssl
from collections.abc import Mapping

from fissile.bus.bus import Bus
from fissile.model.plans import Plan
from fissile.router.instances.invoker import Invoker
from fissile.router.proxy.calling import Calling
from fissile.router.proxy.clients import Clients, Deadlines
from fissile.router.proxy.connection import Connection, Serve
from fissile.router.proxy.fan_out import FanOut
from fissile.router.proxy.journal import JournalService
from fissile.router.proxy.login import Login
from fissile.router.proxy.site import Site
from fissile.router.proxy.tls import TlsLayer
from fissile.router.proxy.workflows import WorkflowService
from fissile.router.routes.table import RouteTable
from fissile.service import tasks
from fissile.service.listening import url_of

_BACKLOG = 4096


class Proxy:
    def __init__(
        self,
        bus: Bus,
        invoker: Invoker,
        routes: RouteTable,
        plans: Mapping[str, Plan],
        public_function_urls: bool = False,
        deadlines: Deadlines | None = None,
        login: Login | None = None,
    ) -> None:
        self._invoker = invoker
        self.callers = Clients(deadlines or Deadlines())
        self._publishers = Clients(deadlines or Deadlines())
        self.site = Site(bus, invoker, routes, plans, self.callers, public_function_urls, login)
        calling = Calling(bus, invoker, plans, self.site.results)
        services = calling.services | {
            b"journal": JournalService(invoker.driver).serve,
            b"state": self.site.state.in_session,
            b"workflows": WorkflowService(invoker.driver.runs).serve,
        }
        self._fan_out = FanOut(invoker, services)
        self._servers: dict[Clients, list[asyncio.Server]] = {}
        self._sweeps: list[asyncio.Task[None]] = []

    async def start(
        self,
        public: socket.socket,
        internal: socket.socket,
        fan_out: socket.socket | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        own = fan_out or socket.create_server(("127.0.0.1", 0))
        self._invoker.publish_sessions.url = url_of(own)
        await self._listen(own, self._publishers, self._fan_out.serve)
        await self._listen(public, self.callers, self.site.serve_public, tls)
        await self._listen(internal, self.callers, self.site.serve_internal)
        self._sweeps = [
            asyncio.create_task(clients.watch(), name="router.deadlines")
            for clients in self._servers
        ]

    async def drain(self, grace: float, notice: float = 0.0) -> None:
        """Stops serving callers, once their calls have ended. Functions can still publish.

        It first serves on for `notice` seconds, and adds `Connection: close` to each answer. A
        connection that is closed without that warning may lose a request that is on its way.
        """
        if notice and self._servers:
            self.callers.leaving = True
            await asyncio.sleep(notice)
        self.site.results.stop_waiting()
        await self._close(self.callers, grace)

    async def stop(self, grace: float) -> None:
        await self.drain(grace)
        await self._close(self._publishers, min(grace, 1.0))
        for task in (*self._sweeps, *self.site.deferred.tasks, *self._fan_out.deferred.tasks):
            await tasks.stop(task)

    async def _listen(
        self,
        listener: socket.socket,
        clients: Clients,
        serve: Serve,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        def accept() -> asyncio.Protocol:
            connection = Connection(clients, serve)
            return TlsLayer(tls, connection) if tls else connection

        server = await asyncio.get_running_loop().create_server(
            accept, sock=listener, backlog=_BACKLOG
        )
        self._servers.setdefault(clients, []).append(server)

    async def _close(self, clients: Clients, grace: float) -> None:
        for server in self._servers.pop(clients, ()):
            server.close()
        await clients.drain(grace)
