"""Reads what a Python project says about its dependencies and its interpreter."""

import hashlib
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

# Stands for the PEP 723 headers of the project's scripts.
SCRIPT = "script"

_LARGEST = 32 << 20
_HEADER = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)
_HEADER_START = re.compile(r"^# /// script", re.MULTILINE)
_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(.+)")
_LOOKS_LIKE_MANIFEST = re.compile(
    r"(?i).*requirements?.*\.(txt|in)|pyproject\.toml|pylock\..*toml|(uv|poetry|pdm|pixi)\.lock"
    r"|Pipfile(\.lock)?|(conda|environment)\.ya?ml|pixi\.toml|setup\.(py|cfg)"
)
_FOR_DEVELOPERS = re.compile(r"(?i)(^|[-_./])(dev|tests?|docs?|lint)[-_./]")


class ManifestError(Exception):
    pass


@dataclass
class Manifest:
    # The file that the dependencies come from, or SCRIPT. Empty if there are none.
    name: str = ""
    requires_python: str = ""
    # For requirements.txt, its lines and those of the files that it includes.
    lines: list[str] = field(default_factory=list)
    # The project has a build system, so it is installed too.
    is_package: bool = False
    # All that decides what gets installed. Comments and layout are no part of it.
    identity: list[object] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_manifest(source: Path) -> Manifest:
    """`source` is the project's folder, or its single file."""
    manifest = Manifest()
    if not source.is_dir():
        _use_headers(manifest, [source], "the script")
        return manifest
    pyproject = read_toml(source / "pyproject.toml")
    project = _table(pyproject, "project")
    manifest.requires_python = _specifier(project.get("requires-python"), "pyproject.toml")
    used = {source / "requirements.txt"}
    manifest.lines = list(_requirements(source / "requirements.txt", source, used))
    dynamic = "'dependencies'" in repr(project.get("dynamic"))
    listed = project.get("dependencies") or dynamic
    if project and not (listed and manifest.lines):
        used.add(source / "pyproject.toml")
    if {".", "-e .", "./", "-e ./"} & {line.partition("[")[0] for line in manifest.lines}:
        used |= {source / name for name in ("pyproject.toml", "setup.py", "setup.cfg")}
    packaged = bool(project) and "build-system" in pyproject

    if manifest.lines:
        manifest.name, manifest.identity = "requirements.txt", list(manifest.lines)
    elif project and (source / "uv.lock").is_file():
        manifest.name, manifest.identity = "uv.lock", [read_toml(source / "uv.lock")]
    elif (source / "pylock.toml").is_file():
        lock = read_toml(source / "pylock.toml")
        manifest.name, manifest.identity = "pylock.toml", [lock]
        required = _specifier(lock.get("requires-python"), manifest.name)
        manifest.requires_python = both(manifest.requires_python, required)
    elif listed or packaged:
        manifest.name = "pyproject.toml"
    scripts = sorted(path for path in source.glob("*.py") if path.is_file())
    if not manifest.name:
        _use_headers(manifest, scripts)
    elif ignored := [path.name for path in scripts if _HEADER_START.search(_text(path))]:
        manifest.warnings.append(_unused(f"the script header of {', '.join(ignored)}", manifest))

    settings = _table(_table(pyproject, "tool"), "uv")
    manifest.identity += [settings, read_toml(source / "uv.toml")]
    if manifest.name not in ("", SCRIPT, "requirements.txt"):
        manifest.is_package = packaged and settings.get("package") is not False
        keys = ("dependencies", "optional-dependencies", "dynamic")
        manifest.identity += [manifest.is_package, *map(project.get, keys)]
        if dynamic:
            used |= (files := {*source.glob("*requirements*"), source / "setup.py"})
            manifest.identity += [pyproject, *map(file_hash, sorted(files))]
    used.add(source / manifest.name)
    manifest.warnings += [_unused(name, manifest) for name in _others(source, used, manifest)]
    return manifest


