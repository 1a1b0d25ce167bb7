"""JetStream's management API, with its failures as our errors.

Streams and consumers are plain JSON here, so that an update keeps the settings that a newer server
or an operator added.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import nats.errors
import nats.js.errors
import orjson
from nats.aio.client import Client

from fissile.model.errors import (
    Conflict,
    FissileError,
    Full,
    Invalid,
    NoResponders,
    NotFound,
    Unavailable,
)

Json = dict[str, Any]
Request = Callable[[str, bytes], Awaitable[Json]]

SECOND = 1_000_000_000
TIMEOUT = 5.0

_NO_ROOM = {10002, 10023, 10028, 10047, 10077}
_CONFLICTS = {10058, 10071}
_IN_FLIGHT = 10164


class WriteInFlight(Unavailable):
    """A cluster is still storing another write to the subject, and may yet drop it."""


def refusal(code: int | None, error_code: int | None, description: str | None) -> FissileError:
    """The error for a refusal by the server."""
    if error_code in _NO_ROOM:
        return Full(f"the bus has no room: {description}")
    if error_code in _CONFLICTS:
        return Conflict(description)
    if error_code == _IN_FLIGHT:
        return WriteInFlight("the bus is not available: its servers have yet to agree on a write")
    if code == 404:
        return NotFound(description)
    # 409 is a repeat whose original a cluster is still storing, and 429 a server that is behind.
    if code in (409, 429, 503):
        return Unavailable(f"the bus is not available: {description}")
    return Invalid(f"the bus refused: {description}")


def checked(answer: Json) -> Json:
    if error := answer.get("error"):
        raise refusal(error.get("code"), error.get("err_code"), error.get("description"))
    return answer


@contextmanager
def bus_errors() -> Iterator[None]:
    """Translates what nats-py raises."""
    try:
        yield
    except nats.js.errors.APIError as error:
        raise refusal(error.code, error.err_code, error.description) from error
    except (nats.errors.Error, TimeoutError) as error:
        raise Unavailable(f"the bus is not available: {str(error) or 'no answer'}") from error


class JetStream:
    def __init__(self, connection: Client, replicas: int, request: Request) -> None:
        self.connection = connection
        self._request = request
        self.replicas = replicas

    def is_older_than(self, *release: int) -> bool:
        version = self.connection.connected_server_version
        return (version.major, version.minor, version.patch) < release

    async def call(self, endpoint: str, request: Json | None = None) -> Json:
        try:
            return await self._request(
                f"$JS.API.{endpoint}", orjson.dumps(request) if request else b""
            )
        except NoResponders as error:
            raise Unavailable("the bus is not available: JetStream is not running") from error

    async def stream(self, name: str) -> Json:
        return await self.call(f"STREAM.INFO.{name}")

    async def last_sequence(self, name: str) -> int:
        return int((await self.stream(name))["state"]["last_seq"])

    async def streams(self, subject: str) -> list[Json]:
        return await self._pages("STREAM.LIST", "streams", {"subject": subject})

    async def consumers(self, stream: str) -> list[Json]:
        return await self._pages(f"CONSUMER.LIST.{stream}", "consumers", {})

    async def ensure_stream(self, config: Json) -> bool:
        """Whether it had to be made. A stream that exists is left as it is."""
        try:
            await self.stream(config["name"])
        except NotFound:
            created = await self._create_stream({"num_replicas": self.replicas} | config)
            if self.replicas > 1:
                await self._await_stream(config["name"])
            return created
        return False

    async def change_stream(self, name: str, changes: Json) -> None:
        config = (await self.stream(name))["config"]
        await self.call(f"STREAM.UPDATE.{name}", config | changes)

    async def message(self, stream: str, selector: Json) -> Json | None:
        """On an old server, `last_by_subj` finds nothing once the subject's newest is removed."""
        try:
            return dict((await self.call(f"STREAM.MSG.GET.{stream}", selector))["message"])
        except NotFound:
            return None

    async def delete_message(self, stream: str, sequence: int) -> None:
        try:
            await self.call(f"STREAM.MSG.DELETE.{stream}", {"seq": sequence, "no_erase": True})
        except (Invalid, NotFound):
            if await self.message(stream, {"seq": sequence}):
                raise

    async def _create_stream(self, config: Json) -> bool:
        # The server sets a stream's whole limit aside, and a small one cannot spare our default.
        smallest = 16 << 20
        while True:
            try:
                await self.call(f"STREAM.CREATE.{config['name']}", config)
            except Conflict:
                return False
            except Full:
                if config.get("max_bytes", 0) <= smallest:
                    raise
                config = config | {"max_bytes": max(smallest, config["max_bytes"] // 4)}
            except Invalid as error:
                # When two make it at once, nats-server 2.9 tells one that its subjects overlap.
                if self.replicas > 1 and self.is_older_than(2, 10) and "overlap" in str(error):
                    with suppress(Unavailable):
                        await self._await_stream(config["name"])
                        return False
                with suppress(NotFound):
                    await self.stream(config["name"])
                    return False
                raise
            else:
                return True

    async def _await_stream(self, name: str) -> None:
        """In a cluster, a new stream is "not found" until its servers have it."""
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            with suppress(NotFound):
                await self.stream(name)
                return
            await asyncio.sleep(0.02)
        raise Unavailable(f"the bus is not available: stream {name} has no server yet")

    async def _pages(self, endpoint: str, field: str, request: Json) -> list[Json]:
        found: list[Json] = []
        while True:
            page = await self.call(endpoint, request | {"offset": len(found)})
            if page.get("missing"):
                raise Unavailable(f"the bus is not available: no answer for {page['missing'][0]}")
            found += page[field] or []
            if not page[field] or len(found) >= page["total"]:
                return found
