"""Trims topics: past retention, and when room is short. Only what is settled ever goes."""

import time
from contextlib import suppress

from fissile.components.janitor.stream_cache import StreamCache, spare_room
from fissile.model.errors import NotFound
from fissile.storage.topics import Topic, Topics


class TopicTrimmer:
    def __init__(self, topics: Topics, stream_cache: StreamCache) -> None:
        self._topics = topics
        self._stream_cache = stream_cache

    async def expire(self) -> None:
        for topic in self._stream_cache.topics:
            with suppress(NotFound):
                await self._topics.expire(topic, time.time())

    async def keep_room(self) -> None:
        """An acknowledgement stores nothing, so a short topic is looked at every time."""
        for topic in self._stream_cache.nearly_short:
            with suppress(NotFound):
                await self._make_room(topic)

    async def halve_all(self) -> bool:
        """Whether that freed anything."""
        freed = False
        for topic in await self._topics.all():
            if topic.events:
                with suppress(NotFound):
                    freed |= await self._topics.make_room(topic.name)
        return freed

    async def _make_room(self, topic: Topic) -> None:
        while spare_room(await self._topics.info(topic.name)) < 0:
            if not await self._topics.make_room(topic.name):
                return
            self._stream_cache.invalidate()
