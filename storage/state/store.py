"""Reads and changes keys. Every write expects the key's last sequence, so any process may write.

A change costs one round trip while this process knows the key's entry and has saved its receipts.
Changes that wait for the same key share a write.
"""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from fissile.bus.bus import Bus
from fissile.model.errors import Conflict, FissileError, NotFound, Unavailable
from fissile.model.state import (
    Change,
    Entry,
    Event,
    EventSettled,
    Outcome,
    Receipt,
    apply,
    check_key,
)
from fissile.service.backoff import Backoff
from fissile.service.tasks import persist
from fissile.storage.state import quota
from fissile.storage.state.entries import Entries, Listed
from fissile.storage.state.receipts import Receipts

T = TypeVar("T")
Result = Outcome | FissileError
_Waiting = deque[tuple[Change, asyncio.Future[Result]]]

# Seconds for which a request outlasts an outage of the bus.
PATIENCE = 10.0
_LARGEST_BATCH = 64
_SAVED_TOGETHER = 32
_MOST_CACHED = 4096
_LARGEST_CACHED = 1024
# After this many writes of a key in quick succession, it pauses for several writes' time. A process
# that must read the key first would otherwise always come too late.
_STREAK = 32
_PAUSE = 6


@dataclass(slots=True)
class _Known:
    entry: Entry
    # Its receipts are on their way to their stream.
    saving: asyncio.Future[FissileError | None] | None = None
    # On the monotonic clock: when it was written here, and how long that took.
    written: float = 0.0
    took: float = 0.0
    streak: int = 0


class _InDoubt(Exception):
    """A write got no answer, so it may have been stored."""


