"""Checks what code needs besides itself: its Python, its packages and its large files."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path

from fissile.environments.python.fissile_manifests import has_dependency_header
from fissile.fetcher.archives import read_member
from fissile.fetcher.formats import is_archive, members
from fissile.fetcher.imports import undeclared_imports
from fissile.fetcher.pythons import OLDEST, OWN, python_for_image
from fissile.model.errors import Invalid, TooLarge
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.problems import InvalidResource, Problem
from fissile.storage.archives import Archives

# Seconds for which a write waits for downloads, so that a wrong URL or checksum is refused.
_DOWNLOAD_WAIT = 20
# What shows that a manifest lists something.
_LISTS = {
    "requirements.txt": rb"(?m)^\s*[^\s#]",
    "pyproject.toml": rb"(?m)^dependencies\s*=\s*\[\s*[^\]\s]",
    "pylock.toml": rb"\[\[packages\]\]",
}


async def image_warnings(environment: Environment) -> list[str]:
    named = environment.spec.python
    if not named or (await asyncio.to_thread(python_for_image, named)).series == named:
        return []
    return [
        f"environment {environment.name!r}: its image names Python {named}, and its functions will "
        f"run on Python {OWN.version}; Fissile uses another only if it is 3.{OLDEST} or later, and "
        "on the PATH or installed by uv or pyenv"
    ]


def deployment_warnings(path: Path, files: Mapping[str, bytes], language: str | None) -> list[str]:
    """`files` are the modules that functions enter the archive at `path` by."""
    names = [member.name for member in members(path)] if is_archive(path) else []
    parts = {part for name in names for part in re.split(r"[/\\]", name)}
    warnings = undeclared_imports(files, {part.partition(".")[0] for part in parts}, language)
    if any(part.endswith((".dist-info", ".egg-info")) for part in parts):
        return warnings
    unused = [name for name, text in files.items() if has_dependency_header(text)]
    unused += [
        name
        for name, pattern in _LISTS.items()
        if name in parts and re.search(pattern, read_member(path, name) or b"")
    ]
    return warnings + [
        f"{name} lists dependencies, and a deployment runs as it is; to install them, give the "
        "code as a source, with --src or `source:`"
        for name in unused
    ]


async def store_files(function: Function, archives: Archives) -> list[str]:
    """Returns warnings. A download that is not done in time goes on."""
    subject, warnings = f"function {function.name!r}", []
    deadline = asyncio.get_running_loop().time() + _DOWNLOAD_WAIT
    for index, file in enumerate(function.spec.files):
        try:
            if file.literal:
                await archives.put_bytes(file.literal_bytes)
            elif await archives.touch(file.digest):
                continue
            elif not file.remote_url:
                raise Invalid(f"archive {file.digest} is not stored; see `fissile archive upload`")
            else:
                async with asyncio.timeout_at(deadline):
                    await archives.mirror(file.remote_url, file.digest)
        except TimeoutError:
            warnings.append(f"{subject}: {file.name} is still downloading, so not checked yet")
        except (Invalid, TooLarge) as error:
            problem = Problem(("spec", "files", index), str(error))
            raise InvalidResource(subject, [problem]) from error
    return warnings
