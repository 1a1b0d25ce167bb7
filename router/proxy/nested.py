"""A call that one running function makes to another, and waits for."""

import asyncio
import io

from fissile.bus.jetstream import Json
from fissile.model.envelope import LARGEST_EVENT
from fissile.router.budget import FUNCTIONS, SMALL, Budget, Reservation
from fissile.router.instances.call import Call, Failure, Headers
from fissile.router.instances.pool import Pool
from fissile.router.instances.publish_session import Origin

_TOO_LARGE = Failure(
    502, "router", "response_too_large", f"its answer is over {LARGEST_EVENT >> 20} MiB"
)
_NO_ROOM = Failure(
    503,
    "router",
    "router_busy",
    "the router has no room for its large answer; raise FISSILE_ROUTER_BUFFER_BYTES",
)


class NestedCall(Call):
    def __init__(
        self, pool: Pool, budget: Budget, head: bytes, body: bytes, cause: str, origin: Origin
    ) -> None:
        self.head = b"%bContent-Length: %d\r\n" % (head, len(body))
        self.body = body
        self.method = b"POST"
        # Both functions have one owner.
        self.debug = True
        self.transport = None
        self.origin = origin
        self.ended = asyncio.Event()
        self.failure: Failure | None = None
        self.answer_headers: Headers = []
        self.answer = io.BytesIO()
        self._pool = pool
        self._cause = cause
        self._reservation = Reservation(budget, FUNCTIONS)

    def close(self, failure: Failure | None = None) -> None:
        self._reservation.release()
        if self.state != "withdrawn":
            self._pool.withdraw(self, failure)

    def own_origin(self) -> Origin | None:
        return self.origin

    def facts(self, began: float) -> list[Json]:
        return [facts | {"cause": self._cause} for facts in super().facts(began)]

    def on_head(self, status: int, reason: bytes, headers: Headers, length: int | None) -> None:
        self.answer_headers = headers

    def on_body(self, chunk: bytes) -> None:
        size = self.answer.tell() + len(chunk)
        if size > SMALL and (size > LARGEST_EVENT or not self._reservation.try_grow(size)):
            failure = _TOO_LARGE if size > LARGEST_EVENT else _NO_ROOM
            self.close(failure)
            self.on_failure(failure)
        else:
            self.answer.write(chunk)

    def on_end(self) -> None:
        self.ended.set()

    def on_failure(self, failure: Failure) -> None:
        self.failure = failure
        self.ended.set()
