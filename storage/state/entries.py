"""A keyspace's stream, which holds one message for each key.

Each write removes the one before it by a rollup. What a limit for each subject removes is not
recorded, so a killed nats-server would restore it once the key has been deleted.
"""

import asyncio
import base64
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import orjson

from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.bus.kv import EXPECTED
from fissile.bus.wire import read_headers
from fissile.model.errors import Invalid, NoResponders, NotFound
from fissile.model.state import Entry, Receipt
from fissile.storage.state.receipts import Receipts

STREAM_PREFIX = "state-"
_SUBJECTS = "fissile.state"
_FACTS = "Fissile-State"
# A stream's description, from before the first entry that an event has changed is removed.
_HAS_LOST_ENTRIES = "entries have been removed"
# Up to this many parts of a key are tokens of its subject, so that a listing can filter by them.
_MOST_PARTS = 8
# How far before its last place a listing goes on, since deletions move keys to earlier places.
_OVERLAP = 1000
_READ_AT_ONCE = 32


@dataclass(frozen=True)
class Usage:
    namespace: str
    name: str
    # With those that have expired and are not removed yet.
    keys: int
    size: int
    last_version: int
    has_lost_entries: bool

    @classmethod
    def of(cls, stream: Json) -> "Usage":
        config, state = stream["config"], stream["state"]
        namespace, _, name = config["name"].removeprefix(STREAM_PREFIX).partition("~")
        lost = config.get("description") == _HAS_LOST_ENTRIES
        counts = state["messages"], state["bytes"], state["last_seq"]
        return cls(namespace, name.replace("~", "."), *counts, lost)


@dataclass(frozen=True)
class Listed:
    key: str
    version: int
    size: int
    expires: float


async def keyspaces(bus: Bus, namespace: str = "*") -> list[Usage]:
    return [Usage.of(each) for each in await bus.jetstream.streams(f"{_SUBJECTS}.{namespace}.>")]


