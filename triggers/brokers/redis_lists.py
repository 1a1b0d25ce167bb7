"""Redis lists as queues: RPUSH adds to one, and it is read from the left."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import Message, Subscription
from fissile.triggers.brokers.redis_client import RedisServer
from fissile.triggers.brokers.support import BATCH_BYTES, Interval

# A batch waits in a second list until it is stored. The last item there is the batch's id, so its
# items keep their ids when a later reader finds them.
_TAKE = """
local list, batch = KEYS[1], KEYS[2]
if redis.call('LLEN', batch) == 0 and redis.call('LLEN', list) > 0 then
  -- After one write, Redis lets a script go on even at maxmemory.
  redis.call('DEL', batch)
  redis.call('RPUSH', batch, ARGV[1])
  local size = 0
  for _ = 1, tonumber(ARGV[2]) do
    local item = redis.call('LMOVE', list, batch, 'LEFT', 'LEFT')
    if not item then break end
    size = size + #item
    if size >= tonumber(ARGV[3]) then break end
  end
end
return redis.call('LRANGE', batch, 0, -1)
"""
# A bridge that has been replaced must not remove its successor's batch.
_SETTLE = "if redis.call('LINDEX', KEYS[1], -1) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
_PUT_BACK = """
for _ = 2, redis.call('LLEN', KEYS[2]) do redis.call('LMOVE', KEYS[2], KEYS[1], 'LEFT', 'LEFT') end
redis.call('DEL', KEYS[2])
"""
_PAGE = 100


class RedisLists:
    def __init__(self, options: Options) -> None:
        self._server = RedisServer(options)
        self._named = options.get("listName")

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return False

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator["_Source"]:
        keys = self._keys(subscription)
        async with self._server.connect(keys[0], "LLEN") as client:
            # So that an ACL without scripts, or without the second key, shows now.
            await client.eval(_SETTLE, 1, keys[1], "")
            yield _Source(client, *keys)

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator["_Sink"]:
        async with self._server.connect(topic, "LLEN") as client:
            yield _Sink(client, topic)

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        """By index, so it misses items while another client takes from the list."""
        async with self._server.connect(topic, "LLEN") as client:
            index = 0 if from_start else await client.llen(topic)
            while True:
                items = await client.lrange(topic, index, index + _PAGE - 1)
                index += len(items)
                for item in items:
                    yield Message(item)
                if not items:
                    yield None
                    await asyncio.sleep(0.1)
                    index = min(index, await client.llen(topic))

    async def unsubscribe(self, subscription: Subscription) -> None:
        await self.release(subscription)

    async def release(self, subscription: Subscription) -> None:
        keys = self._keys(subscription)
        async with self._server.connect(keys[0], "LLEN") as client:
            await client.eval(_PUT_BACK, 2, *keys)

    def _keys(self, subscription: Subscription) -> tuple[str, str]:
        name = self._named or subscription.topic
        return name, f"{name}:{subscription.name}"


class _Source:
    def __init__(self, client: Any, name: str, batch: str) -> None:
        self._client = client
        self._name = name
        self._batch = batch
        self._probe = Interval()

    async def receive(self, most: int) -> list[Message]:
        if found := await self._take(most):
            return found
        # It moves the first item to where it is, so it only waits for one.
        if await self._client.blmove(self._name, self._name, 1, "LEFT", "LEFT") is None:
            return []
        return await self._take(most)

    async def idle(self, room: int) -> list[Message]:
        if self._probe.is_due():
            await self.lag()
        return []

    async def settle(self, messages: list[Message]) -> None:
        await self._client.eval(_SETTLE, 1, self._batch, messages[0].handle)

    async def lag(self) -> int | None:
        waiting, taken = await self._client.pipeline().llen(self._name).llen(self._batch).execute()
        return int(waiting + max(taken - 1, 0))

    async def _take(self, most: int) -> list[Message]:
        arguments = (self._name, self._batch, uuid.uuid4().hex, most, BATCH_BYTES)
        if not (found := await self._client.eval(_TAKE, 2, *arguments)):
            return []
        batch = found.pop().decode()
        if not found:
            # The script failed part way, as under an ACL without LMOVE. The next try says why.
            await self._client.eval(_SETTLE, 1, self._batch, batch)
        return [
            Message(item, f"{batch}:{index}", handle=batch)
            for index, item in enumerate(reversed(found))
        ]


class _Sink:
    def __init__(self, client: Any, name: str) -> None:
        self._client = client
        self._name = name

    async def send(self, messages: list[Message]) -> None:
        await self._client.rpush(self._name, *(message.body or b"" for message in messages))
