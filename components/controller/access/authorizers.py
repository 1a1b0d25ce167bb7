"""The built-in authorizer, and the choice of another."""

import hmac

from fissile.components.controller.access.grants import Authorizer, Grant
from fissile.components.controller.access.tokens import Tokens
from fissile.service import entry_points

_ADMIN = Grant("admin", "admin")


class BuiltIn:
    def __init__(self, own_token: str, tokens: Tokens) -> None:
        self._own_token = own_token.encode()
        self._tokens = tokens

    async def identify(self, token: str) -> Grant | None:
        # This one works while the bus is down.
        if hmac.compare_digest(token.encode(errors="replace"), self._own_token):
            return _ADMIN
        return await self._tokens.identify(token)


def choose_authorizer(name: str, built_in: Authorizer) -> Authorizer:
    if not name:
        return built_in
    chosen: Authorizer = entry_points.load("fissile.authorizers", name, "FISSILE_AUTHORIZER")(
        built_in
    )
    return chosen
