"""Finds a syntax error in the files that entry points import. In doubt, the load decides."""

import asyncio
import re
import shutil
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from fissile.components.controller.admission.compiler import (
    Command,
    Compilers,
    node_command,
    python_command,
)
from fissile.components.controller.admission.modules import (
    NODE_SCRIPTS,
    NodeModules,
    PythonModules,
    is_relevant,
)
from fissile.environments.python.fissile_manifests import ManifestError, read_manifest
from fissile.fetcher.archives import unpack
from fissile.fetcher.formats import file_readers, is_archive
from fissile.fetcher.normalize import LARGEST_NORMALIZED, normalize
from fissile.fetcher.pythons import OWN, choose_python, python_for_image
from fissile.fetcher.roots import innermost
from fissile.model.errors import Invalid
from fissile.model.resources.environment import EnvironmentSpec

# Files are checked nearest to the entry point first, up to these limits.
_MOST_FILES = 300
_MOST_BYTES = 1 << 20
# Another image's Python is not known, unless its name says.
_OWN_IMAGES = re.compile(r"(^|/)(fission|fissile)/")


@dataclass
class Code:
    """A package's archive on disk, and how it is about to be run."""

    path: Path
    # What the user calls it, if it is a single file.
    lone_name: str
    is_source: bool
    environment: EnvironmentSpec
    on_kubernetes: bool
    entrypoints: Iterable[str]
    # The files that it is entered by, once it has been checked.
    entries: dict[str, bytes] = field(default_factory=dict)


async def find_error(code: Code, compilers: Compilers) -> str:
    """Raises OSError or EOFError if the compiler gives out."""
    if not code.environment.is_python:
        # A pod's Node.js may be newer than the one here.
        node = None if code.on_kubernetes else shutil.which("node")
        return await _first_error(code, compilers, node_command(node)) if node else ""
    python = await asyncio.to_thread(python_for_image, code.environment.python)
    error = await _first_error(code, compilers, python_command(python.path))
    if not error:
        return ""
    # This may unpack the source, so it is left until it matters.
    own = await asyncio.to_thread(_python_of, code)
    if own == python.path:
        return error
    return await _first_error(code, compilers, python_command(own)) if own else ""


def _python_of(code: Code) -> str:
    """The interpreter that the code will run on, or one of its series. Empty if none is here."""
    series, required = code.environment.python, ""
    try:
        if code.is_source:
            unpack(code.path, tree := code.path.with_name("source"))
            required = read_manifest(innermost(tree)).requires_python
        python = choose_python(required, series)
    except (ManifestError, Invalid):
        return ""
    if not code.on_kubernetes:
        return python.path
    if not series and _OWN_IMAGES.search(code.environment.runtime.image or "fissile/"):
        series = OWN.series
    return python.path if python.series == series else ""


async def _first_error(code: Code, compilers: Compilers, command: Command) -> str:
    if not await asyncio.to_thread(is_archive, code.path):
        return await _lone_error(code, compilers, command)
    kind = PythonModules if code.environment.is_python else NodeModules
    with ExitStack() as stack:
        opening = file_readers(code.path, is_relevant, LARGEST_NORMALIZED)
        modules = await asyncio.to_thread(lambda: kind(stack.enter_context(opening)))
        if code.is_source and modules.has_build_step():
            return ""
        entered = map(modules.entered_by, sorted(code.entrypoints))
        queue = deque((root, name) for root, names in entered for name in names)
        entries, seen, size = set(queue), set(queue), 0
        while queue:
            root, name = file = queue.popleft()
            done = len(seen) - len(queue)
            if file not in entries and (size > _MOST_BYTES or done > _MOST_FILES):
                break
            text = await asyncio.to_thread(modules.read, name)
            size += len(text)
            if file in entries:
                code.entries[name.removeprefix(root)] = text
            compiled = await compilers.compile(command, text)
            if compiled.cause:
                return compiled.describe(name.removeprefix(root))
            for imported in compiled.imports:
                new = [(root, it) for it in modules.imported(root, name, imported)]
                queue += (it for it in new if it not in seen)
                seen.update(new)
    return ""


async def _lone_error(code: Code, compilers: Compilers, command: Command) -> str:
    # For Node.js, a file of any other name may be TypeScript.
    known = code.environment.is_python or code.lone_name.endswith(NODE_SCRIPTS)
    if not known or code.path.stat().st_size > LARGEST_NORMALIZED:
        return ""
    text = code.entries[code.lone_name] = normalize(
        "", await asyncio.to_thread(code.path.read_bytes)
    )
    compiled = await compilers.compile(command, text)
    return compiled.describe(code.lone_name) if compiled.cause else ""
