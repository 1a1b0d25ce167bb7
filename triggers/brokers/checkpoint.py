"""What a source remembers between connections. The bridge stores it."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from fissile.model.names import token


class Checkpoint(BaseModel):
    scope: str = ""
    position: dict[str, Any] = {}
    # Of the records that the broker dropped: how many could be counted, and the latest case.
    dropped: int = 0
    last_drop: str = ""

    def position_in(self, *scope: str) -> dict[str, Any]:
        """JSON values, to change in place. Empty at first, and when `scope` has changed."""
        if self.scope != token(*scope):
            self.scope, self.position = token(*scope), {}
        return self.position

    def report_dropped(self, count: int, cause: str) -> None:
        """`count` is 0 if it is not known. `cause` should name the fix."""
        self.dropped += count
        self.last_drop = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}: {cause}"

    def describe_drops(self) -> str:
        total = f" ({self.dropped} counted since the trigger was made)" if self.dropped else ""
        return self.last_drop + total
