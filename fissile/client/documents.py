"""Resources as plain JSON, and the few things that callers do to them."""

import binascii
from typing import Any

Json = dict[str, Any]


def dig(document: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path. The API leaves out what is unset, so any step may be missing."""
    for step in path.split("."):
        if not isinstance(document, dict) or document.get(step) is None:
            return default
        document = document[step]
    return document


def put(document: Json, path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for step in parents:
        if document.get(step) is None:
            document[step] = {}
        document = document[step]
    document[last] = value


def merged(document: Any, patch: Any) -> Any:
    """A copy of `document` with a JSON merge patch applied: null removes, and a list replaces."""
    if not isinstance(patch, dict):
        return patch
    result = dict(document) if isinstance(document, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def payload_of(message: Json) -> bytes:
    """The bytes of an event, a result or a dead letter."""
    if "data_base64" in message:
        return binascii.a2b_base64(message["data_base64"])
    return str(message.get("data") or "").encode()


def condition(resource: Json, condition_type: str) -> Json:
    """That condition of the resource, or an empty one."""
    found = dig(resource, "status.conditions", ())
    return next((one for one in found if one["type"].lower() == condition_type.lower()), {})
