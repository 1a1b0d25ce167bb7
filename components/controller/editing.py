"""Reads the files in a package's archive, and makes the archive again with some of them changed."""

import re
import stat
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePosixPath

from fissile.components.controller.admission.modules import NodeModules, PythonModules
from fissile.fetcher.formats import Member, file_readers, is_archive, members
from fissile.model.errors import Invalid, NotFound
from fissile.model.resources.environment import EnvironmentSpec
from fissile.service.zip_writer import CHUNK, ZipEntry, write_zip

LARGEST_FILE = 1 << 20
MOST_FILES = 2000
_FILE_TYPES = {"file": stat.S_IFREG, "folder": stat.S_IFDIR, "link": stat.S_IFLNK}
_PATH = re.compile(r"[^\\:\x00-\x1f\ud800-\udfff]{1,255}")


@dataclass(frozen=True)
class Edits:
    changed: Mapping[str, str] = field(default_factory=dict)
    added: Mapping[str, str] = field(default_factory=dict)
    removed: frozenset[str] = frozenset()


def list_files(archive: Path, lone_name: str) -> list[str]:
    """`lone_name` stands for code that is one file, with no archive around it."""
    if not is_archive(archive):
        return [lone_name]
    with closing(members(archive)) as found:
        names = {member.name for member in found if member.kind == "file"}
    # The top levels come first, since the depths are mostly other people's libraries.
    return sorted(names, key=lambda name: (len(PurePosixPath(name).parts), name))[:MOST_FILES]


def read_text(archive: Path, name: str) -> str | None:
    """None for a file that is binary, or too large to edit."""
    data = _read_start(archive, name)
    if len(data) <= LARGEST_FILE and b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return data.decode()
    return None


def entry_file(archive: Path, environment: EnvironmentSpec, entrypoint: str) -> str:
    """The file that a function starts in, or "" if that cannot be told."""
    if not is_archive(archive):
        return ""
    with file_readers(archive, lambda it: it.endswith((".go", "package.json")), LARGEST_FILE) as it:
        if environment.is_python:
            along = PythonModules(it).entered_by(entrypoint.replace(":", "."))[1]
            return along[-1] if along else ""
        if environment.language == "node":
            return next(iter(NodeModules(it).entered_by(entrypoint)[1]), "")
        if entrypoint in it:
            return entrypoint
        declares = re.compile(
            rb"(?m)^(func|var) %s\b" % re.escape((entrypoint or "Handler").encode())
        )
        # The shortest path first, since vendored code may declare the same name.
        files = ((name, it[name]) for name in sorted(it, key=len))
        return next((name for name, read in files if read and declares.search(read())), "")


def packaged_name(lone_name: str, environment: EnvironmentSpec, entrypoint: str) -> str:
    """What a single file must be called once it has company, for its function to start in it."""
    if environment.is_python:
        module = entrypoint.replace(":", ".").rpartition(".")[0] or "main"
        return f"{module.replace('.', '/')}.py"
    if environment.language == "node":
        ending = PurePosixPath(lone_name).suffix or ".js"
        return (entrypoint.removeprefix("./").partition(".")[0] or "index") + ending
    if environment.language in ("go", "wasm"):
        return lone_name if lone_name.endswith(".go") else "main.go"
    if not entrypoint:
        raise Invalid(f"set the function's entry point to {lone_name} before you add a file")
    return entrypoint


def rewrite(archive: Path, lone_name: str, edits: Edits, result: Path) -> None:
    """An archive of any format becomes a zip, and so does a single file that gains another."""
    is_lone = not is_archive(archive)
    if is_lone:
        names = {lone_name}
    else:
        with closing(members(archive)) as found:
            names = {member.name for member in found if member.kind != "folder"}
    _check(edits, names)
    added = (ZipEntry(name, stat.S_IFREG, False, [it.encode()]) for name, it in edits.added.items())
    if not is_lone:
        with closing(members(archive)) as found:
            kept = (_entry(it, edits.changed) for it in found if it.name not in edits.removed)
            write_zip(result, chain(kept, added), deflate_all=True)
        return
    text = edits.changed.get(lone_name)
    code = archive.read_bytes() if text is None else text.encode()
    if edits.added:
        own = [] if edits.removed else [ZipEntry(lone_name, stat.S_IFREG, False, [code])]
        write_zip(result, chain(own, added), deflate_all=True)
    elif code.strip():
        result.write_bytes(code)
    else:
        raise Invalid(f"{lone_name} is empty; give it code")


def _check(edits: Edits, names: set[str]) -> None:
    for name, text in chain(edits.changed.items(), edits.added.items()):
        if len(text.encode()) > LARGEST_FILE:
            raise Invalid(
                f"{name[:200]!r} is over {LARGEST_FILE >> 20} MiB; deploy it with the CLI"
            )
    if unknown := (edits.changed.keys() | edits.removed) - names:
        raise _missing(min(unknown))
    files = names - edits.removed
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents}
    for name in edits.added:
        if not _PATH.fullmatch(name) or {"", ".", ".."} & set(name.split("/")):
            raise Invalid(
                f"{name[:200]!r} is no path for a file; write one such as lib/words.py, of at most "
                "255 characters"
            )
        above = set(map(str, PurePosixPath(name).parents))
        if name in files or name in folders or above & files:
            raise Invalid(f"a file or folder is in the way of {name!r}; choose another path")
        files.add(name)
        folders |= above
    if not files:
        raise Invalid("this would remove every file; keep one")


def _read_start(archive: Path, name: str) -> bytes:
    if not is_archive(archive):
        with archive.open("rb") as file:
            return file.read(LARGEST_FILE + 1)
    with closing(members(archive)) as found:
        for member in found:
            if member.kind == "file" and member.name == name:
                return member.read(LARGEST_FILE + 1)
    raise _missing(name)


def _entry(member: Member, texts: Mapping[str, str]) -> ZipEntry:
    if member.kind not in _FILE_TYPES:
        raise Invalid(f"a zip cannot hold {member.name[:200]!r}; deploy the change with the CLI")
    content: Iterable[bytes] = iter(lambda: member.read(CHUNK), b"")
    if member.kind == "link":
        content = [member.target.encode()]
    elif member.kind == "file" and member.name in texts:
        content = [texts[member.name].encode()]
    executable = member.executable or member.kind == "folder"
    return ZipEntry(member.name, _FILE_TYPES[member.kind], executable, content)


def _missing(name: str) -> NotFound:
    return NotFound(f"the package has no file {name[:200]!r}")
