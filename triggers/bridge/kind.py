"""What a trigger with an outside broker needs: its streams, its lane and its connection."""

import asyncio
import logging

from fissile.bus.bus import Bus
from fissile.bus.events.brokers import Lags, LagsQueried
from fissile.model.errors import Invalid
from fissile.model.names import token
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure, Lane, Source
from fissile.model.resources.configuration import Secret
from fissile.model.resources.message_queue_trigger import (
    BROKER_READY,
    NOTHING_DROPPED,
    MessageQueueTrigger,
)
from fissile.model.resources.trigger import creation_order
from fissile.service.tasks import stop, stop_all, together
from fissile.storage.lanes.bridges import BridgeStreams, adapters, bridge_stream
from fissile.storage.lanes.consumers import consumer_name
from fissile.storage.lanes.orphaned_events import OrphanedEvents
from fissile.storage.topics import Topics
from fissile.triggers.bridge.config import BrokerConfig, Problem, adapter
from fissile.triggers.bridge.connection import BrokerConnection, connection_key
from fissile.triggers.brokers.protocol import Broker
from fissile.triggers.conditions import Conditions
from fissile.triggers.delivery import queue_lane
from fissile.triggers.lanes import Reconciler, TriggerKind

log = logging.getLogger(__name__)

_RESTART_AFTER = 5


