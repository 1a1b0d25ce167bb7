"""Keeps a keyspace within its number of keys, and takes what has expired out of it.

A writer first stores a reservation under its key, and then counts the stream's messages. So of
several writers that compete for the last place, each sees those that came before it.
"""

import asyncio
import math
import time
from contextlib import aclosing

from fissile.model.state import Entry
from fissile.storage.state.entries import Entries, decode

# Seconds after which a reservation counts as left behind. Its owner's write then fails.
_RESERVED_FOR = 10.0
# How far the clocks of two machines may differ.
_CLOCK_ERROR = 60.0
# Seconds for which a writer looks for expired keys before it is refused.
_SEARCH = 1.0
_RECOUNTS = 10
_REMOVED_AT_ONCE = 64


class Expiry:
    """Removes what has expired. It reads again only what is new, until something else is due."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._lock = asyncio.Lock()
        # No entry below `_first` expires, and none below `_unread` does before `_due`.
        self._first = self._unread = 1
        self._due = math.inf

    def has_work(self, last_version: int) -> bool:
        return last_version >= self._unread or self._due <= time.time()

    async def sweep(self, last_version: int, seconds: float = math.inf) -> None:
        """If its time runs out, the next sweep goes on from there."""
        deadline = time.monotonic() + seconds
        async with self._lock:
            if self._unread <= last_version and time.monotonic() < deadline:
                await self._read_on(last_version, deadline)
            if self._due <= time.time() and time.monotonic() < deadline:
                self._unread, self._due = self._first, math.inf
                await self._read_on(last_version, deadline)

    async def _read_on(self, last_version: int, deadline: float) -> None:
        entries = self._entries
        expired: list[str] = []
        unread, first, due = self._unread, self._first, self._due
        messages = entries.bus.reader.scan(
            entries.stream, f"{entries.prefix}>", unread, headers_only=True
        )
        async with aclosing(messages):
            async for message in messages:
                expires = decode(message.sequence, message.headers, b"").expires
                if expires > time.time():
                    due = min(due, expires)
                elif expires:
                    expired.append(message.subject)
                unread = message.sequence + 1
                first = unread if due == math.inf else first
                if len(expired) == _REMOVED_AT_ONCE:
                    await self._remove(expired)
                if unread > last_version or time.monotonic() > deadline:
                    break
            else:
                unread = max(unread, last_version + 1)
        await self._remove(expired)
        self._unread, self._first, self._due = unread, first, due

    async def _remove(self, subjects: list[str]) -> None:
        async def remove(subject: str) -> None:
            # Whole, because a receipt may hold the value.
            entry = await self._entries.read(subject)
            if 0 < entry.expires <= time.time():
                await self._entries.remove(subject, entry)

        await asyncio.gather(*map(remove, subjects))
        subjects.clear()


async def reserve(entries: Entries, subject: str, old: Entry) -> Entry:
    """Puts a reservation in place of an entry without a value, whose receipts are saved."""
    now = time.time()
    if old.reserved and old.expires > now + _RESERVED_FOR / 2:
        return old
    entry = Entry(0, None, now + _RESERVED_FOR, True, old.newest, old.partial)
    await entries.write(subject, entry, old.version)
    return entry


async def has_room(entries: Entries, expiry: Expiry, reservation: Entry, max_keys: int) -> bool:
    """Whether the reservation may become a key. It also completes the entry's `newest`."""
    usage = await entries.usage()
    if reservation.partial and usage.has_lost_entries:
        reservation.newest = max(reservation.newest, time.time() + _CLOCK_ERROR)
    reservation.partial = False
    if usage.keys <= max_keys:
        return True
    await expiry.sweep(usage.last_version, _SEARCH)
    for _ in range(_RECOUNTS):
        later = await _reservations(entries, reservation.version + 1, usage.last_version)
        if usage.keys - later <= max_keys:
            return True
        # Reservations that were withdrawn meanwhile were counted, and not found.
        counted, usage = usage.keys, await entries.usage()
        if usage.keys >= counted:
            break
    return False


async def _reservations(entries: Entries, first: int, last: int) -> int:
    count = 0
    if first <= last:
        found = entries.bus.reader.scan(
            entries.stream, f"{entries.prefix}>", first, headers_only=True
        )
        async with aclosing(found):
            async for message in found:
                if message.sequence > last:
                    break
                count += decode(message.sequence, message.headers, b"").reserved
    return count
