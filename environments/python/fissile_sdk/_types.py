"""Values as JSON, and back by their annotations. pydantic is imported once something needs it."""

from __future__ import annotations

import inspect
import json
import sys
import typing
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def _plain(value: object) -> Any:
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    try:
        return to_jsonable_python(value, by_alias=True)
    except (PydanticSerializationError, UnicodeError) as error:
        raise TypeError(f"a value of type {type(value).__name__} has no JSON form") from error


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
).encode


def dump(value: object) -> bytes:
    """Any JSON value, and what pydantic can write: models, dataclasses, dates, sets."""
    try:
        return _encode(value).encode()
    except ValueError as error:
        raise TypeError(f"the value has no JSON form: {error}") from error


def jsonable(value: object) -> Any:
    return json.loads(dump(value))


def load(annotation: Any, data: bytes | str) -> Any:
    """Raises a ValueError, which is pydantic's if the JSON does not fit."""
    return json.loads(data) if annotation is Any else adapter(annotation).validate_json(data)


def convert(annotation: Any, value: object) -> Any:
    """As `load`, for JSON that is parsed already."""
    return value if annotation is Any else load(annotation, dump(value))


def schema(annotation: Any) -> dict[str, Any]:
    """The JSON Schema of what `load` accepts."""
    return adapter(annotation).json_schema()


def adapter(annotation: Any) -> TypeAdapter[Any]:
    try:
        hash(annotation)
    except TypeError:
        return _adapter.__wrapped__(annotation, "")
    # With its text, as `int | str` equals `str | int`.
    return _adapter(annotation, repr(annotation))


@lru_cache(maxsize=1024)
def _adapter(annotation: Any, _text: str) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)


def hints(fn: Callable[..., Any]) -> dict[str, Any]:
    """The type of each parameter, and under "return" the result's. One that has none is Any."""
    found = typing.get_type_hints(fn, include_extras=True)
    if sys.version_info < (3, 11):  # noqa: UP036
        # There a default of None wraps the annotation in Optional, which hides Annotated.
        found |= inspect.get_annotations(inspect.unwrap(fn), eval_str=True)
    names = (*inspect.signature(fn).parameters, "return")
    return {name: found.get(name, Any) for name in names}
