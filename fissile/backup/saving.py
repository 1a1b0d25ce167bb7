"""Writes a backup."""

import io
import os
import re
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from fissile import __version__
from fissile.backup.contents import LABEL_FILE, STORE, Label
from fissile.backup.snapshot import copy_store, server_of
from fissile.home import read_server
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.supervisor.folder import SECRET_FILES, DataFolder

_OUTSIDE = "with --nats-url the data is on that server; back it up with `nats account backup`"
_SCRATCH = ".fissile-backup-"
_DATED = re.compile(r"fissile-\d{8}T\d{6}Z\.tar\.gz")
# Seconds after which a scratch folder can only be that of a backup that was killed.
_ABANDONED = 24 * 3600


def save(folder: DataFolder, file: Path) -> float | None:
    """Returns for how many seconds a running Fissile was paused. `file` appears only when whole."""
    _validate(folder, file)
    label = new_label(folder.format())
    with scratch_beside(file) as scratch, ExitStack() as stack:
        store, pause = folder.bus, None
        if server := server_of(store):
            store = scratch / STORE
            store.mkdir()
            pause = copy_store(folder.bus, server, store)
        else:
            _lock(folder, stack)
        secrets = {name: path for name in SECRET_FILES if (path := folder.path / name).exists()}
        write(file, scratch, label, secrets | {STORE: store})
    return pause


def new_label(data_format: int, servers: int = 0) -> Label:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Label(data_format, __version__, now, servers)


@contextmanager
def scratch_beside(file: Path) -> Iterator[Path]:
    if os.path.lexists(file):
        raise Conflict(f"{file} already exists; give the backup a new name")
    if not file.parent.is_dir():
        raise NotFound(f"no folder {file.parent}; make it first")
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=file.parent) as scratch:
        yield Path(scratch)


def dated_file(folder: Path) -> Path:
    return folder / f"fissile-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar.gz"


def dated_files(folder: Path) -> list[Path]:
    """Those that `dated_file` named, newest first."""
    return sorted((it for it in folder.iterdir() if _DATED.fullmatch(it.name)), reverse=True)


def remove_old(newest: Path, keep: int) -> list[Path]:
    """Of the dated files. The one just written stays, whatever its date."""
    folder = newest.parent
    for scratch in folder.glob(f"{_SCRATCH}*"):
        if scratch.stat().st_mtime < time.time() - _ABANDONED:
            shutil.rmtree(scratch, ignore_errors=True)
    old = [it for it in dated_files(folder) if it != newest][keep - 1 :]
    for file in old:
        file.unlink()
    return old


def _validate(folder: DataFolder, file: Path) -> None:
    if not folder.check():
        raise NotFound(f"Fissile has never run in {folder.path}; name its folder with --data-dir")
    if not any(path.is_file() for path in folder.bus.rglob("*")):
        raise NotFound(f"{folder.path} holds no data: {_OUTSIDE}")
    if file.resolve().is_relative_to(folder.bus.resolve()):
        raise Invalid(f"{file} is inside the data to back up; write it elsewhere")


def _lock(folder: DataFolder, stack: ExitStack) -> None:
    """Keeps Fissile from starting while its files are read."""
    try:
        stack.enter_context(closing(folder)).claim()
    except Conflict:
        server = read_server(folder.path)
        if server and server.ready and "nats" not in server.pids:
            raise Invalid(f"Fissile runs on an outside bus: {_OUTSIDE}") from None
        raise Conflict(
            f"Fissile is starting or stopping in {folder.path}, or runs in a container; "
            "try again, from inside that container if there is one"
        ) from None


def write(target: Path, scratch: Path, label: Label, contents: Mapping[str, Path]) -> None:
    draft = scratch / "draft"
    # It holds every secret.
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1, dereference=True) as tar:
            entry = tarfile.TarInfo(LABEL_FILE)
            entry.size = len(label.encode())
            tar.addfile(entry, io.BytesIO(label.encode()))
            for name, path in contents.items():
                tar.add(path, name, filter=_without_owner)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(target)


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o700 if entry.isdir() else 0o600
    return entry
