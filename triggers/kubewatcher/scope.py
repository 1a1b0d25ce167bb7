"""The objects that a trigger selects, and how they are named and versioned."""

from fissile.kube.client import Selection
from fissile.kube.kinds import Kind, Object
from fissile.model.errors import Invalid
from fissile.model.names import token
from fissile.model.resources.filters import FieldPath
from fissile.model.resources.selectors import parse_fields, parse_labels

# The selectable fields of built-in kinds that are not simply the text at their own path: where
# each is looked for, and what it is when the object leaves it out.
_SPECIAL: dict[tuple[str, str], tuple[tuple[str, ...], str]] = {
    ("Event", "source"): (("source.component", "reportingComponent"), ""),
    ("Job", "status.successful"): (("status.succeeded",), "0"),
    ("Node", "spec.unschedulable"): (("spec.unschedulable",), "false"),
    ("Pod", "spec.host"): (("spec.nodeName",), ""),
    ("Pod", "spec.hostNetwork"): (("spec.hostNetwork",), "false"),
}


class Scope:
    def __init__(self, kind: Kind, namespace: str, labels: str = "", fields: str = "") -> None:
        self.kind = kind
        self.selection = Selection(kind, namespace, labels, fields)
        # What is asked of the API server's watch, which other triggers share.
        self.shared = Selection(kind, namespace)
        self.signature = token(kind.group, kind.name, namespace, labels, fields)
        self._labels = parse_labels(labels)
        self._fields = [(each, _Field(kind, each.key)) for each in parse_fields(fields)]

    def selects(self, body: Object) -> bool:
        metadata, kind = body["metadata"], self.kind
        labels = metadata.get("labels") or {}
        return (
            (body["apiVersion"].rpartition("/")[0], body["kind"]) == (kind.group, kind.name)
            and self.shared.namespace in ("", metadata.get("namespace"))
            and all(each.holds(labels.get(each.key)) for each in self._labels)
            and all(each.holds(field.text_in(body)) for each, field in self._fields)
        )


class _Field:
    def __init__(self, kind: Kind, name: str) -> None:
        special = _SPECIAL.get((kind.name, name)) if kind.group in ("", "batch") else None
        places, self._default = special or ((name,), "")
        self._paths = [FieldPath(tuple(place.split("."))) for place in places]

    def text_in(self, body: Object) -> str:
        for path in self._paths:
            if (value := path.find(body)) not in (None, ""):
                return str(value).lower() if isinstance(value, bool) else str(value)
        return self._default


def name_of(body: Object) -> str:
    metadata = body["metadata"]
    return "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


def version_of(body: Object) -> int:
    return parse_version(body["metadata"].get("resourceVersion", ""))


def parse_version(version: str) -> int:
    if not version.isdecimal():
        raise Invalid("this kind cannot be watched: its API gives no ordered resource versions")
    return int(version)
