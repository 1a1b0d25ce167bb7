"""Publishes without a task, future or timer for each message; lanes depend on that for speed."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from nats.aio.client import Client

from fissile.bus.jetstream import TIMEOUT, Json, WriteInFlight, checked
from fissile.bus.wire import Message, Wire, frame, write_headers
from fissile.model.errors import FissileError, Invalid, NoResponders, TooLarge, Unavailable
from fissile.service.backoff import Backoff

LARGEST_HEADERS = 63 << 10


class Receipt:
    def __init__(self, sequence: int, duplicate: bool) -> None:
        self.sequence = sequence
        self.duplicate = duplicate


T = TypeVar("T")
Stored = Callable[[Receipt | FissileError], None]
# When the answer is due, who gets it, and how it is read.
_Awaited = tuple[float, Callable[[Any], None], Callable[[Json], Any]]


def _receipt(answer: Json) -> Receipt:
    return Receipt(answer.get("seq", 0), answer.get("duplicate", False))


def headers_size(headers: dict[str, str]) -> int:
    return len("".join((*headers, *headers.values())).encode()) + 4 * len(headers) + 12


class Writer:
    def __init__(self, connection: Client, wire: Wire) -> None:
        self._connection = connection
        self._wire = wire
        self._inbox = f"{connection.new_inbox()}."
        self._outgoing: list[bytes] = []
        self._loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        # `run` will wake by itself, to look for late receipts.
        self._timed = False
        self._unconfirmed: dict[str, _Awaited] = {}
        self._count = 0

    def post(self, subject: str, body: bytes = b"", reply: str = "") -> None:
        """Sends at most once. Nothing is kept while the connection is down."""
        self._queue(frame(subject, reply, b"", body))

    def store(self, subject: str, headers: dict[str, str], body: bytes, done: Stored) -> None:
        """Calls `done` exactly once, with the stream's receipt or with why there is none."""
        self._send(subject, headers, body, _receipt, done)

    async def stored(self, subject: str, headers: dict[str, str], body: bytes) -> Receipt:
        """Conflict means that what is stored differs from what the headers expect."""
        deadline, backoff = time.monotonic() + TIMEOUT, Backoff(0.001, 0.05)
        while True:
            try:
                return await self._exchange(subject, headers, body, _receipt)
            except WriteInFlight:
                if time.monotonic() > deadline:
                    raise
            await backoff.sleep()

    async def request(self, subject: str, body: bytes) -> Json:
        """Unlike nats-py's own, it fails once the connection is lost, and is safe to cancel."""
        return await self._exchange(subject, {}, body, dict)

    async def _exchange(
        self, subject: str, headers: dict[str, str], body: bytes, read: Callable[[Json], T]
    ) -> T:
        outcome: asyncio.Future[T | FissileError] = asyncio.get_running_loop().create_future()

        def done(result: T | FissileError) -> None:
            if not outcome.cancelled():
                outcome.set_result(result)

        self._send(subject, headers, body, read, done)
        result = await outcome
        if isinstance(result, FissileError):
            raise result
        return result

    def _send(
        self,
        subject: str,
        headers: dict[str, str],
        body: bytes,
        read: Callable[[Json], T],
        done: Callable[[T | FissileError], None],
    ) -> None:
        block = write_headers(headers)
        size = len(block)
        # The server hangs up for good on a client that passes its limit.
        if size > LARGEST_HEADERS:
            done(TooLarge(f"the headers are larger than {LARGEST_HEADERS >> 10} KiB"))
        elif size + len(body) > self._connection.max_payload:
            done(TooLarge(f"the bus takes at most {self._connection.max_payload} bytes at once"))
        else:
            self._count += 1
            reply = f"{self._inbox}{self._count}"
            try:
                self._queue(frame(subject, reply, block, body))
            except Invalid as error:
                done(error)
                return
            self._unconfirmed[reply] = (time.monotonic() + TIMEOUT, done, read)

    def _queue(self, data: bytes) -> None:
        if not self._outgoing:
            self._loop.call_soon(self._write)
        self._outgoing.append(data)

    def _write(self) -> None:
        """All that one turn of the event loop has queued. `run` takes it if the socket is busy."""
        if self._outgoing and self._wire.try_send(self._outgoing):
            self._outgoing = []
        if self._outgoing or (self._unconfirmed and not self._timed):
            self._wake.set()

    def give_up(self, before: float = float("inf")) -> None:
        """Fails the messages whose receipts were due by then."""
        late = [reply for reply, (due, _, _) in self._unconfirmed.items() if due <= before]
        for reply in late:
            self._fail(reply, "no answer from nats-server")

    async def start(self) -> None:
        await self._wire.tap(f"{self._inbox}*", self._confirm)

    async def run(self) -> None:
        while True:
            self._timed = bool(self._unconfirmed)
            if self._timed:
                timer = self._loop.call_later(1, self._wake.set)
                await self._wake.wait()
                timer.cancel()
            else:
                await self._wake.wait()
            self._wake.clear()
            await self.flush()
            oldest = next(iter(self._unconfirmed.values()), None)
            if oldest and oldest[0] <= (now := time.monotonic()):
                self.give_up(now)

    async def flush(self) -> None:
        outgoing, self._outgoing = self._outgoing, []
        if not self._connection.is_connected:
            for reply in list(self._unconfirmed):
                self._fail(reply, "not connected to nats-server")
        elif outgoing:
            await self._wire.send(outgoing)

    def _fail(self, reply: str, cause: str) -> None:
        if waiting := self._unconfirmed.pop(reply, None):
            waiting[1](Unavailable(f"the bus is not available: {cause}"))

    def _confirm(self, message: Message) -> None:
        waiting = self._unconfirmed.pop(message.subject, None)
        if waiting is None:
            return
        _, done, read = waiting
        if message.status or message.headers:
            done(NoResponders("nothing on the bus takes this subject"))
            return
        try:
            answer = checked(orjson.loads(message.data or b"{}"))
        except FissileError as error:
            done(error)
        except orjson.JSONDecodeError:
            # Not the server: a subscriber of the same subject has answered first.
            self._unconfirmed[message.subject] = waiting
        else:
            done(read(answer))
