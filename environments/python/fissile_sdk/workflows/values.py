"""Steps' results as JSON, with what it takes to get their types back.

A value is plain JSON, which anyone can read in a run's history. Beside it goes its shape, which is
None for JSON's own types, the name of a class, or what holds members with those members' shapes.
"""

from __future__ import annotations

import base64
import builtins
import dataclasses
import json
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from .. import _types

LARGEST = 16 << 20

_SCALARS = frozenset((str, int, bool, type(None)))
_SEQUENCES = (list, tuple, set, frozenset)
# The shape of a value whose class cannot be found by name. Its function's annotation reads it.
_DECLARED = "?"
_NUMBERED_FROM = 16


class _SecretError(TypeError):
    pass


def checked(body: bytes, what: str) -> str:
    if len(body) > LARGEST:
        raise ValueError(
            f"{what} is larger than {LARGEST >> 20} MiB; store it elsewhere and pass its name"
        )
    return body.decode()


def record(value: object, fn: Callable[..., Any]) -> tuple[str, str]:
    """The value's JSON and its shape's. Raises TypeError if a replay could not make it again."""
    try:
        plain, shape = split(value)
    except LookupError as error:
        if _returns(fn) is Any:
            raise TypeError(
                f"a replay cannot find the class {error}; define it at the top of a module, or "
                "annotate what the step's function returns"
            ) from None
        plain, shape = value, _DECLARED
    text = checked(_types.dump(plain), "a step's result")
    if shape is None:
        return text, ""
    types = json.dumps(shape, separators=(",", ":"))
    checked(types.encode(), "the record of a result's types")
    restore(text, types, fn)
    return text, types


def restore(text: str, types: str, fn: Callable[..., Any]) -> Any:
    if not types:
        return json.loads(text)
    # A class may have been renamed, in a run that has moved to later code.
    with suppress(LookupError):
        return join(json.loads(text), json.loads(types))
    return _types.load(_returns(fn), text)


def _returns(fn: Callable[..., Any]) -> Any:
    try:
        return _types.hints(fn)["return"]
    except (NameError, TypeError, ValueError):
        return Any


def split(value: Any) -> tuple[Any, Any]:
    kind = type(value)
    if kind in _SCALARS:
        return value, None
    if kind is float:
        return (value, None) if math.isfinite(value) else (repr(value), "float")
    if kind is bytes:
        return base64.b64encode(value).decode(), "bytes"
    if kind in _SEQUENCES:
        items, shapes = _split_all(value)
        return items, None if kind is list and not any(shapes) else [kind.__name__, shapes]
    if kind is datetime and isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        # Its offset alone would give other answers across a change of the clocks.
        return value.isoformat(), {"zone": value.tzinfo.key}
    if kind is defaultdict and value.default_factory:
        if not isinstance(value.default_factory, type):
            raise TypeError("a defaultdict's function cannot be recorded; return dict(...) of it")
        plain, shape = split(dict(value))
        return plain, {"default": _name_of(value.default_factory), "of": shape}
    if isinstance(value, dict):
        members, shapes = _split_all(value.values())
        name = "dict" if kind is dict else _name_of(kind)
        if all(type(key) is str for key in value):
            plain = dict(zip(value, members, strict=True))
            return plain, None if kind is dict and not any(shapes) else [name, shapes]
        keys, key_shapes = _split_all(value)
        return list(zip(keys, members, strict=True)), [name, shapes, key_shapes]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        items, shapes = _split_all(value)
        return items, [_name_of(kind), shapes]
    if hasattr(kind, "get_secret_value"):
        raise _SecretError(
            f"a {kind.__name__} would be readable in the run's history; read the secret in each "
            "step that uses it"
        )
    fields = _fields(value)
    if fields is None:
        return _dump(value), _name_of(kind)
    return _split_fields(value, fields)


def _split_fields(value: Any, fields: dict[str, Any]) -> tuple[Any, Any]:
    """A model goes field by field, as its own JSON loses a subclass or what an `Any` holds."""
    try:
        plain, shape = split(fields)
    except _SecretError:
        raise
    except (TypeError, LookupError):
        # Its class may know how to write that field.
        return _dump(value), _name_of(type(value))
    if getattr(value, "__pydantic_private__", None):
        # Only its validators can set those again.
        return _dump(value), _name_of(type(value))
    unset = fields.keys() - getattr(value, "model_fields_set", fields)
    generic = getattr(value, "__pydantic_generic_metadata__", {})
    whole = {"class": _name_of(generic.get("origin") or type(value)), "of": shape}
    if generic.get("origin"):
        whole["args"] = [_name_of(each) for each in generic["args"]]
    return plain, whole | {"unset": sorted(unset)} if unset else whole


