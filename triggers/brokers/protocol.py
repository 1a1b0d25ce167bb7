"""What the bridge needs of a broker. An adapter retries nothing: it raises, and is opened anew."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from fissile.model.errors import FissileError
from fissile.triggers.brokers.checkpoint import Checkpoint
from fissile.triggers.brokers.options import Options

Reason = Literal[
    "BrokerUnreachable",
    "AccessDenied",
    "TopicNotFound",
    "MessageTooLarge",
    "BrokerFull",
    "BrokerFailed",
]


class BrokerError(FissileError):
    """A failure whose cause is known. `reason` becomes that of the trigger's condition."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(slots=True)
class Message:
    # None is a tombstone.
    body: bytes | None
    # Coming in: its position at the broker, the same each time it is received and for no other.
    id: str = ""
    key: bytes | None = None
    headers: Sequence[tuple[str, str | bytes]] = ()
    # What the broker says of it. Each becomes a header `X-Broker-NAME`, which a response inherits.
    facts: dict[str, str] = field(default_factory=dict)
    # Messages that share this run one after another on an ordered trigger. By default the key.
    order: str = ""
    # Whatever the adapter needs to settle it.
    handle: Any = None


@dataclass(frozen=True)
class Subscription:
    topic: str
    # Unique to the trigger, for a consumer or group that the user has not named.
    name: str
    earliest: bool
    ordered: bool
    # For a source that wants to remember its position, or to report what the broker dropped.
    checkpoint: Checkpoint = field(default_factory=Checkpoint, compare=False)


class Source(Protocol):
    """It may also have `async def idle(self, room: int) -> list[Message]`.

    That is called in place of `receive`, ten times a second, while the trigger is paused or its
    inbox is full. It returns what should not wait at the broker, to be stored and settled. `room`
    more fit in the inbox, and any beyond those wait until they do.
    """

    async def receive(self, most: int) -> list[Message]:
        """About `most` at a time, oldest first, or none after a second or so."""

    async def settle(self, messages: list[Message]) -> None:
        """All that the last `receive` returned is stored, and the broker may forget it."""

    async def lag(self) -> int | None:
        """How many wait at the broker, if it tells. It may be called during the other two."""


class Sink(Protocol):
    async def send(self, messages: list[Message]) -> None:
        """Returns once the broker has all of them, in this order."""


class Broker(Protocol):
    """An entry point in the group `fissile.brokers` names a class of this shape.

    It may also have `async def release(self, subscription: Subscription) -> None`. That is called
    when the trigger goes on to read elsewhere, and gives back what was taken and not settled.

    It may have `session: str`, which names what only one trigger at a time can read through.
    """

    def __init__(self, options: Options) -> None:
        """Connects to nothing. Raises Invalid for bad settings."""

    @staticmethod
    def is_ordered(options: Options) -> bool:
        """Whether a trigger is ordered unless it says otherwise."""

    def source(self, subscription: Subscription) -> AbstractAsyncContextManager[Source]:
        """Once it is entered, every message that is published will be received."""

    def sink(self, topic: str) -> AbstractAsyncContextManager[Sink]: ...

    def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        """Reads without consuming. Yields None each time it has come to the end."""

    async def unsubscribe(self, subscription: Subscription) -> None:
        """The trigger is deleted. Removes what `source` made under `subscription.name`."""
