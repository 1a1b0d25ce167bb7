"""The life of the process: preloading, listening, stopping."""

import atexit
import contextvars
import importlib
import json
import os
import selectors
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from . import output
from .application import Application
from .connection import READ_SIZE, Connection
from .coroutines import offer_loop
from .serial import SerialServer
from .threaded import ThreadedServer
from .turns import take_turn

# Closing a socket with unread input resets it, which can cost the peer the last response.
_LINGER_SECONDS = 0.25
_REHEARSALS = 12
# An environment for apps says so, and other functions' instances are spared pydantic.
_FOR_APPS = os.environ.get("RUNTIME_PRELOAD") == "app"
_SAMPLE = str(Path(__file__).with_name("sample_app.py" if _FOR_APPS else "sample.py"))

_prepared: Application | None = None


def preload() -> None:
    """Do ahead, in a parent that forks, all the work that is the same for every function."""
    global _prepared
    output.configure()
    importlib.import_module("fissile_sdk")
    # Enough rounds to fill caches, finish lazy imports and specialize the bytecode.
    for _ in range(_REHEARSALS):
        contextvars.copy_context().run(_rehearse)
    _prepared = Application()


def _rehearse() -> None:
    entry = "app#main" if _FOR_APPS else ""
    order = json.dumps({"filepath": _SAMPLE, "functionName": entry, "fissile": {"exclusive": True}})
    requests = [("/v2/specialize", order), ("/text?a=1", "hi"), ("/json", "{}"), ("/other", "")]
    application = Application()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        connection = Connection(ours, lambda: False)
        for target, body in requests:
            theirs.sendall(
                f"POST {target} HTTP/1.1\r\nHost: localhost\r\nX-Fissile-Start-By: 0\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
                f"{body}".encode()
            )
            connection.receive()
            take_turn(application, connection)
    del sys.modules["mod"]


def main() -> NoReturn:
    if key := share_key():
        # A pod waits warm for its function.
        preload()
        assert _prepared is not None
        _prepared.key = key
    serve(listen())


def share_key() -> str:
    """In a pod, a function is taken only from whoever shares the volume and can read this key."""
    key = ""
    if key_file := os.environ.get("RUNTIME_KEY_FILE"):
        key = os.urandom(16).hex()
        Path(key_file).write_text(key)
    return key


def listen() -> socket.socket:
    """Listen on RUNTIME_FD or RUNTIME_SOCKET if one is set, else on RUNTIME_PORT."""
    if descriptor := os.environ.pop("RUNTIME_FD", ""):
        os.set_inheritable(int(descriptor), False)
        return socket.socket(fileno=int(descriptor))
    if path := os.environ.get("RUNTIME_SOCKET"):
        Path(path).unlink(missing_ok=True)
        return socket.create_server(path, family=socket.AF_UNIX, backlog=1024)
    host = os.environ.get("RUNTIME_HOST", "127.0.0.1")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    port = int(os.environ.get("RUNTIME_PORT", "8888"))
    return socket.create_server((host, port), family=family, backlog=1024)


def serve(listener: socket.socket, spare: bool = False) -> NoReturn:
    """Serve until SIGTERM, finish the calls that are running, and end the process.

    A `spare` instance has time to prepare, since no call waits for it yet.
    """
    if _prepared is None:
        output.configure()
    application = _prepared or Application()
    application.listener = listener.fileno()
    alarm, ring = os.pipe()

    def stop(*_: object) -> None:
        application.spent = True
        os.write(ring, b"!")

    signal.signal(signal.SIGTERM, stop)
    _keep_handler_from_children()
    offer_loop()
    listener.setblocking(False)
    if _prepared is None:
        application.restore()
    elif spare:
        # Copies the shared pages that a load and a first call write, so a cold start need not.
        contextvars.copy_context().run(_rehearse)

    connections = SerialServer(application, listener, alarm).run()
    if application.inheritance and not application.spent:
        from .forking import serve_forks

        for connection in connections:
            connection.socket.close()
        serve_forks(listener, application.inheritance)
        # This is a fork, and a signal to it must not wake the others.
        shared, (alarm, ring) = (alarm, ring), os.pipe()
        for descriptor in shared:
            os.close(descriptor)
        application.calls_at_once = 1
        connections = SerialServer(application, listener, alarm).run()
    if not application.spent:
        connections = ThreadedServer(application, listener, alarm).run(connections)
    listener.close()
    _linger(connections)
    # A full shutdown would wait for the function's threads, and copy every shared page.
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(0)


def _keep_handler_from_children() -> None:
    """Workers of `multiprocessing` are ended with SIGTERM, at times right after the fork."""
    block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM])
    unblock = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=unblock)


def _linger(connections: list[Connection]) -> None:
    deadline = time.monotonic() + _LINGER_SECONDS
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_WR)
                selector.register(connection.socket, selectors.EVENT_READ, connection.socket)
        while selector.get_map() and (left := deadline - time.monotonic()) > 0:
            for key, _ in selector.select(left):
                with suppress(OSError):
                    if key.data.recv(READ_SIZE):
                        continue
                selector.unregister(key.fileobj)
