"""Looks inside the archives that a request would deploy."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fissile.components.controller.admission import dependencies
from fissile.components.controller.admission.changes import Change, blaming
from fissile.components.controller.admission.compiler import Compilers
from fissile.components.controller.admission.syntax import Code, find_error
from fissile.components.controller.catalog import Draft
from fissile.components.controller.planning.revisions import entrypoint_of
from fissile.components.controller.planning.updates import skips_check
from fissile.fetcher.archives import check_archive
from fissile.model.errors import Invalid, NotFound
from fissile.model.resources.archive import Archive
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.package import Package
from fissile.model.resources.problems import InvalidResource, Problem
from fissile.storage.archives import Archives

_TIME_LIMIT = 20
_DEFAULT_BUILDS = ("", "build")


@dataclass
class _Entered:
    """A package, and the entry points that functions are about to enter it by."""

    package: Package
    change: Change
    environment: Environment
    entrypoints: set[str] = field(default_factory=set)

    @property
    def is_source(self) -> bool:
        return self.package.status.build_status != "none"

    @property
    def archive(self) -> Archive | None:
        return self.package.spec.source if self.is_source else self.package.spec.deployment


class CodeCheck:
    """For one request. Run again, it looks only at what it has not seen."""

    def __init__(self, archives: Archives, dry_run: bool, compiles: bool) -> None:
        self.warnings: list[str] = []
        self._archives = archives
        self._dry_run = dry_run
        self._compiles = compiles
        self._seen: set[object] = set()

    async def run(self, steps: list[Change], draft: Draft) -> None:
        for change in steps:
            for name, archive in _new_archives(change):
                if self._is_new(archive.literal or archive.url):
                    with blaming(change.item):
                        await self._check_archive(change, name, archive)
            with blaming(change.item):
                self.warnings += await self._check_needs(change.new, draft)
        async with Compilers() as compilers:
            for it in _entered(steps, draft) if self._compiles else ():
                if self._is_new((it.archive, it.environment.key, *sorted(it.entrypoints))):
                    with blaming(it.change.item):
                        await self._check_code(it, compilers, draft.on_kubernetes)

    async def _check_needs(self, new: object, draft: Draft) -> list[str]:
        if isinstance(new, Function) and new.spec.files and not self._dry_run:
            if self._is_new(new.spec.files):
                return await dependencies.store_files(new, self._archives)
        elif isinstance(new, Environment) and not draft.on_kubernetes and self._is_new(new.key):
            return await dependencies.image_warnings(new)
        return []

    def _is_new(self, thing: object) -> bool:
        new = thing not in self._seen
        self._seen.add(thing)
        return new

    async def _check_archive(self, change: Change, name: str, archive: Archive) -> None:
        subject = f"package {change.subject.name!r}"
        look = self._archives.exists if self._dry_run else self._archives.touch
        try:
            if archive.literal:
                await asyncio.to_thread(_check_literal, archive.literal_bytes)
            elif (digest := archive.stored_digest) and not await look(digest):
                if not self._dry_run:
                    raise Invalid(f"archive {digest} is not stored; see `fissile archive upload`")
                self.warnings.append(f"{subject}: its {name} is not uploaded, so not checked")
        except Invalid as error:
            raise InvalidResource(subject, [Problem(("spec", name), str(error))]) from error

    async def _check_code(
        self, entered: _Entered, compilers: Compilers, on_kubernetes: bool
    ) -> None:
        package, archive, spec = entered.package, entered.archive, entered.environment.spec
        subject = f"package {package.name!r}"
        with tempfile.TemporaryDirectory(prefix="fissile-check-") as folder:
            path = Path(folder, "archive")
            if archive is None or not await self._fetch(entered, archive, path):
                return
            name = entered.change.filename or package.status.filename or subject
            code = Code(path, name, entered.is_source, spec, on_kubernetes, entered.entrypoints)
            try:
                async with asyncio.timeout(_TIME_LIMIT):
                    error = await find_error(code, compilers)
            except (OSError, EOFError):
                await compilers.stop()
                self.warnings.append(f"{subject} could not be compiled in time, so not checked")
                return
            if error:
                raise Invalid(error)
            if spec.is_python and not entered.is_source:
                check = dependencies.deployment_warnings
                self.warnings += await asyncio.to_thread(check, path, code.entries, spec.language)

    async def _fetch(self, entered: _Entered, archive: Archive, path: Path) -> bool:
        if archive.literal:
            await asyncio.to_thread(path.write_bytes, archive.literal_bytes)
            return True
        if digest := archive.stored_digest if entered.is_source else entered.package.status.archive:
            with suppress(NotFound):
                await self._archives.download(digest, path)
                return True
        return False


def _new_archives(change: Change) -> Iterator[tuple[str, Archive]]:
    old, new = change.old, change.new
    if isinstance(new, Package):
        for name in ("source", "deployment"):
            archive = getattr(new.spec, name)
            is_result = name == "deployment" and new.status.content_hash
            kept = isinstance(old, Package) and getattr(old.spec, name) == archive
            if archive and not kept and not is_result:
                yield name, archive


def _entered(steps: list[Change], draft: Draft) -> list[_Entered]:
    found: dict[tuple[str, str], _Entered] = {}

    def add(change: Change, package: Package | None, function: Function | None) -> None:
        if package is None or (function and skips_check(function)):
            return
        name = (function or package).spec.environment.name
        environment = draft.get(Environment, package.namespace, name)
        if environment and _runs_as_written(package, environment):
            entered = found.setdefault((package.key, name), _Entered(package, change, environment))
            if function:
                entered.entrypoints.add(entrypoint_of(function, environment))

    for change in steps:
        old, new = change.old, change.new
        if isinstance(new, Package):
            if not isinstance(old, Package) or _code(old) != _code(new):
                for function in draft.users(new.key, Function) or (None,):
                    add(change, new, function)
        elif isinstance(new, Function) and _entry(old) != _entry(new):
            package = draft.get(Package, new.namespace, new.spec.package.package_ref.name)
            add(change, package, new)
    return list(found.values())


def _runs_as_written(package: Package, environment: Environment) -> bool:
    spec = environment.spec
    # A build script may translate the files, or move them.
    command = package.spec.build_command or spec.builder.command
    return (
        (spec.is_python or spec.language == "node")
        and not (spec.runtime.command or spec.keep_archive)
        and (package.status.build_status == "none" or command in _DEFAULT_BUILDS)
    )


def _code(package: Package) -> object:
    return package.spec.source, package.status.archive


def _entry(function: object) -> tuple[str, str, str] | None:
    if not isinstance(function, Function):
        return None
    spec = function.spec
    return spec.environment.name, spec.package.package_ref.name, spec.package.function_name


def _check_literal(content: bytes) -> None:
    with tempfile.NamedTemporaryFile(prefix="fissile-check-") as file:
        file.write(content)
        file.flush()
        check_archive(Path(file.name))
