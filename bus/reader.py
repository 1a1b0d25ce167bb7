"""Reads a stream in order, without acknowledging anything.

nats-py's watchers stay silent for up to 20 s after a server restart, and take a user's `Status`
header for the server's. This reader starts again as soon as the connection is back.
"""

import asyncio
import base64
import itertools
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import datetime

import orjson

from fissile.bus.jetstream import SECOND, TIMEOUT, JetStream, Json, bus_errors
from fissile.bus.wire import Message, Wire, delivery_facts, read_headers
from fissile.model.errors import Unavailable

_BATCH = 256
_BATCH_BYTES = 8 << 20
_LONG_POLL = 5
_FIRST_TRIES = 50
# On an earlier server, a purge or rollup of one subject can move a wildcard's consumer past others.
_PURGES_SAFELY = (2, 10, 11)


@dataclass(slots=True)
class Stored:
    subject: str
    sequence: int
    time: float
    headers: dict[str, str]
    data: bytes


def stored_from(message: Json) -> Stored:
    """From the form in which the management API gives a message."""
    return Stored(
        message["subject"],
        message["seq"],
        datetime.fromisoformat(message["time"]).timestamp(),
        read_headers(base64.b64decode(message.get("hdrs", "")))[1],
        base64.b64decode(message.get("data", "")),
    )


