"""Makes up a value for a schema. It is a guess, for the caller to check."""

import math
from typing import Any

from fissile.model.schemas.metering import Json, resolve

_MOST_VALUES = 500
_DEEPEST = 16
# Below this, only what is required, so that a schema that refers to itself comes to an end.
_OPTIONAL_TO_DEPTH = 4
_BY_FORMAT = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T12:00:00Z",
    "duration": "PT1H",
    "email": "name@example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "12:00:00Z",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def example_of(document: Json) -> Any:
    left = _MOST_VALUES

    def make(part: Any, depth: int) -> Any:
        nonlocal left
        left -= 1
        if not isinstance(part, dict) or left < 0 or depth > _DEEPEST:
            return None
        for given in ("examples", "enum"):
            if part.get(given):
                return part[given][0]
        for given in ("const", "default"):
            if given in part:
                return part[given]
        if "$ref" in part:
            return make(resolve(document, part["$ref"]), depth)
        brief = depth >= _OPTIONAL_TO_DEPTH
        if options := part.get("anyOf") or part.get("oneOf"):
            return None if brief and {"type": "null"} in options else make(options[0], depth)
        kind = part.get("type")
        kind = kind[0] if isinstance(kind, list) else kind
        parts = [make(it, depth) for it in part.get("allOf", ())]
        if kind == "object" or "properties" in part or "required" in part:
            fields = part.get("properties", {})
            names = dict.fromkeys([*(() if brief else fields), *part.get("required", ())])
            parts.append({name: make(fields.get(name), depth + 1) for name in names})
        if parts:
            objects = [it for it in parts if isinstance(it, dict)]
            return {k: v for it in objects for k, v in it.items()} if objects else parts[0]
        if kind == "array":
            count = int(min(max(part.get("minItems", 0), not brief), _MOST_VALUES))
            items = part.get("prefixItems") or [part.get("items")] * count
            return [make(it, depth + 1) for it in items]
        return _scalar(kind, part)

    try:
        return make(document, 0)
    except RecursionError:
        return None


def _scalar(kind: object, part: Json) -> Any:
    if kind == "string":
        text = _BY_FORMAT.get(part.get("format", ""), "text")
        least = int(min(part.get("minLength", 0), _MOST_VALUES))
        return text.ljust(least, "x")[: int(part.get("maxLength", _MOST_VALUES))]
    if kind in ("integer", "number"):
        least = max(part.get("minimum", 1), math.floor(part.get("exclusiveMinimum", 0)) + 1)
        most = min(part.get("maximum", least), math.ceil(part.get("exclusiveMaximum", 2**53)) - 1)
        return min(least, most)
    return True if kind == "boolean" else None
