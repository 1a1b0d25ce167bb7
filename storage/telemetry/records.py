"""Records of invocations. They are stored in batches, and the oldest make room for new ones."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing

import orjson

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.bus.reader import Stored
from fissile.model.record import Record
from fissile.storage.telemetry.counts import is_failure

# The kind of a record that is a workflow's run, whose name is its `event_id`.
RUN = "run"
# Of a path, an id or a message.
LONGEST_TEXT = 512
# Even if it does not compress, a batch fits in a message.
LARGEST_BATCH = 256 << 10
# The verdict on an event that debouncing dropped for a later one.
SUPERSEDED = "Superseded"
_FIRST_WINDOW = 256
_LARGEST_WINDOW = 8192


class Invocation(Record):
    """One attempt to run a function for a request or an event. Durations are in seconds."""

    id: str
    namespace: str
    function: str
    version: str = ""
    revision: str = ""
    instance: str = ""

    kind: str = "http"
    trigger: str = ""
    method: str = ""
    path: str = ""
    topic: str = ""
    sequence: int = 0
    event_id: str = ""
    # Of the request that made an async call.
    request_id: str = ""
    # The invocation that published the event.
    cause: str = ""
    attempt: int = 1
    redrives: int = 0

    # Set if it was delayed: until which Unix time, and for how long.
    due: float | None = None
    delay: float = 0

    # When the router began to look for an instance.
    time: float
    # On the bus before that, since the event was due.
    queued: float = 0
    # For an instance, and how much of that for one to start.
    waited: float = 0
    cold_start: float = 0
    duration: float = 0

    status: int = 0
    # Set when the platform failed the call.
    reason: str = ""
    message: str = ""
    # Set if the function asked for another try after this long, which spends no attempt.
    postponed: float = 0
    # How many events went to each topic.
    published: dict[str, int] = {}
    # Set on a record that is no attempt, but says why the event became a dead letter or never ran.
    verdict: str = ""

    trace_id: str = ""
    # These are set only while spans are exported.
    span_id: str = ""
    parent_span_id: str = ""
    sampled: bool = False

    @property
    def failed(self) -> bool:
        return is_failure(self.status, self.kind) or self.verdict not in ("", SUPERSEDED)

    @property
    def ended(self) -> float:
        return self.time + self.waited + self.duration


def subject(namespace: str = "", function: str = "", failed: bool | None = None) -> str:
    """What is left out matches all."""
    outcome = {None: "*", True: "failed", False: "succeeded"}[failed]
    return f"fissile.records.{namespace or '*'}.{function or '*'}.{outcome}"


def pack(lines: bytearray) -> bytes:
    """A batch. Each line is a record as JSON."""
    return zlib.compress(lines, 1)


def unpack(stored: Stored, needles: Collection[bytes] = ()) -> list[Invocation]:
    """Given `needles`, only the records whose JSON holds one. The rest are not even parsed."""
    text = zlib.decompress(stored.data)
    present = [needle for needle in needles if needle in text]
    if needles and not present:
        return []
    lines = text.splitlines()
    if needles:
        lines = [line for line in lines if any(needle in line for needle in present)]
    return [Invocation.model_validate_json(line) for line in lines]


def needle(**fields: object) -> bytes:
    """How these fields, side by side, look in a stored record."""
    return orjson.dumps(fields)[1:-1]


class Records:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    async def windows(self, pattern: str) -> AsyncGenerator[list[Stored]]:
        """Runs of batches, the latest run first. What is recent is found without the rest."""
        state: Json = (await self._bus.jetstream.stream(layout.RECORDS))["state"]
        end, size = state["last_seq"], _FIRST_WINDOW
        while state["messages"] and end >= state["first_seq"]:
            start = max(end - size + 1, state["first_seq"])
            yield await self._between(pattern, start, end)
            end, size = start - 1, min(size * 2, _LARGEST_WINDOW)

    async def latest(self, pattern: str) -> AsyncGenerator[Stored]:
        async with aclosing(self.windows(pattern)) as windows:
            async for window in windows:
                for stored in reversed(window):
                    yield stored
                    # Unpacking many batches would hold up everything else in this process.
                    await asyncio.sleep(0)

    async def _between(self, pattern: str, start: int, end: int) -> list[Stored]:
        found = []
        async with aclosing(self._bus.reader.scan(layout.RECORDS, pattern, start)) as scan:
            async for stored in scan:
                if stored.sequence > end:
                    break
                found.append(stored)
        return found
