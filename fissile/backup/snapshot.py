"""Copies the store of a running nats-server, as it is at one instant.

JetStream's own snapshots go stream by stream, so an event that moves meanwhile could be in none.
A copy that is made while the server is paused is what a kill would leave, and that loses nothing.
"""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from fissile.home import read_server
from fissile.model.errors import Unavailable

# A second write this soon after the first may leave a file's times as they are.
_CLOCK_STEP_NS = 2 * 10**9
_PAUSE_TIMEOUT = 10
# Its input closes when the backup ends, even by SIGKILL, so the server is never left paused.
_PAUSER = 'kill -STOP "$1" && read -r _; kill -CONT "$1"'


class _Stamp(NamedTuple):
    inode: int
    size: int
    changed_ns: int


Listing = dict[Path, _Stamp | None]


def server_of(store: Path) -> psutil.Process | None:
    """The nats-server that `fissile up` runs on this store."""
    server = read_server(store.parent)
    if server and "nats" in server.pids:
        # The pid may have been reused, or have come with a copy of a running folder.
        with suppress(psutil.Error, OSError, ValueError, IndexError):
            process = psutil.Process(server.pids["nats"])
            words = process.cmdline()
            if store.samefile(words[words.index("--store_dir") + 1]):
                return process
    return None


def copy_store(store: Path, server: psutil.Process, copy: Path) -> float:
    """Returns the seconds of the pause, which covers only what changed during a first copy."""
    first = settled_files(store)
    _update(store, copy, first, {})
    return copy_changes(store, server, copy, first)[1]


def settled_files(store: Path) -> Listing:
    """The files in which any later change will show, and all folders."""
    settled = time.time_ns() - _CLOCK_STEP_NS
    return {path: it for path, it in _list(store).items() if not it or it.changed_ns < settled}


def copy_changes(
    store: Path,
    server: psutil.Process,
    copy: Path,
    copied: Listing,
    before_resuming: Callable[[], None] = lambda: None,
) -> tuple[Listing, float]:
    """Pauses the server to copy what differs from `copied`. Gives its files, and the seconds."""
    started = time.monotonic()
    with _paused(server):
        # A write that was under way may still land after the signal.
        while (listing := _list(store)) != copied:
            if server.status() != psutil.STATUS_STOPPED:
                raise psutil.NoSuchProcess(server.pid)
            _update(store, copy, listing, copied)
            copied = listing
        before_resuming()
    return copied, time.monotonic() - started


def _list(root: Path) -> Listing:
    """Files with their stamps, and folders with None."""
    found: Listing = {}
    for folder, _, names in os.walk(root, onerror=_raise_unless_gone):
        inner = Path(folder).relative_to(root)
        found[inner] = None
        for name in names:
            with suppress(FileNotFoundError):
                stat = Path(folder, name).stat()
                found[inner / name] = _Stamp(stat.st_ino, stat.st_size, stat.st_ctime_ns)
    return found


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _update(store: Path, copy: Path, wanted: Listing, copied: Listing) -> None:
    for path in sorted(_list(copy).keys() - wanted.keys(), reverse=True):
        (copy / path).rmdir() if (copy / path).is_dir() else (copy / path).unlink()
    for path, stamp in wanted.items():
        if stamp is None:
            (copy / path).mkdir(exist_ok=True)
        elif copied.get(path) != stamp:
            with suppress(FileNotFoundError):
                shutil.copyfile(store / path, copy / path)


@contextmanager
def _paused(server: psutil.Process) -> Iterator[None]:
    command = ["/bin/sh", "-c", _PAUSER, "pause", str(server.pid)]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as pauser:
            deadline = time.monotonic() + _PAUSE_TIMEOUT
            while server.status() != psutil.STATUS_STOPPED:
                if pauser.poll() is not None or time.monotonic() > deadline:
                    raise Unavailable(
                        "cannot pause nats-server; back up as the user who runs Fissile, "
                        "or stop it first"
                    )
                time.sleep(0.001)
            yield
            if server.status() != psutil.STATUS_STOPPED:
                raise psutil.NoSuchProcess(server.pid)
    except psutil.Error:
        raise Unavailable("nats-server was restarted during the backup; try again") from None
