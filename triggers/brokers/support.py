"""Small parts that several adapters share."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from fissile.model.errors import Invalid
from fissile.triggers.brokers.protocol import Message

# Seconds that a broker may take to answer.
TIMEOUT = 15.0
BATCH_BYTES = 8 << 20
# For brokers whose messages have headers, and no key or id.
KEY_HEADER = "X-Fissile-Event-Key"
ID_HEADER = "X-Fissile-Event-Id"


class Interval:
    """Spaces out the requests that check on a quiet broker."""

    def __init__(self, seconds: float = 3.0) -> None:
        self._seconds = seconds
        self._next = 0.0

    def is_due(self) -> bool:
        if time.monotonic() < self._next:
            return False
        self._next = time.monotonic() + self._seconds
        return True


class BatchLimit:
    """Keeps batches near BATCH_BYTES at a broker that limits them only by count."""

    def __init__(self) -> None:
        self.count = 8

    def observe(self, messages: list[Message]) -> None:
        if messages:
            largest = max(len(message.body or b"") for message in messages)
            self.count = max(min(BATCH_BYTES // (largest + 1), self.count * 4), 1)


class Waiter:
    """Lets coroutines wait on a client that reports through callbacks."""

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self._changed = asyncio.Event()

    def wake(self) -> None:
        self._changed.set()

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self.wake()

    def check(self) -> None:
        if self.failure:
            raise self.failure

    async def until(self, condition: Callable[[], object], timeout: float = TIMEOUT) -> None:
        """Raises the client's failure, or TimeoutError."""
        self.check()
        if condition():
            return
        async with asyncio.timeout(timeout):
            while not condition():
                self._changed.clear()
                await self._changed.wait()
                self.check()

    async def poll(self, condition: Callable[[], object]) -> None:
        """Waits for a second at most."""
        with suppress(TimeoutError):
            await self.until(condition, 1)
        self.check()


def parse_url(setting: str, text: str, ports: dict[str, int]) -> tuple[SplitResult, str, int]:
    """A URL or HOST:PORT, with its host and port. The first scheme in `ports` is the default."""
    default = next(iter(ports))
    with suppress(ValueError):
        url = urlsplit(text.strip() if "://" in text else f"{default}://{text.strip()}")
        # An `@` after the host means that a password holds a character that ends the host.
        if url.scheme in ports and url.hostname and "@" not in url.path + url.query + url.fragment:
            url.hostname.encode("idna")
            return url, url.hostname, url.port or ports[url.scheme]
    schemes = " or ".join(f"{scheme}://" for scheme in ports)
    raise Invalid(
        f"{setting} must be one HOST:PORT, or a URL that starts with {schemes}; "
        "in a URL, percent-encode the password"
    )


def outgoing_headers(message: Message) -> dict[str, str | bytes]:
    headers = dict(message.headers)
    if message.key and "Key-Base64" not in message.facts:
        headers[KEY_HEADER] = message.key.decode()
    return headers


def split_key(
    headers: Iterable[tuple[str, str | bytes]],
) -> tuple[bytes | None, list[tuple[str, str | bytes]]]:
    """A received message's key, and the headers that are its own."""
    key, own = None, []
    for name, value in headers:
        if name == KEY_HEADER:
            key = value.encode() if isinstance(value, str) else value
        elif name != ID_HEADER:
            own.append((name, value))
    return key, own


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_json(value: object) -> object:
    """An AMQP value in the types that JSON has."""
    if isinstance(value, dict):
        return {as_text(name): as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return value if value is None or isinstance(value, int | float) else as_text(value)
