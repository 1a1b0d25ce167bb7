"""The OpenAPI document of an app's routes."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from .. import _stage, _types
from .arguments import Parameter, Signature
from .declarations import Json
from .handlers import Handler
from .http import BYTES, JSON
from .triggers import Route

_Mode = Literal["validation", "serialization"]


class Problem(BaseModel):
    type: str
    loc: list[str | int]
    msg: str


class InvalidRequest(BaseModel):
    detail: list[Problem]


class _Schemas:
    """pydantic writes them all at once, so that they share their definitions."""

    def __init__(self) -> None:
        self._wanted: list[tuple[int, _Mode, TypeAdapter[Any]]] = []
        self._places: list[Json] = []

    def of(self, annotation: Any, mode: _Mode = "validation") -> Json:
        """Empty until `fill`."""
        self._wanted.append((len(self._places), mode, _types.adapter(annotation)))
        self._places.append({})
        return self._places[-1]

    def fill(self) -> Json:
        """Returns the definitions."""
        template = "#/components/schemas/{model}"
        schemas, shared = TypeAdapter.json_schemas(self._wanted, ref_template=template)
        for (index, _), schema in schemas.items():
            self._places[index].update(schema)
        return dict(shared.get("$defs", {}))


def document(title: str, handlers: Iterable[Handler]) -> Json:
    schemas = _Schemas()
    paths: dict[str, Json] = {}
    for handler in handlers:
        # A mounted app has no method here, and a document of its own.
        for index, route in enumerate(each for each in handler.routes if each.method):
            name = f"{handler.name}_{index + 1}" if index else handler.name
            operation = {"operationId": name} | _operation(handler, route, schemas)
            paths.setdefault(route.plain_path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": "1"},
        "servers": [{"url": _stage.path("") or "/"}],
        "paths": paths,
        "components": {"schemas": schemas.fill()},
    }


def _operation(handler: Handler, route: Route, schemas: _Schemas) -> Json:
    signature = handler.route_signature
    operation: Json = {}
    if text := inspect.getdoc(handler.fn):
        operation = {"summary": text.partition("\n")[0], "description": text}
    parameters = [_parameter(each, route, schemas) for each in signature.others]
    taken = {each["name"] for each in parameters if each["in"] == "path"}
    parameters += [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in route.parameters
        if name not in taken
    ]
    if parameters:
        operation["parameters"] = parameters
    if signature.body:
        required = any(each.required for each in signature.body)
        content = _request_content(handler.name, signature, schemas)
        operation["requestBody"] = {"required": required, "content": content}
    usual = 202 if handler.listed_in == "workflows" else 200
    return operation | {"responses": _responses(signature, route, schemas, usual)}


def _parameter(parameter: Parameter, route: Route, schemas: _Schemas) -> Json:
    place = parameter.place
    if place == "path" and parameter.key not in route.parameters:
        place = "query"
    required = place == "path" or parameter.required
    schema = schemas.of(parameter.annotation)
    if not required and isinstance(parameter.default, str | int | float):
        schema["default"] = _types.jsonable(parameter.default)
    return {"name": parameter.key, "in": place, "required": required, "schema": schema}


def _request_content(name: str, signature: Signature, schemas: _Schemas) -> Json:
    only = signature.whole_body
    if only and only.kinds == [bytes]:
        return {BYTES: {}}
    annotation = only.annotation if only else signature.body_model(f"{name}_body")
    return {JSON: {"schema": schemas.of(annotation)}}


def _responses(signature: Signature, route: Route, schemas: _Schemas, usual: int) -> Json:
    if route.options.get("background"):
        return {"202": {"description": "Stored, to run later. `Location` is the result's path"}}
    status = route.options.get("status", usual)
    if status == 200 and signature.returns is type(None):
        status = 204
    success: Json = {"description": HTTPStatus(status).phrase}
    if signature.result:
        success["content"] = {JSON: {"schema": schemas.of(signature.returns, "serialization")}}
    responses = {str(status): success}
    if signature.parameters:
        content = {JSON: {"schema": schemas.of(InvalidRequest, "serialization")}}
        responses["422"] = {"description": "The request breaks a type", "content": content}
    return responses
