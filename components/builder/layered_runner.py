"""Python's default build, with the dependencies as a layer that is installed and stored once."""

import asyncio
import compileall
import json
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from py_compile import PycInvalidationMode
from weakref import WeakValueDictionary

from fissile.components.builder.build_log import BuildLog
from fissile.components.builder.results import Result, Results, result_key
from fissile.components.builder.runner import (
    DEFAULT_COMMAND,
    LAYER_COMMAND,
    Order,
    Runner,
    manifest_of,
)
from fissile.components.builder.sources import BUS_TIMEOUT
from fissile.environments.python.fissile_layers import LOCAL_FILE
from fissile.environments.python.fissile_manifests import Manifest, file_hash, read_toml
from fissile.fetcher import layers
from fissile.fetcher.imports import undeclared_imports
from fissile.fetcher.pythons import choose_python, python_for_image
from fissile.fetcher.roots import innermost
from fissile.fetcher.worker import pack_async, unpack_async
from fissile.model.resources.environment import Environment
from fissile.service.tasks import persist
from fissile.storage.archives import Archives

_DISTRIBUTIONS = (".whl", ".tar.gz")
_TOP_LEVEL = re.compile(r"lib/[^/]+/site-packages/(\w+)")


class LayeredRunner:
    """Has another runner install the layer, and passes every other kind of build on to it."""

    def __init__(
        self,
        runner: Runner,
        archives: Archives,
        results: Results,
        has_our_image: Callable[[Environment], bool] | None,
    ) -> None:
        """`has_our_image` is given where builds run in pods."""
        self.identity = f"{runner.identity} layered"
        self._runner = runner
        self._archives = archives
        self._results = results
        self._has_our_image = has_our_image
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, order: Order, build_log: BuildLog) -> Path:
        if not self._is_layered(order):
            return await self._runner.run(order, build_log)
        spec = order.environment.spec
        (tree := order.folder / "layered").mkdir()
        await unpack_async(order.source, code := tree / layers.CODE)
        project = innermost(code)
        manifest = await asyncio.to_thread(manifest_of, project)
        for warning in manifest.warnings:
            build_log.say(f"Warning: {warning}")
        if self._has_our_image:
            python, needs_layer = "", bool(manifest.name or manifest.requires_python)
        else:
            chosen = await asyncio.to_thread(choose_python, manifest.requires_python, spec.python)
            default = await asyncio.to_thread(python_for_image, spec.python)
            python, needs_layer = chosen.version, bool(manifest.name) or chosen != default
        if spec.python and not python.startswith(f"{spec.python}."):
            used = f"Python {python}" if python else "Fissile's builder image"
            build_log.say(f"Warning: the image names Python {spec.python}, and this uses {used}")
        layer = (
            await self._layer(order, project, manifest, python, build_log) if needs_layer else None
        )
        provided = layer.modules if layer else ()
        for warning in await asyncio.to_thread(_check_imports, project, provided, spec.language):
            build_log.say(f"Warning: {warning}")
        if self._has_our_image and code.is_dir():
            # On one machine the first instance compiles for all. A pod starts with nothing.
            await asyncio.to_thread(_precompile, code)
        if layer is None and code.is_file():
            return code
        if layer:
            (tree / f"{layers.MARK}{layer.digest}").touch()
        await pack_async(tree if layer else code, order.folder / "code.zip")
        return order.folder / "code.zip"

    def _is_layered(self, order: Order) -> bool:
        spec = order.environment.spec
        return (
            order.command == (DEFAULT_COMMAND,)
            and spec.is_python
            and not spec.keep_archive
            and (self._has_our_image is None or self._has_our_image(order.environment))
        )

    async def _layer(
        self, order: Order, project: Path, manifest: Manifest, python: str, build_log: BuildLog
    ) -> Result:
        environment = order.environment
        inputs = [
            *(
                self.identity,
                python or manifest.requires_python,
                environment.spec.builder.to_json(),
            ),
            *(manifest.name, repr(manifest.identity)),
            await asyncio.to_thread(_distributions, project),
        ]
        key = result_key(environment.namespace, inputs)

        async def key_with(local: dict[str, bool]) -> str:
            """Only an install shows which of the source's own folders went into it."""
            marks = await asyncio.to_thread(lambda: [_mark(project / p, local[p]) for p in local])
            return result_key(environment.namespace, [inputs, local, marks]) if local else key

        async def find(key: str) -> Result | None:
            return await persist(lambda: self._results.find(key), BUS_TIMEOUT)

        async with self._locks.setdefault(key, asyncio.Lock()):
            layer = await find(key)
            if layer and layer.local:
                layer = await find(await key_with(layer.local))
            if layer:
                build_log.say(f"The dependencies are unchanged. Reusing layer {layer.digest}")
                return layer
            built = await self._runner.run(replace(order, command=LAYER_COMMAND), build_log)
            digest = await persist(lambda: self._archives.put_file(built), BUS_TIMEOUT)
            made = await asyncio.to_thread(_describe, built, digest)
            for each in {key, await key_with(made.local)}:
                await persist(partial(self._results.keep, each, made), BUS_TIMEOUT)
            build_log.say(f"Stored the dependencies as layer {digest}")
            return made


def _describe(archive: Path, digest: str) -> Result:
    with zipfile.ZipFile(archive) as layer:
        names = layer.namelist()
        local = json.loads(layer.read(LOCAL_FILE))
    modules = {found[1] for name in names if (found := _TOP_LEVEL.match(name))}
    return Result(digest=digest, log="", local=local, modules=tuple(sorted(modules)))


def _distributions(project: Path) -> dict[str, str]:
    """`--find-links` may name a folder of the source."""
    found = (path for path in project.rglob("*") if path.name.endswith(_DISTRIBUTIONS))
    return {str(path.relative_to(project)): file_hash(path) for path in found}


def _mark(path: Path, editable: bool) -> object:
    """Changes when a local dependency must be installed again. An editable one's code may."""
    if not editable:
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        return [[str(file.relative_to(path)), file_hash(file)] for file in files]
    packages = [*path.glob("*/__init__.py"), *path.glob("src/*/__init__.py")]
    return [
        repr(read_toml(path / "pyproject.toml")),
        *(file_hash(path / name) for name in ("setup.py", "setup.cfg", "requirements.txt")),
        sorted(str(package.relative_to(path)) for package in packages),
    ]


def _check_imports(project: Path, installed: tuple[str, ...], language: str | None) -> list[str]:
    if project.is_file():
        return undeclared_imports({"the script": project.read_bytes()}, installed, language)
    files = {path.relative_to(project): path for path in sorted(project.rglob("*.py"))}
    own = {part for name in files for part in (*name.parent.parts, name.stem)}
    texts = {
        str(name): path.read_bytes()
        for name, path in files.items()
        if path.is_file() and not re.search(r"(^|/)(tests?[/_]|conftest\.py|setup\.py)", str(name))
    }
    return undeclared_imports(texts, {*own, *installed}, language)


def _precompile(code: Path) -> None:
    by_hash = PycInvalidationMode.CHECKED_HASH
    compileall.compile_dir(code, quiet=2, stripdir=str(code), invalidation_mode=by_hash)
