"""Checks a signed route's requests. Keys come from the secret itself, so no plan holds one."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

from fissile.bus.bus import Bus
from fissile.model.errors import Forbidden, Invalid
from fissile.model.plans import Plan, Route, Signature
from fissile.model.webhooks import Claim, claim_of, keys_of
from fissile.router.proxy.replies import BadRequest, Refusal
from fissile.router.proxy.request import Request

# Hashing more than this would hold up other calls.
_HASHED_INLINE = 256 << 10


@dataclass(frozen=True, slots=True)
class _Keys:
    signature: Signature
    # Empty if the secret holds none that can be used.
    values: list[bytes]

    def __repr__(self) -> str:
        return f"<{len(self.values)} keys>"


def read_claim(signature: Signature, request: Request) -> Claim:
    """Refuses what it can before the body is read."""
    if request.upgrades:
        raise BadRequest("a signed route takes no WebSocket")
    try:
        return claim_of(signature, request.header, time.time())
    except Forbidden as error:
        raise _unsigned(str(error)) from None


class Signatures:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan]) -> None:
        self._bus = bus
        self._plans = plans
        self._by_route: dict[str, _Keys] = {}

    async def verify(self, route: Route, signature: Signature, claim: Claim, body: bytes) -> None:
        keys = self._by_route.get(route.key)
        if keys is None or keys.signature != signature:
            keys = await self._load(route, signature)
        if not keys.values:
            # The sender tries again, and a stranger learns nothing about the secret.
            message = "this route has no key to check signatures with; its status says why"
            raise Refusal(503, "signature_key_missing", message, retry_after=30.0)
        if len(body) > _HASHED_INLINE:
            genuine = await asyncio.to_thread(claim.holds, keys.values, body)
        else:
            genuine = claim.holds(keys.values, body)
        if not genuine:
            raise _unsigned("the signature does not match the body under any key of this route")

    async def _load(self, route: Route, signature: Signature) -> _Keys:
        # A router with no signed route never loads the models of resources.
        from fissile.model.resources.configuration import Secret

        key = Secret.key_for(route.namespace, signature.secret)
        secret = await self._bus.resources.get(key, Secret)
        try:
            keys = _Keys(signature, keys_of(signature, secret.files() if secret else None))
        except Invalid:
            keys = _Keys(signature, [])
        self._by_route = {name: it for name, it in self._by_route.items() if name in self._plans}
        # A failure is remembered only while the plan agrees, since only a new plan would end it.
        if keys.values or signature.secret_version == (secret.version if secret else ""):
            self._by_route[route.key] = keys
        return keys


def _unsigned(why: str) -> Refusal:
    return Refusal(401, "bad_signature", why)
