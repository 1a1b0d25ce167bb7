"""The zygote's side of asking a function's parent for a fork. The runtime has the other side."""

import os
import socket
from contextlib import ExitStack

from .layout import Layout


class Fork:
    """A process that is to take the place of a workload's. Raises OSError if the parent is gone."""

    def __init__(self, layout: Layout, workload: str, parent: str) -> None:
        self.workload = workload
        self.parent = parent
        self.pid = 0
        self._layout = layout
        self._received = b""
        # The workload keeps its own socket until the fork exists.
        self._listens_at = layout.folder(workload) / "f"
        self._listens_at.unlink(missing_ok=True)
        temporary = layout.fork_folder(parent, workload)
        temporary.mkdir(exist_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, ExitStack() as sent, ExitStack() as kept:
            listener.bind(str(self._listens_at))
            listener.listen(1024)
            self.output, sink = os.pipe()
            sent.callback(os.close, sink)
            kept.callback(os.close, self.output)
            os.set_blocking(self.output, False)
            self.connection = kept.enter_context(socket.socket(socket.AF_UNIX))
            self.connection.setblocking(False)
            self.connection.connect(str(layout.socket(parent)))
            socket.send_fds(self.connection, [bytes(temporary)], [listener.fileno(), sink])
            kept.pop_all()

    def read(self) -> list[int] | None:
        """What the parent has said: the process id, then the wait status. None at the end."""
        try:
            data = self.connection.recv(64)
            *lines, self._received = (self._received + data).split(b"\n")
            return [int(line) for line in lines] if data else None
        except (OSError, ValueError):
            return None

    def take_over(self, pid: int) -> None:
        self._layout.pid_file(self.workload).write_bytes(b"%d" % pid)
        self._listens_at.replace(self._layout.socket(self.workload))
        self.pid = pid
