"""Leases: one holder at a time, without comparing the clocks of two machines."""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from fissile.bus.kv import Bucket
from fissile.model.errors import Conflict, FissileError
from fissile.model.record import Record
from fissile.service.tasks import to_next_beat

LIFETIME = 6.0
_POLL = 0.5


class _Holder(Record):
    member: str
    claim: str


class Lease:
    """Another member takes over once it has seen no renewal for a lifetime.

    A member that was restarted under the same name takes its lease back at once, so two live
    processes must never share a name.
    """

    def __init__(self, bucket: Bucket, name: str, member: str) -> None:
        self._bucket = bucket
        self._name = name
        self._holder = _Holder(member=member, claim=secrets.token_hex(8))
        self._expires = 0.0
        self._version = 0
        self._seen = (0, 0.0)
        # Changes whenever someone else may have held the lease meanwhile.
        self.term = 0
        # The holder before this term did not release it, and may have left work running.
        self.inherited = False
        # While this is set, the lease is not released, so that the next holder inherits it.
        self.unfinished = False
        self.acquired = asyncio.Event()

    @property
    def held(self) -> bool:
        return time.monotonic() < self._expires

    async def keep(self, on_change: Callable[[], None] = lambda: None) -> None:
        """Competes for the lease and renews it, until cancelled."""
        reported = (False, 0)
        try:
            while True:
                lapsed = not self.held
                with suppress(FissileError):
                    await self._claim()
                if self.held:
                    self.acquired.set()
                else:
                    self.acquired.clear()
                if reported != (self.held, self.term) or (lapsed and self.held):
                    reported = (self.held, self.term)
                    on_change()
                await asyncio.sleep(to_next_beat(LIFETIME / 4) if self.held else _POLL)
        finally:
            await self._release()

    async def _claim(self) -> None:
        started = time.monotonic()
        if not self._version:
            holder, version = await self._bucket.entry(self._name, _Holder)
            if version != self._seen[0]:
                self._seen = (version, time.monotonic())
            taken = holder is not None and holder.member != self._holder.member
            if taken and started - self._seen[1] < LIFETIME:
                self._expires = 0.0
                return
            if holder != self._holder:
                self.term += 1
                self.inherited = holder is not None
            self._version = version
        try:
            self._version = await self._bucket.swap(self._name, self._holder, self._version)
        except Conflict:
            self._version = 0
            self._expires = 0.0
        else:
            # The margin covers the time between checking the lease and acting on it.
            self._expires = started + LIFETIME * 0.8

    async def _release(self) -> None:
        held, self._expires = self.held, 0.0
        self.acquired.clear()
        if held and not self.unfinished:
            with suppress(FissileError, TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._bucket.swap(self._name, None, self._version)
