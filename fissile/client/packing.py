"""Turns local files into one archive. The same files always give the same bytes."""

import hashlib
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from fissile.client import globs
from fissile.model.errors import Invalid, NotFound
from fissile.service.zip_writer import ZipEntry, chunks_of, write_zip

INLINE_LIMIT = 256 * 1024

# Tools rewrite these by themselves, which would make an unchanged project look changed.
_GENERATED = frozenset({"__pycache__", ".DS_Store", ".git"})

Excluded = Callable[[Path], bool]


@dataclass(frozen=True)
class Packed:
    """An archive's bytes, in a copy of its own that a later edit of the files cannot change."""

    file: IO[bytes]
    size: int
    sha256: str
    # The file that it is a copy of, if it is one.
    origin: Path | None = None

    @classmethod
    def of(cls, file: IO[bytes], origin: Path | None = None) -> Self:
        digest = hashlib.sha256()
        file.seek(0)
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        return cls(file, file.tell(), digest.hexdigest(), origin)

    @property
    def fits_inline(self) -> bool:
        return self.size < INLINE_LIMIT

    def read(self) -> bytes:
        self.file.seek(0)
        return self.file.read()

    def save(self, path: Path) -> Path:
        self.file.seek(0)
        with path.open("wb") as copy:
            shutil.copyfileobj(self.file, copy)
        return path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.file.close()


def is_generated(path: Path) -> bool:
    """Whether it is left out of archives. A virtual environment works only where it was made."""
    return path.name in _GENERATED or os.path.lexists(path / "pyvenv.cfg")


def copy(path: Path) -> Packed:
    """One file as it is."""
    with path.open("rb") as source:
        spool = _spool()
        shutil.copyfileobj(source, spool)
    return Packed.of(spool, path)


def pack(
    patterns: Sequence[str],
    base: Path = Path(),
    *,
    as_is: Callable[[Path], bool] | None = None,
    excluded: Excluded = lambda path: False,
    on_unmatched: Callable[[str], None] | None = None,
) -> Packed:
    """Zips what the patterns match, each match under its base name.

    A lone file stays as it is if `as_is` says so: by default, if it is an archive already.
    """
    walk = _Walk([base.resolve()], excluded)
    matches: list[Path] = []
    for pattern in patterns:
        if found := globs.expand(pattern, base):
            walk.roots.append(Path(os.path.realpath(globs.fixed_part(pattern, base))))
            matches += filter(walk.wants, found)
        elif on_unmatched:
            on_unmatched(pattern)
        else:
            raise NotFound(f"no file matches {pattern!r} in {base.absolute()}")
    matches = list(dict.fromkeys(matches))
    if len(matches) == 1 and matches[0].is_file() and (as_is or is_archive)(matches[0]):
        walk.follow(matches[0])
        return copy(matches[0])
    entries: dict[str, Path] = {}
    for match in matches:
        # `.` and `..` have no name of their own, so what they hold lands at the root.
        for name, path in walk.entries(match, "" if match.name == ".." else match.name):
            other = entries.setdefault(name, path)
            if not (name.endswith("/") or other.samefile(path)):
                raise Invalid(
                    f"{other} and {path} would both be {name!r} in the archive; "
                    "rename one, or give the folder that holds them"
                )
    if all(name.endswith("/") for name in entries):
        raise Invalid(f"there are no files in {', '.join(patterns) or 'an empty list'}")
    spool = _spool()
    write_zip(spool, (_entry(name, path) for name, path in sorted(entries.items())))
    return Packed.of(spool)


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        if file.read(4) in (b"PK\x03\x04", b"PK\x05\x06"):
            return True
    try:
        with tarfile.open(path) as tar:
            return tar.next() is not None
    except (tarfile.TarError, EOFError):
        # A damaged tarball goes as it is too, so that the server says what is wrong with it.
        return path.name.lower().endswith((".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"))


@dataclass
class _Walk:
    # Links are followed only to what lies inside these.
    roots: list[Path]
    excluded: Excluded

    def wants(self, path: Path) -> bool:
        return not is_generated(path) and not self.excluded(path)

    def follow(self, path: Path) -> Path:
        real = Path(os.path.realpath(path))
        if not real.exists():
            raise Invalid(f"{path} is a link that leads nowhere; remove it")
        if not any(real.is_relative_to(root) for root in self.roots):
            raise Invalid(
                f"{path} is a link to {real}, outside the project; copy it in, or name it by itself"
            )
        return real

    def entries(
        self, path: Path, name: str, above: tuple[Path, ...] = ()
    ) -> Iterator[tuple[str, Path]]:
        real = self.follow(path)
        name = globs.composed(name)
        if any("\ud800" <= letter <= "\udfff" for letter in name):
            raise Invalid(f"the name of {path} is not UTF-8; rename it")
        if real.is_file():
            yield name, path
        elif not real.is_dir():
            raise Invalid(f"{path} is neither a file nor a folder; move it, or leave it out")
        elif real in above:
            raise Invalid(f"{path} is a link to a folder that holds it; remove it")
        else:
            prefix = f"{name}/" if name else ""
            if prefix:
                yield prefix, path
            for child in filter(self.wants, path.iterdir()):
                yield from self.entries(child, prefix + child.name, (*above, real))


def _entry(name: str, path: Path) -> ZipEntry:
    found = path.stat()
    entry = ZipEntry(name, stat.S_IFMT(found.st_mode), bool(found.st_mode & stat.S_IXUSR))
    if name.endswith("/"):
        return entry
    return entry._replace(content=chunks_of(path), size=found.st_size)


def _spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(INLINE_LIMIT)