def _fields(value: Any) -> dict[str, Any] | None:
    """Of a pydantic model or a dataclass."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        declared = {it.name: getattr(value, it.name) for it in dataclasses.fields(kind)}
        return declared | getattr(value, "__dict__", {})
    if hasattr(kind, "model_construct"):
        return {name: getattr(value, name) for name in kind.model_fields} | (
            value.model_extra or {}
        )
    return None


def _dump(value: Any) -> Any:
    kind = type(value)
    try:
        return _types.adapter(kind).dump_python(value, mode="json", by_alias=True, round_trip=True)
    except Exception as error:
        raise TypeError(
            f"a value of type {kind.__name__} has no JSON form; return JSON's own types, a "
            "pydantic model or a dataclass"
        ) from error


def _split_all(values: Iterable[Any]) -> tuple[list[Any], Any]:
    """One shape stands for all if they are alike, and a few that repeat are numbered."""
    pairs = [split(value) for value in values]
    shapes = [shape for _, shape in pairs]
    items = [plain for plain, _ in pairs]
    if all(shape == shapes[0] for shape in shapes):
        return items, shapes[:1]
    if len(shapes) < _NUMBERED_FROM:
        return items, shapes
    seen: dict[str, tuple[int, Any]] = {}
    each = [seen.setdefault(repr(shape), (len(seen), shape))[0] for shape in shapes]
    return items, {"shapes": [shape for _, shape in seen.values()], "each": each}


def join(plain: Any, shape: Any) -> Any:
    if shape is None:
        return plain
    if shape == "float":
        return float(plain)
    if shape == "bytes":
        return base64.b64decode(plain)
    if isinstance(shape, str):
        return _types.convert(class_named(shape), plain)
    if isinstance(shape, dict):
        return _join_object(plain, shape)
    kind = class_named(shape[0])
    if not issubclass(kind, dict):
        items = _join_all(plain, shape[1])
        return kind(items) if kind in _SEQUENCES else kind(*items)
    if isinstance(plain, dict):
        keys, members = list(plain), list(plain.values())
    else:
        keys, members = _join_all([key for key, _ in plain], shape[2]), [it for _, it in plain]
    result = kind()
    for key, member in zip(keys, _join_all(members, shape[1]), strict=True):
        result[key] = member
    return result


def _join_object(plain: Any, shape: dict[str, Any]) -> Any:
    if "zone" in shape:
        return datetime.fromisoformat(plain).astimezone(ZoneInfo(shape["zone"]))
    members = join(plain, shape["of"])
    if "default" in shape:
        return defaultdict(class_named(shape["default"]), members)
    # Validators and `__post_init__` have had their turn, and might change a value again.
    kind = class_named(shape["class"])
    if "args" in shape:
        kind = kind[tuple(map(class_named, shape["args"]))]
    if hasattr(kind, "model_construct"):
        return kind.model_construct(_fields_set=members.keys() - shape.get("unset", ()), **members)
    made = object.__new__(kind)
    for field in dataclasses.fields(kind):
        # A run that has moved to later code may meet a new field.
        if field.default_factory is not dataclasses.MISSING and field.name not in members:
            members[field.name] = field.default_factory()
    for name, member in members.items():
        object.__setattr__(made, name, member)
    return made


def _join_all(items: list[Any], shapes: Any) -> list[Any]:
    if isinstance(shapes, dict):
        shapes = [shapes["shapes"][number] for number in shapes["each"]]
    each = shapes * len(items) if len(shapes) == 1 else shapes
    return [join(item, shape) for item, shape in zip(items, each, strict=True)]


def _name_of(kind: type) -> str:
    name = f"{getattr(kind, '__module__', '')}:{getattr(kind, '__qualname__', kind)}"
    if class_named(name) is not kind:
        raise LookupError(name)
    return name


def class_named(name: str) -> Any:
    module, _, path = name.rpartition(":")
    try:
        found = (sys.modules.get(module) or import_module(module)) if module else builtins
        for part in path.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError):
        raise LookupError(name) from None
    if not isinstance(found, type):
        raise LookupError(name)
    return found
