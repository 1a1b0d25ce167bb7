"""Limited tokens. Only their hashes are stored."""

import hashlib
import hmac
import re
import secrets
import time

from fissile.bus.bus import Bus
from fissile.bus.kv import Bucket
from fissile.components.controller.access.grants import Access, Grant
from fissile.model.errors import Conflict, NotFound
from fissile.model.record import Record

# The prefix lets a scanner for leaked secrets recognise one.
_TOKEN = re.compile(r"fissile_([-_a-z0-9]{1,63})_[0-9a-f]{48}")


class StoredToken(Record):
    name: str
    access: Access
    namespace: str = ""
    topics: tuple[str, ...] = ()
    created: float
    expires: float | None = None
    sha256: str

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


class Tokens:
    def __init__(self, bus: Bus) -> None:
        self._bucket = Bucket("meta", bus.jetstream, bus.reader, bus.writer)

    async def create(self, grant: Grant, lifetime: float | None) -> tuple[StoredToken, str]:
        """The token's text is returned this once."""
        text, now = f"fissile_{grant.name}_{secrets.token_hex(24)}", time.time()
        expires = None if lifetime is None else now + lifetime
        stored = StoredToken(**vars(grant), created=now, expires=expires, sha256=_digest(text))
        if (
            await self._bucket.change(_key(grant.name), StoredToken, lambda old: old or stored)
            != stored
        ):
            raise Conflict(
                f"token {grant.name!r} already exists; revoke it, or choose another name"
            )
        return stored, text

    async def all(self) -> list[StoredToken]:
        found = await self._bucket.load(_key("*"), StoredToken)
        return [found[key] for key in sorted(found)]

    async def revoke(self, name: str) -> None:
        if await self._bucket.get(_key(name), StoredToken) is None:
            raise NotFound(f"no token {name!r}; see `fissile token list`")
        await self._bucket.delete(_key(name))

    async def identify(self, token: str) -> Grant | None:
        """Reads the bus each time, so a revocation holds at once on every controller."""
        match = _TOKEN.fullmatch(token)
        stored = await self._bucket.get(_key(match[1]), StoredToken) if match else None
        if not stored or stored.expired or not hmac.compare_digest(stored.sha256, _digest(token)):
            return None
        return Grant(stored.name, stored.access, stored.namespace, stored.topics)


def _key(name: str) -> str:
    return f"tokens.{name}"


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
