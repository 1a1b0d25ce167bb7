"""Decides who serves a request on the public port, and on the internal one."""

from collections.abc import Mapping
from functools import partial
from urllib.parse import unquote

from fissile.bus.bus import Bus
from fissile.model.plans import Cors, Plan, Route, Signature
from fissile.model.runs import LARGEST_VALUE
from fissile.model.targets import labelled
from fissile.model.webhooks import LARGEST_SIGNED
from fissile.router.budget import CALLERS
from fissile.router.instances.invoker import Invoker
from fissile.router.instances.pool import Pool
from fissile.router.instances.run_starter import RunStarter
from fissile.router.proxy import cors
from fissile.router.proxy.clients import Clients
from fissile.router.proxy.connection import Connection
from fissile.router.proxy.deferred import Deferred, DeferredRequests
from fissile.router.proxy.direct import DirectCall
from fissile.router.proxy.exchange import Exchange
from fissile.router.proxy.health import HEALTH_PATHS, health
from fissile.router.proxy.intake import AsyncCall, Intake
from fissile.router.proxy.login import Login
from fissile.router.proxy.replies import NO_FUNCTION, NO_ROUTE, Reply, wrong_method
from fissile.router.proxy.request import Request, asks_for_async
from fissile.router.proxy.results import RESULTS_PATH, Results
from fissile.router.proxy.signatures import Signatures, read_claim
from fissile.router.proxy.state import STATE_PATH, StateApi
from fissile.router.proxy.streams import StreamedCall
from fissile.router.proxy.websocket import WebSocketCall
from fissile.router.proxy.workflows import start_run
from fissile.router.routes.table import Match, RouteTable

_FUNCTIONS_PATH = b"/fission-function/"
_OWN_PATHS = (_FUNCTIONS_PATH, RESULTS_PATH, *HEALTH_PATHS, b"*")
# A result's id is its key, so neither a token nor an origin guards it.
_RESULTS_CORS = Cors(origins=("*",), methods=("GET", "HEAD"), headers=("Authorization",))


