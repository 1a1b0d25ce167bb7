"""Fills a handler's parameters from a call, and writes its result, by their annotations."""

from __future__ import annotations

import dataclasses
import inspect
import json
import types
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo

from .. import _types
from .declarations import Json
from .http import JSON, Event, HTTPError, Request, Response, Source

_EMPTY = inspect.Parameter.empty
# Parameters of these types are not read from the caller's data.
_GIVEN: dict[object, Callable[[Request], object]] = {
    Request: lambda request: request,
    Event: Event.of,
    list[Event]: lambda request: [Event.of(request)],
}


class BadArguments(HTTPError):
    """The call does not fit the handler's types. Its detail has the form of FastAPI's."""

    def __init__(self, problems: list[Json]) -> None:
        super().__init__(422, problems)
        self.summary = f"{'.'.join(map(str, problems[0]['loc']))}: {problems[0]['msg']}"


@dataclass
class Parameter:
    name: str
    annotation: Any
    default: Any = _EMPTY
    # path, query, header or body; and its name there.
    place: str = "body"
    key: str = ""

    @cached_property
    def mark(self) -> Source | None:
        """Its `Query()`, `Header()` or `Body()`, also where the brackets were left out."""
        for each in _marks_of(self.annotation):
            if isinstance(each, type) and issubclass(each, Source):
                return each()
            if isinstance(each, Source):
                return each
        return None

    @property
    def required(self) -> bool:
        return self.default is _EMPTY

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return json_adapter(self.annotation, f"parameter {self.name!r}")

    @cached_property
    def kinds(self) -> list[Any]:
        return kinds_of(self.annotation)

    @cached_property
    def is_list(self) -> bool:
        return any(kind in (list, set, frozenset, tuple) for kind in self.kinds)


