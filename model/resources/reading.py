"""Brings a document as people write it into the exact spelling that the models expect."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

from fissile.model.resources.model import InOwnNamespace, Model
from fissile.model.resources.problems import Path, Problem, format_path


class _Slot(NamedTuple):
    key: str
    model: type[Model] | None
    # Of a list or a mapping of that model: `tuple` or `dict`.
    container: object


def is_placeholder(value: Any) -> bool:
    """Whether this is how generated manifests say "unset", such as `{checksum: {}}`."""
    if isinstance(value, Mapping):
        return all(is_placeholder(item) for item in value.values())
    return _is_empty(value)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | tuple | Mapping) and not value)


def _model_in(annotation: Any) -> type[Model] | None:
    if get_origin(annotation) is None:
        is_model = isinstance(annotation, type) and issubclass(annotation, Model)
        return annotation if is_model else None
    return next(filter(None, map(_model_in, get_args(annotation))), None)


@cache
def _slots(model: type[Model]) -> dict[str, _Slot]:
    slots = (
        _Slot(info.alias or name, _model_in(info.annotation), get_origin(info.annotation))
        for name, info in model.model_fields.items()
    )
    return {slot.key.lower(): slot for slot in slots}


@dataclass
class Reading:
    """One pass over one document, which belongs to `namespace`."""

    namespace: str
    warnings: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def respell(self, model: type[Model], written: Any, path: Path = ()) -> Any:
        written = model.expand(written)
        if not isinstance(written, Mapping):
            return written  # Validation says what should have been here.
        slots = _slots(model)
        fields: dict[str, Any] = {}
        for key, value in written.items():
            folded = str(key).lower()
            slot = slots.get(folded)
            if slot is None:
                if folded not in model.ignored_keys and not is_placeholder(value):
                    self._warn_unknown((*path, str(key)), slots)
            elif slot.key in model.kept_empty or not self._is_unset(slot, value):
                here = (*path, slot.key)
                if slot.key in fields:
                    self.warnings.append(f"{format_path(here)} is given twice; the last one counts")
                fields[slot.key] = self._respell_value(slot, value, here)
        if issubclass(model, InOwnNamespace):
            self._keep_in_namespace(fields, path)
        return fields

    @staticmethod
    def _is_unset(slot: _Slot, value: Any) -> bool:
        if slot.model is None:
            return _is_empty(value)  # Inside a free map, such as labels, "" is a value.
        if slot.model.empty_means_on and isinstance(value, Mapping):
            return False
        return is_placeholder(value)

    def _respell_value(self, slot: _Slot, value: Any, path: Path) -> Any:
        if slot.model is None:
            return value
        if slot.container is dict:
            if not isinstance(value, Mapping):
                return value
            return {at: self.respell(slot.model, it, (*path, at)) for at, it in value.items()}
        if slot.container is not tuple:
            return self.respell(slot.model, value, path)
        if not isinstance(value, list | tuple):
            return value
        return [self.respell(slot.model, item, (*path, i)) for i, item in enumerate(value)]

    def _warn_unknown(self, path: Path, slots: dict[str, _Slot]) -> None:
        close = difflib.get_close_matches(str(path[-1])[:64].lower(), slots, n=1, cutoff=0.75)
        hint = f"; did you mean {slots[close[0]].key}?" if close else ""
        self.warnings.append(f"unknown field {format_path(path)} is ignored{hint}")

    def _keep_in_namespace(self, fields: dict[str, Any], path: Path) -> None:
        if fields.setdefault("namespace", self.namespace) != self.namespace:
            message = (
                f"must be the object's own namespace, {self.namespace[:64]!r}, or left out: "
                "references never cross namespaces"
            )
            self.problems.append(Problem((*path, "namespace"), message))
