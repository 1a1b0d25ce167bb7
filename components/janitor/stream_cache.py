"""The bus's streams as last listed. Listing a thousand is costly, so the list is cached."""

import math
import time

from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.storage.topics import Topic, topics_among

# The stored bytes cannot show that a topic has used up this little room: other streams may have
# shrunk by as much. Such a topic is looked at by itself.
NEARLY_SHORT = 16 << 10


def spare_room(topic: Topic) -> int:
    """Bytes until the topic is short of room: a fifth of it, or one event, is to stay free."""
    size = topic.settings.size
    return size - topic.bytes - max(size // 5, topic.bytes // max(topic.events, 1))


class StreamCache:
    def __init__(self, bus: Bus, interval: float) -> None:
        self.streams: dict[str, Json] = {}
        self.topics: list[Topic] = []
        self.nearly_short: list[Topic] = []
        self._jetstream = bus.jetstream
        self._interval = interval
        self._expires = 0.0
        self._stored = 0
        # How far the stored bytes may move before a topic can be short.
        self._byte_budget = math.inf
        self._invalid = True

    def invalidate(self) -> None:
        self._invalid = True

    async def refresh(self) -> bool:
        """Whether it listed the streams again."""
        stored = (await self._jetstream.call("INFO"))["storage"]
        self._byte_budget -= abs(stored - self._stored)
        self._stored = stored
        if not self._invalid and self._byte_budget > 0 and time.monotonic() < self._expires:
            return False
        self._invalid, self._expires = False, 0.0
        streams = await self._jetstream.streams(">")
        self.streams = {stream["config"]["name"]: stream for stream in streams}
        self.topics = topics_among(streams)
        self.nearly_short = [topic for topic in self.topics if spare_room(topic) < NEARLY_SHORT]
        rooms = (room for topic in self.topics if (room := spare_room(topic)) >= NEARLY_SHORT)
        self._byte_budget = min(rooms, default=math.inf) - NEARLY_SHORT // 2
        retention = min((topic.settings.retention for topic in self.topics), default=math.inf)
        self._expires = time.monotonic() + min(self._interval, max(retention, 2))
        return True
