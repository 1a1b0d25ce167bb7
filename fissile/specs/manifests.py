"""Turns documents into checked resources. Every finding names its file, line and field."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fissile.client.documents import Json
from fissile.model.errors import Invalid
from fissile.model.resources.base import entry
from fissile.model.resources.kinds import BY_KIND
from fissile.model.resources.problems import InvalidResource
from fissile.specs.documents import Document, FieldPath, parse_documents
from fissile.specs.writing import CONFIG_KIND, UPLOAD_KIND

_MOST_LISTED = 30
_KINDS = {kind.lower(): kind for kind in (*BY_KIND, CONFIG_KIND, UPLOAD_KIND)}
# Every place where a resource names a namespace.
_NAMESPACES: Json = {
    "metadata": {"namespace": None},
    "spec": {
        "namespace": None,
        "environment": {"namespace": None},
        "package": {"packageref": {"namespace": None}},
        "secrets": {"namespace": None},
        "configmaps": {"namespace": None},
    },
}


class Key(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, resource: Json) -> "Key":
        return cls(
            resource["kind"], resource["metadata"]["namespace"], resource["metadata"]["name"]
        )


class Manifest(NamedTuple):
    document: Document
    # In the API's spelling.
    resource: Json


class Upload(NamedTuple):
    """An ArchiveUploadSpec."""

    document: Document
    name: str
    root: Path
    include: tuple[str, ...]
    exclude: tuple[str, ...]


class Deployment(NamedTuple):
    """A DeploymentConfig. Its uid says which live objects a spec folder owns."""

    document: Document
    name: str
    uid: str


def path_of(text: str) -> FieldPath:
    return tuple(int(step) if step.isdigit() else step for step in re.findall(r"[^.\[\]']+", text))


@dataclass
class Manifests:
    # For objects that name none, or with `force_namespace` for all.
    namespace: str = "default"
    force_namespace: bool = False
    # A spec folder may hold other tools' manifests too.
    skip_unknown_kinds: bool = False

    resources: dict[Key, Manifest] = field(default_factory=dict)
    uploads: dict[str, Upload] = field(default_factory=dict)
    deployment: Deployment | None = None
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def read(self, text: str, file: str, root: Path) -> None:
        """`root` is what the file's archive paths are relative to."""
        try:
            for document in parse_documents(text, file, self.warnings.append):
                self.add(document, root)
        except Invalid as error:
            self.errors.append(str(error))

    def refuse(self, document: Document, path: Sequence[str | int], message: str) -> None:
        self.errors.append(f"{document.where(path)}: {message}")

    def warn(self, document: Document, path: Sequence[str | int], message: str) -> None:
        self.warnings.append(f"{document.where(path)}: {message}")

    def raise_errors(self) -> None:
        if len(self.errors) == 1:
            raise Invalid(self.errors[0])
        if self.errors:
            listed = self.errors[:_MOST_LISTED]
            if more := len(self.errors) - len(listed):
                listed.append(f"and {more} more")
            raise Invalid("\n* ".join([f"there are {len(self.errors)} problems:", *listed]))

    def add(self, document: Document, root: Path) -> None:
        content = document.content
        written = entry(content, "kind")
        kind = _KINDS.get(str(written).lower())
        if isinstance(content, list) or str(written).lower() == "list":
            above = () if isinstance(content, list) else ("items",)
            items = (entry(content, "items") or []) if above else content
            for index, item in enumerate(items if isinstance(items, list) else [items]):
                self.add(document.part((*above, index), item), root)
        elif not isinstance(content, dict):
            self.refuse(document, (), "a document must be a mapping of fields, such as kind")
        elif kind is None:
            self._add_unknown(document, written)
        elif kind == UPLOAD_KIND:
            self._add_upload(document, root)
        elif kind == CONFIG_KIND:
            self._add_deployment(document)
        else:
            self._add_resource(document, kind)

    def _add_unknown(self, document: Document, kind: object) -> None:
        # Skipping a mistyped kind would make `--delete` remove its object.
        near = difflib.get_close_matches(str(kind)[:64].lower(), _KINDS, n=1, cutoff=0.85)
        if kind is None:
            is_resource = entry(document.content, "metadata") or entry(document.content, "include")
            if is_resource or not self.skip_unknown_kinds:
                self.refuse(document, (), "kind: is required")
            else:
                self.warn(document, (), "a document with no kind is ignored")
        elif self.skip_unknown_kinds and not near:
            self.warnings.append(f"Ignoring unknown type {str(kind)[:64]} in {document.where()}")
        else:
            hint = (
                f"did you mean {_KINDS[near[0]]}?" if near else f"use one of {', '.join(BY_KIND)}"
            )
            self.refuse(document, ("kind",), f"kind: {str(kind)[:64]!r} is not known; {hint}")

    def _add_resource(self, document: Document, kind: str) -> None:
        content = _without(document.content, dict.fromkeys(("apiversion", "kind", "status")))
        metadata = entry(content, "metadata")
        if self.force_namespace or not entry(metadata, "namespace"):
            content = _without(content, _NAMESPACES)
        subject = f"{kind} {str(entry(metadata, 'name') or '')[:64]!r}"
        try:
            parsed, warnings = BY_KIND[kind].parse(content, namespace=self.namespace, in_specs=True)
        except InvalidResource as error:
            for problem in error.problems:
                self.refuse(document, problem.path, f"{subject}: {problem}")
            return
        for warning in warnings:
            path = path_of(warning.removeprefix("unknown field ").partition(" ")[0])
            self.warn(document, path, f"{subject}: {warning}")
        resource = parsed.to_json()
        resource.pop("status", None)
        kept = ("name", "namespace", "labels", "annotations")
        resource["metadata"] = {k: v for k, v in resource["metadata"].items() if k in kept}
        first = self.resources.setdefault(Key.of(resource), Manifest(document, resource)).document
        if first is not document:
            path = ("metadata", "name")
            self.refuse(document, path, f"{subject} is defined twice: also in {first.where(path)}")

    def _add_upload(self, document: Document, root: Path) -> None:
        self._warn_of_others(document, "name", "include", "exclude", "rootdir")
        name = self._text(document, "name", required=True)
        folder = self._text(document, "rootdir").replace("\\", "/")
        include, exclude = self._texts(document, "include"), self._texts(document, "exclude")
        if not entry(document.content, "include"):
            self.refuse(document, (), f"{UPLOAD_KIND} {name!r}: include: is required")
        upload = Upload(document, name, root / folder, include, exclude)
        if (first := self.uploads.setdefault(name, upload)) is not upload:
            also = first.document.where(("name",))
            self.refuse(document, ("name",), f"archive {name!r} is defined twice: also in {also}")

    def _add_deployment(self, document: Document) -> None:
        self._warn_of_others(document, "name", "uid")
        name, uid = self._text(document, "name"), self._text(document, "uid", required=True)
        if self.deployment is None:
            self.deployment = Deployment(document, name, uid)
        elif self.deployment.uid != uid:
            also = self.deployment.document.where()
            self.refuse(document, ("uid",), f"uid: differs from the {CONFIG_KIND} in {also}")

    def _text(self, document: Document, key: str, *, required: bool = False) -> str:
        value = entry(document.content, key)
        if isinstance(value, dict | list) or "\0" in str(value):
            self.refuse(document, (key,), f"{key}: must be one line of text")
            return ""
        if value is None and required:
            self.refuse(document, (key,), f"{key}: is required")
        return "" if value is None else str(value)

    def _texts(self, document: Document, key: str) -> tuple[str, ...]:
        value = entry(document.content, key) or []
        items = value if isinstance(value, list) else [value]
        for index, item in enumerate(items):
            if not isinstance(item, str | int) or item == "":
                self.refuse(document, (key, index), f"{key}[{index}]: must be a path or a glob")
        return tuple(map(str, items))

    def _warn_of_others(self, document: Document, *known: str) -> None:
        for key, value in document.content.items():
            if value and key.lower() not in (*known, "kind", "apiversion"):
                self.warn(document, (key,), f"unknown field {key[:64]} is ignored")


def _without(content: Any, places: Json) -> Any:
    """A copy without the keys at which `places` has None, in whatever case they are written."""
    if isinstance(content, list):
        return [_without(item, places) for item in content]
    if not isinstance(content, dict):
        return content
    return {
        key: _without(value, places[key.lower()]) if key.lower() in places else value
        for key, value in content.items()
        if places.get(key.lower(), {}) is not None
    }