class Store:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._receipts = Receipts(bus)
        self._keyspaces: dict[tuple[str, str], Entries] = {}
        self._expiries: dict[str, quota.Expiry] = {}
        self._cache: OrderedDict[str, _Known] = OrderedDict()
        # Those of them whose receipts are only in their entries.
        self._unsaved: dict[str, _Known] = {}
        # By subject, while a write of it is under way.
        self._waiting: dict[str, _Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def keyspace(self, namespace: str, name: str) -> Entries:
        found = self._keyspaces.get((namespace, name))
        if found is None:
            found = self._keyspaces[namespace, name] = Entries(self._bus, namespace, name)
        return found

    def forget(self) -> None:
        """For when a stream may have been made anew, and uses its sequences again."""
        self._keyspaces.clear()
        self._expiries.clear()
        self._cache.clear()
        self._unsaved.clear()

    async def get(self, entries: Entries, key: str) -> Entry:
        subject = entries.subject(key)
        entry = await persist(lambda: _made(entries, lambda: entries.read(subject)), PATIENCE)
        known = self._cache.get(subject)
        if entry.version and not (known and known.entry.version == entry.version):
            self._remember(subject, _Known(entry))
        return entry

    async def page(
        self, entries: Entries, prefix: str, cursor: str, limit: int
    ) -> tuple[list[Listed], str]:
        if prefix:
            check_key(prefix)
        read = partial(entries.page, prefix, cursor, limit)
        return await persist(lambda: _made(entries, read), PATIENCE)

    async def outcome(self, entry: Entry, name: str, event: Event | None) -> Outcome | None:
        """Of the change with this id, if it is plain to see that it has been applied."""
        receipt = next((each for each in entry.receipts if each.id == name), None)
        if receipt is None and (event is None or entry.may_have_seen(event)):
            receipt, _ = await persist(lambda: self._receipts.peek(name), PATIENCE)
        return Outcome(receipt.value, receipt.version, repeat=True) if receipt else None

    async def change(self, entries: Entries, key: str, change: Change) -> Outcome:
        subject = entries.subject(key)
        waiting = self._waiting.get(subject)
        if waiting is None:
            self._waiting[subject] = waiting = deque()
            try:
                [result] = await self._commit(entries, subject, [change])
            finally:
                if waiting:
                    task = asyncio.create_task(self._drain(entries, subject), name="state.write")
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)
                else:
                    del self._waiting[subject]
        else:
            future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
            waiting.append((change, future))
            result = await future
        if isinstance(result, FissileError):
            raise result
        return result

    async def _drain(self, entries: Entries, subject: str) -> None:
        waiting = self._waiting[subject]
        batch: list[tuple[Change, asyncio.Future[Result]]] = []
        try:
            while waiting:
                # Only the last may be other than an `add`, so that the receipts stay small.
                batch = [waiting.popleft()]
                while waiting and batch[-1][0].kind == "add" and len(batch) < _LARGEST_BATCH:
                    batch.append(waiting.popleft())
                results = await self._commit(entries, subject, [change for change, _ in batch])
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
        finally:
            for _, future in (*batch, *self._waiting.pop(subject)):
                if not future.done():
                    future.set_result(Unavailable("the change was interrupted"))

    async def _commit(self, entries: Entries, subject: str, changes: list[Change]) -> list[Result]:
        known = self._cache.pop(subject, None)
        self._unsaved.pop(subject, None)
        deadline = time.monotonic() + PATIENCE
        backoff = None
        # By position: changes without an id, which cannot be tried again after a lost answer.
        doubtful: dict[int, Result] = {}
        left = changes
        while True:
            try:
                results = await self._try(entries, subject, left, known)
                break
            except Conflict:
                failure: FissileError = Unavailable("too many others are changing the key")
            except (Unavailable, NotFound, _InDoubt) as error:
                failure = Unavailable(str(error))
                if isinstance(error, _InDoubt):
                    doubt = Unavailable(f"{error}; the change may or may not have been made")
                    doubtful = {at: doubt for at, each in enumerate(changes) if not each.id}
                    if not (left := [each for each in changes if each.id]):
                        return [doubt] * len(changes)
                backoff = backoff or Backoff(0.02, 0.5)
                await backoff.sleep()
            except FissileError as error:
                failure, deadline = error, 0.0
            known = None
            if time.monotonic() > deadline:
                results = [failure] * len(left)
                break
        for at, result in doubtful.items():
            results.insert(at, result)
        return results

    async def _try(
        self, entries: Entries, subject: str, changes: list[Change], known: _Known | None
    ) -> list[Result]:
        """Raises Conflict if the key has changed since it was read."""
        fresh = known is None
        known = known or _Known(await _made(entries, lambda: entries.read(subject)))
        if known.streak >= _STREAK:
            await asyncio.sleep(_PAUSE * known.took)
            known.streak = 0
        began, now = time.monotonic(), time.time()
        entry, room = known.entry, True
        earlier = {receipt.id: receipt for receipt in entry.receipts}
        if earlier:
            await self._save_receipts(known)
        if entry.value_at(now) is None and (most := _creates(changes, earlier)):
            entry = await quota.reserve(entries, subject, entry)
            expiry = self._expiries.setdefault(entries.stream, quota.Expiry(entries))
            room = await quota.has_room(entries, expiry, entry, most)
        refused: dict[int, Result] = {}
        if unsure := [each for each in changes if _may_be_repeat(each, entry, earlier)]:
            refused = await self._look_up(unsure, earlier)
        admitted = [each for each in changes if id(each) not in refused] if refused else changes
        new, results = apply(entry, admitted, earlier, room, now)
        if new:
            try:
                await entries.write(subject, new, entry.version)
            except Unavailable as error:
                raise _InDoubt(error) from error
            self._written(subject, new, known, began)
            for result in results:
                if isinstance(result, Outcome) and not result.version:
                    result.version = new.version
        elif entry is known.entry and not fresh:
            raise Conflict("only a write shows that a cached entry is the latest")
        last = new or entry
        if last.value is None and (new or entry is not known.entry):
            # What this leaves behind expires, and the janitor removes it.
            with suppress(FissileError):
                await entries.remove(subject, last)
        if refused:
            rest = iter(results)
            return [refused.get(id(each)) or next(rest) for each in changes]
        return results

    async def _look_up(
        self, changes: list[Change], earlier: dict[str, Receipt]
    ) -> dict[int, Result]:
        """Adds their receipts to `earlier`. Returns the refusals, by each change's `id()`."""
        refused: dict[int, Result] = {}

        async def look_up(change: Change) -> None:
            try:
                if receipt := await self._receipts.find(change.id, change.event):
                    earlier[change.id] = receipt
            except EventSettled as error:
                refused[id(change)] = error

        await (look_up(changes[0]) if len(changes) == 1 else asyncio.gather(*map(look_up, changes)))
        return refused

    async def _save_receipts(self, known: _Known) -> None:
        saving = known.saving
        if saving and not saving.done():
            await asyncio.shield(saving)
        if saving is None or saving.result():
            await self._receipts.save(known.entry.receipts)

    def _written(self, subject: str, entry: Entry, old: _Known, began: float) -> None:
        if entry.value is None:
            return
        now = time.monotonic()
        quick = began - old.written < _PAUSE * old.took
        known = _Known(entry, None, now, min(now - began, 0.01), old.streak + 1 if quick else 0)
        if self._remember(subject, known) and entry.receipts:
            self._unsaved[subject] = known
            if len(self._unsaved) >= _SAVED_TOGETHER:
                self._save_ahead()

    def _save_ahead(self) -> None:
        """So that the next change of these keys need not wait for their receipts to be saved."""
        loop = asyncio.get_running_loop()
        for known in self._unsaved.values():
            known.saving = loop.create_future()
            self._receipts.start_saving(known.entry.receipts, known.saving.set_result)
        self._unsaved.clear()

    def _remember(self, subject: str, known: _Known) -> bool:
        if len(known.entry.value or b"") > _LARGEST_CACHED:
            self._cache.pop(subject, None)
            return False
        self._cache[subject] = known
        if len(self._cache) > _MOST_CACHED:
            self._cache.popitem(last=False)
        return True


async def _made(entries: Entries, read: Callable[[], Awaitable[T]]) -> T:
    """Makes the stream at its first use. So a missing one never passes for an empty one."""
    with suppress(NotFound):
        return await read()
    await entries.create()
    try:
        return await read()
    except NotFound as error:
        raise Unavailable("the bus is not available: it is still starting") from error


def _creates(changes: list[Change], earlier: dict[str, Receipt]) -> int:
    """The limit on keys, if one of the changes would create the key."""
    creating = (
        each.max_keys
        for each in changes
        if each.kind != "delete" and not each.expect and each.id not in earlier
    )
    return min(creating, default=0)


def _may_be_repeat(change: Change, entry: Entry, earlier: dict[str, Receipt]) -> bool:
    if not change.id or change.id in earlier:
        return False
    return change.event is None or entry.may_have_seen(change.event)
