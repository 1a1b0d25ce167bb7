"""Serves the endpoints: checks the token, reads parameters, and writes answers and errors."""

import difflib
import json
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, get_origin

import orjson
from aiohttp import http_exceptions, web
from aiohttp.typedefs import Middleware
from pydantic import BaseModel

from fissile.components.controller.access.grants import NOBODY, Authorizer, Grant
from fissile.components.controller.admission.changes import Refusal
from fissile.components.controller.api.endpoint import (
    JSON,
    NDJSON,
    Call,
    Endpoint,
    Query,
    validated,
)
from fissile.components.controller.api.permission import bearer_token, permitted, while_granted
from fissile.components.controller.api.table import ENDPOINTS
from fissile.components.controller.services import Services
from fissile.model.errors import FissileError, Invalid
from fissile.model.resources.problems import InvalidResource

log = logging.getLogger(__name__)

_PROBLEM = "application/problem+json"
# Clients refuse an answer with 100 headers, or with long ones.
_MOST_WARNINGS = 50
_LONGEST_WARNING = 600
_LONGEST_LINE = 64 << 10

_GRANT = web.RequestKey("grant", Grant)
_NO_TOKEN = "the token is missing or wrong; set FISSILE_TOKEN, or send `Authorization: Bearer`"

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@asynccontextmanager
async def serving(
    services: Services,
    authorizer: Authorizer,
    listener: socket.socket,
    tls: ssl.SSLContext | None,
    console: Middleware,
) -> AsyncIterator[None]:
    runner = web.AppRunner(
        application(services, authorizer, console),
        handle_signals=False,
        access_log=None,
        shutdown_timeout=0.5,
        # An event is stored as it came.
        auto_decompress=False,
        max_line_size=_LONGEST_LINE,
        max_field_size=_LONGEST_LINE,
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


def application(services: Services, authorizer: Authorizer, *front: Middleware) -> web.Application:
    """`front` sees each request before its token is checked."""

    @web.middleware
    async def guard(request: web.Request, handler: _Handler) -> web.StreamResponse:
        if request.match_info.route in public:
            return await handler(request)
        try:
            token = bearer_token(request)
            grant = await authorizer.identify(token) if token else None
        except FissileError as error:
            return _failure(request, error.status, str(error))
        except Exception:
            log.exception("the authorizer failed")
            return _failure(request, 500, "the authorizer failed; see the controller's log")
        if grant is None:
            response = _failure(request, 401, _NO_TOKEN)
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        if miss := request.match_info.http_exception:
            text = f"the API has no {request.method} {request.path[:200]!r}; see /openapi.json"
            response = _failure(request, miss.status, text)
            if "Allow" in miss.headers:
                response.headers["Allow"] = miss.headers["Allow"]
            return response
        request[_GRANT] = grant
        with while_granted(authorizer, request, grant):
            return await handler(request)

    app = web.Application(middlewares=[*front, guard])
    public: set[web.AbstractRoute] = set()
    for endpoint in ENDPOINTS:
        route = app.router.add_route(endpoint.method, endpoint.path, _adapt(endpoint, services))
        if endpoint.public:
            public.add(route)
    return app


def _adapt(endpoint: Endpoint, services: Services) -> _Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        call = Call(request, services, request.get(_GRANT, NOBODY))
        try:
            query = permitted(call.grant, endpoint, request, _parameters(request, endpoint.query))
            answer = await endpoint.handler(call, query)
        except Refusal as refusal:
            return await _fail(call, refusal.error, refusal.item)
        except FissileError as error:
            return await _fail(call, error)
        except (ConnectionError, web.RequestPayloadError, http_exceptions.HttpProcessingError):
            return await _fail(call, Invalid("the request was cut off, or is malformed"))
        except Exception:
            log.exception("could not serve %s %s", endpoint.method, endpoint.path)
            return await _fail(call, FissileError("internal error; see the controller's log"))
        if isinstance(answer, web.StreamResponse):
            return answer
        response = web.Response(status=endpoint.status)
        if answer is not None:
            response.body, response.content_type = orjson.dumps(answer, default=_plain), JSON
        for warning in _shown(call.warnings):
            response.headers.add("Warning", f"299 - {json.dumps(warning)}")
        return response

    return handle


def _parameters(request: web.Request, model: type[Query]) -> Query:
    fields = {info.alias or name: info for name, info in model.model_fields.items()}
    given: dict[str, Any] = {}
    for name in request.query:
        if name not in fields:
            close = difflib.get_close_matches(name[:64], fields, n=1)
            hint = f"did you mean {close[0]}?" if close else f"use {', '.join(fields)}"
            raise Invalid(f"unknown parameter {name[:64]!r}; {hint}")
        values = request.query.getall(name)
        given[name] = values if get_origin(fields[name].annotation) is list else values[-1]
    return validated(model, given, "a parameter")


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(type(value))


def _shown(warnings: list[str]) -> list[str]:
    unique = [text[:_LONGEST_WARNING] for text in dict.fromkeys(warnings)]
    rest = len(unique) - _MOST_WARNINGS
    return [*unique[:_MOST_WARNINGS], f"and {rest} more warnings"] if rest > 0 else unique


async def _fail(call: Call, error: FissileError, item: int | None = None) -> web.StreamResponse:
    if call.stream is None:
        return _failure(call.request, error.status, str(error), _problems(error, item), item)
    if call.stream.content_type == NDJSON:
        with suppress(ConnectionError):
            await call.stream.write(orjson.dumps({"error": _clean(str(error))}) + b"\n")
    elif transport := call.request.transport:
        # Nothing else tells the client that what it has is not all.
        transport.abort()
    return call.stream


def _problems(error: FissileError, item: int | None) -> list[dict[str, object]]:
    found = error.problems if isinstance(error, InvalidResource) else [((), str(error))]
    return [{"item": item, "path": path, "message": message} for path, message in found]


def _failure(
    request: web.Request,
    status: int,
    text: str,
    problems: list[dict[str, object]] | None = None,
    item: int | None = None,
) -> web.Response:
    if _PROBLEM in request.headers.get("Accept", ""):
        body = json.dumps({"status": status, "detail": _clean(text), "problems": problems or []})
        return web.Response(status=status, body=body.encode(), content_type=_PROBLEM)
    prefix = "" if item is None else f"items[{item}]: "
    return web.Response(status=status, text=f"{prefix}{_clean(text)}\n")


def _clean(text: str) -> str:
    return text.encode(errors="replace").decode()