class BrokerKind(TriggerKind[MessageQueueTrigger]):
    model = MessageQueueTrigger
    lane_kind = "broker"
    conditions = ("BindingReady",)
    ready_reason = "Subscribed"
    failed_reason = "SubscribeFailed"

    def __init__(self, bus: Bus, defaults: dict[str, str]) -> None:
        self.reconciler = Reconciler(bus, self)
        self._bus = bus
        self._defaults = defaults
        self._streams = BridgeStreams(bus)
        self._topics = Topics(bus)
        self._secrets = bus.resources.watch(f"{Secret.plural}.>", Secret, self._secret_changed)
        self._disk_pressure = bus.plans.watch(DISK_PRESSURE_KEY, DiskPressure)
        self._health = Conditions(bus, (BROKER_READY,))
        self._drops = Conditions(bus, (NOTHING_DROPPED,))
        self._connections: dict[str, tuple[BrokerConnection, asyncio.Task[None]]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        try:
            await together(
                {
                    "bridge.secrets": self._secrets.run(),
                    "bridge.disk_pressure": self._disk_pressure.run(),
                    "bridge": self.reconciler.run("bridge"),
                }
            )
        finally:
            await stop_all([*(task for _, task in self._connections.values()), *self._closing])

    def owns(self, trigger: MessageQueueTrigger) -> bool:
        return trigger.spec.outside is not None and trigger.spec.outside in adapters()

    async def lanes(self, trigger: MessageQueueTrigger) -> list[Lane]:
        spec = trigger.spec
        for role in ("respTopic", "errorTopic"):
            if role in spec.outside_outputs:
                await self._streams.ensure(trigger, role)
        if spec.broker is None:
            # It only answers to the broker, and the topic trigger declares its lanes.
            return []
        for output in spec.outputs.values():
            await self._topics.ensure(output)
        await self._streams.ensure(trigger, "in")
        ordered = False if spec.overlaps_keys else spec.ordered
        if ordered is None:
            config = await BrokerConfig.of(self._bus, trigger, self._defaults)
            ordered = (await adapter(spec.broker)).is_ordered(config.options)
        return [broker_lane(trigger, ordered)]

    async def started(self, trigger: MessageQueueTrigger) -> None:
        config = await BrokerConfig.of(self._bus, trigger, self._defaults)
        if running := self._connections.get(trigger.key):
            connection, task = running
            if (connection_key(connection.trigger), connection.config) == (
                connection_key(trigger),
                config,
            ) and not task.done():
                connection.trigger = trigger
                return
            self._disconnect(trigger.key, trigger)
            await self._streams.remove_orphans(trigger.key)
        connection = BrokerConnection(
            self._bus,
            trigger,
            config,
            lambda: not self._disk_pressure.items,
            self._report,
            self._check_session,
        )
        task = asyncio.create_task(
            self._supervise(connection, running and running[1]), name=trigger.key
        )
        self._connections[trigger.key] = (connection, task)

    async def retiring(self, lane: Lane) -> None:
        await OrphanedEvents(self._bus).inbox(lane)

    async def ended(self, key: str) -> None:
        self._disconnect(key, None)
        self._health.forget(key)
        self._drops.forget(key)
        await self._streams.remove_orphans(key)

    async def lags(self, question: LagsQueried) -> Lags:
        connections = {key: connection for key, (connection, _) in self._connections.items()}
        found = await asyncio.gather(*(connection.lag() for connection in connections.values()))
        pairs = zip(connections, found, strict=True)
        return Lags(triggers={key: lag for key, lag in pairs if lag is not None})

    async def _supervise(
        self, connection: BrokerConnection, earlier: asyncio.Task[None] | None
    ) -> None:
        if earlier:
            await asyncio.wait([earlier])
        try:
            await connection.run()
        except Exception:
            # One trigger's fault must not stop the others.
            log.exception(
                "%s stopped, and starts again in %d s", connection.trigger.key, _RESTART_AFTER
            )
            await asyncio.sleep(_RESTART_AFTER)
        self.reconciler.recheck(lambda other: other.key == connection.trigger.key)

    async def _check_session(self, trigger: MessageQueueTrigger, broker: Broker) -> None:
        """Two triggers in one session would get each other's messages, so the older keeps it."""
        if not (session := getattr(broker, "session", "")):
            return
        await self.reconciler.stored.loaded.wait()
        ours = creation_order(trigger)
        for other in list(self.reconciler.stored.items.values()):
            if other.spec.broker != trigger.spec.broker or creation_order(other) >= ours:
                continue
            try:
                theirs = await (await BrokerConfig.of(self._bus, other, self._defaults)).broker()
            except Invalid:
                continue
            if getattr(theirs, "session", "") == session:
                is_near = other.namespace == trigger.namespace
                holder = f"trigger {other.name!r}" if is_near else "a trigger in another namespace"
                raise Invalid(f"{holder} already has {session}; give each its own, or leave it out")

    def _disconnect(self, key: str, successor: MessageQueueTrigger | None) -> None:
        """Without waiting, for a broker that is down is slow to let go of."""

        async def close(connection: BrokerConnection, task: asyncio.Task[None]) -> None:
            task.cancel()
            # Closing takes its time, and a second cancellation would cut it short.
            await asyncio.wait([task], timeout=10)
            await stop(task)
            old = connection.trigger
            if successor is None or successor.metadata.uid != old.metadata.uid:
                await connection.leave(deleted=True)
            elif _source_of(successor) != _source_of(old):
                await connection.leave(deleted=False)

        if running := self._connections.pop(key, None):
            closing = asyncio.create_task(close(*running), name=f"{key}.close")
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    def _report(self, trigger: MessageQueueTrigger, problem: Problem | None, drops: str) -> None:
        if trigger.key in self._connections:
            status = self.reconciler.stored.items.get(trigger.key, trigger).status
            reason, message = (problem.reason, problem.message) if problem else ("Connected", "")
            self._health.report(trigger, status, reason, message)
            if drops:
                self._drops.report(trigger, status, "DroppedByBroker", drops)

    def _secret_changed(self, key: str, old: Secret | None, new: Secret | None) -> None:
        self.reconciler.recheck(
            lambda each: (
                bool(each.spec.secret) and Secret.key_for(each.namespace, each.spec.secret) == key
            )
        )


def _source_of(trigger: MessageQueueTrigger) -> object:
    return trigger.spec.broker, trigger.spec.topic, trigger.spec.metadata


def broker_lane(trigger: MessageQueueTrigger, ordered: bool) -> Lane:
    spec, inbox = trigger.spec, bridge_stream(trigger, "in")
    lane_id = token(trigger.metadata.uid, inbox.stream)
    source = Source(stream=inbox.stream, subject=inbox.subject, consumer=consumer_name(lane_id))
    lane = queue_lane("broker", trigger, spec.topic, lane_id, source)
    # Functions written for Fission's KEDA connectors read these.
    names = ("KEDA-Topic", "KEDA-Response-Topic", "KEDA-Error-Topic", "KEDA-Source-Name")
    if spec.broker == "nats-jetstream":
        names = ("Topic", "RespTopic", "ErrorTopic", "Source-Name")
    values = (spec.topic, spec.resp_topic, spec.error_topic, trigger.name)
    headers = lane.headers | dict(zip(names, values, strict=True))
    return lane.model_copy(update={"ordered": ordered, "headers": headers})
