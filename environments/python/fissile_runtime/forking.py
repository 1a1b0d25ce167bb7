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
# Seconds after an order until the next fork is made ahead, out of the way of the call that waits.
_SPARE_DELAY = 0.02


def serve_forks(listener: socket.socket, inheritance: Inheritance) -> None:
    """Returns only in a fork, where `listener` is that instance's own."""
    signals, ring = os.pipe()
    os.set_blocking(ring, False)
    wakeup = signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
    on_child = signal.signal(signal.SIGCHLD, lambda *_: None)
    on_stop = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    to_parent = _Parent(listener, signals).run()
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGCHLD, on_child or signal.SIG_DFL)
    os.close(signals)
    os.close(ring)
    inheritance.take()
    with to_parent:
        folder, descriptors, _, _ = socket.recv_fds(to_parent, _LONGEST_PATH, 2)
    if not folder:
        os._exit(0)
    signal.signal(signal.SIGTERM, on_stop or signal.SIG_DFL)
    own_listener, output = descriptors
    os.dup2(own_listener, listener.fileno(), inheritable=False)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(own_listener)
    os.close(output)
    listener.setblocking(False)
    # Unless the function has a TMPDIR of its own choice.
    if os.environb.get(b"TMPDIR") == folder.rpartition(b"/")[0] + b"/tmp":
        os.environb[b"TMPDIR"] = folder
        if tempfile := sys.modules.get("tempfile"):
            tempfile.tempdir = None  # type: ignore[attr-defined]


class _Parent:
    def __init__(self, listener: socket.socket, signals: int) -> None:
        self._listener = listener
        self._signals = signals
        # The zygote's connection about each fork.
        self._forks: dict[int, socket.socket] = {}
        # A fork that waits for its order, and the socket on which it does.
        self._spare: tuple[int, socket.socket] | None = None

    def run(self) -> socket.socket:
        """Returns in each fork, with the socket on which its order will come."""
        with selectors.PollSelector() as selector:
            selector.register(self._signals, selectors.EVENT_READ)
            selector.register(self._listener, selectors.EVENT_READ)
            while True:
                ready = [
                    key.fd for key, _ in selector.select(None if self._spare else _SPARE_DELAY)
                ]
                if self._signals in ready:
                    os.read(self._signals, 1024)
                    self._report_ends()
                elif self._spare:
                    self._pass_order(*self._spare)
                elif to_parent := self._fork():
                    return to_parent

    def _fork(self) -> socket.socket | None:
        ours, theirs = socket.socketpair()
        # The function may have set a default timeout.
        theirs.setblocking(True)
        if pid := os.fork():
            theirs.close()
            self._spare = pid, ours
            return None
        for connection in (ours, *self._forks.values()):
            connection.close()
        return theirs

    def _pass_order(self, pid: int, to_spare: socket.socket) -> None:
        connection = self._listener.accept()[0]
        connection.setblocking(True)
        folder, descriptors, _, _ = socket.recv_fds(connection, _LONGEST_PATH, 2)
        if len(descriptors) == 2:
            self._spare, self._forks[pid] = None, connection
            with to_spare, suppress(OSError):
                # Until now it was in this process's group, and would have been killed with that.
                os.setpgid(pid, pid)
                socket.send_fds(to_spare, [folder], descriptors)
                connection.sendall(b"%d\n" % pid)
        else:
            connection.close()
        for descriptor in descriptors:
            os.close(descriptor)

    def _report_ends(self) -> None:
        """A fork is reaped only after the report. If this process dies first, the zygote does."""
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                pid, exited = ended.si_pid, ended.si_code == os.CLD_EXITED
                if connection := self._forks.pop(pid, None):
                    with connection, suppress(OSError):
                        connection.sendall(b"%d\n" % (ended.si_status << (8 if exited else 0)))
                elif self._spare and self._spare[0] == pid:
                    self._spare[1].close()
                    self._spare = None
                os.waitpid(pid, 0)
