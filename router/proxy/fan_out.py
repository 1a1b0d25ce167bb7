"""The listener for running functions: `POST /<token>/<topic>`, and `/<token>/-/<service>/...`."""

from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import unquote

from fissile.model.errors import FissileError
from fissile.router.budget import FUNCTIONS
from fissile.router.instances.invoker import Invoker
from fissile.router.instances.publish_session import PublishSession
from fissile.router.proxy.connection import Connection
from fissile.router.proxy.deferred import Deferred, DeferredRequests
from fissile.router.proxy.exchange import Exchange
from fissile.router.proxy.replies import Reply, json_reply, text_reply, wrong_method
from fissile.router.proxy.request import Request

# It gets the session, the request, the path after the service's name, still quoted, and the body.
Service = Callable[[PublishSession, Request, bytes, bytes], Awaitable[Reply]]
# The others may wait for another function or a run.
_ONLY_NEED_THE_BUS = (b"", b"state", b"submit", b"delayed")


class FanOut:
    def __init__(self, invoker: Invoker, services: Mapping[bytes, Service]) -> None:
        self._sessions = invoker.publish_sessions
        self._services: dict[bytes, Service] = {**services, b"delayed": self._cancel}
        self.deferred = DeferredRequests(invoker.budget, FUNCTIONS)

    def serve(self, connection: Connection, request: Request) -> Exchange | Reply:
        token, _, path = request.path[1:].partition(b"/")
        if not token or not path:
            return text_reply(404, "add /TOPIC to the URL that the call was given")
        service: Service | None = self._publish
        name = b""
        if path.startswith(b"-/"):
            name, _, path = path[2:].partition(b"/")
            service = self._services.get(name)
        elif request.method != b"POST":
            return wrong_method({b"POST"})
        if service is None:
            return text_reply(404, f"after /-/ comes one of {b', '.join(self._services).decode()}")

        async def handle(body: bytes) -> Reply:
            began = 0.0
            try:
                session = self._sessions.find(unquote(token))
                began = session.asks_bus() if name in _ONLY_NEED_THE_BUS else 0.0
                reply = await service(session, request, path, body)
            except FissileError as error:
                reply = text_reply(error.status, str(error))
            if began:
                session.bus_answered(began, reply.status)
            return reply

        # Nobody is left to read these answers once the function has hung up.
        waits = request.path.startswith(b"/-/call", len(token) + 1) and request.method != b"DELETE"
        return Deferred(connection, request, self.deferred, handle, reads=waits)

    async def _publish(
        self, session: PublishSession, request: Request, topic: bytes, body: bytes
    ) -> Reply:
        await self._sessions.publish(session, unquote(topic), request.headers, body)
        return Reply(202)

    async def _cancel(
        self, session: PublishSession, request: Request, path: bytes, _: bytes
    ) -> Reply:
        if request.method != b"DELETE":
            return wrong_method({b"DELETE"})
        topic, event_id = map(unquote, path.partition(b"/")[::2])
        return json_reply(200, {"cancelled": await self._sessions.cancel(session, topic, event_id)})
