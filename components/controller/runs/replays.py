"""Reads runs in full. A long one is kept a while, so that watching it costs only what is new."""

import asyncio
from collections.abc import Sequence

from fissile.bus.bus import Bus
from fissile.model.graphs.interpreter import Graph
from fissile.model.run_state import Work
from fissile.model.runs import Entry, RunStarted, StepSucceeded
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.runs.journal import Journal

_LONG = 1000
_MOST_KEPT = 4
_KEPT_FOR = 30.0


class Replay(Journal):
    """A journal that keeps its entries, and follows its graph."""

    def __init__(self, bus: Bus, envelopes: EnvelopeStore, namespace: str, name: str) -> None:
        super().__init__(bus, envelopes, namespace, name, Graph)
        self.entries: list[Entry] = []
        # The places of the entries that end a sleep.
        self.wakings: set[int] = set()

    def apply(self, entries: Sequence[Entry]) -> list[Work]:
        for entry in entries:
            if isinstance(entry, RunStarted):
                self.entries, self.wakings = [], set()
            elif isinstance(entry, StepSucceeded):
                step = self.existing().open.get(entry.step)
                if step and step.scheduled.kind == "sleep":
                    self.wakings.add(len(self.entries))
            super().apply([entry])
            self.entries.append(entry)
        return []


class Replays:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._envelopes = EnvelopeStore(bus)
        self._kept: dict[tuple[str, str], tuple[Replay, asyncio.TimerHandle]] = {}

    async def read(self, namespace: str, name: str) -> Replay:
        """Raises NotFound. Another reader may take it further at the caller's next `await`."""
        key = (namespace, name)
        replay = self._take(key) or Replay(self._bus, self._envelopes, namespace, name)
        await replay.read()
        if replay.existing().length > _LONG:
            self._take(key)
            if len(self._kept) >= _MOST_KEPT:
                self._take(next(iter(self._kept)))
            timer = asyncio.get_running_loop().call_later(_KEPT_FOR, self._take, key)
            self._kept[key] = (replay, timer)
        return replay

    def _take(self, key: tuple[str, str]) -> Replay | None:
        if key not in self._kept:
            return None
        replay, timer = self._kept.pop(key)
        timer.cancel()
        return replay
