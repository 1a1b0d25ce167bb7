"""Checks and unpacks archives. Everything here blocks; `worker` runs it in another process."""

import os
import posixpath
import re
import shutil
import unicodedata
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from fissile.fetcher.formats import Kind, Member, is_archive, members
from fissile.fetcher.normalize import LARGEST_NORMALIZED, is_junk, is_program, normalize
from fissile.model.errors import Full, Invalid, TooLarge

Parts = tuple[str, ...]

_BLOCK = 1 << 20
_LONGEST_NAME = 255
_LONGEST_PATH = 768
_DEEPEST_PATH = 100
_LARGEST_MEMBER_READ = 16 << 20


@dataclass(frozen=True)
class Limits:
    size: int = 2 << 30
    entries: int = 200_000


LIMITS = Limits()


@dataclass(frozen=True)
class _Entry:
    parts: Parts
    kind: Kind
    executable: bool = False
    # For a link, from its own folder; for a hard link, from the root.
    target: str = ""
    chunks: Iterable[bytes] = ()


def check_archive(path: Path, limits: Limits = LIMITS) -> None:
    """Raises Invalid or TooLarge if `unpack` would. A file that is no archive passes."""
    if is_archive(path):
        for _ in _Reading(limits).entries(path):
            pass


def read_member(path: Path, name: str) -> bytes | None:
    """A file's normalized content, by its name with or without the top folder."""
    if not is_archive(path):
        return None
    wanted = _parts(name)
    found: dict[Parts, bytes] = {}
    reading = _Reading(LIMITS)
    with closing(reading.entries(path)) as entries:
        for entry in entries:
            top = entry.parts[: -len(wanted)]
            fits = entry.kind == "file" and top + wanted == entry.parts
            if fits and top == reading.top[: len(top)]:
                found[top] = _join(entry.chunks, name)
    tops = [top for top in found if top == reading.top[: len(top)]]
    return found[min(tops, key=len)] if tops else None


def unpack(path: Path, destination: Path, limits: Limits = LIMITS) -> int:
    """Makes `destination`: a folder for an archive, else a file. Returns its size in bytes.

    A top folder stays; `roots` decides about it. On any failure nothing is left.
    """
    reading = _Reading(limits)
    try:
        if is_archive(path):
            with closing(reading.entries(path)) as entries:
                _write_tree(entries, destination)
        else:
            with path.open("rb") as file:
                lone = reading.file((), Member("", "file", read=file.read))
                _write_file(lone, destination)
    except BaseException as error:
        remove(destination)
        if isinstance(error, FileExistsError | IsADirectoryError | NotADirectoryError):
            raise Invalid(f"two names in the archive clash on this disk: {error}") from error
        if isinstance(error, OSError):
            raise Full(f"cannot unpack into {destination.parent}: {error.strerror}") from error
        raise
    return reading.size


def unpack_plain(content: bytes, destination: Path) -> int:
    """As `unpack`, for a single file that is in memory."""
    reading = _Reading(LIMITS)
    _write_file(reading.file((), Member("", "file", read=BytesIO(content).read)), destination)
    return reading.size


