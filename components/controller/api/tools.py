"""Functions as MCP tools. The `mcp` package is imported when the first client comes."""

import asyncio
import importlib
from functools import cache
from types import ModuleType

from aiohttp import web

from fissile.components.controller.api.endpoint import Call, Endpoint, Query
from fissile.components.controller.planning.tools import missing_extra
from fissile.model.errors import NotFound

LARGEST_REQUEST = 4 << 20


@cache
def _server() -> ModuleType:
    return importlib.import_module("fissile.components.controller.api.mcp_server")


async def serve(call: Call, query: Query) -> web.Response:
    if problem := missing_extra():
        raise NotFound(problem)
    body = await call.read(LARGEST_REQUEST, "an MCP request")
    # The import takes a second, which other requests and components must not wait out.
    server = await asyncio.to_thread(_server)
    response: web.Response = await server.answer(call, query.namespace, body)
    return response


ENDPOINTS = [
    Endpoint(
        "POST",
        "/mcp",
        "List and call tools, in MCP's Streamable HTTP",
        serve,
        body=dict,
        answer=dict,
        scope="shared",
        action="any",
    ),
]
