"""Redis streams, read through a consumer group. It needs Redis 7."""

import base64
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import orjson

from fissile.model.errors import Invalid
from fissile.model.resources.durations import parse_duration
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import Message, Subscription
from fissile.triggers.brokers.redis_client import RedisServer
from fissile.triggers.brokers.support import (
    ID_HEADER,
    BatchLimit,
    Interval,
    as_text,
    outgoing_headers,
    split_key,
)

# Counts the entries that were removed before the group read them, and moves its count past them.
# Returns that number, the group's last id and how many entries it has yet to acknowledge.
_INSPECT = """
local function fields(flat)
  local found = {}
  for i = 1, #flat, 2 do found[flat[i]] = flat[i + 1] end
  return found
end
local stream = fields(redis.call('XINFO', 'STREAM', KEYS[1]))
for _, each in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  local group = fields(each)
  if group.name == ARGV[1] then
    local removed, last = stream['entries-added'] - stream.length, group['last-delivered-id']
    local missed = math.max(removed - (group['entries-read'] or removed), 0)
    if missed > 0 and ARGV[2] == 'count' then
      redis.call('XGROUP', 'SETID', KEYS[1], ARGV[1], last, 'ENTRIESREAD', removed)
    end
    return {missed, last, group.lag and math.min(group.lag, stream.length) + group.pending}
  end
end
return redis.error_reply('NOGROUP the consumer group is gone')
"""
_PAGE = 100


class RedisStreams:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._server = RedisServer(options)
        self._field = (options.get("bodyField") or "body").encode()
        try:
            self._claim_after = parse_duration(options.get("claimAfter") or "1m")
        except Invalid as error:
            raise Invalid(f"claimAfter: {error}") from None

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return False

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator["_Source"]:
        stream = self._options.get("stream") or subscription.topic
        group = self._options.get("consumerGroup") or subscription.name
        position = subscription.checkpoint.position_in(
            self._server.address, self._server.database, stream, group
        )
        async with self._server.connect(stream, "XLEN") as client:
            source = _Source(
                client, stream, group, subscription, position, self._field, self._claim_after
            )
            await source.join()
            yield source

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator["_Sink"]:
        async with self._server.connect(topic, "XLEN") as client:
            yield _Sink(client, topic, self._field)

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        async with self._server.connect(topic, "XLEN") as client:
            newest = [] if from_start else await client.xrevrange(topic, count=1)
            last = newest[0][0] if newest else b"0"
            while True:
                found = await client.xread({topic: last}, _PAGE)
                if not found:
                    yield None
                    found = await client.xread({topic: last}, _PAGE, block=500)
                for entry in found[0][1] if found else ():
                    last = entry[0]
                    yield _message(topic, entry, self._field)

    async def unsubscribe(self, subscription: Subscription) -> None:
        stream = self._options.get("stream") or subscription.topic
        async with self._server.connect(stream, "XLEN") as client:
            if await client.exists(stream):
                await client.xgroup_destroy(stream, subscription.name)


