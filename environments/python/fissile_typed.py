"""Serves a handler whose arguments FastAPI fills in, as it would for a path operation."""

import importlib
import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

from fissile_runtime import output
from fissile_runtime.apps.asgi_http import App, Message
from fissile_runtime.apps.forwarding import route_parameters

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def app_for(handler: Callable[..., Any]) -> App:
    fastapi = importlib.import_module("fastapi")
    parameters = inspect.signature(handler).parameters

    @cache
    def app_with(names: frozenset[str]) -> Any:
        """FastAPI tells path parameters by the template, and each route of ours has its own."""
        app = fastapi.FastAPI(openapi_url=None)
        app.add_api_route(
            "/" + "/".join(f"{{{name}}}" for name in names), handler, methods=_METHODS
        )
        # The router has already matched the path.
        app.routes[0].path_regex = re.compile("")
        return app

    def is_in_path(parameter: inspect.Parameter) -> bool:
        marks = (parameter.default, *get_args(parameter.annotation))
        return any(isinstance(mark, fastapi.params.Path) for mark in marks)

    declared = frozenset(name for name, each in parameters.items() if is_in_path(each))
    # Now, so that a signature that FastAPI refuses fails the load.
    app_with(declared)

    async def serve(scope: Message, receive: Any, send: Any) -> None:
        call = output.running.get()
        scope["path_params"] = found = route_parameters(call) if call else {}
        await app_with(declared | (found.keys() & parameters.keys()))(scope, receive, send)

    return serve