def remove(path: Path) -> None:
    """Removes a file or a tree, read-only folders included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for child in path.iterdir():
            remove(child)
        path.rmdir()


def inner_link(parts: Parts, target: str) -> str:
    """The target with `..` only at its start, so that no chain of links can lead out either."""
    plain = posixpath.normpath(target.replace("\\", "/"))
    climbs = plain.split("/").count("..")
    if _is_absolute(plain) or climbs >= len(parts) or "\0" in plain or len(plain) > _LONGEST_PATH:
        raise Invalid(
            f"the link {_shown(parts)} points out of the archive, to {target[:200]!r}; "
            "put the file itself in its place"
        )
    return unicodedata.normalize("NFC", plain)


class _Reading:
    """One pass over an archive, which lets through only what is safe to write."""

    def __init__(self, limits: Limits) -> None:
        self.size = 0
        # The folders that hold everything so far.
        self.top: Parts = ()
        self._limits = limits
        self._count = 0
        self._kinds: dict[Parts, Kind] = {(): "folder"}
        self._sizes: dict[Parts, int] = {}

    def entries(self, path: Path) -> Generator[_Entry]:
        """Each entry comes after its folder."""
        empty = True
        with closing(members(path)) as all_members:
            for member in all_members:
                self._add(entries=1)
                parts = _parts(member.name)
                if is_junk(parts):
                    _exhaust(self._chunks(parts, member))
                    continue
                yield from self._folders(parts if member.kind == "folder" else parts[:-1], parts)
                if member.kind != "folder":
                    self.top = parts[:-1] if empty else _shared(self.top, parts[:-1])
                    empty = False
                    entry = self._entry(parts, member)
                    yield entry
                    _exhaust(entry.chunks)
        if empty:
            raise Invalid("the archive holds no files")

    def file(self, parts: Parts, member: Member) -> _Entry:
        name = parts[-1] if parts else ""
        rest = self._chunks(parts, member)
        head = b""
        for chunk in rest:
            head += chunk
            if len(head) > LARGEST_NORMALIZED:
                break
        else:
            head = normalize(name, head)

        def chunks() -> Iterator[bytes]:
            yield head
            yield from rest

        return _Entry(parts, "file", member.executable or is_program(name, head), chunks=chunks())

    def _entry(self, parts: Parts, member: Member) -> _Entry:
        if member.kind == "special":
            raise Invalid(f"{_shown(parts)} is a device, pipe or socket; leave it out")
        self._claim(parts, "link" if member.kind == "link" else "file")
        if member.kind == "link":
            return _Entry(parts, "link", target=inner_link(parts, member.target))
        if member.kind == "file":
            return self.file(parts, member)
        original = _parts(member.target)
        if self._kinds.get(original) != "file" or original not in self._sizes:
            raise Invalid(f"the link {_shown(parts)} points to no file in the archive")
        self._sizes[parts] = self._sizes[original]
        self._add(size=self._sizes[original])
        return _Entry(parts, "hard link", target="/".join(original))

    def _folders(self, folder: Parts, listed: Parts) -> Iterator[_Entry]:
        if self._kinds.get(folder) != "folder":
            yield from self._folders(folder[:-1], listed)
            self._claim(folder, "folder")
            self._add(entries=folder != listed)
            yield _Entry(folder, "folder")

    def _claim(self, parts: Parts, kind: Kind) -> None:
        # A later file replaces an earlier one, as after `tar --append`.
        if (earlier := self._kinds.setdefault(parts, kind)) != kind:
            raise Invalid(f"the archive holds {_shown(parts)} as a {earlier} and as a {kind}")

    def _chunks(self, parts: Parts, member: Member) -> Iterator[bytes]:
        self._sizes[parts] = 0
        while chunk := member.read(_BLOCK):
            self._sizes[parts] += len(chunk)
            self._add(size=len(chunk))
            yield chunk

    def _add(self, size: int = 0, entries: int = 0) -> None:
        self.size += size
        self._count += entries
        if self.size > self._limits.size:
            raise TooLarge(
                f"the archive unpacks to more than the limit of {self._limits.size >> 20} MiB; "
                "leave files out"
            )
        if self._count > self._limits.entries:
            raise TooLarge(
                f"the archive holds more than the limit of {self._limits.entries} files and "
                "folders; leave some out"
            )


def _parts(name: str) -> Parts:
    path = unicodedata.normalize("NFC", name.replace("\\", "/"))
    parts = tuple(part for part in path.split("/") if part not in ("", "."))
    if _is_absolute(path) or ".." in parts:
        raise Invalid(
            f"the path {name[:200]!r} leads out of the archive; make the archive again from "
            "inside the project's folder"
        )
    sizes = [len(part.encode(errors="surrogateescape")) for part in parts]
    too_long = max(sizes, default=0) > _LONGEST_NAME or sum(sizes) > _LONGEST_PATH
    if too_long or len(parts) > _DEEPEST_PATH:
        raise Invalid(
            f"the path {name[:200]!r} is too long; use at most {_DEEPEST_PATH} parts, of "
            f"{_LONGEST_NAME} bytes each and {_LONGEST_PATH} together"
        )
    if "\0" in path:
        raise Invalid(f"the path {name[:200]!r} holds a null; rename the file")
    return parts


def _write_tree(entries: Iterator[_Entry], root: Path) -> None:
    root.mkdir()
    links: dict[Path, str] = {}
    for entry in entries:
        path = root.joinpath(*entry.parts)
        if entry.kind == "folder":
            path.mkdir(exist_ok=True)
        elif entry.kind == "file":
            _write_file(entry, path)
        elif entry.kind == "link":
            links[path] = entry.target
        elif root / entry.target != path:
            shutil.copy(root / entry.target, path)
    # Last, so that nothing is written through one, even on a disk that ignores case.
    for path, target in links.items():
        path.symlink_to(target)


def _write_file(entry: _Entry, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(entry.chunks)
        os.fchmod(file.fileno(), 0o755 if entry.executable else 0o644)


def _join(chunks: Iterable[bytes], name: str) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > _LARGEST_MEMBER_READ:
            raise TooLarge(f"{name!r} is larger than {_LARGEST_MEMBER_READ >> 20} MiB")
    return bytes(content)


def _exhaust(chunks: Iterable[bytes]) -> None:
    for _ in chunks:
        pass


def _shared(one: Parts, other: Parts) -> Parts:
    while one != other[: len(one)]:
        one = one[:-1]
    return one


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or bool(re.match("[A-Za-z]:/", path))


def _shown(parts: Parts) -> str:
    return repr("/".join(parts)[:200] or ".")
