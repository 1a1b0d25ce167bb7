"""Shortens a busy stream's duplicate window, because the server keeps every id in memory."""

import logging
import time
from collections import deque
from collections.abc import Mapping
from contextlib import aclosing, suppress

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import SECOND, Json
from fissile.model.envelope import ID
from fissile.model.errors import NotFound
from fissile.storage.lanes import bridges
from fissile.storage.topics import topics_among

log = logging.getLogger(__name__)

SHORTEST_WINDOW = 120.0
_SAMPLE = 200
_MOST_READINGS = 512


class IdHistory:
    """How many ids a stream took, and when. Pure: the time is passed in."""

    def __init__(self, now: float, window: float) -> None:
        # Pairs of a time and the ids taken until then.
        self._readings: deque[tuple[float, float]] = deque([(now, 0)])
        # What came before the first reading is unknown, so the window reaches no further into it.
        self._horizon = now - window

    def add(self, now: float, ids: float, wanted: float) -> None:
        readings = self._readings
        total = readings[-1][1] + ids
        if len(readings) > 1 and readings[-1][0] - readings[-2][0] < wanted / _MOST_READINGS:
            readings.pop()
        readings.append((now, total))
        while readings[1][0] < now - wanted:
            readings.popleft()

    def window(self, wanted: float, most: int) -> float:
        """The longest one, up to `wanted`, that holds at most `most` ids."""
        now, total = later = self._readings[-1]
        start = self._horizon
        for earlier in reversed(self._readings):
            if total - earlier[1] > most:
                share = (most - (total - later[1])) / (later[1] - earlier[1])
                start = later[0] - share * (later[0] - earlier[0])
                break
            later = earlier
        return min(wanted, max(now - start, SHORTEST_WINDOW))


class DuplicateWindows:
    def __init__(self, bus: Bus, most_ids: int) -> None:
        self._bus = bus
        self._most = most_ids
        # By stream: its history, and the time and last sequence at the last check.
        self._known: dict[str, tuple[IdHistory, float, int]] = {}

    async def adjust(self, streams: Mapping[str, Json]) -> None:
        self._known = {name: known for name, known in self._known.items() if name in streams}
        for name, stream in streams.items():
            with suppress(NotFound):
                is_bridge = name.startswith(bridges.STREAM_PREFIX)
                if is_bridge or name in (layout.WORK, layout.RESULTS, layout.WATCHES):
                    await self._adjust(stream, layout.HOUR, all_have_ids=True)
                for topic in topics_among([stream]):
                    await self._adjust(stream, topic.settings.duplicate_window, all_have_ids=False)

    async def _adjust(self, stream: Json, wanted: float, all_have_ids: bool) -> None:
        name, last = stream["config"]["name"], stream["state"]["last_seq"]
        current, now = stream["config"]["duplicate_window"] / SECOND, time.monotonic()
        if name not in self._known:
            unknown = current if current < wanted else float("inf")
            self._known[name] = (IdHistory(now, unknown), now, last)
            return
        history, then, earlier = self._known[name]
        ids: float = max(last - earlier, 0)
        if not all_have_ids and ids * wanted > self._most * (now - then) / 2:
            ids *= await self._share_with_ids(stream)
        history.add(now, ids, wanted)
        self._known[name] = (history, now, last)
        window = history.window(wanted, self._most)
        if abs(window - current) > current / 10 or (window == wanted and window - current > 0.001):
            if window < wanted * 0.9 <= current:
                log.warning("%s is busy, so it remembers event ids for only %d s", name, window)
            changes = {"duplicate_window": int(window * SECOND)}
            await self._bus.jetstream.change_stream(name, changes)

    async def _share_with_ids(self, stream: Json) -> float:
        config, start = stream["config"], stream["state"]["last_seq"] - _SAMPLE + 1
        sample: list[bool] = []
        events = self._bus.reader.scan(
            config["name"], config["subjects"][0], start, headers_only=True
        )
        async with aclosing(events):
            async for event in events:
                sample.append(ID in event.headers)
                if len(sample) == _SAMPLE:
                    break
        return sum(sample) / len(sample) if sample else 1
