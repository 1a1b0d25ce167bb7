"""Zips a folder, so that the same files always give the same bytes."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from fissile.fetcher.archives import check_archive
from fissile.model.errors import Full, Invalid
from fissile.service.zip_writer import ZipEntry, chunks_of, write_zip


def pack(folder: Path, destination: Path, top: str = "") -> None:
    """Makes a zip that passes `check_archive`, with everything inside `top` if that is given."""
    folder = folder.resolve()
    try:
        write_zip(destination, (_entry(path, folder, top) for path in _walk(folder)))
    except UnicodeError as error:
        raise Invalid(f"a file's name is not UTF-8 ({error}); rename it") from error
    except PermissionError as error:
        raise Invalid(f"cannot read {error.filename}; make it readable") from error
    except OSError as error:
        raise Full(f"cannot write {destination}: {error.strerror}") from error
    check_archive(destination)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)


def _entry(path: Path, root: Path, top: str) -> ZipEntry:
    status = path.lstat()
    name = str(top / path.relative_to(root))
    entry = ZipEntry(name, stat.S_IFMT(status.st_mode), bool(status.st_mode & 0o111))
    if entry.file_type == stat.S_IFREG:
        return entry._replace(content=chunks_of(path), size=status.st_size)
    if entry.file_type == stat.S_IFLNK:
        target = path.readlink()
        if target.is_absolute() and target.is_relative_to(root):
            target = Path(os.path.relpath(target, path.parent))
        return entry._replace(content=[os.fsencode(target)])
    return entry
