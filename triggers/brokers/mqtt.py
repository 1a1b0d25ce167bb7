"""MQTT 5 at QoS 1. The backlog waits in a persistent session."""

import asyncio
import hashlib
import time
import uuid
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from paho.mqtt.packettypes import PacketTypes

from fissile.model.errors import Invalid
from fissile.model.resources.mqtt_topics import check_mqtt_topic
from fissile.service.tasks import stop
from fissile.triggers.brokers.checkpoint import Checkpoint
from fissile.triggers.brokers.mqtt_client import MqttConnection, MqttServer, properties
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError, Message, Subscription
from fissile.triggers.brokers.support import (
    BATCH_BYTES,
    ID_HEADER,
    as_text,
    outgoing_headers,
    split_key,
)

_SESSION_SECONDS = 30 * 86_400
# A broker queues little for a session and drops the rest. So we let it send this much ahead,
# which waits here unacknowledged.
_WINDOW = 20_000
_WINDOW_BYTES = 32 << 20
_SEND_RETAINED, _SEND_RETAINED_IF_NEW, _SKIP_RETAINED = range(3)
# Mosquitto counts what it drops, for all clients together, and publishes that every 10 s.
_DROP_COUNTER = "$SYS/broker/publish/messages/dropped"
_COUNTER_DELAY = 30.0
# With fewer unacknowledged than Mosquitto's default window, nothing is queued for us.
_BEHIND = 20
_QUEUE_ADVICE = "raise its limit on a session's queue (max_queued_messages in Mosquitto)"


class Mqtt:
    def __init__(self, options: Options) -> None:
        self._server = MqttServer(options)
        self._client_id = options.get("clientId")
        self.session = self._client_id and f"clientId {self._client_id!r} at {self._server.address}"

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return False

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator["_Source"]:
        topic, checkpoint = subscription.topic, subscription.checkpoint
        check_mqtt_topic(topic, wildcards=True)
        client_id = self._client_id or subscription.name
        position = checkpoint.position_in(self._server.address, client_id)
        source = _Source(checkpoint, position)
        session = {"SessionExpiryInterval": _SESSION_SECONDS, "ReceiveMaximum": _WINDOW}
        async with AsyncExitStack() as stack:
            connection = await stack.enter_async_context(
                self._server.connect(client_id, source.on_message, clean=False, **session)
            )
            source.connection = connection
            if position and not connection.session_present:
                checkpoint.report_dropped(
                    0,
                    "the MQTT broker no longer had the trigger's session, so what waited in it and "
                    "what was published since is lost; if it restarted, turn on its persistence",
                )
            elif position.get("topic", topic) != topic:
                connection.client.unsubscribe(position["topic"])
            if not connection.session_present or position.get("topic") != topic:
                retained = _SEND_RETAINED_IF_NEW if subscription.earliest else _SKIP_RETAINED
                if not await connection.subscribe(topic, 1, retained):
                    raise Invalid(
                        "the MQTT broker grants only QoS 0, which loses messages; allow 1"
                    )
                position["topic"] = topic
            # On a connection of its own, as a full session would drop the count too.
            watching = asyncio.create_task(self._watch_drops(source), name="mqtt.drops")
            stack.push_async_callback(stop, watching)
            yield source

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator["_Sink"]:
        check_mqtt_topic(topic, wildcards=False)
        async with self._server.connect(self._temporary_id()) as connection:
            connection.publishes = f"a message to {topic!r}"
            yield _Sink(connection, topic)

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        """A topic keeps nothing but its retained message."""
        check_mqtt_topic(topic, wildcards=True)
        if topic.startswith("$share/"):
            raise Invalid("reading a shared subscription would take its messages; name the topic")
        found: deque[Any] = deque()
        async with self._server.connect(self._temporary_id(), found.append) as connection:
            await connection.subscribe(topic, 1, _SEND_RETAINED if from_start else _SKIP_RETAINED)
            while True:
                await connection.poll(lambda: found)
                if not found:
                    yield None
                while found:
                    message = _message(found.popleft())
                    yield message
                    connection.client.ack(*message.handle)

    async def unsubscribe(self, subscription: Subscription) -> None:
        if not self._client_id:
            # A clean start ends the session.
            async with self._server.connect(subscription.name):
                pass

    def _temporary_id(self) -> str:
        return f"{self._client_id or 'fissile'}-{uuid.uuid4().hex[:12]}"

    async def _watch_drops(self, source: "_Source") -> None:
        """Other brokers have no such count, and may refuse the subscription."""
        with suppress(BrokerError):
            async with self._server.connect(self._temporary_id(), source.on_drop_count) as watcher:
                await watcher.subscribe(_DROP_COUNTER, 0, _SEND_RETAINED)
                while True:
                    await watcher.poll(lambda: False)


