"""RabbitMQ's classic and quorum queues, through pika."""

import asyncio
import hashlib
import logging
import time
import uuid
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import orjson
import pika
from pika import exceptions, spec
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.adapters.utils.connection_workflow import AMQPConnectorException

from fissile.model.errors import Invalid
from fissile.triggers.brokers.checkpoint import Checkpoint
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError, Message, Subscription
from fissile.triggers.brokers.support import (
    TIMEOUT,
    BatchLimit,
    Interval,
    Waiter,
    as_json,
    as_text,
    outgoing_headers,
    parse_url,
    split_key,
)
from fissile.triggers.brokers.tls import tls_context

# It logs a traceback for each failed connection, and the bridge reports the outcome once.
logging.getLogger("pika").setLevel(logging.CRITICAL)

# In bytes, of a queue's name, a header's name and a property.
_LONGEST_NAME = 255
_PROPERTIES = {"Content-Type": "content_type", "X-Correlation-Id": "correlation_id"}
# RabbitMQ acts on these, and refuses or misreads them as text.
_RESERVED = ("CC", "BCC", "x-death", "x-delivery-count", "x-acquired-count")
_BROWSE_PAGE = 50


class RabbitMQ:
    def __init__(self, options: Options) -> None:
        self._options = options
        url, host, port = parse_url("host", options.require("host"), {"amqp": 5672, "amqps": 5671})
        self._address = f"{host}:{port}"
        context = tls_context(options, url.scheme == "amqps")
        self._parameters = pika.ConnectionParameters(
            host,
            port,
            options.get("vhostName") or unquote(url.path[1:]) or "/",
            pika.PlainCredentials(
                options.get("username") or unquote(url.username or "guest"),
                options.get("password") or unquote(url.password or "guest"),
            ),
            ssl_options=pika.SSLOptions(context, host) if context else None,
            client_properties={"connection_name": "fissile"},
        )

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return False

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator["_Source"]:
        async with self._open(self._options.get("queueName") or subscription.topic) as queue:
            checkpoint = subscription.checkpoint
            position = checkpoint.position_in(self._address, queue.name)
            # Only consuming shows that a queue cannot be read, as with a stream or no permission.
            if not position:
                await queue.consume(1)
                position["consumed"] = True
            yield _Source(queue, checkpoint)

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator["_Sink"]:
        async with self._open(topic) as queue:
            sink = _Sink(queue)
            await sink.open()
            yield sink

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        """A queue cannot be peeked at. What is never acknowledged goes back to it at the end."""
        async with self._open(topic) as queue:
            skip = 0 if from_start else (await queue.declare()).message_count
            taken = 0
            await queue.consume(_BROWSE_PAGE)
            while True:
                if not queue.delivered and not (await queue.declare()).message_count:
                    await queue.poll(lambda: queue.delivered)
                    if not queue.delivered:
                        yield None
                await queue.poll(lambda: queue.delivered)
                for message in queue.take():
                    taken += 1
                    if taken > skip:
                        yield message
                    if taken % _BROWSE_PAGE == 0:
                        await queue.consume(_BROWSE_PAGE)

    async def unsubscribe(self, subscription: Subscription) -> None:
        """Nothing was made."""

    @asynccontextmanager
    async def _open(self, name: str) -> AsyncIterator["_Queue"]:
        if len(name.encode()) > _LONGEST_NAME:
            raise Invalid(f"the name of a RabbitMQ queue has at most {_LONGEST_NAME} bytes")
        queue = _Queue(self._parameters, name)
        try:
            with _translated(self._address, name):
                await queue.open()
                yield queue
        finally:
            await queue.close()


