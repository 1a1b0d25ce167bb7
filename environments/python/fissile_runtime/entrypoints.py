"""Tells the type of an entry point: Fission's handler, or code written for another platform."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

TYPES = ("fission", "wsgi", "asgi", "lambda", "functions-framework", "cloudevent")
ADVICE = f"set --entrypoint-type (package.entrypointType) to one of: {', '.join(TYPES)}"

_APP_NAMES = ("app", "application")
# Tried in a module that has no `main`.
USUAL_NAMES = (*_APP_NAMES, "handler", "lambda_handler")

_SOCKETS = frozenset({"ws", "websocket", "socket", "sock", "clients"})
# A function and its first parameter, if that has no default; or a variable that is given an app.
_DEFINITION = re.compile(rb"^(?:async +)?def +(\w+)\(\s*(?:(\w+)[^=,)]*[,)])?", re.MULTILINE)
_APP_VARIABLE = re.compile(
    rb"^(\w+)\b[^=\n]*=.*(?:[Aa]pp|API|Flask|Starlette|Mangum)", re.MULTILINE
)


class UnknownType(Exception):
    """The message says what the entry point takes."""


def takes(handler: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(handler, follow_wrapped=False).bind(*range(arguments))
    except (TypeError, ValueError):
        return False
    return True


def registered_functions() -> dict[str, str]:
    """The signature type of each function that has a Functions Framework decorator, by name."""
    return getattr(sys.modules.get("functions_framework._function_registry"), "REGISTRY_MAP", {})


def type_of(handler: Callable[..., Any]) -> str:
    """Whatever Fission could call stays `fission`, unless its parameters' names say otherwise."""
    if getattr(handler, "__name__", "") in registered_functions():
        return "functions-framework"
    code = getattr(handler, "__code__", None)
    if code and not code.co_argcount and not code.co_flags & inspect.CO_VARARGS:
        return "fission"
    try:
        parameters = inspect.signature(handler).parameters.values()
    except (TypeError, ValueError):
        return "fission"
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names = [each.name.lower().lstrip("_") for each in positional]
    if names and positional[0].default is positional[0].empty:
        if takes(handler, 2) and (found := _type_of_pair(*[*names, ""][:2])):
            return found
        if takes(handler, 2) and getattr(handler, "__name__", "") == "lambda_handler":
            return "lambda"
        if takes(handler, 3) and (names[0] == "scope" or names[1:3] == ["receive", "send"]):
            return "asgi"
    if takes(handler, 0) or takes(handler, 2):
        return "fission"
    if takes(handler, 1) and names[:1] in (["request"], ["req"], [""]):
        return "functions-framework"
    if takes(handler, 1) and names[:1] in (["cloud_event"], ["cloudevent"]):
        return "cloudevent"
    raise UnknownType(f"({', '.join(map(str, parameters))})")


def is_app_object(value: Any) -> bool:
    """Whether it is a WSGI or ASGI app. Its class is asked first, so that no proxy is resolved."""
    if not inspect.isfunction(inspect.getattr_static(type(value), "__call__", None)):
        return False
    try:
        return type_of(value) in ("wsgi", "asgi")
    except UnknownType:
        return False


def _type_of_pair(first: str, second: str) -> str:
    if first in _SOCKETS or second in _SOCKETS:
        return "fission"
    if first == "environ" or second == "start_response":
        return "wsgi"
    if first in ("event", "evt") or second in ("context", "ctx", "lambda_context"):
        return "lambda"
    return ""


def looks_like_app(text: bytes, name: str, handlers_take_arguments: bool) -> bool:
    """Judged before the import, during which an app may already read from its working folder."""
    names = [name] if name else ["main", *USUAL_NAMES]
    functions = {found.decode(): first.decode() for found, first in _DEFINITION.findall(text)}
    for wanted in names:
        if wanted in functions:
            first = functions[wanted]
            return bool(first) and first not in _SOCKETS and not handlers_take_arguments
    variables = {found.decode() for found in _APP_VARIABLE.findall(text)}
    if not name and b"functions_framework" in text:
        return True
    return name in _APP_NAMES or name.endswith("()") or not variables.isdisjoint(names)
