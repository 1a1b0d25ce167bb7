"""`breakpoint()`, and debugpy for `fissile dev --debug`."""

import importlib
import importlib.util
import json
import os
import socket
import sys
import threading
import zlib
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

_LOOPBACK = "127.0.0.1"
# Whoever has the port now may not be the `fissile dev` that once had it.
_GREETING_SECONDS = 5

# `fissile dev` knows that this instance has ended when its connection does.
_kept: list[socket.socket] = []


def prepare(code: list[str]) -> None:
    """Before the function is imported. `code` is its file, or the folders that it is found in."""
    if session := os.environ.pop("FISSILE_DEBUG", ""):
        try:
            _join(json.loads(session), code)
        except OSError as error:
            print(f"no debugger can attach, as `fissile dev` has gone: {error}", file=sys.stderr)
    if is_on():
        sys.breakpointhook = _stop
    elif "PYTHONBREAKPOINT" not in os.environ:
        sys.breakpointhook = _go_on


def is_on() -> bool:
    return bool(_kept)


def _join(session: dict[str, str], code: list[str]) -> None:
    dev = socket.create_connection((_LOOPBACK, int(session["port"])), _GREETING_SECONDS)
    dev.sendall(f"{session['key']}\n".encode())
    if dev.recv(3) != b"ok\n":
        raise ConnectionError("another program has its port")
    dev.settimeout(None)
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    # The function may have libraries or a Python of its own, so this one comes by its path.
    spec = PathFinder.find_spec("debugpy", [session["library"]])
    if spec is None or spec.loader is None:
        raise ImportError(f"this instance cannot read debugpy in {session['library']}")
    debugpy = sys.modules["debugpy"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(debugpy)
    _, port = debugpy.listen((_LOOPBACK, 0), in_process_debug_adapter=True)
    dev.sendall(json.dumps({"port": port, "files": _listing(code)}).encode() + b"\n")
    # It answers once the breakpoints of an attached debugger are set here.
    dev.recv(1)
    _kept.append(dev)
    watcher = threading.Thread(target=_outlive, args=(dev, port), name="debugging", daemon=True)
    # So that debugpy neither shows it nor stops it.
    vars(watcher).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
    watcher.start()


def _outlive(dev: socket.socket, port: int) -> None:
    """If `fissile dev` is killed, nobody else lets a stopped call go on."""
    with suppress(OSError):
        dev.recv(1)
    sys.breakpointhook = _go_on
    with suppress(RuntimeError):
        sys.modules["debugpy"].wait_for_client.cancel()
    leave = b'{"type": "request", "seq": 1, "command": "disconnect", "arguments": {}}'
    with suppress(OSError), socket.create_connection((_LOOPBACK, port)) as debugger:
        debugger.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(leave), leave))
        debugger.recv(1)


def digest_of(file: Path) -> str:
    return str(zlib.crc32(b"\n".join(file.read_bytes().splitlines())))


def _listing(code: list[str]) -> list[tuple[str, str, str]]:
    files = []
    for root in map(Path, code):
        if root.is_file():
            files.append((str(root), "", digest_of(root)))
        for file in root.rglob("*.py") if root.is_dir() else ():
            with suppress(OSError):
                files.append((str(file), str(file.relative_to(root)), digest_of(file)))
    return files


def _stop(*_: object, **__: object) -> None:
    debugpy, pydevd = sys.modules["debugpy"], sys.modules["pydevd"]
    if not debugpy.is_client_connected():
        print("breakpoint() waits for a debugger to attach", file=sys.stderr)
        debugpy.wait_for_client()
        if not debugpy.is_client_connected():
            return
    # As `debugpy.breakpoint()` does, which would stop here and not in the caller.
    pydevd.settrace(
        suspend=True,
        trace_only_current_thread=True,
        patch_multiprocessing=False,
        notify_stdin=False,
        stop_at_frame=sys._getframe(1),
    )


def _go_on(*_: object, **__: object) -> None:
    print("breakpoint() is skipped; `fissile dev --debug FUNCTION` stops at it", file=sys.stderr)
