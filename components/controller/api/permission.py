"""Holds a request to what its token allows, by what its endpoint declares."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from fissile.components.controller.access.grants import Authorizer, Grant, Need
from fissile.components.controller.api.endpoint import Endpoint, Query
from fissile.model.errors import Unavailable

ASK_AGAIN = 5.0


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def permitted(grant: Grant, endpoint: Endpoint, request: web.Request, query: Query) -> Query:
    """Raises Forbidden, or returns the query, with the token's namespace if it named none."""
    if endpoint.public:
        return query
    if endpoint.scope == "namespace" and not query.namespace:
        query = query.model_copy(update={"namespace": grant.namespace})
    names = {"namespace": query.namespace, "topic": request.match_info.get("name", "")}
    scope = endpoint.scope or "installation"
    grant.require(Need(endpoint.needs, scope, names.get(scope, "")))
    return query


@contextmanager
def while_granted(authorizer: Authorizer, request: web.Request, grant: Grant) -> Iterator[None]:
    """Cuts a long request off once its token is revoked, expires or changes."""

    async def watch() -> None:
        try:
            while True:
                await asyncio.sleep(ASK_AGAIN)
                # An outage of the bus revokes nothing.
                with suppress(Unavailable):
                    if await authorizer.identify(bearer_token(request)) != grant:
                        return
        finally:
            if not finished and request.transport:
                request.transport.abort()

    finished = False
    watching = asyncio.create_task(watch(), name="controller.grant")
    try:
        yield
    finally:
        finished = True
        watching.cancel()
