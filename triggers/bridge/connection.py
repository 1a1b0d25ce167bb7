"""One trigger's connections to its broker. Of several bridges, the lease's holder keeps them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from fissile.bus.bus import Bus
from fissile.model.envelope import Envelope
from fissile.model.errors import NotFound
from fissile.model.names import token
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.service.backoff import Backoff
from fissile.service.tasks import persist, together
from fissile.storage.lanes.bridges import BridgeStreams, StreamRole, bridge_stream
from fissile.storage.topics import Topics
from fissile.triggers.bridge.config import BrokerConfig, Problem
from fissile.triggers.bridge.outbox import Sender
from fissile.triggers.bridge.reader import SourceReader
from fissile.triggers.bridge.translation import to_message
from fissile.triggers.brokers.protocol import Broker, Subscription

log = logging.getLogger(__name__)

_REPORT_INTERVAL = 5.0


def connection_key(trigger: MessageQueueTrigger) -> object:
    """When this changes, the connection is made anew."""
    spec = trigger.spec
    places = (spec.broker, spec.topic, spec.outputs, spec.outside_outputs)
    return trigger.metadata.uid, places, spec.start, spec.ordered


class BrokerConnection:
    def __init__(
        self,
        bus: Bus,
        trigger: MessageQueueTrigger,
        config: BrokerConfig,
        has_disk: Callable[[], bool],
        report: Callable[[MessageQueueTrigger, Problem | None, str], None],
        check_session: Callable[[MessageQueueTrigger, Broker], Awaitable[None]],
    ) -> None:
        self.trigger = trigger
        self.config = config
        self._bus = bus
        self._report = report
        self._check_session = check_session
        self._lease = bus.lease(f"bridge-{token(trigger.metadata.uid)}")
        self._lease_changed = asyncio.Event()
        self._reader = SourceReader(
            bus,
            bridge_stream(trigger, "in"),
            lambda: self.trigger.spec.paused,
            has_disk,
            self._dropped,
        )
        # For each part: None while it works. One that has not been tried yet is absent.
        self._states: dict[StreamRole, Problem | None] = {}
        self._parts: list[StreamRole] = []

    async def run(self) -> None:
        keeping = self._lease.keep(self._lease_changed.set)
        await together({"bridge.lease": keeping, "bridge.connection": self._serve_while_leader()})

    async def lag(self) -> int | None:
        with suppress(Exception):
            async with asyncio.timeout(1.5):
                return await source.lag() if (source := self._reader.source) else None
        return None

    async def leave(self, deleted: bool) -> None:
        """The trigger is deleted, or reads elsewhere now."""
        if self.trigger.spec.broker:
            try:
                async with asyncio.timeout(10):
                    broker = await self.config.broker()
                    if (
                        action := broker.unsubscribe
                        if deleted
                        else getattr(broker, "release", None)
                    ):
                        await action(self._subscription(broker))
            except Exception as error:
                problem = self.config.explain(error).message
                log.warning("cannot clean up at the broker of %s: %s", self.trigger.key, problem)

    async def _serve_while_leader(self) -> None:
        while True:
            await self._lease.acquired.wait()
            await together({"bridge.term": self._await_lease_loss(), "bridge.parts": self._serve()})

    async def _await_lease_loss(self) -> None:
        term = self._lease.term
        while self._lease.acquired.is_set() and self._lease.term == term:
            self._lease_changed.clear()
            await self._lease_changed.wait()

    async def _serve(self) -> None:
        await self._reader.load()
        spec = self.trigger.spec
        parts: dict[StreamRole, Callable[[], Awaitable[None]]] = (
            {"in": self._read} if spec.broker else {}
        )
        for role in ("respTopic", "errorTopic"):
            sender = Sender(self._bus, bridge_stream(self.trigger, role))
            if role in spec.outside_outputs:
                parts[role] = partial(self._send, role, sender)
            elif role in spec.outputs and await self._exists(role):
                parts[role] = partial(self._send_to_topic, role, sender)
        self._states, self._parts = {}, list(parts)
        working = {f"bridge.{role}": self._keep_running(role, work) for role, work in parts.items()}
        await together(working | {"bridge.reports": self._repeat_reports()})

    async def _repeat_reports(self) -> None:
        """A late report, ours or an earlier holder's, may have overwritten the last one."""
        while True:
            await asyncio.sleep(_REPORT_INTERVAL)
            self._report_state()

    async def _exists(self, role: StreamRole) -> bool:
        try:
            await persist(lambda: BridgeStreams(self._bus).count(bridge_stream(self.trigger, role)))
        except NotFound:
            return False
        return True

    async def _keep_running(self, role: StreamRole, work: Callable[[], Awaitable[None]]) -> None:
        backoff = Backoff(0.25, 15, jitter=0.5)
        while True:
            try:
                await work()
            except Exception as error:
                if self._states.get(role, True) is None:
                    backoff.reset()
                self._set_state(role, self.config.explain(error))
            await backoff.sleep()

    def _set_state(self, role: StreamRole, problem: Problem | None) -> None:
        old = self._states.get(role, False)
        if old == problem:
            return
        # The words of a lasting failure often differ only in a time or a request's id.
        if (
            isinstance(old, Problem)
            and problem
            and old.reason == problem.reason != "InvalidSettings"
        ):
            return
        self._states[role] = problem
        if problem:
            log.warning("%s: %s", self.trigger.key, problem.message)
        self._report_state()

    def _report_state(self) -> None:
        worst = next(filter(None, map(self._states.get, self._parts)), None)
        if worst or len(self._states) == len(self._parts):
            self._report(self.trigger, worst, self._reader.drops)

    def _subscription(self, broker: Broker) -> Subscription:
        trigger, spec = self.trigger, self.trigger.spec
        return Subscription(
            spec.topic,
            f"fissile-{trigger.name}-{token(trigger.metadata.uid, spec.topic)}",
            earliest=spec.start == "earliest",
            ordered=broker.is_ordered(self.config.options)
            if spec.ordered is None
            else spec.ordered,
        )

    async def _read(self) -> None:
        def connected() -> None:
            # After a failure, only a round that works shows that it is over.
            if "in" not in self._states:
                self._set_state("in", None)

        broker = await self.config.broker()
        await self._check_session(self.trigger, broker)
        working = partial(self._set_state, "in", None)
        await self._reader.run(broker, self._subscription(broker), connected, working)

    def _dropped(self, cause: str) -> None:
        log.warning("%s: %s", self.trigger.key, cause)
        self._report_state()

    async def _send(self, role: StreamRole, sender: Sender) -> None:
        broker = await self.config.broker()
        async with broker.sink(self.trigger.spec.outside_outputs[role]) as sink:

            async def send(events: list[Envelope]) -> None:
                await sink.send([to_message(event) for event in events])

            await sender.run(send, partial(self._set_state, role, None))

    async def _send_to_topic(self, role: StreamRole, sender: Sender) -> None:
        """The output has become a built-in topic, which gets what the broker never did."""
        topics = Topics(self._bus)

        async def send(events: list[Envelope]) -> None:
            for event in events:
                event.blob, event.size = "", 0
                await topics.publish(self.trigger.spec.outputs[role], event)

        await sender.run(send, partial(self._set_state, role, None))
