"""Turns an app into resources. `fissile deploy` adds their package, environment and namespace."""

from __future__ import annotations

from collections.abc import Iterator

from .. import _stage
from .app import App
from .declarations import AppError, Json, Resource, Where, blaming, merged
from .options import function_fields
from .triggers import Route


def resources_of(app: App, entry: str) -> Iterator[Resource]:
    """`entry` is where a runtime finds the app, such as `shop.app`."""
    if not app.handlers:
        raise AppError(app.where, f"{app!r} has no handlers; import the modules that declare them")
    with blaming(app.where, "App"):
        function_fields(app.defaults, {})
    for topic in app.topics.values():
        yield from topic.resources(app.name)
    shared = _shared_fields(app)
    for handler in app.all_handlers():
        own = {"package": {"functionName": f"{entry}#{handler.name}"}}
        for resource in handler.resources():
            if resource.kind == "Function":
                resource = resource._replace(spec=_function(shared | own, resource.spec))
            yield resource
    _check_routes(app)
    with blaming(app.where, "the OpenAPI document"):
        app.openapi()


def configuration_of(app: App) -> Iterator[tuple[str, str, Where]]:
    """The kind and name of each secret and configmap that the app needs, and who names it."""
    givers = [(app.where, app.defaults)]
    givers += [each for handler in app.handlers.values() for each in handler.decorators]
    for where, options in givers:
        for option, kind in (("secrets", "Secret"), ("configmaps", "ConfigMap")):
            yield from ((kind, name, where) for name in options.get(option, ()))


def arguments_of(app: App) -> dict[str, Json]:
    """The JSON Schema of each function's body. One that has a default may be left empty."""
    schemas = {}
    for name, handler in app.handlers.items():
        # What a route stores is a request, and bytes may be anything.
        if handler.listed_in == "calls" and not handler.routes:
            signature = handler.signature
            if signature.body and not signature.takes_bytes:
                default = {"default": None} if signature.needs_nothing else {}
                schemas[name] = signature.body_schema() | default
    return schemas


def _shared_fields(app: App) -> Json:
    shared: Json = {"state": {"keyspace": app.name, "maxKeys": app.max_keys}}
    if app.topics:
        shared["publishes"] = [topic.staged_name for topic in app.topics.values()]
    for handler in app.handlers.values():
        if handler.listed_in:
            shared.setdefault(handler.listed_in, []).append(handler.function_name)
    if stage := _stage.current():
        shared["env"] = [{"name": _stage.VARIABLE, "value": stage}]
    return shared


def _function(shared: Json, own: Json) -> Json:
    """A handler's own lists, such as `spec={"calls": [...]}`, add to the app's."""
    lists = [name for name in shared if isinstance(shared[name], list) and name in own]
    return merged(shared, own) | {name: [*shared[name], *own[name]] for name in lists}


def _check_routes(app: App) -> None:
    first: dict[tuple[str, str, str], Route] = {}
    for route in (route for handler in app.all_handlers() for route in handler.routes):
        other = first.setdefault((route.method, route.path, route.options.get("host", "")), route)
        if other is not route:
            raise AppError(route.where, f"the route {route.subject} is also at {other.where}")
