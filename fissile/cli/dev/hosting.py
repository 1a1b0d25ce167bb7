"""Runs Fissile in this process, as `fissile up` does, with other work beside it."""

import os
import signal
import threading
from collections.abc import Callable, Sequence

import click

from fissile.cli.commands.server import up
from fissile.home import home, read_server
from fissile.model.errors import FissileError

_POLL_INTERVAL = 0.02
_WIND_DOWN = 2


def host(flags: Sequence[str], work: Callable[[], None], stopping: threading.Event) -> None:
    """Starts `work` in a thread once Fissile is ready, and stops Fissile when that ends.

    This process is the one that the supervisor watches, so even SIGKILL leaves nothing behind.
    """
    # The platform's warnings land among lines for people, also in a pipe.
    os.environ.setdefault("FISSILE_LOG_FORMAT", "text")
    failures: list[Exception] = []
    ended = threading.Event()

    def work_once_ready() -> None:
        while not _is_ready():
            if stopping.wait(_POLL_INTERVAL):
                return
        try:
            work()
        except Exception as error:
            if not ended.is_set():
                failures.append(error)
        if not ended.is_set():
            os.kill(os.getpid(), signal.SIGTERM)

    thread = threading.Thread(target=work_once_ready, name="dev.work", daemon=True)
    thread.start()
    try:
        up.invoke(up.make_context("up", list(flags)))
    except click.exceptions.Exit as end:
        if end.exit_code:
            raise FissileError("Fissile has stopped; the cause is above") from None
    finally:
        ended.set()
        stopping.set()
        thread.join(_WIND_DOWN)
    if failures:
        raise failures[0]


def _is_ready() -> bool:
    server = read_server(home())
    return server is not None and server.ready and server.pids.get("up") == os.getpid()
