"""Receives events from queues, runs their handlers, and acknowledges them once those return."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import nats.errors
from faststream import AckPolicy
from faststream.nats import NatsBroker
from faststream.nats.message import NatsMessage

from fissile.bus import layout
from fissile.bus.events.base import PREFIX, Event
from fissile.bus.jetstream import SECOND, JetStream, Json, bus_errors
from fissile.bus.publisher import KIND, REPLY, STORED, queue_subject
from fissile.bus.wire import delivery_facts
from fissile.bus.writer import Writer
from fissile.model.errors import FissileError, Full, NotFound, Unavailable
from fissile.service.backoff import Backoff
from fissile.service.tasks import persist, stop_all

log = logging.getLogger(__name__)

# The events of a consumer that has been silent for this long are delivered again.
ACK_WAIT = 5
_HEARTBEAT = 1.5

# Takes the event, and the subject on which its sender waits for an answer, if it does.
Handle = Callable[[Any, str], Awaitable[None]]


@dataclass
class _Handler:
    kind: type[Event]
    handle: Handle
    # Events of one kind take turns, unless each replaces the last one of its key.
    turn: AbstractAsyncContextManager[None]
    latest: dict[tuple[str, ...], asyncio.Task[None]] | None


@dataclass
class _Queue:
    config: Json
    # The acknowledgement subject and the task of each event in hand, by its sequence.
    in_flight: dict[int, tuple[str, asyncio.Task[None]]] = field(default_factory=dict)


class EventConsumer:
    def __init__(self, broker: NatsBroker, jetstream: JetStream, writer: Writer) -> None:
        self._broker = broker
        self._jetstream = jetstream
        self._writer = writer
        self._handlers: dict[str, _Handler] = {}
        self._queues: dict[str, _Queue] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy = asyncio.Event()

    async def register(self, kind: type[Event], handle: Handle, concurrent: bool) -> None:
        """The feed brings periodic reports, and the events of senders that store none."""
        kind.model_rebuild()
        known = kind.subject in self._handlers
        turn = nullcontext() if concurrent else asyncio.Lock()
        self._handlers[kind.subject] = _Handler(kind, handle, turn, {} if concurrent else None)

        async def receive(message: NatsMessage) -> None:
            if STORED not in message.headers:
                self._start(kind.subject, message.body, message.reply_to)

        if not known:
            await self._subscribe(f"{PREFIX}.{kind.subject}.*", "", receive)

    @asynccontextmanager
    async def consume(
        self, recipient: str, config: Json, *, take_over: bool = False
    ) -> AsyncIterator[None]:
        """With `take_over`, what an earlier consumer had in hand is delivered again at once."""
        name, delivery = recipient.replace(".", "_"), f"fissile.deliveries.{recipient}"
        queue = _Queue(
            config
            | {
                "durable_name": name,
                "filter_subject": queue_subject(recipient, "*"),
                "deliver_subject": delivery,
                "deliver_group": name,
                "ack_policy": "explicit",
                "ack_wait": ACK_WAIT * SECOND,
            }
        )

        async def receive(message: NatsMessage) -> None:
            self._receive(queue, message)

        if take_over:
            with suppress(NotFound):
                await persist(
                    lambda: self._jetstream.call(f"CONSUMER.DELETE.{layout.EVENTS}.{name}")
                )
        unsubscribe = await self._subscribe(delivery, name, receive)
        self._queues[recipient] = queue
        try:
            await self._declare(queue)
            yield
        finally:
            del self._queues[recipient]
            with suppress(nats.errors.Error):
                await unsubscribe()
            unfinished = list(queue.in_flight.values())
            queue.in_flight.clear()
            await stop_all([task for _, task in unfinished])
            for ack, _ in unfinished:
                self._writer.post(ack, b"-NAK")

    def reconnected(self) -> None:
        """The server removes the consumer of a member that was away for long."""
        for queue in self._queues.values():
            self._spawn(self._redeclare(queue), "bus.redeclare")

    async def run(self) -> None:
        try:
            while True:
                await self._busy.wait()
                await asyncio.sleep(_HEARTBEAT)
                self._busy.clear()
                for queue in self._queues.values():
                    for ack, _ in queue.in_flight.values():
                        self._writer.post(ack, b"+WPI")
                        self._busy.set()
        finally:
            await stop_all(list(self._tasks))

    async def _subscribe(
        self, subject: str, group: str, receive: Callable[[NatsMessage], Awaitable[None]]
    ) -> Callable[[], Awaitable[None]]:
        subscriber = self._broker.subscriber(
            subject, group, no_reply=True, persistent=False, ack_policy=AckPolicy.MANUAL
        )
        subscriber(receive, decoder=_whole_message)
        with bus_errors():
            await subscriber.start()
        return subscriber.stop

    async def _declare(self, queue: _Queue) -> None:
        endpoint = f"CONSUMER.DURABLE.CREATE.{layout.EVENTS}.{queue.config['durable_name']}"
        request = {"stream_name": layout.EVENTS, "config": queue.config}
        await persist(lambda: self._jetstream.call(endpoint, request))

    async def _redeclare(self, queue: _Queue) -> None:
        try:
            await self._declare(queue)
        except FissileError as error:
            log.warning("cannot read the queue %s: %s", queue.config["durable_name"], error)

    def _receive(self, queue: _Queue, message: NatsMessage) -> None:
        ack, headers = message.reply_to, message.headers
        sequence = delivery_facts(ack)[1]
        if sequence in queue.in_flight:
            return
        task = self._start(headers.get(KIND, ""), message.body, headers.get(REPLY, ""))

        def acknowledge(_: object) -> None:
            if queue.in_flight.pop(sequence, None):
                self._writer.post(ack)

        if task is None:
            self._writer.post(ack)
        else:
            queue.in_flight[sequence] = (ack, task)
            task.add_done_callback(acknowledge)
            self._busy.set()

    def _start(self, subject: str, body: bytes, reply: str) -> asyncio.Task[None] | None:
        handler = self._handlers.get(subject)
        if handler is None:
            return None
        try:
            event = handler.kind.model_validate_json(body)
        except ValueError:
            log.warning("ignoring an unreadable %s", handler.kind.__name__)
            return None
        task = self._spawn(_run(handler, event, reply), f"bus.{subject}")
        if (latest := handler.latest) is not None:
            key = event.key
            if replaced := latest.get(key):
                replaced.cancel()
            latest[key] = task
            task.add_done_callback(lambda _: latest.get(key) is task and latest.pop(key))
        return task

    def _spawn(self, work: Any, name: str) -> asyncio.Task[None]:
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _run(handler: _Handler, event: Event, reply: str) -> None:
    """An outage is waited out. Any other failure would only repeat, and block the queue."""
    backoff, name = Backoff(0.05, 1), handler.kind.__name__
    async with handler.turn:
        while True:
            try:
                return await handler.handle(event, reply)
            except (Full, Unavailable) as error:
                if not backoff.failures:
                    log.warning("cannot handle %s yet: %s", name, error)
                await backoff.sleep(error)
            except Exception as error:
                unexpected = not isinstance(error, FissileError)
                return log.error("could not handle %s: %s", name, error, exc_info=unexpected)


async def _whole_message(message: Any) -> Any:
    """A queue holds several kinds, and a header says which model reads the body."""
    return message
