"""An authorizer: the built-in one, and EXAMPLE_GUEST_TOKEN may read the namespace `default`."""

import hmac
import os

from fissile.plugins import Authorizer, Grant


class WithGuest:
    def __init__(self, built_in: Authorizer) -> None:
        self._built_in = built_in
        self._token = os.environ.get("EXAMPLE_GUEST_TOKEN", "")

    async def identify(self, token: str) -> Grant | None:
        if self._token and hmac.compare_digest(ascii(token), ascii(self._token)):
            return Grant(name="guest", access="read", namespace="default")
        return await self._built_in.identify(token)