class _Source:
    def __init__(
        self,
        client: Any,
        stream: str,
        group: str,
        subscription: Subscription,
        position: dict[str, Any],
        field: bytes,
        claim_after: float,
    ) -> None:
        self._client = client
        self._stream = stream
        self._group = group
        self._subscription = subscription
        self._position = position
        self._field = field
        self._claim_after = int(claim_after * 1000)
        self._limit = BatchLimit()
        self._probe = Interval()
        # Every bridge uses one consumer name, so what an earlier one left is pending under it.
        self._has_pending = True
        self._claim_from = b"0-0"

    async def join(self) -> None:
        client, stream = self._client, self._stream
        groups = await client.xinfo_groups(stream) if await client.exists(stream) else ()
        if not any(_pairs(each)[b"name"] == self._group.encode() for each in groups):
            await self._create_group()
        await self._inspect()

    async def receive(self, most: int) -> list[Message]:
        most = min(most, self._limit.count)
        entries = await self._recover(most) or await self._read_new(most)
        if not entries:
            # XREADGROUP could wait too, but would pass over what is trimmed meanwhile.
            await self._client.xread({self._stream: self._position["last"]}, 1, block=1000)
            entries = await self._read_new(most)
        messages = [_message(self._stream, entry, self._field) for entry in entries]
        self._limit.observe(messages)
        return messages

    async def idle(self, room: int) -> list[Message]:
        if self._probe.is_due():
            await self._inspect()
        return []

    async def settle(self, messages: list[Message]) -> None:
        await self._client.xack(self._stream, self._group, *(each.handle for each in messages))

    async def lag(self) -> int | None:
        lag: int | None = (await self._client.eval(_INSPECT, 1, self._stream, self._group))[2]
        return lag

    async def _create_group(self) -> None:
        client, stream = self._client, self._stream
        info = _pairs(await client.xinfo_stream(stream)) if await client.exists(stream) else {}
        if info and b"entries-added" not in info:
            raise Invalid("redis-streams needs Redis 7 or later")
        added, newest = (
            info.get(b"entries-added", 0),
            as_text(info.get(b"last-generated-id", "0-0")),
        )
        start, read = newest, added
        if self._subscription.earliest or self._position:
            start, read = "0-0", added - info.get(b"length", 0)
        if last := self._position.get("last"):
            self._subscription.checkpoint.report_dropped(
                0,
                f"the consumer group of stream {stream!r} was gone, so unread entries may be too; "
                "if Redis restarted, turn on its appendonly",
            )
            if _order(as_text(info.get(b"recorded-first-entry-id", "0-0"))) <= _order(last):
                start, read = (last, None) if _order(last) <= _order(newest) else (start, read)
        await client.xgroup_create(stream, self._group, start, mkstream=True, entries_read=read)

    async def _inspect(self) -> None:
        self._record(await self._client.eval(_INSPECT, 1, self._stream, self._group, "count"))

    def _record(self, inspected: list[Any]) -> None:
        self._report_missed(inspected[0])
        self._position["last"] = inspected[1].decode()

    async def _read_new(self, most: int) -> list[Any]:
        both = self._client.pipeline().eval(_INSPECT, 1, self._stream, self._group, "count")
        both.xreadgroup(self._group, self._subscription.name, {self._stream: ">"}, most)
        inspected, found = await both.execute()
        self._record(inspected)
        return list(found[0][1]) if found else []

    async def _recover(self, most: int) -> list[Any]:
        """What an earlier bridge, or a reader that has gone quiet, took and left."""
        client, stream, group, name = (
            self._client,
            self._stream,
            self._group,
            self._subscription.name,
        )
        while self._has_pending:
            entries = (await client.xreadgroup(group, name, {stream: "0"}, most))[0][1]
            self._has_pending = bool(entries)
            if deleted := [entry[0] for entry in entries if entry[1] is None]:
                self._report_missed(await client.xack(stream, group, *deleted))
            if len(deleted) < len(entries):
                return [entry for entry in entries if entry[1] is not None]
        if self._claim_from == b"0-0" and not self._probe.is_due():
            return []
        self._claim_from, claimed, gone = await client.xautoclaim(
            stream, group, name, self._claim_after, self._claim_from, most
        )
        self._report_missed(len(gone))
        return list(claimed)

    def _report_missed(self, count: int) -> None:
        if count:
            self._subscription.checkpoint.report_dropped(
                count,
                f"{count} entries of stream {self._stream!r} were trimmed or deleted before they "
                "were read; raise the MAXLEN that its writers give",
            )


class _Sink:
    def __init__(self, client: Any, stream: str, field: bytes) -> None:
        self._client = client
        self._stream = stream
        self._field = field

    async def send(self, messages: list[Message]) -> None:
        adding = self._client.pipeline()
        for message in messages:
            fields = {name.encode(): value for name, value in outgoing_headers(message).items()}
            if message.id:
                fields[ID_HEADER.encode()] = message.id
            fields.pop(self._field, None)
            adding.xadd(self._stream, {self._field: message.body or b""} | fields)
        await adding.execute()


def _pairs(flat: list[Any]) -> dict[bytes, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))


def _message(stream: str, entry: list[Any], field: bytes) -> Message:
    entry_id, fields = entry[0].decode(), _pairs(entry[1])
    body = fields.pop(field, None)
    key, headers = split_key((as_text(name), value) for name, value in fields.items())
    if body is None:
        body, headers = orjson.dumps(dict(_json_field(*pair) for pair in headers)), []
    # Writers may choose ids, so the content tells it from an entry of an earlier stream.
    digest = hashlib.blake2b(body, digest_size=4).hexdigest()
    return Message(
        body, f"{stream}:{entry_id}:{digest}", key, headers, {"Entry-Id": entry_id}, handle=entry_id
    )


def _json_field(name: str, value: Any) -> tuple[str, str]:
    try:
        return name, value.decode()
    except UnicodeDecodeError:
        return f"{name}-Base64", base64.b64encode(value).decode()
