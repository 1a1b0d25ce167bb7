"""Makes a new data folder out of a backup."""

import gzip
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from fissile.backup.contents import LABEL_FILE, STORE, Label
from fissile.backup.saving import dated_files
from fissile.model.errors import Conflict, Invalid, NewerFormat, NotFound
from fissile.supervisor.folder import FORMAT, SECRET_FILES, DataFolder

_LARGEST_LABEL = 4096
# A freshly made file system has it.
_HARMLESS = {"lost+found"}
_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)

# Only a regular file has content.
Entry = tuple[tarfile.TarInfo, IO[bytes] | None]


def restore(file: Path, folder: DataFolder) -> Label:
    """If it fails, the folder is left as it was."""
    _refuse_used(folder)
    with reading(file) as (label, entries):
        if label.servers:
            raise Invalid(f"{file} is from Kubernetes; restore it there, with --nats-sidecar")
        with _filling(folder.path):
            for entry, content in entries:
                _unpack(entry, content, folder.path, file)
            if not folder.bus.is_dir():
                raise EOFError("it holds no store")
            # Last, because `up` refuses a store without it: a killed restore never runs.
            folder.mark(label.format)
    return label


@contextmanager
def reading(file: Path) -> Iterator[tuple[Label, Iterator[Entry]]]:
    """Damage may show only after the last entry."""

    def entries() -> Iterator[Entry]:
        while entry := tar.next():
            yield entry, tar.extractfile(entry) if entry.isfile() else None
        # Only at its very end does gzip compare its checksum.
        while stream.read(1 << 20):
            pass

    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            yield _read_label(tar, file), entries()
    except _DAMAGE as error:
        raise Invalid(
            f"{file} is damaged, or is not a backup ({error}); nothing was restored"
        ) from None


def choose(path: Path) -> Path:
    """In a folder, the newest backup. A wrong name gets a list, as a claim is hard to browse."""
    if path.is_dir():
        if not (found := dated_files(path)):
            raise NotFound(f"{path} has no backup that --keep named; give a backup's file")
        return found[0]
    if not path.exists() and path.parent.is_dir() and (found := dated_files(path.parent)):
        names = ", ".join(it.name for it in found)
        raise NotFound(f"no such file: {path}; its folder has {names}")
    return path


def foreign(entry: tarfile.TarInfo, file: Path) -> Invalid:
    return Invalid(f"{file} holds {entry.name[:80]!r}, as no backup does; nothing was restored")


def _refuse_used(folder: DataFolder) -> None:
    path = folder.path
    if path.exists() and not (path.is_dir() and _names_in(path) <= _HARMLESS):
        raise Conflict(
            f"{path} is not an empty folder, and a restore overwrites nothing; "
            "name a new one with --data-dir"
        )


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def _read_label(tar: tarfile.TarFile, file: Path) -> Label:
    entry = tar.next()
    is_label = entry and entry.isfile() and entry.name == LABEL_FILE
    text = tar.extractfile(entry) if entry and is_label else None
    label = Label.decode(text.read(_LARGEST_LABEL)) if text else None
    if label is None or label.format < 1:
        raise Invalid(f"{file} is not a backup; `fissile backup` writes one")
    if label.format > FORMAT:
        raise NewerFormat(
            f"{file} has format {label.format}, and this Fissile reads up to {FORMAT}; "
            f"upgrade Fissile to {label.version}"
        )
    return label


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    is_new = not folder.exists()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder / STORE, ignore_errors=True)
        for name in SECRET_FILES:
            (folder / name).unlink(missing_ok=True)
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _unpack(entry: tarfile.TarInfo, source: IO[bytes] | None, folder: Path, file: Path) -> None:
    parts = PurePosixPath(entry.name).parts
    in_store = parts[:1] == (STORE,) and ".." not in parts
    if in_store and entry.isdir():
        folder.joinpath(*parts).mkdir(mode=0o700)
    elif (in_store or entry.name in SECRET_FILES) and source:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(folder.joinpath(*parts), flags, 0o600), "wb") as target:
            shutil.copyfileobj(source, target)
            target.flush()
            os.fsync(target.fileno())
    else:
        raise foreign(entry, file)