def has_dependency_header(script: bytes) -> bool:
    return b"# /// script" in script and bool(_HEADER_START.search(script.decode(errors="replace")))


def both(*specifiers: str) -> str:
    return ",".join(filter(None, specifiers))


def read_toml(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    return _parse(_text(path), path.name) if path.is_file() else {}


def file_hash(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _use_headers(manifest: Manifest, scripts: list[Path], name: str = "") -> None:
    for script in scripts:
        text, where = _text(script), f"the header of {name or script.name}"
        if found := _HEADER.search(text):
            header = _parse(re.sub(r"(?m)^# ?", "", found[1]), where)
            listed = header.get("dependencies", [])
            if not isinstance(listed, list) or not all(isinstance(it, str) for it in listed):
                raise ManifestError(f"in {where}, dependencies must be a list of strings")
            required = _specifier(header.get("requires-python"), where)
            manifest.requires_python = both(manifest.requires_python, required)
            manifest.lines = sorted({*manifest.lines, *listed})
            if "tool" in header:
                manifest.warnings.append(f"[tool] in {where} is not used; use a pyproject.toml")
        elif _HEADER_START.search(text):
            raise ManifestError(f"{where} has no end; close its comment lines with `# ///`")
    if manifest.lines:
        manifest.name, manifest.identity = SCRIPT, list(manifest.lines)


def _requirements(path: Path, root: Path, seen: set[Path]) -> Iterator[str]:
    # Unlike Path's, this one takes a name that is too long.
    text = _text(path).replace("\\\n", "") if os.path.isfile(path) else ""  # noqa: PTH113
    for line in filter(None, (" ".join(_COMMENT.sub("", it).split()) for it in text.split("\n"))):
        yield line
        if include := _INCLUDE.fullmatch(line):
            other = Path(os.path.normpath(path.parent / include[1]))
            if other not in seen and other.is_relative_to(root):
                seen.add(other)
                yield from _requirements(other, root, seen)


def _others(source: Path, used: set[Path], manifest: Manifest) -> list[str]:
    """Files that may list dependencies, and are not read. Subfolders may hold local projects."""
    paths = [*source.glob("*"), *(() if manifest.name else source.glob("*/*"))]
    names = {path: path.relative_to(source).as_posix() for path in paths if path not in used}
    return sorted(
        name
        for path, name in names.items()
        if _LOOKS_LIKE_MANIFEST.fullmatch(name if "requirement" in name else path.name)
        and not (manifest.name and _FOR_DEVELOPERS.search(name))
        and not _is_only_settings(path)
    )[:20]


def _is_only_settings(path: Path) -> bool:
    """These also hold the settings of linters and test runners."""
    if path.name not in ("pyproject.toml", "setup.cfg") or not path.is_file():
        return False
    return not re.search("dependencies|install_requires", _text(path))


def _unused(name: str, manifest: Manifest) -> str:
    if manifest.name:
        origin = "script headers" if manifest.name == SCRIPT else manifest.name
        return f"{name} is not used, since the dependencies come from {origin}"
    return (
        f"{name} is not used, and nothing is installed; list the dependencies at the top of the "
        "source, in requirements.txt or under [project] in pyproject.toml"
    )


def _text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_LARGEST + 1)
    if len(text) > _LARGEST and path.suffix not in (".py", ""):
        raise ManifestError(f"{path.name} is larger than the limit of {_LARGEST >> 20} MiB")
    return text


def _parse(text: str, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ManifestError(f"{where} is not valid TOML: {error}") from None


def _table(parent: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(table := parent.get(name, {}), dict):
        raise ManifestError(f"in pyproject.toml, {name} must be a table, such as [{name}]")
    return table


def _specifier(value: object, where: str) -> str:
    try:
        return str(SpecifierSet(str(value or "")))
    except InvalidSpecifier:
        raise ManifestError(
            f'requires-python in {where} is {value!r}; write it like ">=3.12" or "==3.12.*"'
        ) from None
