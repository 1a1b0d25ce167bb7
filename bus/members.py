"""Who is running, so that a question can wait for everyone's answer."""

import asyncio
import time
from contextlib import suppress

from fissile.bus.kv import Bucket
from fissile.bus.layout import MEMBER_LIFETIME
from fissile.model.errors import FissileError
from fissile.model.record import Record
from fissile.service.tasks import happens, to_next_beat


class Member(Record):
    role: str
    name: str
    version: str
    # Where the member can be reached, by purpose, such as a router's `public` URL.
    urls: dict[str, str] = {}
    # Why it cannot do its work now, if it cannot.
    problem: str = ""
    beat: float = 0
    left: bool = False

    @property
    def id(self) -> str:
        return f"{self.role}.{self.name}"


class Members:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        # This member's own, which each heartbeat carries.
        self.problem = ""
        self._heard: dict[str, tuple[Member, float]] = {}
        self._reconnected = asyncio.Event()
        self.cache = bucket.watch(">", Member, self._hear)

    def live(self, *roles: str) -> list[Member]:
        """The members with one of these roles, or all of them."""
        assert self.cache.loaded.is_set(), "this connection does not follow the members"
        if self._bucket.jetstream.connection.is_connected:
            self.forget_silent()
        return [member for member, _ in self._heard.values() if not roles or member.role in roles]

    def forget_silent(self) -> None:
        oldest = time.monotonic() - MEMBER_LIFETIME
        self._heard = {key: heard for key, heard in self._heard.items() if heard[1] > oldest}

    def reconnected(self) -> None:
        # Silence during an outage says nothing about anyone.
        now = time.monotonic()
        self._heard = {key: (member, now) for key, (member, _) in self._heard.items()}
        self._reconnected.set()

    async def join(self, member: Member) -> None:
        news = {"beat": time.time(), "problem": self.problem}
        await self._bucket.put(member.id, member.model_copy(update=news))

    async def stay(self, member: Member) -> None:
        try:
            while True:
                await happens(self._reconnected, to_next_beat(MEMBER_LIFETIME / 3))
                self._reconnected.clear()
                with suppress(FissileError):
                    await self.join(member)
        finally:
            with suppress(FissileError, TimeoutError):
                async with asyncio.timeout(0.5):
                    await self.join(member.model_copy(update={"left": True}))

    def _hear(self, key: str, _: Member | None, member: Member | None) -> None:
        if member is None:
            return
        if member.left:
            self._heard.pop(key, None)
        else:
            self._heard[key] = (member, time.monotonic())
