"""Leads a build's process group, and ends all of it when the command or the builder ends.

Standard input is a socket to the builder: an order comes in, and a report goes out. It closes
however the builder dies. Starts by file path.
"""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from fissile.service import mounts

_NICENESS = 10
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    order = json.loads(sys.stdin.buffer.readline())
    os.nice(_NICENESS)
    if sys.platform == "linux":
        # Keeps hold of children that leave the group and lose their parent, as daemons do.
        mounts.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    view = order.pop("view")
    if view and view["hidden"] and not mounts.refusal(partial(_isolate, **view)):
        _isolate(**view)
    # A script's `kill 0` is meant for its own children. Unlike ignoring, this is not inherited.
    signal.signal(signal.SIGTERM, lambda *_: None)
    threading.Thread(target=_run, kwargs=order, daemon=True).start()
    with suppress(OSError):
        os.read(0, 1)
    while _kill_descendants():
        pass
    os.killpg(0, signal.SIGKILL)


def _isolate(hidden: list[str], kept: list[str]) -> None:
    # The builder's working folder may be among the hidden.
    os.chdir("/")
    mounts.enter_namespace()
    mounts.hide(hidden, kept)
    mounts.drop_privileges()


def _run(command: list[str], folder: str, variables: dict[str, str]) -> None:
    report: dict[str, Any]
    try:
        report = {"status": _start(command, Path(folder), variables).wait()}
    except FileNotFoundError:
        report = {"problem": _why_missing(command[0], Path(folder))}
    except (OSError, ValueError) as error:
        report = {"problem": f"cannot run {command[0]}: {error}"}
    with suppress(OSError):
        os.write(0, json.dumps(report).encode() + b"\n")


def _start(command: list[str], folder: Path, variables: dict[str, str]) -> subprocess.Popen[bytes]:
    def start(*words: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(words, cwd=folder, env=variables, stdin=subprocess.DEVNULL)

    program, *arguments = command
    own = (folder / program).resolve()
    if "/" in program and own.is_relative_to(folder.resolve()) and own.is_file():
        own.chmod(0o755)
    try:
        return start(*command)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script with no `#!` line, which a shell would run too.
    return start("/bin/sh", shutil.which(program, path=variables["PATH"]) or program, *arguments)


def _why_missing(program: str, folder: Path) -> str:
    if (folder / program).is_file():
        if "/" in program:
            return f"the interpreter on the first line of {program} is not on this machine"
        return f"there is no program {program!r} on the PATH; write ./{program}"
    if "/" not in program:
        return f"there is no program {program!r} on this machine; install it"
    files = ", ".join(sorted(path.name for path in folder.iterdir())[:20])
    return f"there is no {program} (the source holds: {files})"


def _kill_descendants() -> bool:
    """Whether there were any."""
    found = False
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                process.kill()
                found = True
    return found


if __name__ == "__main__":
    main()