class Signature:
    """The one parameter that takes data is the body. Several are the fields of a JSON object."""

    def __init__(self, fn: Callable[..., Any], skipped: int = 0, by_name: bool = False) -> None:
        hints = _types.hints(fn)
        self.returns = hints["return"]
        self.parameters: list[Parameter] = []
        self._given: dict[str, object] = {}
        self._by_name = by_name
        for each in list(inspect.signature(fn).parameters.values())[skipped:]:
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise TypeError(f"parameter {each} has no name to be called by; list each one")
            hint = hints[each.name]
            _check_not_fastapis(each.name, (each.default, *_marks_of(hint), *kinds_of(hint)))
            if isinstance(each.default, Source | FieldInfo):
                raise TypeError(
                    f"parameter {each.name!r} would have a marker as its value in a plain call; "
                    f"write {each.name}: Annotated[TYPE, {type(each.default).__name__}(...)]"
                )
            kind = hint if hint == list[Event] else kinds_of(hint)[0]
            if kind in _GIVEN:
                self._given[each.name] = kind
            else:
                self.parameters.append(Parameter(each.name, hints[each.name], each.default))
        self._sort()

    def _sort(self) -> None:
        for each in self.parameters:
            each.key = each.key or each.name
        self.body = [each for each in self.parameters if each.place == "body"]
        self.others = [each for each in self.parameters if each.place != "body"]
        self.whole_body = self.body[0] if len(self.body) == 1 and not self._by_name else None

    def for_route(self, path_names: Collection[str]) -> Signature:
        """As in FastAPI: the path, then plain values from the query, and the rest from the body."""
        for each in self.parameters:
            if mark := each.mark:
                each.place = mark.place
                usual = each.name.replace("_", "-") if mark.place == "header" else each.name
                each.key = mark.name or usual
            elif each.name in path_names:
                each.place = "path"
            elif not any(map(_is_structured, each.kinds)):
                each.place = "query"
            if each.place != "body" and not each.is_list and any(map(_is_structured, each.kinds)):
                raise TypeError(f"parameter {each.name!r} does not fit in a {each.place}")
        self._sort()
        return self

    def prepare(self) -> None:
        """Builds the validators, which raises for a type that has no JSON form."""
        for each in self.parameters:
            _ = each.adapter
        _ = self.result

    def check(self) -> None:
        """Finds too the types that pydantic can check but JSON cannot hold, such as Callable."""
        self.prepare()
        for each in self.parameters:
            json_schema(each.annotation, f"parameter {each.name!r}")
        if self.result:
            json_schema(self.returns, "the result")

    @property
    def takes_request(self) -> bool:
        return Request in self._given.values()

    @property
    def takes_bytes(self) -> bool:
        return bool(self.whole_body and self.whole_body.kinds == [bytes])

    @property
    def needs_nothing(self) -> bool:
        return not any(each.required for each in self.body)

    def body_schema(self) -> Json:
        """The JSON Schema of a call's body."""
        only = self.whole_body
        return _types.schema(only.annotation) if only else self.object_schema()

    def object_schema(self) -> Json:
        """The JSON Schema of an object with a field for each parameter."""
        return _types.schema(self.body_model("Arguments"))

    def body_model(self, name: str) -> type[BaseModel]:
        # Under aliases, since a parameter may have a name that BaseModel uses.
        fields: Json = {
            f"field_{index}": (
                each.annotation,
                Field(... if each.required else each.default, alias=each.key, title=each.key),
            )
            for index, each in enumerate(self.body)
        }
        return create_model(name, **fields)

    @cached_property
    def result(self) -> TypeAdapter[Any] | None:
        """None for a handler that does not say what JSON it returns."""
        if self.returns in (Any, None, types.NoneType) or Response in kinds_of(self.returns):
            return None
        return json_adapter(self.returns, "the result")

    def read(self, request: Request) -> Json:
        """The handler's arguments, by name."""
        found = self.given(request) if self._given else {}
        problems: list[Json] = []
        for each in self.others:
            text = _text_of(each, request)
            _take(each, text, each.adapter.validate_python, (each.place, each.key), found, problems)
        if only := self.whole_body:
            take_body(only, request, found, problems)
        elif self.body:
            fields = _fields_of(request.body)
            for each in self.body:
                field = json.dumps(fields[each.key]) if each.key in fields else None
                _take(each, field, each.adapter.validate_json, ("body", each.key), found, problems)
        if problems:
            raise BadArguments(problems)
        return found

    def given(self, request: Request, batch: list[Event] | None = None) -> Json:
        return {
            name: batch if batch and kind == list[Event] else _GIVEN[kind](request)
            for name, kind in self._given.items()
        }

    def write(self, args: Iterable[object], kwargs: Mapping[str, object]) -> bytes:
        """The body that `read` turns into these arguments."""
        values = self._callers_view.bind(*args, **kwargs).arguments
        if only := self.whole_body:
            if only.name not in values:
                return b""
            value = values[only.name]
            return bytes(value) if only.kinds == [bytes] else _types.dump(value)
        return _types.dump(values) if values else b""

    @cached_property
    def _callers_view(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature(
            [inspect.Parameter(each.name, kind, default=each.default) for each in self.body],
            __validate_parameters__=False,
        )

    def answer(self, result: object, status: int = 200) -> Response:
        if isinstance(result, Response):
            return result
        if (adapter := self.result) is None:
            if result is None:
                return Response(None, 204 if status == 200 else status)
            return Response(_types.dump(result), status, (), JSON)
        # Through the declared type, so that fields which it lacks do not leak.
        checked = adapter.validate_python(result, from_attributes=True)
        return Response(adapter.dump_json(checked, by_alias=True), status, (), JSON)


def json_adapter(annotation: Any, subject: str) -> TypeAdapter[Any]:
    try:
        return _types.adapter(annotation)
    except PydanticUserError as error:
        raise _no_json_form(annotation, subject, error) from None


def json_schema(annotation: Any, subject: str) -> Json:
    try:
        return _types.schema(annotation)
    except PydanticUserError as error:
        raise _no_json_form(annotation, subject, error) from None


def _no_json_form(annotation: Any, subject: str, error: PydanticUserError) -> TypeError:
    name = annotation.__name__ if type(annotation) is type else inspect.formatannotation(annotation)
    if error.code not in ("schema-for-unknown-type", "invalid-for-json-schema"):
        return TypeError(f"{subject}: {error.message}")
    return TypeError(
        f"{subject} has the type {name}, which has no JSON form; "
        "use a pydantic model, a dataclass or JSON's own types, in its fields too"
    )


def kinds_of(annotation: Any) -> list[Any]:
    """The classes that a value may have, apart from None."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return kinds_of(get_args(annotation)[0])
    if origin in (Union, types.UnionType):
        members = (each for each in get_args(annotation) if each is not types.NoneType)
        return [kind for each in members for kind in kinds_of(each)]
    if _is_alias(annotation):
        return kinds_of(annotation.__value__)
    return [origin or annotation]


def _marks_of(annotation: Any) -> list[Any]:
    """What `Annotated` adds to a type, also inside a union or an alias."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return [*args[1:], *_marks_of(args[0])]
    if origin in (Union, types.UnionType):
        return [mark for each in args for mark in _marks_of(each)]
    return _marks_of(annotation.__value__) if _is_alias(annotation) else []


def _is_alias(annotation: Any) -> bool:
    """Whether the `type` statement made it."""
    return type(annotation).__name__ == "TypeAliasType"


def _check_not_fastapis(name: str, parts: Iterable[object]) -> None:
    """They would be ignored, and a caller could fill a `Depends` from the query."""
    for part in parts:
        kind = part if isinstance(part, type) else type(part)
        if kind.__module__.partition(".")[0] in ("fastapi", "starlette"):
            raise TypeError(
                f"parameter {name!r} has FastAPI's {kind.__name__}, which only FastAPI reads; "
                "use Query, Header, Body or Request of fissile_sdk, or mount a FastAPI app"
            )


def problems_in(error: ValidationError, location: tuple[str, ...]) -> list[Json]:
    return [
        {"type": each["type"], "loc": [*location, *each["loc"]], "msg": each["msg"]}
        for each in error.errors(include_url=False)
    ]


def _is_structured(kind: Any) -> bool:
    if not isinstance(kind, type) or issubclass(kind, str):
        return False
    return issubclass(kind, BaseModel | Collection) or dataclasses.is_dataclass(kind)


def _is_json(request: Request) -> bool:
    return "json" in request.headers.get("content-type", "").partition(";")[0].lower()


def _text_of(parameter: Parameter, request: Request) -> str | list[str] | None:
    if parameter.place == "header":
        text = request.headers.get(parameter.key)
        return [one.strip() for one in text.split(",")] if text and parameter.is_list else text
    if parameter.place == "path":
        text = request.headers.get(f"x-fission-params-{parameter.key}")
        # Another route of the same handler may lack it, and then it is in the query.
        if text is not None:
            return text
    values = request.query.get(parameter.key)
    return values if values is None or parameter.is_list else values[-1]


def _fields_of(body: bytes) -> Json:
    try:
        return _types.adapter(dict[str, Any]).validate_json(body) if body else {}
    except ValidationError as error:
        raise BadArguments(problems_in(error, ("body",))) from None


def take_body(parameter: Parameter, request: Request, found: Json, problems: list[Json]) -> None:
    if parameter.kinds == [bytes]:
        found[parameter.name] = request.body
        return
    validate: Callable[[Any], object] = parameter.adapter.validate_json
    if parameter.kinds in ([str], [Any]) and not _is_json(request):
        as_text = parameter.adapter if parameter.kinds == [str] else _types.adapter(str)
        validate = as_text.validate_python
    _take(parameter, request.body or None, validate, ("body",), found, problems)


def _take(
    parameter: Parameter,
    data: object,
    validate: Callable[[Any], object],
    location: tuple[str, ...],
    found: Json,
    problems: list[Json],
) -> None:
    if data is not None:
        try:
            found[parameter.name] = validate(data)
        except ValidationError as error:
            problems += problems_in(error, location)
    elif parameter.required:
        problems.append({"type": "missing", "loc": list(location), "msg": "Field required"})
