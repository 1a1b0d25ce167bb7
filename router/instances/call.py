"""One call to a function, as the proxy and the dispatcher submit it to a `Pool`."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from mypy_extensions import mypyc_attr, trait

from fissile.bus.jetstream import Json
from fissile.model.instances import Instance
from fissile.model.plans import Lane, Route
from fissile.router.instances.publish_session import Origin, PublishSession
from fissile.storage.telemetry import context

# waiting: in the pool's queue.
# sent: a slot has it. It goes back to waiting if the instance does not start it.
# ended: it has had its `on_end` or `on_failure`.
# withdrawn: its caller has left. It may still hold a slot, but gets no more callbacks.
CallState = Literal["new", "waiting", "sent", "ended", "withdrawn"]

Headers = list[tuple[bytes, bytes]]

# These concern one connection, and are never passed on. Names are in lower case.
HOP_BY_HOP = frozenset(
    (
        b"connection",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
    )
)

# Only the router says these to a function; a caller's or an event's own are dropped.
TRUSTED_PREFIXES = (
    b"x-fissile-",
    b"x-fission-params-",
    b"x-fission-function-",
    b"x-fission-full-url",
    b"x-fission-invocation-",
    b"x-fission-mqtrigger-",
)

_CALLERS_PATH = re.compile(rb"\r\nX-Fission-Full-Url: ([^?\r]*)")
_REQUEST_ID = re.compile(rb"\r\nX-Fission-Request-ID: ([!-~]+)")


def request_id_in(head: bytes) -> str:
    found = _REQUEST_ID.search(head)
    return found[1].decode() if found else ""


@dataclass(frozen=True, slots=True)
class Failure:
    """The platform could not get an answer. The first three fields are Fission's."""

    status: int
    component: str
    reason: str
    # These two are for the function's owner, never for a public caller.
    message: str
    detail: str = ""
    # Whether the function may have seen the call.
    started: bool = False
    retry_after: float = 0.0


@trait
class CallTransport(ABC):
    """The connection to the instance that has the call. It is valid until the call ends."""

    @abstractmethod
    def send_body(self, data: bytes) -> None:
        """More of a streamed request body, already framed as the head announced."""

    @abstractmethod
    def end_body(self) -> None: ...

    @abstractmethod
    def pause_answer(self) -> None:
        """The caller is slow; stop reading the answer."""

    @abstractmethod
    def resume_answer(self) -> None: ...


@mypyc_attr(allow_interpreted_subclasses=True)
class Call(ABC):
    """It ends with exactly one `on_end` or `on_failure`, unless it is withdrawn first.

    The callbacks must not raise. They may run before `Pool.submit` returns.
    """

    # The request line and headers, each ending in CRLF, with the body's length or
    # `Transfer-Encoding: chunked`, and without the empty line. The pool adds the headers that
    # name the function, and its own.
    head: bytes
    body: bytes = b""
    # The body follows through `transport`, once `on_head_sent` has been called.
    streams_body = False
    # The answer has no body, whatever its headers say.
    is_head = False
    # A traceback may be shown to whoever made the call.
    debug = False
    # A lane's call has bounds of its own, and is never refused for a full queue.
    from_lane = False
    # A stream or WebSocket: never pipelined, with its own time limits, and ended by its caller.
    long_lived = False
    # It asks for a WebSocket.
    upgrades = False
    # It needs an instance in which this router has no other call.
    alone = False
    # It gets a session whatever its function declares.
    needs_session = False
    # It has a rate to keep, so it wants `on_sent`.
    paced = False
    # Labels of its metrics.
    method = b""
    via: Route | Lane | None = None
    # For a batch: the status of each of its events.
    statuses: list[int] | None = None
    # It is exempt from sampling.
    always_record = False
    span: context.Span | None = None

    # The rest belongs to the pool.
    state: CallState = "new"
    transport: CallTransport | None = None
    publish_session: PublishSession | None = None
    waiting_since = 0.0
    # The runtime declines it after this time. Zero for no deadline.
    start_by = 0.0
    # How often it came back unstarted: from a busy instance, and from a broken connection.
    requeues = 0
    broken_connections = 0
    # On the monotonic clock: when it was submitted, began to run, and had the head of its answer.
    began = 0.0
    started_at = 0.0
    answered_at = 0.0
    # Seconds for which it waited while an instance started.
    cold_start = 0.0
    status = 0
    # Set when it fails there.
    instance: Instance | None = None

    @property
    def request_id(self) -> str:
        return request_id_in(self.head)

    @property
    def path(self) -> str:
        """What the caller asked for, without the query, which may hold secrets."""
        found = _CALLERS_PATH.search(self.head)
        return found[1].decode(errors="replace") if found else ""

    def join_trace(self, sampled: bool) -> None:
        """Gives it a span, as the parent of whatever follows. `sampled` is for a new trace."""
        self.span = context.begin(context.in_head(self.head), sampled)
        self.head = context.head_with(self.span, self.head)
        self.always_record |= self.span.sampled

    def facts(self, began: float) -> list[Json]:
        """What its record says beyond the outcome: one for a request, or one for each event."""
        facts: Json = {"id": self.request_id, "path": self.path}
        session = self.publish_session
        published = {"published": session.published("")} if session else {}
        return [facts | published | context.facts(self.span, context.in_head(self.head))]

    def still_wanted(self) -> bool:
        """Asked when a call that has waited is about to be sent."""
        return True

    def on_sent(self) -> None:  # noqa: B027
        """Only with `paced`: after a wait, it has gone to an instance."""

    def origins(self) -> dict[str, Origin] | None:
        """For a lane's call: what its function's events descend from, by `Fissile-Cause`."""
        return None

    def own_origin(self) -> Origin | None:
        """For a call by another function, whose chain it continues."""
        return None

    def on_head_sent(self) -> None:  # noqa: B027
        """Only with `streams_body`: an instance has the head, and the body may follow."""

    def pause_body(self) -> None:  # noqa: B027
        """Only with `streams_body`: the instance is slow to take it."""

    def resume_body(self) -> None:  # noqa: B027
        """Only with `streams_body`: the instance can take more."""

    @abstractmethod
    def on_head(self, status: int, reason: bytes, headers: Headers, length: int | None) -> None:
        """`headers` are the end-to-end ones, without Content-Length, whose value is `length`."""

    @abstractmethod
    def on_body(self, chunk: bytes) -> None: ...

    @abstractmethod
    def on_end(self) -> None: ...

    @abstractmethod
    def on_failure(self, failure: Failure) -> None:
        """This can come after `on_head`, when the answer breaks off."""