class _Queue(Waiter):
    """A connection and a channel to one queue."""

    def __init__(self, parameters: pika.ConnectionParameters, name: str) -> None:
        super().__init__()
        self.name = name
        self.delivered: list[Message] = []
        # Of the present consumer, or 0 if there is none.
        self.prefetch = 0
        self.channel: Any = None
        self._tags: deque[str] = deque()
        self._closed = asyncio.Event()
        self.connection: Any = AsyncioConnection(
            parameters, lambda _: self.wake(), self._on_closed, self._on_closed
        )

    async def open(self) -> None:
        await self.until(lambda: self.connection.is_open)
        self.channel = self.connection.channel(on_open_callback=lambda _: self.wake())
        self.channel.add_on_close_callback(lambda _, error: self.fail(error))
        # As when the queue is deleted. The next connection finds out why.
        cancelled = ConnectionError("it cancelled the consumer")
        self.channel.add_on_cancel_callback(lambda _: self.fail(cancelled))
        await self.until(lambda: self.channel.is_open)
        await self.declare()

    async def close(self) -> None:
        with suppress(exceptions.ConnectionWrongStateError, TimeoutError):
            self.connection.close()
            await asyncio.wait_for(self._closed.wait(), 2)

    async def call(self, method: Callable[..., object], *arguments: Any, **named: Any) -> Any:
        answers: list[Any] = []

        def answered(frame: Any) -> None:
            answers.append(frame.method)
            self.wake()

        self.check()
        method(*arguments, **named, callback=answered)
        await self.until(lambda: answers)
        return answers[0]

    async def declare(self) -> Any:
        """Its counts of waiting messages and of consumers."""
        return await self.call(self.channel.queue_declare, self.name, passive=True)

    async def consume(self, prefetch: int) -> None:
        await self.call(self.channel.basic_qos, prefetch_count=prefetch)
        # This is the default priority. A stream refuses it, and would else skip what it holds.
        started = await self.call(
            self.channel.basic_consume, self.name, self._on_message, arguments={"x-priority": 0}
        )
        await self.cancel()
        self.prefetch = prefetch
        self._tags.append(started.consumer_tag)
        if len(self._tags) > 100:
            del self.channel._consumers[self._tags.popleft()]

    async def cancel(self) -> None:
        """`basic_cancel` would requeue what is on its way. That loses its place in a quorum
        queue, and counts towards the delivery limit."""
        if self.prefetch:
            self.prefetch = 0
            request = spec.Basic.Cancel(self._tags[-1])
            await self.call(self.channel._rpc, request, acceptable_replies=[spec.Basic.CancelOk])

    def take(self) -> list[Message]:
        self.check()
        taken, self.delivered = self.delivered, []
        return taken

    def _on_message(self, _: object, delivery: Any, properties: Any, body: bytes) -> None:
        if "x-stream-offset" in (properties.headers or ()):
            self.fail(Invalid(f"{self.name!r} is a stream; use a classic or quorum queue"))
        self.delivered.append(_message(self.name, delivery, properties, body))
        self.wake()

    def _on_closed(self, _: object, error: BaseException) -> None:
        self.fail(error)
        self._closed.set()


