"""One-use codes that stand for a token in a link, where history and process lists would show it."""

import hashlib
import secrets
import time
from contextlib import suppress

from fissile.bus.bus import Bus
from fissile.model.errors import Conflict, Forbidden
from fissile.model.record import Record

LIFETIME = 300


class _Deposit(Record):
    # On the bus, so that any controller can hand it out. It is of no use without the code.
    masked_token: bytes
    expires: float


async def issue(bus: Bus, token: str) -> str:
    code = secrets.token_urlsafe(32)
    masked = _mask(token.encode(), code.encode())
    deposit = _Deposit(masked_token=masked, expires=time.time() + LIFETIME)
    await bus.claims.put(_key(code.encode()), deposit)
    return code


async def redeem(bus: Bus, code: bytes) -> str:
    deposit, version = await bus.claims.entry(_key(code), _Deposit)
    if deposit and deposit.expires > time.time():
        with suppress(Conflict):
            await bus.claims.swap(_key(code), None, version)
            return _mask(deposit.masked_token, code).decode()
    raise Forbidden("this link was used already, or is too old; run `fissile console` again")


def _key(code: bytes) -> str:
    return f"console.{hashlib.sha256(code).hexdigest()}"


def _mask(data: bytes, code: bytes) -> bytes:
    pad = hashlib.shake_256(code).digest(len(data))
    return bytes(one ^ other for one, other in zip(data, pad, strict=True))
