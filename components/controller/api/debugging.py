"""Runs a function under a debugger, for as long as the request that asks for it stays open."""

import asyncio
from ipaddress import ip_address
from typing import Annotated

from aiohttp import web
from pydantic import Field

from fissile.components.controller.api.endpoint import NDJSON, Call, Endpoint, Query, Shape
from fissile.components.controller.planning.debugging import is_debugged
from fissile.model.errors import Conflict, Invalid
from fissile.model.plans import revision_key
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function

_LOOK_EVERY = 0.1


class DebugSession(Shape):
    # Where `fissile dev` listens for instances on loopback, and what they greet it with.
    port: Annotated[int, Field(ge=1, le=65535)]
    key: Annotated[str, Field(pattern="^[0-9a-f]{1,64}$")]
    # The folder that holds debugpy.
    library: Annotated[str, Field(max_length=4096)]


async def debug(call: Call, query: Query) -> web.StreamResponse:
    services, session = call.services, (await call.body(DebugSession)).model_dump_json()
    function = await services.store.read(Function, query.home, call.name)
    _check(call, function)
    plan_key = revision_key(function.namespace, function.name)
    with services.reconciler.debugging(function, session):
        stream, announced = await call.begin(NDJSON), False
        while not call.abandoned:
            if not announced and is_debugged(services.plans.cache.items.get(plan_key), session):
                await services.barrier.after_writing([])
                await stream.write(b'{"serving": true}\n')
                announced = True
            await asyncio.sleep(_LOOK_EVERY)
    return stream


def _check(call: Call, function: Function) -> None:
    transport = call.request.transport
    here = transport.get_extra_info("sockname")[0] if transport else ""
    is_local = call.request.remote == here or ip_address(call.request.remote or "::").is_loopback
    if call.services.cluster or not is_local:
        raise Invalid("a debugger attaches on loopback only; run Fissile on this machine")
    catalog = call.services.store.catalog
    environment = catalog.get(Environment, function.namespace, function.spec.environment.name)
    runtime = environment.spec if environment else None
    if not runtime or runtime.runtime.command or not (runtime.language or "").startswith("python"):
        raise Invalid(f"debugpy needs Fissile's Python runtime, and {function.name!r} has another")
    if call.services.reconciler.is_debugging(function):
        raise Conflict(f"another `fissile dev` is debugging {function.name!r}; stop that first")


ENDPOINTS = [
    Endpoint(
        "POST",
        "/v2/functions/{name}/debug",
        "Run it under a debugger, until this request is closed",
        debug,
        body=DebugSession,
        answer=NDJSON,
        scope="namespace",
    ),
]