class _Source:
    """It is sent only what the inbox has room for, so nothing waits for `consumer_timeout`."""

    def __init__(self, queue: _Queue, checkpoint: Checkpoint) -> None:
        self._queue = queue
        self._checkpoint = checkpoint
        self._limit = BatchLimit()
        self._probe = Interval()
        # How many waited when the queue last had no consumer.
        self._unattended = 0

    async def receive(self, most: int) -> list[Message]:
        queue = self._queue
        # Half, because acknowledging one batch lets the next one in.
        prefetch = max(min(most // 2, self._limit.count), 1)
        if not queue.prefetch <= prefetch < 2 * queue.prefetch:
            await self._cancel()
            if not queue.delivered:
                if self._unattended:
                    await self._count_unattended()
                await queue.consume(prefetch)
                self._unattended = 0
        await queue.poll(lambda: queue.delivered)
        if most == 1:
            await self._cancel()
        if not queue.delivered and self._probe.is_due():
            await queue.declare()
        self._limit.observe(queue.delivered)
        return queue.take()

    async def idle(self, room: int) -> list[Message]:
        await self._cancel()
        if self._probe.is_due():
            await self._count_unattended()
        return self._queue.take()

    async def settle(self, messages: list[Message]) -> None:
        self._queue.check()
        self._queue.channel.basic_ack(messages[-1].handle, multiple=True)

    async def lag(self) -> int | None:
        return int((await self._queue.declare()).message_count) + len(self._queue.delivered)

    async def _cancel(self) -> None:
        """Waits for what is on its way, which a quorum queue would otherwise requeue."""
        queue = self._queue
        deadline = time.monotonic() + 1
        while len(queue.delivered) < queue.prefetch and time.monotonic() < deadline:
            if not (await queue.declare()).message_count:
                break
        await queue.cancel()

    async def _count_unattended(self) -> None:
        """RabbitMQ tells no consumer what it drops, but a queue that nobody reads cannot shrink."""
        state = await self._queue.declare()
        waiting = 0 if state.consumer_count else state.message_count
        if not state.consumer_count and (gone := self._unattended - waiting) > 0:
            self._checkpoint.report_dropped(
                gone,
                f"at least {gone} messages left queue {self._queue.name!r} while it had no "
                "consumer: they expired, were purged or were taken by another client; raise its "
                "message-ttl, or give it a dead-letter exchange",
            )
        self._unattended = waiting


class _Sink:
    def __init__(self, queue: _Queue) -> None:
        self._queue = queue
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._blocked = ""

    async def open(self) -> None:
        queue = self._queue
        gone = exceptions.ChannelClosedByBroker(spec.NOT_FOUND, "it returned a message")
        queue.channel.add_on_return_callback(lambda *_: queue.fail(gone))
        queue.connection.add_on_connection_blocked_callback(self._on_alarm)
        queue.connection.add_on_connection_unblocked_callback(self._on_alarm)
        await queue.call(queue.channel.confirm_delivery, self._on_confirm)

    async def send(self, messages: list[Message]) -> None:
        queue = self._queue
        queue.check()
        for message in messages:
            body = message.body or b""
            queue.channel.basic_publish("", queue.name, body, _properties(message), mandatory=True)
            self._published += 1
            self._unconfirmed.add(self._published)
        try:
            await queue.until(lambda: not self._unconfirmed, 2 * TIMEOUT)
        except TimeoutError:
            if not self._blocked:
                raise
            problem = f"RabbitMQ takes no messages until its alarm ends: {self._blocked}"
            raise BrokerError("BrokerFull", problem) from None

    def _on_alarm(self, _: object, frame: Any) -> None:
        self._blocked = getattr(frame.method, "reason", "")

    def _on_confirm(self, frame: Any) -> None:
        confirm = frame.method
        if isinstance(confirm, spec.Basic.Nack):
            problem = f"RabbitMQ rejected a message for {self._queue.name!r}; check its max-length"
            self._queue.fail(BrokerError("BrokerFull", problem))
        elif confirm.multiple:
            self._unconfirmed = {tag for tag in self._unconfirmed if tag > confirm.delivery_tag}
        else:
            self._unconfirmed.discard(confirm.delivery_tag)
        if not self._unconfirmed:
            self._queue.wake()


def _properties(message: Message) -> pika.BasicProperties:
    headers: dict[str, Any] = {}
    named: dict[str, Any] = {}
    for name, value in outgoing_headers(message).items():
        if name in _PROPERTIES and len(as_text(value).encode()) <= _LONGEST_NAME:
            named[_PROPERTIES[name]] = value
        elif name not in _RESERVED and len(name.encode()) <= _LONGEST_NAME:
            headers[name] = value
    return pika.BasicProperties(
        headers=headers,
        delivery_mode=spec.PERSISTENT_DELIVERY_MODE,
        message_id=message.id.encode()[:_LONGEST_NAME].decode(errors="ignore") or None,
        **named,
    )


def _message(queue: str, delivery: Any, properties: Any, body: bytes) -> Message:
    key, headers = split_key(
        (as_text(name), value if isinstance(value, str | bytes) else orjson.dumps(as_json(value)))
        for name, value in (properties.headers or {}).items()
        if name not in ("x-delivery-count", "x-acquired-count")
    )
    headers += [
        (name, it) for name, field in _PROPERTIES.items() if (it := vars(properties)[field])
    ]
    facts = {
        "Exchange": delivery.exchange,
        "Routing-Key": delivery.routing_key,
        "Message-Id": properties.message_id,
        "Reply-To": properties.reply_to,
        "Type": properties.type,
        "Timestamp": properties.timestamp,
        "Content-Encoding": properties.content_encoding,
    }
    # A message has no position. With no id of its own, a repeat cannot be told from a twin.
    if properties.message_id:
        content = repr((queue, facts, key, headers)).encode() + body
        identity = hashlib.blake2b(content, digest_size=16).hexdigest()
    else:
        identity = uuid.uuid4().hex
    shown = {name: as_text(value) for name, value in facts.items() if value}
    return Message(body, identity, key, headers, shown, handle=delivery.delivery_tag)


@contextmanager
def _translated(address: str, queue: str) -> Iterator[None]:
    broker = f"RabbitMQ at {address}"
    try:
        yield
    except (exceptions.AMQPError, AMQPConnectorException, OSError) as error:
        code = getattr(error, "reply_code", 0)
        cause = getattr(error, "reply_text", "") or _root_cause(error)
        is_login = isinstance(
            error, exceptions.ProbableAuthenticationError | exceptions.ProbableAccessDeniedError
        )
        if is_login or code in (spec.ACCESS_REFUSED, spec.NOT_ALLOWED):
            problem = f"{broker} refused access; check the login and the virtual host ({cause})"
            raise BrokerError("AccessDenied", problem) from error
        if code == spec.NOT_FOUND:
            problem = f"{broker} has no queue {queue!r}; create it ({cause})"
            raise BrokerError("TopicNotFound", problem) from error
        if code == spec.PRECONDITION_FAILED and "rabbit_stream_queue" in cause:
            problem = f"{queue!r} of {broker} is a stream; use a classic or quorum queue"
            raise Invalid(problem) from error
        if code == spec.PRECONDITION_FAILED and "size" in cause:
            problem = f"a message is too large for {queue!r}; raise max_message_size ({cause})"
            raise BrokerError("MessageTooLarge", problem) from error
        if isinstance(error, exceptions.ChannelClosedByBroker):
            problem = f"{broker} closed the channel to {queue!r}; see its log ({cause})"
            raise BrokerError("BrokerFailed", problem) from error
        problem = f"cannot reach {broker}; check host and the tls settings ({cause})"
        raise BrokerError("BrokerUnreachable", problem) from error


def _root_cause(error: BaseException) -> str:
    """pika wraps a socket's error in several of its own."""
    inner = [*getattr(error, "exceptions", ()), getattr(error, "exception", None), *error.args]
    for each in inner:
        if isinstance(each, BaseException):
            return _root_cause(each)
    return str(error) or "no answer"
