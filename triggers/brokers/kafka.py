"""Kafka, through aiokafka."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import chain, zip_longest
from typing import Any

from aiokafka import (
    AIOKafkaConsumer,
    AIOKafkaProducer,
    ConsumerRebalanceListener,
    ConsumerRecord,
    TopicPartition,
    errors,
)
from aiokafka.conn import create_conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from fissile.model.errors import Invalid
from fissile.triggers.brokers.kafka_offsets import Offsets
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError, Message, Subscription
from fissile.triggers.brokers.support import Interval
from fissile.triggers.brokers.tls import tls_context

# It logs each of its retries, and the bridge reports the outcome once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

_MECHANISMS = {
    "none": "",
    "plaintext": "PLAIN",
    "plain": "PLAIN",
    "scram_sha256": "SCRAM-SHA-256",
    "scram-sha-256": "SCRAM-SHA-256",
    "scram_sha512": "SCRAM-SHA-512",
    "scram-sha-512": "SCRAM-SHA-512",
}
# The client waits for a lost broker without end, and without a word.
_TIMEOUT = 15.0
_JOIN_TIMEOUT = 60.0
_TOPIC_CREATION = 3.0
_DENIED = (
    errors.AuthenticationFailedError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)
_closing: set[asyncio.Task[None]] = set()


def _contains_abort_marker(_: object, batch: Iterator[Any]) -> bool:
    marker = next(batch, None)
    return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


# Compaction can leave a control batch empty (KAFKA-7467), and aiokafka would raise there for ever.
PartitionRecords._contains_abort_marker = _contains_abort_marker


class Kafka:
    def __init__(self, options: Options) -> None:
        self._options = options
        servers = options.require("bootstrapServers", "brokers")
        self._servers = servers
        mechanism, context = options.choice("sasl", _MECHANISMS, ""), tls_context(options)
        self._login: dict[str, Any] = {
            "client_id": "fissile",
            "security_protocol": ("SASL_" if mechanism else "")
            + ("SSL" if context else "PLAINTEXT"),
            "ssl_context": context,
        }
        if mechanism:
            self._login |= {
                "sasl_mechanism": mechanism,
                "sasl_plain_username": options.require("username"),
                "sasl_plain_password": options.require("password"),
            }
        self._client = self._login | {
            "bootstrap_servers": [server.strip() for server in servers.split(",")],
            "metadata_max_age_ms": 30_000,
        }

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return True

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator["_Source"]:
        policies = {"earliest": True, "latest": False}
        earliest = self._options.choice("offsetResetPolicy", policies, subscription.earliest)
        group = self._options.get("consumerGroup") or subscription.name
        async with self._consumer(subscription.topic, group) as (consumer, partitions):
            offsets = Offsets(
                consumer, subscription.checkpoint, self._servers, group, subscription.topic
            )
            await offsets.begin(partitions, earliest)
            source = _Source(consumer, offsets)
            await source.join(subscription.topic)
            yield source

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator["_Sink"]:
        # The broker is the judge of size.
        producer = AIOKafkaProducer(
            **self._client, enable_idempotence=True, max_request_size=129 << 20
        )
        try:
            with _translated(self._servers, topic):
                async with asyncio.timeout(_TIMEOUT):
                    await self._start(producer, producer.client)
                try:
                    # Long enough for a broker that makes topics on demand.
                    async with asyncio.timeout(_TOPIC_CREATION):
                        partitions = await producer.partitions_for(topic)
                except TimeoutError:
                    async with asyncio.timeout(_TIMEOUT):
                        cluster = await producer.client.fetch_all_metadata()
                    partitions = cluster.partitions_for_topic(topic)
                if not partitions:
                    raise errors.UnknownTopicOrPartitionError
                yield _Sink(producer, topic, sorted(partitions))
        finally:
            # `stop` would wait for what is unsent, which the outbox still has.
            if sending := producer._sender.sender_task:
                sending.cancel()
            await _close(producer, producer.client)

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        async with self._consumer(topic, None) as (consumer, partitions):
            consumer.assign(partitions)
            ends = await consumer.end_offsets(partitions)
            for partition in () if from_start else partitions:
                consumer.seek(partition, ends[partition])
            while True:
                if all([await consumer.position(each) >= ends[each] for each in partitions]):
                    yield None
                for message in _interleaved(await consumer.getmany(timeout_ms=500)):
                    yield message

    async def unsubscribe(self, subscription: Subscription) -> None:
        """Kafka expires an empty group by itself."""

    async def _start(self, user: AIOKafkaConsumer | AIOKafkaProducer, client: Any) -> None:
        try:
            await user.start()
        except errors.KafkaConnectionError:
            # The client does not say why, so one plain connection finds out.
            host, port, _ = client.hosts[0]
            (await create_conn(host, port, **self._login)).close()
            raise

    @asynccontextmanager
    async def _consumer(
        self, topic: str, group: str | None
    ) -> AsyncIterator[tuple[AIOKafkaConsumer, list[TopicPartition]]]:
        consumer = AIOKafkaConsumer(
            **self._client,
            group_id=group,
            enable_auto_commit=False,
            # For a position that retention has passed, which `Offsets` reports.
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            heartbeat_interval_ms=1000,
            # A paused reader stays in its group, as the offsets of an empty group expire.
            max_poll_interval_ms=2**31 - 1,
            fetch_max_bytes=8 << 20,
        )
        try:
            with _translated(self._servers, topic):
                async with asyncio.timeout(_TIMEOUT):
                    await self._start(consumer, consumer._client)
                    # Asking for the one topic would make it, on a broker that allows that.
                    cluster = await consumer._client.fetch_all_metadata()
                if not (numbers := cluster.partitions_for_topic(topic)):
                    raise errors.UnknownTopicOrPartitionError
                yield consumer, [TopicPartition(topic, number) for number in sorted(numbers)]
        finally:
            await _close(consumer, consumer._client)


class _Source(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: AIOKafkaConsumer, offsets: Offsets) -> None:
        self._consumer = consumer
        self._offsets = offsets
        self._assigned = asyncio.Event()
        self._positioned = False
        self._probe = Interval()

    def on_partitions_revoked(self, revoked: object) -> None:
        """What is stored and not committed comes again, and is recognised."""

    def on_partitions_assigned(self, assigned: object) -> None:
        self._positioned = False
        self._assigned.set()

    async def join(self, topic: str) -> None:
        self._consumer.subscribe([topic], listener=self)
        async with asyncio.timeout(_JOIN_TIMEOUT):
            while not self._assigned.is_set():
                self._consumer._coordinator.check_errors()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._assigned.wait(), 0.5)
            await self._set_start_offsets()

    async def receive(self, most: int) -> list[Message]:
        consumer = self._consumer
        async with asyncio.timeout(_JOIN_TIMEOUT):
            if not self._positioned:
                await self._set_start_offsets()
            found = await consumer.getmany(timeout_ms=1000, max_records=most)
            # One partition's backlog must not keep the others out of the lane.
            if found and (others := consumer.assignment() - found.keys()):
                found = await self._shared(found, others, most)
        if not self._positioned:
            # They were fetched from where a new assignment happened to begin.
            for partition in found.keys() & consumer.assignment():
                consumer.seek(partition, found[partition][0].offset)
            return []
        if not found:
            return await self.idle(most)
        async with asyncio.timeout(_TIMEOUT):
            await self._offsets.check_gaps({each: it[0].offset for each, it in found.items()})
        return _interleaved(found)

    async def idle(self, room: int) -> list[Message]:
        if self._probe.is_due():
            async with asyncio.timeout(_TIMEOUT):
                if not self._positioned:
                    await self._set_start_offsets()
                # A rebalance may take a partition away meanwhile.
                with suppress(errors.CommitFailedError, errors.IllegalStateError):
                    await self._offsets.check_retention()
        return []

    async def settle(self, messages: list[Message]) -> None:
        offsets = {}
        for partition, offset, timestamp in (message.handle for message in messages):
            offsets[partition] = offset + 1
            self._offsets.remember(partition, offset + 1, timestamp)
        mine = self._consumer.assignment()
        # After a rebalance the partition's new reader repeats them.
        with suppress(errors.CommitFailedError, errors.IllegalStateError):
            await self._commit({each: offsets[each] for each in offsets.keys() & mine})

    async def lag(self) -> int | None:
        async with asyncio.timeout(_TIMEOUT):
            ends = await self._consumer.end_offsets(list(self._consumer.assignment()))
            # The position has also passed markers and aborted records, which no commit covers.
            return sum(
                [max(0, end - await self._position(each, end)) for each, end in ends.items()]
            )

    async def _position(self, partition: TopicPartition, otherwise: int) -> int:
        try:
            return int(await self._consumer.position(partition))
        except errors.IllegalStateError:
            return otherwise

    async def _shared(
        self, found: dict[TopicPartition, list[Any]], others: set[TopicPartition], most: int
    ) -> dict[TopicPartition, list[Any]]:
        share = max(most // (len(found) + len(others)), 1)
        for partition in others:
            if partition in self._consumer.assignment():
                found |= await self._consumer.getmany(partition, max_records=share)
        return found

    async def _set_start_offsets(self) -> None:
        self._positioned = True
        await self._commit(await self._offsets.restore())

    async def _commit(self, offsets: dict[TopicPartition, int]) -> None:
        if offsets:
            async with asyncio.timeout(_TIMEOUT):
                await self._consumer.commit(offsets)


class _Sink:
    def __init__(self, producer: AIOKafkaProducer, topic: str, partitions: list[int]) -> None:
        self._producer = producer
        self._topic = topic
        self._partitions = partitions

    async def send(self, messages: list[Message]) -> None:
        receipts = []
        try:
            async with asyncio.timeout(2 * _TIMEOUT):
                for message in messages:
                    headers = [(name, _bytes(value)) for name, value in message.headers]
                    if message.id:
                        headers.append(("X-Fissile-Event-Id", message.id.encode()))
                    receipts.append(
                        await self._producer.send(
                            self._topic,
                            # The client refuses a record with neither.
                            b"" if message.body is None and message.key is None else message.body,
                            message.key,
                            self._partition(message),
                            headers=headers,
                        )
                    )
                for receipt in receipts:
                    await receipt
        except BaseException:
            for receipt in receipts:
                if not receipt.cancel() and not receipt.cancelled():
                    receipt.exception()
            raise

    def _partition(self, message: Message) -> int | None:
        """With no key to go by, answers to one partition stay together, and so in order."""
        origin = message.facts.get("Partition", "")
        if message.key is None and origin.isdecimal() and len(origin) < 10:
            return self._partitions[int(origin) % len(self._partitions)]
        return None


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _interleaved(found: dict[TopicPartition, list[Any]]) -> list[Message]:
    """An ordered lane looks only so far ahead for work that can run side by side."""
    runs = ([_message(partition, each) for each in found[partition]] for partition in found)
    return list(filter(None, chain.from_iterable(zip_longest(*runs))))


def _message(partition: TopicPartition, record: ConsumerRecord) -> Message:
    number, offset = str(record.partition), record.offset
    return Message(
        record.value,
        # The time tells it from a record of an earlier topic with this name.
        f"{record.topic}:{number}:{offset}:{record.timestamp}",
        record.key,
        [(name, value or b"") for name, value in record.headers],
        {"Partition": number, "Offset": str(offset), "Timestamp": str(record.timestamp)},
        number,
        (partition, offset, record.timestamp),
    )


@contextmanager
def _translated(servers: str, topic: str) -> Iterator[None]:
    try:
        yield
    except _DENIED as error:
        raise BrokerError(
            "AccessDenied",
            f"Kafka at {servers} refused access; check sasl, username and password ({error})",
        ) from error
    except errors.UnknownTopicOrPartitionError as error:
        raise BrokerError(
            "TopicNotFound", f"Kafka has no topic {topic!r} that this user may see; create it"
        ) from error
    except errors.InvalidTopicError as error:
        raise Invalid(f"{topic!r} is not the name of a Kafka topic") from error
    except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError) as error:
        raise BrokerError(
            "MessageTooLarge", f"a record is too large for {topic!r}; raise its max.message.bytes"
        ) from error
    except (errors.KafkaConnectionError, errors.KafkaTimeoutError, OSError) as error:
        raise BrokerError(
            "BrokerUnreachable",
            f"cannot reach Kafka at {servers}; check bootstrapServers, tls and sasl "
            f"({str(error) or 'no answer'})",
        ) from error


async def _close(user: AIOKafkaConsumer | AIOKafkaProducer, client: Any) -> None:
    """It goes on in the background: a client that is half closed would keep reconnecting."""

    async def close() -> None:
        with suppress(Exception, asyncio.CancelledError):
            async with asyncio.timeout(_JOIN_TIMEOUT):
                await user.stop()
        await client.close()

    closing = asyncio.create_task(close(), name="kafka.close")
    _closing.add(closing)
    closing.add_done_callback(_closing.discard)
    await asyncio.wait([closing], timeout=3)
