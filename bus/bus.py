"""A component's connection to the bus: the only way in which components meet."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import nats.errors
import orjson
from faststream.nats import NatsBroker
from nats.aio.client import Client
from nats.aio.msg import Msg

from fissile import __version__
from fissile.bus import layout
from fissile.bus.connection import BusSettings as BusSettings
from fissile.bus.connection import Connector
from fissile.bus.consumer import EventConsumer
from fissile.bus.events.base import Event, Question
from fissile.bus.jetstream import SECOND, JetStream, bus_errors
from fissile.bus.kv import Bucket
from fissile.bus.leases import Lease
from fissile.bus.members import Member, Members
from fissile.bus.publisher import EventPublisher
from fissile.bus.reader import Reader
from fissile.bus.wire import Wire
from fissile.bus.writer import Writer
from fissile.model.errors import FissileError
from fissile.model.record import Record
from fissile.model.signer import Signer
from fissile.service.tasks import happens, persist, stop

log = logging.getLogger(__name__)

E = TypeVar("E", bound=Event)
Q = TypeVar("Q", bound=Question[Any])
R = TypeVar("R", bound=Record)

# One at a time, so that a role's members act on its events in order.
_SHARED_QUEUE = {"max_ack_pending": 1}
_OWN_QUEUE = {"max_ack_pending": 100_000}
# A pod's name is never used again.
_MEMBER_QUEUE = _OWN_QUEUE | {"inactive_threshold": 600 * SECOND}
# A busy cluster that answers may still take this long to choose leaders for twenty new streams.
_PREPARING = 90


@dataclass(frozen=True)
class Answers(Generic[R]):
    given: list[R]
    # The members that did not answer in time.
    silent: list[str]


class Bus:
    """Made by `Bus.connect`."""

    signer: Signer
    _installation: layout.Installation

    def __init__(
        self, settings: BusSettings, broker: NatsBroker, connection: Client, own_parser: bool
    ) -> None:
        self.name = settings.name
        self.connection = connection
        self.wire = Wire(connection, own_parser)
        self.writer = Writer(connection, self.wire)
        # Zero until a cluster has been recognised, in `_prepare`.
        self.jetstream = JetStream(connection, settings.replicas or 0, self.writer.request)
        self.reader = Reader(self.jetstream, self.wire)
        self.resources = self._bucket("resources")
        self.plans = self._bucket("plans")
        self.instances = self._bucket("instances")
        self.attempts = self._bucket("attempts")
        self.claims = self._bucket("claims")
        self.leases = self._bucket("leases")
        self.members = Members(self._bucket("members"))
        # Called once the connection is back after an outage. They must not block.
        self.on_reconnect: set[Callable[[], None]] = set()
        self.serving = asyncio.Event()
        self._publisher = EventPublisher(broker, connection)
        self._consumer = EventConsumer(broker, self.jetstream, self.writer)
        self._queues = AsyncExitStack()
        self._member_id = self.name
        self._tasks: list[asyncio.Task[None]] = []

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, settings: BusSettings, *, asks: bool = True, own_parser: bool = False
    ) -> AsyncIterator["Bus"]:
        """Waits for the bus and prepares it. From then on it reconnects for ever.

        Without `asks` it does not follow who else is running, and cannot put questions to them.
        `own_parser` is for components; see `Wire`.
        """
        connector = Connector(settings)
        bus = cls(settings, connector.broker, await connector.open(), own_parser)
        connector.on_lost, connector.on_back = bus._lost, bus._back
        try:
            await bus._prepare(settings)
            if asks:
                bus._start(bus.members.cache.run(), "bus.members")
                await bus.members.cache.loaded.wait()
            yield bus
        finally:
            await bus._close()

    def emit(self, event: Event) -> None:
        """Stores an event for those who must act on it, without waiting, and through outages."""
        each = [member.id for member in self.members.live(*event.to_each)] if event.to_each else []
        self._publisher.send(event, [*event.to, *each])

    async def on(
        self, kind: type[E], handler: Callable[[E], Awaitable[None]], *, concurrent: bool = False
    ) -> None:
        """Names the handler of a kind. An event stays stored until that has returned.

        Events of a kind are handled one at a time. With `concurrent` they are handled side by
        side, and each cancels the handling of the last one with its key.
        """
        await self._consumer.register(kind, lambda event, _: handler(event), concurrent)

    async def answer(self, kind: type[Q], handler: Callable[[Q], Awaitable[Record]]) -> None:
        """Answers questions of a kind. The same question may come again."""

        async def handle(question: Q, reply: str) -> None:
            given = (await handler(question)).model_dump(mode="json")
            if reply:
                self.writer.post(reply, orjson.dumps({"member": self._member_id, "answer": given}))

        await self._consumer.register(kind, handle, concurrent=False)

    async def ask(self, question: Question[R], *roles: str, timeout: float = 2) -> Answers[R]:
        """Sends the question, and collects an answer from each live member with these roles."""
        given: dict[str, R] = {}
        wanted = {member.id for member in self.members.live(*roles)} if roles else set()
        if not wanted:
            self._publisher.send(question, [])
            return Answers([], [])
        complete = asyncio.Event()

        async def collect(message: Msg) -> None:
            reply = orjson.loads(message.data or b"{}")
            if reply.get("member") in wanted:
                given[reply["member"]] = cast(R, question.answer.model_validate(reply["answer"]))
                if len(given) == len(wanted):
                    complete.set()

        inbox = self.connection.new_inbox()
        with bus_errors():
            subscription = await self.connection.subscribe(inbox, cb=collect)
        try:
            self._publisher.send(question, sorted(wanted), inbox)
            await happens(complete, timeout)
        finally:
            if not complete.is_set():
                self._publisher.cancel(question, inbox)
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
        return Answers(list(given.values()), sorted(wanted - given.keys()))

    async def serve(self, role: str, **urls: str) -> None:
        """Says that this component is working. From now on, questions wait for its answer."""
        member = Member(role=role, name=self.name, version=__version__, urls=urls)
        self._member_id = member.id
        await self._queues.enter_async_context(self._consumer.consume(member.id, _MEMBER_QUEUE))
        await persist(lambda: self.members.join(member))
        self._start(self.members.stay(member), "bus.presence")
        self.serving.set()

    async def share_queue(self, role: str) -> None:
        """Handles the events that are stored for a role, in turn with its other members."""
        await self._queues.enter_async_context(self._consumer.consume(role, _SHARED_QUEUE))

    def own_queue(self, role: str) -> AbstractAsyncContextManager[None]:
        """Handles all the events that are stored for a role. For the holder of its lease."""
        return self._consumer.consume(role, _OWN_QUEUE, take_over=True)

    async def wiped(self) -> None:
        """Returns once the bus has come back without its data. Nothing that was read holds then."""
        back = asyncio.Event()
        self.on_reconnect.add(back.set)
        while True:
            await back.wait()
            back.clear()
            with suppress(FissileError):
                found = await persist(lambda: layout.prepare(self.jetstream, self._bucket("meta")))
                if found.key != self._installation.key:
                    return

    def lease(self, name: str) -> Lease:
        return Lease(self.leases, name, self.name)

    def _bucket(self, name: str) -> Bucket:
        return Bucket(name, self.jetstream, self.reader, self.writer)

    def _start(self, work: Coroutine[Any, Any, None], name: str) -> None:
        self._tasks.append(asyncio.create_task(work, name=name))

    async def _prepare(self, settings: BusSettings) -> None:
        await self.writer.start()
        self._start(self.writer.run(), "bus.writer")
        if not self.jetstream.replicas:
            self.jetstream.replicas = 3 if self.wire.cluster_size >= 3 else 1
        meta = self._bucket("meta")
        patience = max(settings.connect_timeout, _PREPARING if self.jetstream.replicas > 1 else 0)
        self._installation = installation = await persist(
            lambda: layout.prepare(self.jetstream, meta), patience
        )
        self.signer = Signer(installation.key)
        self._start(self._publisher.run(), "bus.publisher")
        self._start(self._consumer.run(), "bus.consumer")

    def _lost(self) -> None:
        if not self.connection.is_closed:
            log.warning("lost the bus; reconnecting")
            self.members.forget_silent()
            self.reader.interrupt()
            self.writer.give_up()

    def _back(self) -> None:
        log.info("the bus is back")
        self.members.reconnected()
        self._consumer.reconnected()
        for callback in list(self.on_reconnect):
            callback()

    async def _close(self) -> None:
        await self._queues.aclose()
        if self.connection.is_connected:
            await self._publisher.flush(1)
        # In reverse, because the others say goodbye through the writer.
        for task in reversed(self._tasks):
            await stop(task)
        with suppress(nats.errors.Error, OSError):
            async with asyncio.timeout(1):
                await self.writer.flush()
                if self.connection.is_connected:
                    await self.connection.flush()
        with suppress(nats.errors.Error, OSError, RuntimeError):
            await self.connection.close()
