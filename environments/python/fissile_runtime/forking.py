"""The parent of a function with `preload`: it has imported the code, and forks the instances.

For each fork, the zygote connects and sends a temporary folder's path, with two descriptors: the
socket to listen on, and the pipe for output. The parent answers with a line that holds the fork's
process id, and later with one that holds its wait status.
"""

import os
import selectors
import signal
import socket
import sys
from contextlib import suppress

from .inheritance import Inheritance

_LONGEST_PATH = 4096


def serve_forks(listener: socket.socket, inheritance: Inheritance) -> None:
    """Returns only in a fork, where `listener` is that instance's own."""
    forks: dict[int, socket.socket] = {}
    signals, ring = os.pipe()
    os.set_blocking(ring, False)
    wakeup = signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
    on_child = signal.signal(signal.SIGCHLD, lambda *_: None)
    on_stop = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with selectors.PollSelector() as selector:
        selector.register(signals, selectors.EVENT_READ)
        selector.register(listener, selectors.EVENT_READ)
        while not (order := _attend(selector, listener, forks)):
            pass
    folder, (own_listener, output) = order
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGCHLD, on_child or signal.SIG_DFL)
    signal.signal(signal.SIGTERM, on_stop or signal.SIG_DFL)
    os.dup2(own_listener, listener.fileno(), inheritable=False)
    os.dup2(output, 1)
    os.dup2(output, 2)
    listener.setblocking(False)
    for descriptor in (own_listener, output, signals, ring):
        os.close(descriptor)
    for connection in forks.values():
        connection.close()
    # Unless the function has a TMPDIR of its own choice.
    if os.environ.get("TMPDIR") == f"{folder.rpartition('/')[0]}/tmp":
        os.environ["TMPDIR"] = folder
        if tempfile := sys.modules.get("tempfile"):
            tempfile.tempdir = None  # type: ignore[attr-defined]
    inheritance.take()


def _attend(
    selector: selectors.BaseSelector, listener: socket.socket, forks: dict[int, socket.socket]
) -> tuple[str, list[int]] | None:
    """Returns the zygote's order in the fork that it asked for."""
    for key, _ in selector.select():
        if key.fileobj is not listener:
            os.read(key.fd, 1024)
            _report_ends(forks)
            continue
        connection = listener.accept()[0]
        connection.setblocking(True)
        folder, descriptors, _, _ = socket.recv_fds(connection, _LONGEST_PATH, 2)
        if len(descriptors) != 2:
            connection.close()
            continue
        if (pid := os.fork()) == 0:
            # Both sides set the group, so that it exists whichever runs first.
            os.setpgid(0, 0)
            connection.close()
            return os.fsdecode(folder), descriptors
        forks[pid] = connection
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(OSError):
            os.setpgid(pid, pid)
        with suppress(OSError):
            connection.sendall(b"%d\n" % pid)
    return None


def _report_ends(forks: dict[int, socket.socket]) -> None:
    """A fork is reaped only after the report. If this process dies first, the zygote reaps it."""
    while forks and (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        if connection := forks.pop(ended.si_pid, None):
            status = ended.si_status << 8 if ended.si_code == os.CLD_EXITED else ended.si_status
            with connection, suppress(OSError):
                connection.sendall(b"%d\n" % status)
        os.waitpid(ended.si_pid, 0)
