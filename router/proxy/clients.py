"""All open connections, and the one sweep that holds them to their deadlines."""

import asyncio
from dataclasses import dataclass
from email.utils import formatdate
from typing import Protocol

from fissile.router.proxy.spool import SpoolSpace


@dataclass(frozen=True, slots=True)
class Deadlines:
    """In seconds."""

    # Between requests.
    idle: float = 120.0
    # For a whole request line and headers.
    head: float = 30.0
    # Without one byte more of a body sent, or of an answer read.
    stall: float = 60.0
    # For a client that has its answer to stop sending.
    linger: float = 30.0
    # Between two looks at every connection.
    sweep: float = 0.5


class Client(Protocol):
    def tick(self, elapsed: float) -> None: ...

    def abort(self) -> None: ...


class Clients:
    def __init__(self, deadlines: Deadlines) -> None:
        self.deadlines = deadlines
        self.open: set[Client] = set()
        # Once leaving, each answer closes its connection. Once draining, idle ones close too.
        self.leaving = False
        self.draining = False
        self.date_line = _date_line()
        self.spool_space = SpoolSpace()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self.deadlines.sweep)
            self.date_line = _date_line()
            # Not the clock's time: while this process stood still, no client was late.
            self._tick(self.deadlines.sweep)

    async def drain(self, grace: float) -> None:
        """Closes each connection once it has its answer, and the rest after `grace` seconds."""
        self.leaving = self.draining = True
        loop = asyncio.get_running_loop()
        deadline = loop.time() + grace
        while True:
            self._tick(0.0)
            await asyncio.sleep(0.01)
            if not self.open or loop.time() > deadline:
                break
        for client in list(self.open):
            client.abort()

    def _tick(self, elapsed: float) -> None:
        for client in list(self.open):
            client.tick(elapsed)


def _date_line() -> bytes:
    return f"Date: {formatdate(usegmt=True)}\r\n".encode()
