"""Azure Service Bus: queues and topic subscriptions, with or without sessions."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

import orjson
from azure.core.exceptions import ClientAuthenticationError
from azure.servicebus import (
    NEXT_AVAILABLE_SESSION,
    ServiceBusMessage,
    ServiceBusMessageBatch,
    ServiceBusReceivedMessage,
    exceptions,
)
from azure.servicebus.aio import (
    AutoLockRenewer,
    ServiceBusClient,
    ServiceBusReceiver,
    ServiceBusSender,
)
from azure.servicebus.amqp import AmqpMessageBodyType

from fissile.model.errors import Invalid
from fissile.model.names import token
from fissile.triggers.brokers.azure_identity import credential
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError, Message, Subscription
from fissile.triggers.brokers.support import as_json, as_text

_TIMEOUT = 60.0
# Each is completed by a request of its own, and all must be before their locks lapse.
_BATCH = 100
# The most that one peek returns.
_PEEK = 250
_LONGEST_ID = 128
_DAY = 86_400


class ServiceBus:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._sessions = options.switch("sessions")
        self._connection = options.get("connection", "connectionString")
        if not self._connection and not options.get("namespace"):
            raise Invalid("put `connection` in the --secret, or give --metadata namespace=NAME")
        if endpoint := re.search(r"sb://([^/;]+)", self._connection):
            self._host = endpoint[1]
        else:
            host = options.get("namespace")
            self._host = host if "." in host else f"{host}.servicebus.windows.net"

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return options.switch("sessions")

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator["_Source"]:
        topic = subscription.topic
        if name := self._options.get("subscriptionName"):
            topic = f"{self._options.get('topicName') or topic}/Subscriptions/{name}"
        else:
            topic = self._options.get("queueName") or topic
        async with (
            self._client(topic) as client,
            AutoLockRenewer(max_lock_renewal_duration=_DAY) as renewer,
        ):
            source = _Source(client, topic, renewer, self._sessions)
            try:
                await source.open()
                yield source
            finally:
                await source.close()

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator["_Sink"]:
        # A queue and a topic are sent to alike.
        async with self._client(topic) as client, client.get_queue_sender(topic) as sender:
            yield _Sink(sender)

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        async with self._client(topic) as client, _receiver(client, topic) as receiver:
            following, showing = 1, from_start
            while True:
                found = await receiver.peek_messages(_PEEK, sequence_number=following)
                for raw in found:
                    following = (raw.sequence_number or 0) + 1
                    if showing:
                        yield _message(raw)
                if not found:
                    showing = True
                    yield None
                    await asyncio.sleep(0.5)

    async def unsubscribe(self, subscription: Subscription) -> None:
        """Nothing was made."""

    @asynccontextmanager
    async def _client(self, entity: str) -> AsyncIterator[ServiceBusClient]:
        async with AsyncExitStack() as stack:
            with _translated(self._host, entity):
                if self._connection:
                    try:
                        client = ServiceBusClient.from_connection_string(
                            self._connection, retry_total=0
                        )
                    except ValueError:
                        raise Invalid("connection is not a Service Bus connection string") from None
                else:
                    client = ServiceBusClient(
                        self._host,
                        await stack.enter_async_context(credential(self._options)),
                        retry_total=0,
                        use_tls=self._options.switch("tls", default=True),
                    )
                yield await stack.enter_async_context(client)


def _receiver(client: ServiceBusClient, entity: str, **settings: Any) -> ServiceBusReceiver:
    topic, found, subscription = entity.replace("/subscriptions/", "/Subscriptions/").partition(
        "/Subscriptions/"
    )
    if found:
        return client.get_subscription_receiver(topic, subscription, **settings)
    return client.get_queue_receiver(entity, **settings)


class _Source:
    """With sessions it holds one at a time, for one batch, so that each gets its turn."""

    def __init__(
        self, client: ServiceBusClient, entity: str, renewer: AutoLockRenewer, sessions: bool
    ) -> None:
        self._client = client
        self._entity = entity
        self._renewer = renewer
        self._sessions = sessions
        self._receiver: ServiceBusReceiver | None = None

    async def open(self) -> None:
        settings: dict[str, Any] = {"auto_lock_renewer": self._renewer}
        if self._sessions:
            settings |= {"session_id": NEXT_AVAILABLE_SESSION, "max_wait_time": 5}
        self._receiver = _receiver(self._client, self._entity, **settings)
        try:
            async with asyncio.timeout(_TIMEOUT):
                await self._receiver.__aenter__()
        except exceptions.OperationTimeoutError:
            # No session has a message.
            await self.close()
            if not self._sessions:
                raise

    async def close(self) -> None:
        receiver, self._receiver = self._receiver, None
        if receiver:
            await receiver.close()

    async def receive(self, most: int) -> list[Message]:
        if self._receiver is None:
            await self.open()
        if self._receiver is None:
            return []
        async with asyncio.timeout(_TIMEOUT):
            found = await self._receiver.receive_messages(min(most, _BATCH), max_wait_time=1)
        if self._sessions and not found:
            await self.close()
        return [_message(raw) for raw in found]

    async def settle(self, messages: list[Message]) -> None:
        assert self._receiver
        for message in messages:
            # One whose lock is lost comes again, and is recognised.
            with suppress(exceptions.MessageLockLostError):
                async with asyncio.timeout(_TIMEOUT):
                    await self._receiver.complete_message(message.handle)
        if self._sessions:
            await self.close()

    async def lag(self) -> int | None:
        """By peeking, because the exact count needs the right to manage the namespace."""
        if self._sessions:
            return None
        async with _receiver(self._client, self._entity) as receiver:
            return len(await receiver.peek_messages(_PEEK, sequence_number=1))


class _Sink:
    def __init__(self, sender: ServiceBusSender) -> None:
        self._sender = sender
        self._takes_batches = True

    async def send(self, messages: list[Message]) -> None:
        if self._takes_batches:
            try:
                await self._send_batches(messages)
                return
            except exceptions.ServiceBusError as error:
                # A partitioned entity with duplicate detection refuses a batch of distinct ids.
                # Only the right to manage it would tell us beforehand. It drops what we repeat.
                if len(messages) == 1 or "distinct" not in str(error):
                    raise
                self._takes_batches = False
        for message in messages:
            await self._send_batches([message])

    async def _send_batches(self, messages: list[Message]) -> None:
        batch, session = await self._sender.create_message_batch(), None
        for outgoing in map(_outgoing, messages):
            # A partitioned entity refuses a batch that mixes sessions.
            if len(batch) and outgoing.session_id == session:
                with suppress(exceptions.MessageSizeExceededError):
                    batch.add_message(outgoing)
                    continue
            if len(batch):
                await self._transfer(batch)
                batch = await self._sender.create_message_batch()
            session = outgoing.session_id
            try:
                batch.add_message(outgoing)
            except exceptions.MessageSizeExceededError:
                # The premium tier takes a message that is larger than any batch. The SDK would
                # send one of any size, so this raises for one that the link does not take.
                ServiceBusMessageBatch(self._sender._max_message_size_on_link).add_message(outgoing)
                await self._transfer(outgoing)
        if len(batch):
            await self._transfer(batch)

    async def _transfer(self, what: ServiceBusMessage | ServiceBusMessageBatch) -> None:
        # The SDK's own limit does not end a send that gets no answer.
        async with asyncio.timeout(_TIMEOUT):
            await self._sender.send_messages(what)


def _outgoing(message: Message) -> ServiceBusMessage:
    properties: dict[str | bytes, Any] = dict(message.headers)
    return ServiceBusMessage(
        message.body or b"",
        message_id=_short(message.id),
        session_id=_short((message.key or b"").decode(errors="backslashreplace")),
        content_type=properties.pop("Content-Type", None),
        correlation_id=properties.pop("X-Correlation-Id", None),
        application_properties=properties,
    )


def _short(text: str) -> str | None:
    return token(text, size=32) if len(text) > _LONGEST_ID else text or None


def _message(raw: ServiceBusReceivedMessage) -> Message:
    headers = [
        (as_text(name), value if isinstance(value, bytes) else as_text(value))
        for name, value in (raw.application_properties or {}).items()
    ]
    given = {"Content-Type": raw.content_type, "X-Correlation-Id": raw.correlation_id}
    headers += [(name, as_text(value)) for name, value in given.items() if value]
    facts = {"Sequence": raw.sequence_number, "Message-Id": raw.message_id, "Subject": raw.subject}
    enqueued = raw.enqueued_time_utc
    return Message(
        _body(raw),
        # The time tells it from a message of an earlier queue with this name.
        f"{raw.sequence_number}:{int(enqueued.timestamp() * 1000) if enqueued else 0}",
        raw.session_id.encode() if raw.session_id else None,
        headers,
        {name: as_text(value)[:1024] for name, value in facts.items() if value is not None},
        handle=raw,
    )


def _body(raw: ServiceBusReceivedMessage) -> bytes:
    if raw.body_type == AmqpMessageBodyType.DATA:
        return b"".join(raw.body or ())
    value = raw.body if raw.body_type == AmqpMessageBodyType.VALUE else list(raw.body)
    if isinstance(value, bytes | str):
        return value.encode() if isinstance(value, str) else value
    return orjson.dumps(as_json(value))


@contextmanager
def _translated(host: str, entity: str) -> Iterator[None]:
    try:
        yield
    except exceptions.MessagingEntityNotFoundError as error:
        problem = f"Service Bus has no queue, topic or subscription {entity!r}; create it"
        raise BrokerError("TopicNotFound", problem) from error
    except (
        exceptions.ServiceBusAuthenticationError,
        exceptions.ServiceBusAuthorizationError,
        ClientAuthenticationError,
    ) as error:
        problem = (
            f"Service Bus at {host} refused access to {entity!r}; check the credentials ({error})"
        )
        raise BrokerError("AccessDenied", problem) from error
    except exceptions.MessageSizeExceededError as error:
        problem = f"a message is too large for {entity!r}; raise its maximum message size"
        raise BrokerError("MessageTooLarge", problem) from error
    except (
        exceptions.ServiceBusConnectionError,
        exceptions.ServiceBusCommunicationError,
        exceptions.OperationTimeoutError,
        OSError,
    ) as error:
        problem = (
            f"cannot reach Service Bus at {host}; check its address ({str(error) or 'no answer'})"
        )
        raise BrokerError("BrokerUnreachable", problem) from error
