"""The files of a package's code, for an editor."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fissile.components.controller import editing
from fissile.components.controller.admission.changes import Refusal, Write
from fissile.components.controller.admission.drafting import OWNER
from fissile.components.controller.api.endpoint import Call, Endpoint, Query, Shape
from fissile.components.controller.planning.builds import is_built_from_source
from fissile.fetcher.formats import is_archive
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.model.resources.environment import Environment, EnvironmentSpec
from fissile.model.resources.function import Function
from fissile.model.resources.package import Package
from fissile.storage.archives import archive_url

_UNNAMED = "main"
# Only a source is built, so code that gains one of these becomes a source.
_DEPENDENCY_LISTS = {"requirements.txt", "pyproject.toml", "package.json"}


class Choosing(Query):
    path: str = ""
    # The function whose first file is asked for.
    function: str = ""


class Files(Shape):
    # The SHA-256 of the archive that was read.
    version: str
    paths: list[str]
    # Those that run this code.
    functions: list[str]
    # The file that was asked for. Null if none was, or if it is binary or too large.
    text: str | None = None
    # The file that `function` starts in, if that can be told.
    entry: str = ""


class Edit(Shape):
    version: str
    # New texts of files that exist.
    files: dict[str, str] = {}
    add: Annotated[dict[str, str], Field(max_length=editing.MOST_FILES)] = {}
    remove: list[str] = []


class Edited(Shape):
    version: str


@dataclass(frozen=True)
class _Code:
    package: Package
    # The field of the package's spec that holds what the user wrote.
    part: str
    version: str
    path: Path
    environment: EnvironmentSpec | None
    # By the name of each function that runs this code.
    entrypoints: dict[str, str]

    @property
    def lone_name(self) -> str:
        return self.package.status.filename or _UNNAMED


async def read(call: Call, query: Choosing) -> Files:
    async with _code(call, query) as code:
        paths = await asyncio.to_thread(editing.list_files, code.path, code.lone_name)
        files = Files(version=code.version, paths=paths, functions=sorted(code.entrypoints))
        if code.environment and query.function in code.entrypoints:
            files.entry = await asyncio.to_thread(
                editing.entry_file, code.path, code.environment, code.entrypoints[query.function]
            )
        if query.path:
            files.text = await asyncio.to_thread(editing.read_text, code.path, query.path)
    return files


async def edit(call: Call, query: Query) -> Edited:
    wanted = await call.body(Edit)
    if not (wanted.files or wanted.add or wanted.remove):
        raise Invalid("nothing to change; give files, add or remove")
    async with _code(call, query) as code:
        if wanted.version != code.version:
            raise Conflict(
                f"the code of package {call.name!r} has changed since you read it; read it again"
            )
        result = code.path.with_name("edited")
        name, changed = code.lone_name, wanted.files
        if wanted.add and not wanted.remove and not await asyncio.to_thread(is_archive, code.path):
            name = _packaged_name(code)
            changed = {name if it == code.lone_name else it: text for it, text in changed.items()}
        edits = editing.Edits(changed, wanted.add, frozenset(wanted.remove))
        await asyncio.to_thread(editing.rewrite, code.path, name, edits, result)
        digest = await call.services.archives.put_file(result)
    if digest != code.version:
        part = "source" if _DEPENDENCY_LISTS & wanted.add.keys() else code.part
        await _point_at(call, code.package, part, digest)
    if name != code.lone_name:
        call.warnings.append(f"{code.lone_name} is now {name}, where the entry point looks for it")
    return Edited(version=digest)


def _packaged_name(code: _Code) -> str:
    names = {
        editing.packaged_name(code.lone_name, code.environment, entrypoint)
        for entrypoint in code.entrypoints.values()
        if code.environment
    }
    if len(names) > 1:
        raise Invalid(
            f"the package's functions would start in different files: {', '.join(sorted(names))}; "
            "make their entry points name one"
        )
    return min(names, default=code.lone_name)


async def _point_at(call: Call, package: Package, part: str, digest: str) -> None:
    patch = {
        "metadata": {"name": package.name, "resourceVersion": package.metadata.resource_version},
        # As with the CLI, a source is built again, and a deployment drops the source.
        "spec": {"source": None, "deployment": None}
        | {part: {"type": "url", "url": archive_url(digest)}},
    }
    write = Write(Package, package.namespace, patch, "patch", package.status.filename)
    try:
        verdict = await call.services.applier.apply([write], [], False)
    except Refusal as refusal:
        raise refusal.error from None
    call.warnings += verdict.warnings


@asynccontextmanager
async def _code(call: Call, query: Query) -> AsyncIterator[_Code]:
    package = await call.services.store.read(Package, query.home, call.name)
    part = "source" if is_built_from_source(package) else "deployment"
    archive = getattr(package.spec, part)
    # A function that names its source itself would put that back at its next change.
    is_copy = OWNER in package.metadata.annotations
    if is_copy or archive is None or not (archive.literal or archive.stored_digest):
        raise NotFound(f"the code of package {package.name!r} is kept elsewhere; change it there")
    with tempfile.TemporaryDirectory(prefix="fissile-edit-") as folder:
        path = Path(folder, "archive")
        if digest := archive.stored_digest:
            await call.services.archives.download(digest, path)
        else:
            digest = hashlib.sha256(archive.literal_bytes).hexdigest()
            await asyncio.to_thread(path.write_bytes, archive.literal_bytes)
        catalog = call.services.store.catalog
        environment = catalog.get(Environment, package.namespace, package.spec.environment.name)
        users = catalog.users(package.key, Function)
        entrypoints = {it.name: it.spec.package.function_name for it in users}
        spec = environment.spec if environment else None
        yield _Code(package, part, digest, path, spec, entrypoints)


_FILES = "/v2/packages/{name}/files"

ENDPOINTS = [
    Endpoint("GET", _FILES, "Read its code", read, Choosing, answer=Files, scope="namespace"),
    Endpoint("PATCH", _FILES, "Change its code", edit, body=Edit, answer=Edited, scope="namespace"),
]