class Entries:
    def __init__(self, bus: Bus, namespace: str, name: str) -> None:
        self.bus = bus
        name = name.replace(".", "~")
        self.stream = f"{STREAM_PREFIX}{namespace}~{name}"
        self.prefix = f"{_SUBJECTS}.{namespace}.{name}."
        self._marked = False

    def subject(self, key: str) -> str:
        """Subjects sort as their keys do: in hex, with `-` and `.` below every digit."""
        return f"{self.prefix}{_tokens(key.encode())}-"

    async def read(self, subject: str) -> Entry:
        """Raises NotFound without the stream, which a server that is starting may deny having."""
        try:
            selector = {"last_by_subj": subject}
            found = await self.bus.jetstream.call(f"STREAM.MSG.GET.{self.stream}", selector)
        except NotFound as error:
            if "stream not found" in str(error):
                raise
            return Entry()
        message = found["message"]
        _, headers = read_headers(base64.b64decode(message["hdrs"]))
        return decode(message["seq"], headers, base64.b64decode(message.get("data", "")))

    async def write(self, subject: str, entry: Entry, replaces: int) -> None:
        """Gives the entry its version. Raises Conflict unless the key is still at `replaces`."""
        headers = {EXPECTED: str(replaces), _FACTS: _facts(entry), "Nats-Rollup": "sub"}
        try:
            stored = await self.bus.writer.stored(subject, headers, entry.value or b"")
        except NoResponders:
            raise NotFound("the bus is not available: the keyspace has no server") from None
        entry.version = stored.sequence
        for receipt in entry.receipts:
            receipt.version = stored.sequence

    async def remove(self, subject: str, entry: Entry) -> None:
        """Takes an entry without a value out of the stream, unless it has been replaced."""
        if not entry.version:
            return
        await Receipts(self.bus).save(entry.receipts)
        if entry.newest and not self._marked:
            if not (await self.usage()).has_lost_entries:
                changes = {"description": _HAS_LOST_ENTRIES}
                await self.bus.jetstream.change_stream(self.stream, changes)
            self._marked = True
        # A kill between a write and its rollup leaves an earlier message too.
        request = {"filter": subject, "seq": entry.version + 1}
        await self.bus.jetstream.call(f"STREAM.PURGE.{self.stream}", request)

    async def usage(self) -> Usage:
        return Usage.of(await self.bus.jetstream.stream(self.stream))

    async def page(self, prefix: str, cursor: str, limit: int) -> tuple[list[Listed], str]:
        """Keys in the order of their bytes, and the next page's cursor if there may be one."""
        start = self.prefix + _tokens(prefix.encode())
        wanted = start.rpartition(".")[0] + ".>"
        offset, after = _read_cursor(cursor)
        after = after and self.prefix + after
        found: list[Listed] = []
        while True:
            offset = max(offset - _OVERLAP, 0)
            subjects, total = await self._subjects(wanted, offset)
            if offset and (not subjects or subjects[0] > after):
                offset //= 2
                continue
            places = [
                place
                for place, subject in enumerate(subjects)
                if subject > after and subject.startswith(start)
            ]
            while places:
                count = min(limit - len(found), _READ_AT_ONCE)
                some, places = places[:count], places[count:]
                listed = await asyncio.gather(*(self._listed(subjects[at]) for at in some))
                found += filter(None, listed)
                if len(found) == limit and (places or offset + len(subjects) < total):
                    last = subjects[some[-1]].removeprefix(self.prefix)
                    return found, f"{offset + some[-1]}.{last}"
            offset += len(subjects)
            if offset >= total:
                return found, ""
            after = max(after, subjects[-1])

    async def clear(self, keep_stream: bool) -> None:
        """Versions go on from where they were only if the stream stays."""
        with suppress(NotFound):
            verb = "PURGE" if keep_stream else "DELETE"
            await self.bus.jetstream.call(f"STREAM.{verb}.{self.stream}")

    async def create(self) -> None:
        config = {"name": self.stream, "subjects": [f"{self.prefix}>"], "allow_rollup_hdrs": True}
        await self.bus.jetstream.ensure_stream(config)

    async def _subjects(self, wanted: str, offset: int) -> tuple[list[str], int]:
        request = {"subjects_filter": wanted, "offset": offset}
        page = await self.bus.jetstream.call(f"STREAM.INFO.{self.stream}", request)
        return sorted(page["state"].get("subjects") or ()), page.get("total", 0)

    async def _listed(self, subject: str) -> Listed | None:
        entry = await self.read(subject)
        if (value := entry.value_at(time.time())) is None:
            return None
        key = bytes.fromhex(subject[len(self.prefix) : -1].replace(".", "")).decode()
        return Listed(key, entry.version, len(value), entry.expires)


def decode(version: int, headers: Mapping[str, str], data: bytes) -> Entry:
    kind, expires, newest, partial, written = orjson.loads(headers[_FACTS])
    receipts = [
        Receipt(name, holder, data if value is None else value.encode(), version)
        for name, holder, value in written
    ]
    value = data if kind == "value" else None
    return Entry(version, value, expires, kind == "reserved", newest, partial, receipts)


def _facts(entry: Entry) -> str:
    kind = "reserved" if entry.reserved else "deleted" if entry.value is None else "value"
    # Only the last change can have left something other than a number, and that is the value.
    receipts = [
        (each.id, each.holder, None if each.value == entry.value else each.value.decode())
        for each in entry.receipts
    ]
    return orjson.dumps((kind, entry.expires, entry.newest, entry.partial, receipts)).decode()


def _tokens(key: bytes) -> str:
    return "2f.".join([part.hex() for part in key.split(b"/", _MOST_PARTS - 1)])


def _read_cursor(cursor: str) -> tuple[int, str]:
    offset, _, after = cursor.partition(".")
    if cursor and not (offset.isascii() and offset.isdigit() and len(offset) < 16 and after):
        raise Invalid("invalid cursor; give the one that came with the last page")
    return int(offset or 0), after
