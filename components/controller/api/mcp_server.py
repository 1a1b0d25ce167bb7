"""Answers one MCP request. It keeps no session, so any controller can take the next one."""

import json
import logging
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

from aiohttp import web
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from fissile import __version__
from fissile.components.controller.access.grants import Need
from fissile.components.controller.api.calling import LARGEST_ANSWER, TestCall, call_through_router
from fissile.components.controller.api.endpoint import JSON, Call
from fissile.components.controller.catalog import TOOLS_LINK, tool_link
from fissile.components.controller.planning.tools import arguments_of, offered
from fissile.model.errors import FissileError, Invalid
from fissile.model.resources.function import Function
from fissile.model.schemas.schema import check_depth, read_json

# It would log a few lines for each request.
logging.getLogger("mcp").setLevel(logging.WARNING)

_LONGEST_REFUSAL = 4096
_PASSED = ("traceparent", "tracestate", "baggage")

_Message = MutableMapping[str, Any]


async def answer(call: Call, namespace: str, body: bytes) -> web.Response:
    await call.services.store.sync()
    tools = _Tools(call, namespace)
    server: Server[Any] = Server(
        "fissile", version=__version__, on_list_tools=tools.index, on_call_tool=tools.run
    )
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    response, written = web.Response(), bytearray()
    arrivals: list[_Message] = [{"type": "http.request", "body": body}]

    async def receive() -> _Message:
        return arrivals.pop() if arrivals else {"type": "http.disconnect"}

    async def send(message: _Message) -> None:
        if message["type"] == "http.response.start":
            response.set_status(message["status"])
            for name, value in message["headers"]:
                response.headers[name.decode()] = value.decode()
        written.extend(message.get("body", b""))

    scope = {
        "type": "http",
        "method": "POST",
        "path": call.request.path,
        "query_string": b"",
        "headers": [(name.lower(), value) for name, value in call.request.raw_headers],
    }
    async with manager.run():
        await manager.handle_request(scope, receive, send)
    response.body = bytes(written)
    return response


class _Tools:
    """As one token sees them, in one namespace or in all that it reaches."""

    def __init__(self, call: Call, namespace: str) -> None:
        self._call = call
        self._namespace = namespace

    async def index(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.description,
                    input_schema=arguments_of(tool).document,
                )
                for name, function in self._visible(TOOLS_LINK).items()
                if (tool := function.spec.tool)
            ]
        )

    async def run(
        self, context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        function = self._visible(tool_link(params.name)).get(params.name)
        if function is None:
            message = f"there is no tool {params.name[:128]!r} for this token"
            raise MCPError(types.INVALID_PARAMS, message)
        try:
            self._call.grant.require(Need("tools", "namespace", function.namespace))
            return _result(await self._invoke(function, params.arguments or {}))
        except FissileError as error:
            return _failure(str(error))

    def _visible(self, link: str) -> dict[str, Function]:
        grant = self._call.grant
        return offered(
            it
            for it in self._call.services.store.catalog.users(link, Function)
            if self._namespace in ("", it.namespace)
            and (
                grant.allows(Need("tools", "namespace", it.namespace))
                or grant.allows(Need("read", "namespace", it.namespace))
            )
        )

    async def _invoke(self, function: Function, arguments: dict[str, Any]) -> dict[str, Any]:
        tool = function.spec.tool
        assert tool is not None
        check_depth(arguments)
        if problem := arguments_of(tool).problem(arguments, "the arguments"):
            raise Invalid(f"invalid arguments: {problem}")
        given = self._call.request.headers
        headers = [("Content-Type", JSON), *((it, given[it]) for it in _PASSED if it in given)]
        wanted = TestCall(method="POST", headers=headers, data=json.dumps(arguments))
        return await call_through_router(self._call.services, function, wanted, tool.alias)


def _result(reply: dict[str, Any]) -> types.CallToolResult:
    status, text = reply["status"], reply.get("data")
    headers = {name.lower(): value for name, value in reply["headers"]}
    if 400 <= status < 500:
        return _failure(f"the tool answered {status}: {(text or '')[:_LONGEST_REFUSAL]}")
    if not 200 <= status < 300:
        # The body may hold a traceback, which is for the function's owner.
        request = headers.get("x-fission-request-id", "")
        return _failure(f"the tool failed with status {status}; its request id is {request}")
    if reply["truncated"]:
        return _failure(f"the tool's answer is over {LARGEST_ANSWER >> 20} MiB, or did not end")
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if text is None:
        return _binary(reply["data_base64"], media_type)
    result = types.CallToolResult(content=[types.TextContent(text=text)])
    if media_type == JSON:
        with suppress(Invalid):
            if isinstance(document := read_json(text.encode()), dict):
                result.structured_content = document
    return result


def _binary(data: str, media_type: str) -> types.CallToolResult:
    if media_type.startswith("image/"):
        return types.CallToolResult(content=[types.ImageContent(data=data, mime_type=media_type)])
    if media_type.startswith("audio/"):
        return types.CallToolResult(content=[types.AudioContent(data=data, mime_type=media_type)])
    return _failure("the tool's answer is neither UTF-8 text, an image nor audio")


def _failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
