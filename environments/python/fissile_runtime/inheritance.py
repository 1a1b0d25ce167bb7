"""What an import leaves behind that forks must not share: threads, connections, file positions."""

import asyncio
import ctypes
import fcntl
import gc
import os
import selectors
import socket
import stat
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from .loader import LoadError

_ADVICE = "in the handler or in an app's start-up function, or turn off --preload"
# For a thread that the import has told to end.
_THREAD_WAIT = 1.0
_OMP_PAUSE_HARD = 2
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_SYNC


class Inheritance:
    """Made in the parent, right after the import. Raises LoadError if forks could not work."""

    def __init__(self) -> None:
        _check_threads()
        _check_generators()
        _end_openmp_threads()
        # Or the first instance to exit would delete a TemporaryDirectory that the others read.
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            finalizer.atexit = False
        gc.collect()
        loop = asyncio.SelectorEventLoop
        self._loops: list[Any] = [it for it in gc.get_objects() if type(it) is loop]
        self._files: list[int] = []
        for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
            with suppress(OSError):
                mode = os.fstat(descriptor).st_mode
                if stat.S_ISREG(mode):
                    _check_file(descriptor)
                    self._files.append(descriptor)
                elif stat.S_ISSOCK(mode):
                    _hang_up(descriptor)
        # A collection in a fork would write to every object's header, and so copy every page.
        gc.freeze()

    def take(self) -> None:
        """In each fork."""
        for descriptor in self._files:
            # Such as one that its owner may no longer open. It stays shared.
            with suppress(OSError):
                _reopen(descriptor)
        for loop in self._loops:
            if not loop.is_closed():
                loop._ssock.close()
                loop._csock.close()
                loop._selector = selectors.DefaultSelector()
                loop._make_self_pipe()
                asyncio.set_event_loop(loop)
        # Python does this for `random`.
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()


def _check_threads() -> None:
    for thread in threading.enumerate():
        if thread is threading.current_thread():
            continue
        if thread.daemon:
            # tqdm's only redraws progress bars, and most libraries for models start it.
            if not type(thread).__module__.startswith("tqdm."):
                _warn(f"instances lack the thread {thread.name!r}; if they need it, start it")
            continue
        thread.join(_THREAD_WAIT)
        if thread.is_alive():
            raise LoadError(
                f"the import left the thread {thread.name!r} running, and a forked instance "
                f"would lack it; start it {_ADVICE}"
            )


def _check_generators() -> None:
    """Whether one was seeded on purpose cannot be told, so none is seeded anew."""
    kinds = {("random", "Random"), ("numpy.random._generator", "Generator")}
    kinds.add(("numpy.random.mtrand", "RandomState"))
    for module in list(sys.modules.values()):
        names = vars(module) if type(module) is ModuleType else {}
        file = str(names.get("__file__") or sys.base_prefix)
        if file.startswith(sys.base_prefix) or "site-packages" in file:
            continue
        for name, value in names.items():
            if (type(value).__module__, type(value).__name__) in kinds:
                _warn(f"{name!r} in {file} gives every instance the same numbers; make it")


def _check_file(descriptor: int) -> None:
    entry = Path(f"/proc/self/fd/{descriptor}")
    if "\nlock:" in Path(f"/proc/self/fdinfo/{descriptor}").read_text():
        raise LoadError(
            f"the import holds a lock on {entry.readlink()}, as an open database does. A forked "
            f"instance would lack it, and could lose writes; open it {_ADVICE}"
        )
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    if descriptor > 2 and flags & (os.O_ACCMODE | os.O_APPEND) == os.O_WRONLY:
        _warn(f"instances overwrite each other's output in {entry.readlink()}; append, or open it")


def _end_openmp_threads() -> None:
    """A fork would wait for ever for GNU OpenMP's threads, which PyTorch and scikit-learn use."""
    paths = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_bytes().splitlines()}
    for path in paths:
        if b"/libgomp" in path:
            with suppress(OSError, AttributeError):
                ctypes.CDLL(os.fsdecode(path)).omp_pause_resource_all(_OMP_PAUSE_HARD)


def _hang_up(descriptor: int) -> None:
    """On one connection, instances would get each other's answers. A pool connects again."""
    connection = socket.socket(fileno=descriptor)
    try:
        # The runtime's own sockets, and pairs of sockets, have no named peer.
        peer = connection.type == socket.SOCK_STREAM and connection.getpeername()
    finally:
        connection.detach()
    if peer:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            os.dup2(ours.fileno(), descriptor, inheritable=False)
        where = f"{peer[0]}:{peer[1]}" if isinstance(peer, tuple) else repr(peer)
        _warn(f"the import's connection to {where} was closed; unless it reconnects, open it")


def _reopen(descriptor: int) -> None:
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & _KEPT_FLAGS
    own = os.open(f"/proc/self/fd/{descriptor}", flags)
    try:
        os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(own, descriptor, os.get_inheritable(descriptor))
    finally:
        os.close(own)


def _warn(text: str) -> None:
    print(f"preload: {text} {_ADVICE}", file=sys.stderr)
