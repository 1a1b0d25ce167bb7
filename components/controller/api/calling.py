"""A test call, made for a client that cannot reach the router itself, such as a browser."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

import aiohttp
from pydantic import Field
from yarl import URL

from fissile.components.controller.api.endpoint import (
    Call,
    Content,
    Endpoint,
    Query,
    Shape,
    content,
)
from fissile.components.controller.services import Services
from fissile.model.envelope import check_header
from fissile.model.errors import Conflict, Invalid, Unavailable
from fissile.model.plans import Alias, alias_key, revision_key
from fissile.model.resources.fields import Method
from fissile.model.resources.function import Function

LARGEST_ANSWER = 1 << 20
_SLACK = 5
_FRAMING = {"connection", "content-length", "expect", "transfer-encoding", "upgrade"}


class TestCall(Shape):
    method: Method = "GET"
    # After the function's own, with a query if there is one.
    path: Annotated[str, Field(max_length=8192)] = ""
    headers: list[tuple[str, str]] = []
    data: str = ""


class TestAnswer(Content):
    status: int
    headers: list[tuple[str, str]]
    seconds: float
    # Whether the body went on past the limit of size, or of time.
    truncated: bool


async def call_function(call: Call, query: Query) -> object:
    services, wanted = call.services, await call.body(TestCall)
    function = await services.store.read(Function, query.home, call.name)
    for name, value in wanted.headers:
        check_header(name, value)
        if name.lower() in _FRAMING:
            raise Invalid(f"the header {name} is set for you; leave it out")
    return await call_through_router(services, function, wanted)


async def call_through_router(
    services: Services, function: Function, wanted: TestCall, alias: str = ""
) -> dict[str, Any]:
    """Returns the fields of a `TestAnswer`."""
    await services.plans.sync()
    if revision_key(function.namespace, function.name) not in services.plans.cache.items:
        # The router would read the URL as another function's.
        raise Conflict(f"function {function.name!r} cannot run yet; see its Ready condition")
    found = services.plans.cache.items.get(alias_key(function.namespace, alias))
    if alias and not (isinstance(found, Alias) and found.function == function.name):
        raise Conflict(f"function {function.name!r} has no alias {alias!r} that can run")
    label = f"{function.name}:{alias}" if alias else function.name
    subpath = quote(wanted.path.removeprefix("/"), safe="/%?&=:@!$'()*+,;")
    path = f"/fission-function/{function.namespace}/{label}/{subpath}"
    longest = function.spec.function_timeout + function.spec.execution.specialization_timeout
    ticket = services.bus.signer.ticket(f"test {function.namespace}", longest + _SLACK)
    cause = ""
    # The public address may be one that only users reach, or need a certificate.
    routers = [it.urls.get("internal") for it in services.bus.members.live("router")]
    for router in filter(None, routers):
        # As encoded, so that `..` stays the function's to read and leads to no other.
        url = URL(router.rstrip("/") + path, encoded=True)
        try:
            return await _exchange(url, wanted, ticket, longest + _SLACK)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            # Nothing was sent, so the next router may have it.
            cause = str(error)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "it took too long"
            break
    problem = f"the router did not answer: {cause}" if cause else "no router is running"
    raise Unavailable(f"{problem}; see `fissile status`")


async def _exchange(url: URL, wanted: TestCall, ticket: str, timeout: float) -> dict[str, Any]:
    started, body, ended = time.monotonic(), bytearray(), False
    async with (
        aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=_SLACK),
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
            max_field_size=64 << 10,
        ) as session,
        session.request(
            wanted.method,
            url,
            headers=[*wanted.headers, ("X-Fissile-Ticket", ticket)],
            data=wanted.data.encode() or None,
            allow_redirects=False,
        ) as answer,
    ):
        # A stream may never end, and what has come of it is still worth showing.
        with suppress(TimeoutError, aiohttp.ClientPayloadError):
            async with asyncio.timeout(_SLACK):
                while not ended and len(body) <= LARGEST_ANSWER:
                    chunk = await answer.content.readany()
                    body += chunk
                    ended = not chunk
    return {
        "status": answer.status,
        "headers": [
            [part.decode(errors="replace") for part in pair] for pair in answer.raw_headers
        ],
        "seconds": time.monotonic() - started,
        "truncated": not ended,
        **content(bytes(body[:LARGEST_ANSWER])),
    }


ENDPOINTS = [
    Endpoint(
        "POST",
        "/v2/functions/{name}/call",
        "Call it, as a test",
        call_function,
        body=TestCall,
        answer=TestAnswer,
        scope="namespace",
    ),
]
