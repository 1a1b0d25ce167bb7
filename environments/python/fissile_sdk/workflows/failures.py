"""A step's exception as JSON, and back."""

from __future__ import annotations

import json
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .. import _types
from .values import class_named, join, split

_SDK = str(Path(__file__).parents[1])
_LONGEST_MESSAGE = 4000
_LONGEST_DETAIL = 64 << 10
_VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"


class Unrecorded:
    """An exception's attribute with no JSON form. Its numbers, such as a status, are kept."""

    def __init__(self, name: str, numbers: dict[str, int]) -> None:
        self._name = name
        vars(self).update(numbers)

    def __getattr__(self, attribute: str) -> NoReturn:
        raise AttributeError(
            f"{vars(self).get('_name')} has no JSON form, so the run's history lacks its "
            f"{attribute!r}; catch the exception inside the step, and return what you need"
        )

    def __repr__(self) -> str:
        return f"<{self._name}, not recorded>"


def traceback_of(error: BaseException) -> str:
    """Without the SDK's own frames, which say nothing about the user's fault."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_SDK)]
    return "".join(report.format())


def record_error(error: BaseException) -> dict[str, Any]:
    """As the journal holds it. Arguments with no JSON form are left out."""
    kind = type(error)
    kept = {name: _kept(value) for name, value in vars(error).items()}
    detail: dict[str, Any] = {
        "classes": [f"{each.__module__}:{each.__qualname__}" for each in kind.__mro__[:-2]],
        "args": _kept(_builtin_base(kind).__reduce__(error)[1]),
        "attributes": {name: pair for name, pair in kept.items() if pair},
        "unrecorded": {name: _numbers(vars(error)[name]) for name in kept if not kept[name]},
    }
    if detail["classes"][:1] == [_VALIDATION_ERROR]:
        detail["args"] = _kept(_problems(error))
    detail["traceback"] = _clean(traceback_of(error)[-_LONGEST_MESSAGE:])
    message = _clean(_text_of(error)[:_LONGEST_MESSAGE])
    return {"type": kind.__name__, "message": message, "data": json.dumps(detail)}


def restore_error(error: dict[str, Any]) -> Exception | None:
    """Of the same class if that can be made, or else of its nearest base. None if it is none."""
    try:
        detail = json.loads(error.get("data", ""))
        classes, args, attributes = detail["classes"], detail["args"], detail["attributes"]
    except (ValueError, TypeError, KeyError):
        return None
    for name in classes:
        # Its own `__init__` may take anything, so it is left out, as it is by pickle's `__new__`.
        with suppress(Exception):
            kind = class_named(name)
            if name == _VALIDATION_ERROR:
                return _validation_error(*join(*args))
            given = join(*args) if args and name == classes[0] else (error["message"],)
            made: Exception = kind.__new__(kind, *given)
            _builtin_base(kind).__init__(made, *given)
            for attribute, value in attributes.items():
                with suppress(LookupError):
                    vars(made)[attribute] = join(*value)
            for attribute, numbers in detail.get("unrecorded", {}).items():
                what = f"{error['type']}.{attribute.lstrip('_')}"
                vars(made)[attribute] = Unrecorded(what, numbers)
            str(made)
            if isinstance(made, Exception):
                return made
    return RuntimeError(f"{error['type']}: {error['message']}")


def _numbers(value: object) -> dict[str, int]:
    members = getattr(value, "__dict__", {}).items()
    return {name: it for name, it in members if type(it) in (int, bool) and name[:1] != "_"}


def _problems(error: Any) -> tuple[str, list[Any]]:
    """Of pydantic's ValidationError, which has no attributes and no constructor."""
    found = [
        (it["type"], it["msg"], it["loc"], _kept(it["input"]) or (None, None))
        for it in error.errors()
    ]
    return error.title, found


def _validation_error(title: str, problems: list[Any]) -> Exception:
    from pydantic_core import PydanticCustomError, ValidationError

    lines: list[Any] = [
        {"type": PydanticCustomError(kind, message), "loc": where, "input": join(*given)}
        for kind, message, where, given in problems
    ]
    return ValidationError.from_exception_data(title, lines)


def _builtin_base(kind: type) -> Any:
    return next(each for each in kind.__mro__ if each.__module__ == "builtins")


def _kept(value: object) -> tuple[Any, Any] | None:
    with suppress(Exception):
        pair = split(value)
        if len(_types.dump(pair)) <= _LONGEST_DETAIL:
            return pair
    return None


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def _clean(text: str) -> str:
    return text.encode(errors="replace").decode()
