import itertools
import time
from dataclasses import replace

from fissile.model.state import Change, Event
from fissile.storage.state.receipts import holder_of
from fissile.storage.state.store import Store

_sequences = itertools.count(1)


def new_event(timed=True, **fields):
    sequence = next(_sequences)
    event = Event(f"e{sequence}", f"e{sequence}", "topic-t", "lane-l", sequence, time.time(), timed)
    return replace(event, **fields)


class Keys:
    """One process's view of a keyspace."""

    def __init__(self, bus, name="shop", max_keys=1000):
        self.store = Store(bus)
        self.entries = self.store.keyspace("default", name)
        self.max_keys = max_keys

    async def change(self, kind, key, value=b"", event=None, number=1, **fields):
        change = Change(kind, value, max_keys=self.max_keys, **fields)
        if event:
            change.id = f"{event.invocation}-{kind}-{number}-{key.encode().hex()}"
            change.event, change.holder, change.returns_value = event, holder_of(event), True
        return await self.store.change(self.entries, key, change)

    async def add(self, key, event=None, number=1):
        return int((await self.change("add", key, b"1", event, number, ttl=None)).value)

    async def get(self, key):
        return (await self.store.get(self.entries, key)).value_at(time.time())

    async def list(self, prefix="", limit=1000):
        keys, cursor = [], ""
        while True:
            found, cursor = await self.store.page(self.entries, prefix, cursor, limit)
            keys += [each.key for each in found]
            if not cursor:
                return keys

    async def stored(self):
        return (await self.entries.usage()).keys