class Site:
    def __init__(
        self,
        bus: Bus,
        invoker: Invoker,
        routes: RouteTable,
        plans: Mapping[str, Plan],
        clients: Clients,
        public_function_urls: bool,
        login: Login | None = None,
    ) -> None:
        self.results = Results(bus, clients)
        self.state = StateApi(bus, plans)
        self.deferred = DeferredRequests(invoker.budget, CALLERS)
        self._bus = bus
        self._invoker = invoker
        self._routes = routes
        self._intake = Intake(bus, plans)
        self._signatures = Signatures(bus, plans)
        self._public_function_urls = public_function_urls
        self._login = login
        self._own_paths = (*_OWN_PATHS, login.path) if login else _OWN_PATHS

    def serve_public(self, connection: Connection, request: Request) -> Exchange | Reply:
        if request.path.startswith(self._own_paths):
            if self._login and (reply := self._guard_own(self._login, request)):
                return reply
            # A ticket that stood in for the login opens its own namespace only.
            trusted = self._public_function_urls and not (
                self._login and self._login.refusal(request)
            )
            if own := self._serve_own(connection, request, trusted):
                return own
        matches = self._routes.find(request.origin.host, request.path)
        for match in matches:
            if request.method in match.methods and (
                pool := self._invoker.resolve(match.route.target)
            ):
                route = match.route
                if (route.cors or self._login) and (reply := self._guard(request, route, matches)):
                    return reply
                head = request.head_for(match.path, match.parameter_lines)
                if route.signature:
                    return self._call_if_signed(connection, request, head, route, route.signature)
                return self._call(connection, request, pool, head, route, route.target.alias)
        if self._login and (reply := self._login.refusal(request)):
            return reply
        if request.path == b"/" and request.method in (b"GET", b"HEAD"):
            return Reply(200)
        served = [match for match in matches if self._invoker.resolve(match.route.target)]
        allowed = {method for match in served for method in match.methods}
        return wrong_method(allowed) if allowed - {request.method} else NO_ROUTE

    def serve_internal(self, connection: Connection, request: Request) -> Exchange | Reply:
        if request.path == STATE_PATH or request.path.startswith(STATE_PATH + b"/"):
            handle = partial(self.state.with_token, request)
            return Deferred(connection, request, self.deferred, handle)
        return self._serve_own(connection, request, trusted=True) or NO_ROUTE

    def _guard(self, request: Request, route: Route, matches: list[Match]) -> Reply | None:
        """The answer to a request that is not to reach the route's function."""
        if route.cors:
            # A preflight never has a token. It is about the route that will get the real request.
            if method := cors.preflight_method(request):
                fitting = [match.route for match in matches if method in match.methods]
                meant = next((it for it in fitting if self._invoker.resolve(it.target)), route)
                return cors.answer_preflight(meant.cors, request) if meant.cors else cors.REFUSED
            cors.mark_answer(route.cors, request)
        return self._login.refusal(request) if self._login and not route.skip_login else None

    def _guard_own(self, login: Login, request: Request) -> Reply | None:
        path = request.path
        if path == login.path:
            return login.answer(request)
        if path.startswith(_FUNCTIONS_PATH):
            namespace = unquote(path.removeprefix(_FUNCTIONS_PATH).partition(b"/")[0])
            return None if self._has_ticket(request, namespace) else login.refusal(request)
        return login.refusal(request) if path in (b"/_version", b"*") else None

    def _serve_own(
        self, connection: Connection, request: Request, trusted: bool
    ) -> Exchange | Reply | None:
        path = request.path
        if path.startswith(_FUNCTIONS_PATH):
            return self._serve_function_url(connection, request, trusted)
        if path.startswith(RESULTS_PATH):
            if cors.preflight_method(request):
                return cors.answer_preflight(_RESULTS_CORS, request)
            if request.header(b"origin"):
                cors.mark_answer(_RESULTS_CORS, request)
            return Deferred(
                connection,
                request,
                self.deferred,
                lambda _: self.results.answer(request, path.removeprefix(RESULTS_PATH)),
                reads=True,
            )
        if path in HEALTH_PATHS:
            return health(request.method, path, connection.clients.leaving)
        return Reply(200) if path == b"*" else None

    def _serve_function_url(
        self, connection: Connection, request: Request, trusted: bool
    ) -> Exchange | Reply:
        segments = request.path.removeprefix(_FUNCTIONS_PATH).split(b"/")
        # `a/b` is the function b in the namespace a; failing that, a with the path /b.
        readings = [segments] if len(segments) > 1 else []
        for namespace, name, *rest in (*readings, [b"default", *segments]):
            target = labelled(unquote(namespace), unquote(name))
            allowed = trusted or self._has_ticket(request, target.namespace)
            if allowed and name and (pool := self._invoker.resolve(target)):
                head = request.head_for(b"/" + b"/".join(rest), b"")
                return self._call(connection, request, pool, head, None, target.alias)
        return NO_FUNCTION

    def _call_if_signed(
        self,
        connection: Connection,
        request: Request,
        head: bytes,
        route: Route,
        signature: Signature,
    ) -> Exchange:
        claim = read_claim(signature, request)

        async def verified(body: bytes) -> Reply | DirectCall:
            await self._signatures.verify(route, signature, claim, body)
            # The function may have changed while the body arrived.
            pool = self._invoker.resolve(route.target)
            if pool is None:
                return NO_ROUTE
            call = self._call(connection, request, pool, head, route, route.target.alias)
            return call if isinstance(call, DirectCall) else await call.handle(body)

        return Deferred(connection, request, self.deferred, verified, largest=LARGEST_SIGNED)

    def _call(
        self,
        connection: Connection,
        request: Request,
        pool: Pool,
        head: bytes,
        route: Route | None,
        alias: str,
    ) -> DirectCall | Deferred:
        if route and route.target.workflow and isinstance(pool, RunStarter):
            start = partial(start_run, pool, request, head)
            return Deferred(connection, request, self.deferred, start, largest=LARGEST_VALUE)
        if (route and route.asynchronous) or (
            asks_for_async(request) and not (route and route.synchronous)
        ):
            store = self._intake.admit(AsyncCall(request, head, pool.revision, route, alias))
            return Deferred(connection, request, self.deferred, store)
        kind: type[DirectCall] = StreamedCall if pool.revision.streaming else DirectCall
        if request.upgrades:
            kind = WebSocketCall
        call = kind(connection, request, pool, head)
        call.via = route
        if b"x-fissile-ticket" in request.noted:
            call.debug = call.always_record = self._has_ticket(request, pool.revision.namespace)
        return call

    def _has_ticket(self, request: Request, namespace: str) -> bool:
        """One for this namespace, or for all."""
        ticket = request.noted.get(b"x-fissile-ticket", b"").decode("latin-1")
        admits = self._bus.signer.admits
        return bool(ticket) and (admits("test", ticket) or admits(f"test {namespace}", ticket))
