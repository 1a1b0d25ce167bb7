"""Makes checked manifests of an app. Each finding names a line of the app's code."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fissile.apps.describing import describe
from fissile.apps.project import Project, shown
from fissile.client import packing
from fissile.client.changes import Changes
from fissile.client.documents import Json, dig, merged
from fissile.environments.python.fissile_manifests import ManifestError, read_manifest
from fissile.fetcher.archives import unpack
from fissile.model.errors import FissileError, Invalid
from fissile.model.kinds import COLLECTIONS
from fissile.model.names import (
    APP_LABEL,
    ARGUMENTS_ANNOTATION,
    PUBLISHES_ANNOTATION,
    STAGE_LABEL,
    check_topic,
)
from fissile.model.schemas.schema import LARGEST_SCHEMA
from fissile.specs.documents import Document
from fissile.specs.manifests import Manifests

# All of a namespace's apps share it, unless they name another.
ENVIRONMENT = "python-apps"
ENVIRONMENT_SPEC = {
    "poolsize": 2,
    "runtime": {
        "language": "python",
        "container": {"env": [{"name": "RUNTIME_PRELOAD", "value": "app"}]},
    },
}


@dataclass
class CompiledApp:
    name: str
    stage: str
    # Where a runtime finds the App, such as `shop.app`.
    entry: str
    environment: str
    manifests: Manifests
    # The kind and name of each secret and configmap that must exist, and the line that names it.
    configuration: list[tuple[str, str, Document]] = field(default_factory=list)
    # Holds the archives that are too large for a manifest.
    archives: Changes = field(default_factory=Changes)


@contextmanager
def compiled(
    project: Project, namespace: str, stage: str, note: Callable[[str], None]
) -> Iterator[CompiledApp]:
    """Needs no server."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fissile-app-")))
        # The import gets a copy of just what is deployed, so it misses what an instance would.
        code = scratch.resolve() / "code"
        packed = stack.enter_context(project.pack(project.large))
        unpack(packed.save(scratch / "code.zip"), code)
        try:
            manifest = read_manifest(code)
        except ManifestError as error:
            raise Invalid(str(error)) from None
        described = describe(code, project.module, manifest, stage, note)
        compiler = _Compiler(project, code, described, namespace, stage)
        stack.enter_context(compiler.app.archives)
        compiler.add_resources(packed, is_built=bool(manifest.name or manifest.requires_python))
        yield compiler.app


class _Compiler:
    def __init__(
        self, project: Project, code: Path, described: Json, namespace: str, stage: str
    ) -> None:
        self._project, self._code, self._described = project, code, described
        self._files: dict[Path, Json] = {}
        if "error" in described:
            problem = described["error"].replace(f"{code}/", "")
            raise Invalid(f"{self._line(described.get('where')).where()}: {problem}")
        # Each function lists them all, and would be blamed in their place.
        for topic, where in described["topics"]:
            try:
                check_topic(topic, wildcards=True)
            except Invalid as error:
                raise Invalid(f"{self._line(where).where()}: {error}") from None
        imported = {self._original(file) for file in described["imported"]}
        for stray in project.strays(imported):
            raise Invalid(
                f"{shown(stray)} declares handlers, and {shown(project.entry)} does not import "
                "it; import it there"
            )
        self.app = CompiledApp(
            described["name"],
            stage,
            described["entry"],
            described["environment"] or ENVIRONMENT,
            Manifests(namespace),
            [(kind, name, self._line(at)) for kind, name, at in described["configuration"]],
        )

    def add_resources(self, packed: packing.Packed, is_built: bool) -> None:
        app, own_line = self.app, self._described["where"]
        environment = {"environment": {"name": app.environment}}
        shared = environment | {"package": {"packageref": {"name": app.name}}}
        resources = []
        for kind, name, spec, where in self._described["resources"]:
            if kind == "Function":
                spec = merged(shared, spec)
                if spec.get("files"):
                    spec["files"] = [self._file(file, where) for file in spec["files"]]
            resources.append((kind, name, spec, where))
        if self._files.keys() != self._project.large:
            packed = self._project.pack(self._files)
        archive = app.archives.attach(packed)
        package = environment | {"source" if is_built else "deployment": archive}
        resources.append(("Package", app.name, package, own_line))
        if not self._described["environment"]:
            resources.append(("Environment", ENVIRONMENT, ENVIRONMENT_SPEC, own_line))

        labels = {APP_LABEL: app.name} | ({STAGE_LABEL: app.stage} if app.stage else {})
        resources.sort(key=lambda each: list(COLLECTIONS).index(each[0]))
        for kind, name, spec, where in resources:
            metadata = {"name": name, "labels": {} if kind == "Environment" else labels}
            if kind == "Function" and (annotations := self._annotations(name, spec)):
                metadata["annotations"] = annotations
            app.manifests.add(
                self._line(where, {"kind": kind, "metadata": metadata, "spec": spec}), Path()
            )
        app.manifests.raise_errors()
        for key, (document, resource) in app.manifests.resources.items():
            if key.kind == "HTTPTrigger" and (secret := dig(resource, "spec.signature.secret")):
                app.configuration.append(("Secret", secret, document))

    def _annotations(self, function: str, spec: Json) -> Json:
        annotations = {}
        if schema := self._described["arguments"].get(function):
            text = json.dumps(schema, separators=(",", ":"))
            # A larger one could not be checked.
            if len(text) <= LARGEST_SCHEMA:
                annotations[ARGUMENTS_ANNOTATION] = text
        unused = {name for name, _ in self._described["topics"]}
        unused -= set(self._described["publishes"].get(function, ()))
        if unused:
            used = (it for it in map(str, spec["publishes"]) if it not in unused)
            annotations[PUBLISHES_ANNOTATION] = ",".join(used)
        return annotations

    def _file(self, file: Json, where: Sequence[Any]) -> Json:
        """A large file becomes an archive of its own, and is no part of the code."""
        if "path" not in file:
            return file
        file = dict(file)
        path = self._project.root / file.pop("path")
        if path not in self._files:
            try:
                packed = packing.copy(path) if not path.is_dir() else packing.pack(["*"], path)
            except (OSError, FissileError) as error:
                raise Invalid(f"{self._line(where).where()}: files: {error}") from None
            self._files[path] = self.app.archives.attach(packed)
        return file | self._files[path] | ({"unpack": True} if path.is_dir() else {})

    def _original(self, file: str | Path) -> Path:
        path = Path(file)
        is_own = path.is_relative_to(self._code)
        return self._project.root / path.relative_to(self._code) if is_own else path

    def _line(self, where: Sequence[Any] | None, content: Json | None = None) -> Document:
        file, line = where or (self._project.entry, 1)
        return Document(shown(self._original(file)), line, content, {})