class Reader:
    def __init__(self, jetstream: JetStream, wire: Wire | None = None) -> None:
        self._jetstream = jetstream
        self._wire = wire or Wire(jetstream.connection, own_parser=False)
        self._interrupts: set[Callable[[], None]] = set()

    def interrupt(self) -> None:
        """The connection was lost, and messages may have been too."""
        for interrupt in self._interrupts:
            interrupt()

    async def scan(
        self, stream: str, subject: str, start: int = 1, *, headers_only: bool = False
    ) -> AsyncGenerator[Stored]:
        """What the stream holds now."""
        reading = self.read(stream, subject, start, headers_only=headers_only)
        async with aclosing(reading):
            async for stored in reading:
                if stored is None:
                    return
                yield stored

    async def follow(self, stream: str, subject: str, start: int) -> AsyncGenerator[Stored | None]:
        """Like `read`, but goes on through outages."""
        while True:
            with suppress(Unavailable):
                async with aclosing(self.read(stream, subject, start)) as reading:
                    async for stored in reading:
                        start = stored.sequence + 1 if stored else start
                        yield stored
            yield None
            await asyncio.sleep(0.2)

    async def first_since(self, stream: str, subject: str, moment: str) -> int | None:
        """The sequence of the first message stored at or after an RFC 3339 time."""
        config: Json = {"deliver_policy": "by_start_time", "opt_start_time": moment}
        reading = self._consume(stream, subject, config | {"headers_only": True})
        async with aclosing(reading):
            first = await anext(reading)
        return first.sequence if first else None

    def read(
        self, stream: str, subject: str, start: int = 1, *, headers_only: bool = False
    ) -> AsyncGenerator[Stored | None]:
        """Messages as they come; None at the end of the stream, and every few quiet seconds.

        Raises Unavailable when it may have missed one.
        """
        config: Json = {"deliver_policy": "by_start_sequence", "opt_start_seq": max(start, 1)}
        reading = self._consume(stream, subject, config | {"headers_only": headers_only})
        if self._may_skip(stream, subject):
            return self._fill_gaps(reading, stream, subject, max(start, 1), headers_only)
        return reading

    def _may_skip(self, stream: str, subject: str) -> bool:
        if not self._jetstream.is_older_than(*_PURGES_SAFELY):
            return False
        # Nothing purges a key of a bucket.
        return not stream.startswith("KV_") and bool({"*", ">"} & set(subject.split(".")))

    async def _fill_gaps(
        self,
        reading: AsyncGenerator[Stored | None],
        stream: str,
        subject: str,
        unread: int,
        headers_only: bool,
    ) -> AsyncGenerator[Stored | None]:
        """Looks up what the consumer passed over, before each message and at the end."""
        jetstream = self._jetstream
        async with aclosing(reading):
            async for stored in reading:
                end = stored.sequence if stored else await jetstream.last_sequence(stream) + 1
                while unread < end:
                    found = await jetstream.message(
                        stream, {"seq": unread, "next_by_subj": subject}
                    )
                    if found is None or found["seq"] >= end:
                        unread = end
                    else:
                        unread = found["seq"] + 1
                        yield stored_from(found | {"data": ""} if headers_only else found)
                if stored is None:
                    yield None
                elif stored.sequence >= unread:
                    unread = stored.sequence + 1
                    yield stored

    async def _consume(
        self, stream: str, subject: str, config: Json
    ) -> AsyncGenerator[Stored | None]:
        connection = self._jetstream.connection
        consumer = f"read-{secrets.token_hex(8)}"
        config |= {
            "name": consumer,
            "filter_subject": subject,
            "ack_policy": "none",
            "inactive_threshold": 60 * SECOND,
            "mem_storage": True,
            "num_replicas": 1,
        }
        arrivals: asyncio.Queue[Message | None] = asyncio.Queue()

        def interrupt() -> None:
            arrivals.put_nowait(None)

        inbox = connection.new_inbox()
        with bus_errors():
            subscription = await self._wire.tap(f"{inbox}.*", arrivals.put_nowait)
        self._interrupts.add(interrupt)
        # On a cluster the consumer may read from a replica, whose end is not yet the stream's.
        unread = config.get("opt_start_seq", 0)
        last, at_end = 0, False
        try:
            if unread and self._jetstream.replicas > 1:
                last = await self._jetstream.last_sequence(stream)
            await self._jetstream.call(
                f"CONSUMER.CREATE.{stream}.{consumer}", {"stream_name": stream, "config": config}
            )
            pulls = self._pull(
                f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}", inbox, arrivals, lambda: at_end
            )
            async with aclosing(pulls):
                async for stored in pulls:
                    if stored:
                        unread = stored.sequence + 1
                    elif not at_end and await self._holds(stream, subject, unread, last):
                        continue
                    else:
                        at_end = True
                    yield stored
        finally:
            self._interrupts.discard(interrupt)
            with suppress(Unavailable), bus_errors():
                await self._wire.untap(subscription)
                await connection.publish(
                    f"$JS.API.CONSUMER.DELETE.{stream}.{consumer}", reply=inbox
                )

    async def _holds(self, stream: str, subject: str, first: int, last: int) -> bool:
        """Whether the stream's leader has a message on the subject between these sequences."""
        if not 0 < first <= last:
            return False
        found = await self._jetstream.message(stream, {"seq": first, "next_by_subj": subject})
        return found is not None and found["seq"] <= last

    async def _pull(
        self,
        subject: str,
        inbox: str,
        arrivals: asyncio.Queue[Message | None],
        waits: Callable[[], bool],
    ) -> AsyncGenerator[Stored | None]:
        received, repeated = 0, False
        for pull in itertools.count():
            waiting: Json = {"expires": _LONG_POLL * SECOND} if waits() else {"no_wait": True}
            request = orjson.dumps({"batch": _BATCH, "max_bytes": _BATCH_BYTES} | waiting)
            reply = f"{inbox}.{pull}"
            with bus_errors():
                await self._jetstream.connection.publish(subject, request, reply=reply)
            full = received + _BATCH
            while received < full:
                try:
                    message = await _next(arrivals)
                except Unavailable as error:
                    # An old server never answers a pull whose messages are purged as it arrives.
                    if waits() or repeated or not isinstance(error.__cause__, TimeoutError):
                        raise
                    repeated = True
                    break
                headers, status = message.headers, message.status
                if message.reply:
                    _, sequence, number, time = delivery_facts(message.reply)
                    received += 1
                    if number != received:
                        raise Unavailable("the bus lost its place in a stream")
                    yield Stored(message.subject, sequence, time / SECOND, headers, message.data)
                elif message.subject != reply:
                    # The server's last word on a pull that was served in full.
                    continue
                elif status.startswith(("404", "408")):
                    yield None
                    break
                elif "MaxBytes" in status:
                    break
                elif status.startswith("503") and pull < _FIRST_TRIES and not received:
                    # In a cluster, news of the consumer can reach our server after its creation.
                    await asyncio.sleep(0.02)
                    break
                else:
                    raise Unavailable(f"the bus ended a read: {status}")


async def _next(arrivals: asyncio.Queue[Message | None]) -> Message:
    if arrivals.empty():
        with bus_errors():
            async with asyncio.timeout(_LONG_POLL + TIMEOUT / 2):
                message = await arrivals.get()
    else:
        message = arrivals.get_nowait()
    if message is None:
        raise Unavailable("the bus is not available: the connection was lost")
    return message
