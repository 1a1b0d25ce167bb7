"""An exchange that the router answers itself, after it has the whole body and has asked the bus."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from fissile.model.envelope import LARGEST_EVENT
from fissile.model.errors import FissileError
from fissile.router.budget import SMALL, Budget, Reservation
from fissile.router.proxy.connection import Connection
from fissile.router.proxy.direct import DirectCall
from fissile.router.proxy.replies import Refusal, Reply
from fissile.router.proxy.request import Request

log = logging.getLogger(__name__)

Handler = Callable[[bytes], Awaitable[Reply]]
# It may also leave the answer to a call.
Gate = Callable[[bytes], Awaitable[Reply | DirectCall]]


class DeferredRequests:
    """What a listener's deferred requests share. `share` is how full they may make the budget."""

    def __init__(self, budget: Budget, share: float) -> None:
        self.budget = budget
        self.share = share
        # The event loop does not keep a task alive.
        self.tasks: set[asyncio.Task[None]] = set()


class Deferred:
    """To its connection it is an `Exchange`."""

    long_lived = False

    def __init__(
        self,
        connection: Connection,
        request: Request,
        requests: DeferredRequests,
        handle: Gate,
        reads: bool = False,
        largest: int = LARGEST_EVENT,
    ) -> None:
        self.connection = connection
        self.request = request
        self._requests = requests
        self.handle = handle
        self._largest = largest
        self._body = bytearray()
        self._reservation: Reservation | None = None
        self._task: asyncio.Task[None] | None = None
        # Work that only reads ends when its client leaves. A write must not stop halfway.
        self._only_reads = reads
        self._abandoned = False

    def start(self) -> None:
        if (self.request.length or 0) > self._largest:
            self.connection.reply(self.request, _too_large(self._largest))
            return
        self.connection.send_continue(self.request)
        self.take_body()

    def take_body(self) -> None:
        data = self.request.take_body()
        size = len(self._body) + len(data)
        if size > self._largest:
            self._answer(_too_large(self._largest))
        elif size > SMALL and not self._reserve(size):
            message = (
                "the router is taking in too many large bodies at once; try again, or raise "
                "FISSILE_ROUTER_BUFFER_BYTES"
            )
            self._answer(Refusal(503, "router_busy", message, retry_after=1.0))
        else:
            self._body += data
            if self.request.complete:
                self._task = asyncio.create_task(self._run(), name="router.request")
                self._requests.tasks.add(self._task)
                self._task.add_done_callback(self._requests.tasks.discard)

    def abandon(self) -> None:
        self._abandoned = True
        if self._task is None:
            self._release()
        elif self._only_reads:
            self._release()
            self._task.cancel()

    # It writes its answer in one piece, and has no time limit of its own.

    def pause(self) -> None:
        pass

    def resume(self) -> None:
        pass

    def tick(self, elapsed: float) -> None:
        pass

    async def _run(self) -> None:
        body = bytes(self._body)
        self._body.clear()
        reply: Reply | Refusal | DirectCall
        try:
            reply = await self.handle(body)
        except Refusal as refusal:
            reply = refusal
        except FissileError as error:
            reply = Refusal.of(error)
        except Exception:
            log.exception("could not serve a request")
            reply = Refusal(500, "internal_error", "the router failed; its log says why")
        if not isinstance(reply, DirectCall):
            self._answer(reply)
            return
        self._release()
        if not self._abandoned:
            reply.start_with(body)

    def _answer(self, reply: Reply | Refusal) -> None:
        self._release()
        if not self._abandoned:
            self.connection.reply(self.request, reply)

    def _reserve(self, size: int) -> bool:
        requests = self._requests
        self._reservation = self._reservation or Reservation(requests.budget, requests.share)
        return self._reservation.try_grow(size)

    def _release(self) -> None:
        if self._reservation:
            self._reservation.release()
        self._body.clear()


def _too_large(largest: int) -> Refusal:
    what = "an event" if largest == LARGEST_EVENT else "a body here"
    return Refusal(413, "body_too_large", f"{what} holds at most {largest >> 20} MiB")