class _Source:
    def __init__(self, checkpoint: Checkpoint, position: dict[str, Any]) -> None:
        self.connection: Any = None
        self._checkpoint = checkpoint
        self._position = position
        self._waiting: deque[Message] = deque()
        self._bytes = 0
        self._unacknowledged = 0
        self._has_counter = False
        self._was_full = False
        # When the broker last had reason to drop ours: we were away, or behind.
        self._last_behind = time.monotonic() if position else float("-inf")

    def on_message(self, raw: Any) -> None:
        self._waiting.append(_message(raw))
        self._bytes += len(raw.payload)
        self._unacknowledged += 1
        if self._bytes > _WINDOW_BYTES and self.connection:
            self.connection.set_reading(False)

    def on_drop_count(self, raw: Any) -> None:
        if not raw.payload.isdigit():
            return
        self._has_counter = True
        count = int(raw.payload)
        before = self._position.get("dropped", count)
        self._position["dropped"] = count
        # The count starts from zero when the broker does.
        new = count - before if count >= before else count
        if new and time.monotonic() < self._last_behind + _COUNTER_DELAY:
            self._checkpoint.report_dropped(
                new,
                f"the MQTT broker dropped {new} messages, for this or other clients, while the "
                f"trigger was behind or away; {_QUEUE_ADVICE}",
            )

    async def receive(self, most: int) -> list[Message]:
        await self.connection.poll(lambda: self._waiting)
        return await self.idle(most)

    async def idle(self, room: int) -> list[Message]:
        """A paused trigger reads on, as its inbox holds more than a session does."""
        self.connection.check()
        self._note_backlog()
        taken: list[Message] = []
        floor = self._bytes - BATCH_BYTES
        while self._waiting and len(taken) < room and self._bytes > floor:
            taken.append(self._waiting.popleft())
            self._bytes -= len(taken[-1].body or b"")
        self.connection.set_reading(self._bytes <= _WINDOW_BYTES)
        return taken

    async def settle(self, messages: list[Message]) -> None:
        client = self.connection.client
        self.connection.check()
        for message in messages:
            client.ack(*message.handle)
        self._unacknowledged -= len(messages)
        await self.connection.until(lambda: not client.want_write())

    async def lag(self) -> int | None:
        """The broker does not tell what it has not sent."""
        return self._unacknowledged

    def _note_backlog(self) -> None:
        is_full = self._unacknowledged >= _WINDOW or not self.connection.is_reading
        if is_full or self._unacknowledged >= _BEHIND:
            self._last_behind = time.monotonic()
        if is_full and not self._was_full and not self._has_counter:
            self._checkpoint.report_dropped(
                0,
                "the trigger fell so far behind that the MQTT broker may have dropped messages, "
                f"which it does not tell; {_QUEUE_ADVICE}",
            )
        self._was_full = is_full or (self._was_full and self._unacknowledged >= _BEHIND)


class _Sink:
    def __init__(self, connection: MqttConnection, topic: str) -> None:
        self._connection = connection
        self._topic = topic
        self._window = min(getattr(connection.limits, "ReceiveMaximum", 1000), 1000)
        # The default is the protocol's own limit.
        self._largest = getattr(connection.limits, "MaximumPacketSize", 256 << 20)

    async def send(self, messages: list[Message]) -> None:
        connection = self._connection
        for message in messages:
            body, described = message.body or b"", _properties(message)
            # The broker hangs up on a client that passes its limit.
            size = len(body) + len(self._topic.encode()) + 9
            if size + (128 << 10) > self._largest and size + len(described.pack()) > self._largest:
                raise connection.too_large()
            await connection.until(lambda: connection.unconfirmed < self._window)
            connection.client.publish(self._topic, body, 1, properties=described)
            connection.unconfirmed += 1
        await connection.until(lambda: not connection.unconfirmed)


def _properties(message: Message) -> Any:
    headers = {name: as_text(value) for name, value in outgoing_headers(message).items()}
    if message.id:
        headers[ID_HEADER] = message.id
    values: dict[str, Any] = {}
    if content_type := headers.pop("Content-Type", None):
        values["ContentType"] = content_type
    if correlation := headers.pop("X-Correlation-Id", None):
        values["CorrelationData"] = correlation.encode()
    # A broker hangs up on text with a control character.
    if pairs := [(name, text) for name, text in headers.items() if text.isprintable()]:
        values["UserProperty"] = pairs
    return properties(PacketTypes.PUBLISH, **values)


def _message(raw: Any) -> Message:
    given = vars(raw.properties)
    pairs = given.get("UserProperty", ())
    key, headers = split_key(pairs)
    named = (("Content-Type", "ContentType"), ("X-Correlation-Id", "CorrelationData"))
    headers += [(name, given[field]) for name, field in named if field in given]
    facts = {"Topic": raw.topic[:4096]}
    if "ResponseTopic" in given:
        facts["Response-Topic"] = given["ResponseTopic"][:4096]
    if raw.retain:
        facts["Retained"] = "true"
    # A message has no position. With no id of its own, a repeat cannot be told from a twin.
    if any(name == ID_HEADER for name, _ in pairs):
        content = repr((raw.topic, pairs)).encode() + raw.payload
        identity = hashlib.blake2b(content, digest_size=16).hexdigest()
    else:
        identity = uuid.uuid4().hex
    order = "" if key else raw.topic
    return Message(raw.payload, identity, key, headers, facts, order, (raw.mid, raw.qos))
