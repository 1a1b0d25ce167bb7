"""Azure Storage Queue. Its messages are text alone, with no headers, key or order."""

import asyncio
import base64
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

from azure.core import exceptions
from azure.storage.queue import QueueMessage
from azure.storage.queue.aio import QueueClient

from fissile.model.errors import Invalid
from fissile.service.backoff import Backoff
from fissile.triggers.brokers.azure_identity import credential
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError, Message, Subscription

# The service's limits.
_BATCH = 32
_LARGEST = 64 << 10
# Seconds after which what a killed bridge had taken is offered again.
_VISIBILITY_TIMEOUT = 10


class StorageQueue:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._encoded = options.choice("messageEncoding", {"base64": True, "none": False}, True)
        self._connection = options.get("connection", "connectionString")
        self._account = options.get("accountName", "AZURE_STORAGE_ACCOUNT_NAME")
        if not self._connection and not self._account:
            raise Invalid("put `connection` in the --secret, or give --metadata accountName=NAME")

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return False

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator["_Source"]:
        async with self._queue(subscription.topic) as queue:
            await queue.peek_messages()
            yield _Source(queue, self._encoded)

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator["_Sink"]:
        async with self._queue(topic) as queue:
            yield _Sink(queue, self._encoded)

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        """The service shows only the oldest few."""
        async with self._queue(topic) as queue:
            seen = set() if from_start else {raw.id for raw in await queue.peek_messages(_BATCH)}
            while True:
                found = await queue.peek_messages(_BATCH)
                for raw in found:
                    if raw.id not in seen:
                        yield _message(raw, self._encoded)
                seen = {raw.id for raw in found}
                yield None
                await asyncio.sleep(0.5)

    async def unsubscribe(self, subscription: Subscription) -> None:
        """Nothing was made."""

    @asynccontextmanager
    async def _queue(self, name: str) -> AsyncIterator[QueueClient]:
        options = self._options
        settings = {"retry_total": 0, "connection_timeout": 10, "read_timeout": 30}
        async with AsyncExitStack() as stack:
            key = options.get("accountKey", "AZURE_STORAGE_ACCOUNT_KEY", "key")
            proof = {"account_name": self._account, "account_key": key}
            if not self._connection and not key:
                proof = await stack.enter_async_context(credential(options))
            try:
                if self._connection:
                    queue = QueueClient.from_connection_string(self._connection, name, **settings)  # type: ignore[arg-type]
                else:
                    url = (
                        options.get("endpoint") or f"https://{self._account}.queue.core.windows.net"
                    )
                    queue = QueueClient(url, name, proof, **settings)  # type: ignore[arg-type]
            except ValueError as error:
                raise Invalid(f"the storage account's settings are wrong: {error}") from None
            with _translated(queue.primary_hostname or "", name):
                yield await stack.enter_async_context(queue)


class _Source:
    def __init__(self, queue: QueueClient, encoded: bool) -> None:
        self._queue = queue
        self._encoded = encoded
        # Each poll of an empty queue is billed.
        self._backoff = Backoff(0.1, 2)

    async def receive(self, most: int) -> list[Message]:
        count = min(most, _BATCH)
        pages = self._queue.receive_messages(
            messages_per_page=count, max_messages=count, visibility_timeout=_VISIBILITY_TIMEOUT
        )
        if found := [_message(raw, self._encoded) async for raw in pages]:
            self._backoff.reset()
        else:
            await self._backoff.sleep()
        return found

    async def settle(self, messages: list[Message]) -> None:
        deletions = (self._queue.delete_message(message.handle) for message in messages)
        for outcome in await asyncio.gather(*deletions, return_exceptions=True):
            # Someone else has received it since, and it is theirs to delete.
            is_taken = getattr(outcome, "error_code", "") in (
                "MessageNotFound",
                "PopReceiptMismatch",
            )
            if isinstance(outcome, BaseException) and not is_taken:
                raise outcome

    async def lag(self) -> int | None:
        return (await self._queue.get_queue_properties()).approximate_message_count


class _Sink:
    def __init__(self, queue: QueueClient, encoded: bool) -> None:
        self._queue = queue
        self._encoded = encoded

    async def send(self, messages: list[Message]) -> None:
        for message in messages:
            text = self._text(message.body or b"")
            try:
                await self._queue.send_message(text, time_to_live=-1)
            except exceptions.ResourceNotFoundError:
                # As in Fission, so that a poison queue needs no setting up.
                with suppress(exceptions.ResourceExistsError):
                    await self._queue.create_queue()
                await self._queue.send_message(text, time_to_live=-1)

    def _text(self, body: bytes) -> str:
        raw = base64.b64encode(body) if self._encoded else body
        if len(raw) > _LARGEST:
            raise BrokerError(
                "MessageTooLarge",
                f"a message of {len(raw)} bytes is over the 64 KiB that {self._queue.queue_name!r} "
                "takes; make that output a built-in topic, as fissile:NAME",
            )
        try:
            return raw.decode()
        except UnicodeDecodeError:
            raise Invalid("a message is not text; set messageEncoding to base64") from None


def _message(raw: QueueMessage, encoded: bool) -> Message:
    body = (raw.content or "").encode()
    if encoded:
        with suppress(ValueError):
            body = base64.b64decode(body, validate=True)
    return Message(body, raw.id, facts={"Message-Id": raw.id}, handle=raw)


@contextmanager
def _translated(host: str, name: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ResourceNotFoundError as error:
        problem = f"the storage account has no queue {name!r}; create it"
        raise BrokerError("TopicNotFound", problem) from error
    except (exceptions.ServiceRequestError, exceptions.ServiceResponseError, OSError) as error:
        problem = f"cannot reach the storage account at {host}; check its address ({error})"
        raise BrokerError("BrokerUnreachable", problem) from error
    except exceptions.HttpResponseError as error:
        if error.status_code in (401, 403) or isinstance(
            error, exceptions.ClientAuthenticationError
        ):
            # The service's own words quote the request's signature.
            problem = f"the storage account at {host} refused access to {name!r}; check its key"
            raise BrokerError("AccessDenied", problem) from error
        raise
