"""JSON merge patch (RFC 7386) on a resource."""

from typing import Any

from fissile.model.resources.archive import Archive
from fissile.model.resources.model import Model

_PAYLOADS = {"literal", "url", "oci"}
# A mixture of two JSON Schemas is neither.
_WHOLE = {"input_schema", "json_schema"}


def patched(model: Model, patch: dict[str, Any]) -> dict[str, Any]:
    """Field names match in any case, as in a manifest. The keys of labels and data do not."""
    merged: dict[str, Any] = _merge(model.to_json(), patch, model)
    return merged


def _merge(target: Any, patch: Any, model: object) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) and not _replaces(model, patch) else {}
    fields = type(model).model_fields if isinstance(model, Model) else {}
    spellings = {(info.alias or name).lower(): (info.alias, name) for name, info in fields.items()}
    for written, value in patch.items():
        key, attribute = spellings.get(written.lower(), (written, ""))
        if value is None:
            merged.pop(key, None)
        elif attribute in _WHOLE:
            merged[key] = value
        else:
            merged[key] = _merge(merged.get(key), value, getattr(model, attribute, None))
    return merged


def _replaces(model: object, patch: dict[str, Any]) -> bool:
    """New bytes make a new archive: the old one's checksum and type say nothing about them."""
    if not isinstance(model, Archive):
        return False
    given = {key.lower() for key, value in patch.items() if value}
    moves_repository = model.type == "git" and given <= {"url", "ref", "subpath"}
    return bool(given & _PAYLOADS) and not moves_repository
