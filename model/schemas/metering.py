"""Rewrites a schema so that checking a value takes a bounded number of steps.

The validator cannot be interrupted, and a small schema can take for ever: a union that refers to
itself doubles the work with each level of the value. So every part that can be reached many times
is put behind a keyword of ours, which counts, and which fails once the steps are spent.
"""

import re
from typing import Any
from urllib.parse import unquote

from fissile.model.errors import Invalid

METER = "x-fissile-steps"
# Of `$ref`, `allOf` and the like, around one value. Each takes room on the validator's stack.
LONGEST_CHAIN = 24

_SAME_VALUE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
_SAME_VALUE_BY_NAME = {"dependencies", "dependentSchemas"}
_ONE_PART = {"properties", "prefixItems"}
_EACH_PART = {
    "additionalItems",
    "additionalProperties",
    "contains",
    "items",
    "patternProperties",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
}
_BY_NAME = {"properties", "patternProperties", *_SAME_VALUE_BY_NAME}
_DROPPED = {"$anchor", "$defs", "$id", "$schema", "contentSchema", "definitions", METER}
# Any other pattern is matched in linear time.
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")

Json = dict[str, Any]


class Meter:
    def __init__(self) -> None:
        self.left = 0

    def keyword(self) -> type:
        meter = self

        class Step:
            def __init__(self, schema: Json, backtracks: bool, path: object) -> None:
                self._backtracks = backtracks

            def validate(self, value: object) -> None:
                meter.left -= 1
                if self._backtracks and isinstance(value, str):
                    meter.left -= len(value) ** 2 >> 8
                if meter.left < 0:
                    raise ValueError

        return Step


def metered(document: Json) -> Json:
    """Accepts the same values, while steps are left. Raises `Invalid`."""
    return _Rewriter(document).run()


class _Rewriter:
    def __init__(self, document: Json) -> None:
        self._document = document
        self._parts: Json = {}
        self._waiting: list[tuple[str, Any]] = []
        self._chains: dict[int, int] = {}

    def run(self) -> Json:
        top = self._copy(self._document)
        while self._waiting:
            name, part = self._waiting.pop()
            test = {METER: _backtracks(part)}
            self._parts[name] = {"if": test, "then": self._copy(part), "else": False}
        return {"allOf": [top], "definitions": self._parts}

    def _counted(self, part: Any) -> Any:
        name = str(id(part))
        if name not in self._parts:
            self._parts[name] = None
            self._waiting.append((name, part))
        return {"$ref": f"#/definitions/{name}"}

    def _inner(self, part: Any, repeats: bool) -> Any:
        if not isinstance(part, dict):
            return part
        return self._counted(part) if repeats or _backtracks(part) else self._copy(part)

    def _copy(self, part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        self._chain(part, 0)
        copy: Json = {}
        for key, value in part.items():
            repeats = key in _EACH_PART
            if key == "$ref":
                copy |= self._counted(resolve(self._document, value))
            elif key in ("$dynamicRef", "$recursiveRef"):
                raise Invalid(f"{key} is not supported; use $ref")
            elif key in _BY_NAME and isinstance(value, dict):
                copy[key] = {name: self._inner(it, repeats) for name, it in value.items()}
            elif repeats or key in _SAME_VALUE or key in _ONE_PART:
                inner = [self._inner(it, repeats) for it in _listed(value)]
                copy[key] = inner if isinstance(value, list) else inner[0]
            elif key not in _DROPPED:
                copy[key] = value
        return copy

    def _chain(self, part: Any, above: int) -> int:
        """How many schemas, one inside another, apply to the same value from here on."""
        if not isinstance(part, dict):
            return 0
        if id(part) not in self._chains and above < LONGEST_CHAIN:
            inner = [resolve(self._document, part["$ref"])] if "$ref" in part else []
            for key, value in part.items():
                if key in _SAME_VALUE:
                    inner += _listed(value)
                elif key in _SAME_VALUE_BY_NAME and isinstance(value, dict):
                    inner += value.values()
            self._chains[id(part)] = 1 + max([0, *(self._chain(it, above + 1) for it in inner)])
        if above + self._chains.get(id(part), 1) > LONGEST_CHAIN:
            raise Invalid(
                f"a $ref leads back to itself, or over {LONGEST_CHAIN} of $ref, allOf and the "
                "like apply to one value, each inside the last"
            )
        return self._chains[id(part)]


def resolve(document: Json, reference: object) -> Any:
    text = str(reference)
    if text != "#" and not text.startswith("#/"):
        raise Invalid(
            f"$ref {text[:80]!r} is not a path in this schema, and nothing is fetched; put that "
            "part under $defs, and refer to it as #/$defs/NAME"
        )
    found: Any = document
    try:
        for step in unquote(text).split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            found = found[int(step)] if isinstance(found, list) else found[step]
    except (LookupError, TypeError, ValueError):
        raise Invalid(f"$ref {text[:80]!r} leads to nothing in this schema") from None
    return found


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _backtracks(part: Any) -> bool:
    return isinstance(part, dict) and bool(_BACKTRACKS.search(str(part.get("pattern", ""))))
