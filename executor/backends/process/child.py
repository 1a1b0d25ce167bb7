"""The making and the clearing away of one instance, as its zygote does them."""

import os
import shutil
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from . import mounts
from .layout import VOLUMES, Layout

Serve = Callable[[socket.socket, bool], NoReturn]

_SIGNALS = (signal.SIGTERM, signal.SIGCHLD)
_LISTENER = 3


@dataclass
class Birth:
    """What an instance starts with. `pid` is set once it runs, and `error` if it cannot."""

    workload: str
    folder: Path
    spare: bool
    listener: int = -1
    sink: int = -1
    # The other end of `sink`, which carries the instance's output.
    output: int = -1
    pid: int = 0
    error: OSError | None = None


def fork_all(layout: Layout, births: list[Birth], serve: Serve, mounted: bool) -> None:
    """Start instances. Their sockets listen before this returns, so callers can connect at once.

    After each fork, this process pays to copy every page that it writes. So all other work is
    done before the first fork or after the last.
    """
    for shared in layout.shared:
        # It must exist to be mounted, and a user may delete a cache.
        with suppress(OSError):
            os.makedirs(shared, exist_ok=True)  # noqa: PTH103
    for birth in births:
        _prepare(layout, birth)
    # Until a child has dropped the zygote's handlers, a signal must wait.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    for birth in births:
        if birth.error is None:
            try:
                birth.pid = os.fork()
            except OSError as error:
                birth.error = error
                continue
            if birth.pid == 0:
                _become_instance(layout, birth, serve, mounted)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    for birth in births:
        _complete(layout, birth)


def _prepare(layout: Layout, birth: Birth) -> None:
    try:
        birth.folder.mkdir(0o700)
        for name in (*VOLUMES, "app", "tmp"):
            (birth.folder / name).mkdir()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(layout.socket(birth.workload)))
            listener.listen(1024)
            birth.listener = listener.detach()
        birth.output, birth.sink = os.pipe()
        os.set_blocking(birth.output, False)
    except OSError as error:
        birth.error = error


def _complete(layout: Layout, birth: Birth) -> None:
    for descriptor in (birth.listener, birth.sink, birth.output if birth.error else -1):
        if descriptor >= 0:
            os.close(descriptor)
    if birth.error:
        clear_away(birth.folder)
        return
    # Both sides set the group, so that it exists whichever runs first.
    with suppress(OSError):
        os.setpgid(birth.pid, birth.pid)
    with suppress(OSError):
        layout.pid_file(birth.workload).write_bytes(b"%d" % birth.pid)


def _become_instance(layout: Layout, birth: Birth, serve: Serve, mounted: bool) -> NoReturn:
    folder = birth.folder
    try:
        # A group, never a session: the supervisor finds what to clean up by session.
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        os.dup2(birth.sink, 1)
        os.dup2(birth.sink, 2)
        os.dup2(birth.listener, _LISTENER, inheritable=False)
        os.closerange(_LISTENER + 1, max(map(int, os.listdir("/dev/fd"))) + 1)  # noqa: PTH208
        if mounted:
            mounts.isolate(layout, folder)
        volumes = "" if mounted else str(folder)
        os.environ["FISSILE_SECRETS_DIR"] = f"{volumes}/secrets"
        os.environ["FISSILE_CONFIGS_DIR"] = f"{volumes}/configs"
        os.environ["FISSION_STATE_TOKEN_PATH"] = f"{volumes}/secrets/.state/token"
        os.environ.setdefault("TMPDIR", f"{folder}/tmp")
        if tempfile := sys.modules.get("tempfile"):
            tempfile.tempdir = None  # type: ignore[attr-defined]
        os.chdir(f"{folder}/app")
        serve(socket.socket(socket.AF_UNIX, fileno=_LISTENER), birth.spare)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def signal_group(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


def clear_away(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # The function has left a folder read-only.
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def describe_exit(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"exited with status {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"
