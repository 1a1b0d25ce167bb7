"""One of an instance's places for a running call, with any calls pipelined behind that one."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from time import monotonic
from typing import cast

from fissile.router.instances import failures
from fissile.router.instances.call import Call, CallTransport, Failure
from fissile.router.instances.connection import ConnectionOwner, UpstreamConnection
from fissile.router.instances.service_time import ServiceTime
from fissile.router.instances.upstream import Upstream


class SlotOwner(ABC):
    """What a slot needs of its pool. `Pool` describes each of these."""

    waiting: deque[Call]
    service_time: ServiceTime

    @abstractmethod
    def send_waiting(self) -> None: ...

    @abstractmethod
    def release(self, slot: "Slot") -> None: ...

    @abstractmethod
    def requeue(self, calls: list[Call], broken: bool) -> None: ...

    @abstractmethod
    def finish(self, call: Call, upstream: Upstream) -> None: ...

    @abstractmethod
    def fail(self, call: Call, failure: Failure, upstream: Upstream | None) -> None: ...

    @abstractmethod
    def abandon(self, upstream: Upstream, reason: str) -> None: ...


class Slot(ConnectionOwner, CallTransport):
    """It connects when it is first needed, and again after a break."""

    # It is closed after its first call.
    single_use = False

    def __init__(self, pool: SlotOwner, upstream: Upstream, index: int) -> None:
        self.upstream = upstream
        self.index = index
        # In the order sent. None stands for one that was requeued, and will be declined here.
        self.calls: deque[Call | None] = deque()
        # When the first call started; until it has, when it became the first.
        self.since = 0.0
        # Whether the first call has started.
        self.running = False
        # More calls may be pipelined behind those that are here.
        self.accepts_more = False
        self._pool = pool
        self._connection: UpstreamConnection | None = None
        self._outgoing: list[bytes] = []
        self._uploading = False
        self._paused_at = 0.0
        self._pause_wanted = False

    def send(self, call: Call, request: bytes, now: float) -> None:
        call.state = "sent"
        call.transport = self
        ordinary = not (call.streams_body or call.is_head or call.long_lived)
        if not self.calls:
            self.since = now
            self.running = not self.upstream.supports_pipelining
            self.accepts_more = ordinary and self.upstream.supports_pipelining
        self.calls.append(call)
        self._outgoing.append(request)
        if self._connection is None:
            self._connection = UpstreamConnection(self)
        elif len(self._outgoing) == 1:
            # Whatever else arrives in this turn of the loop shares the write.
            self._connection.loop.call_soon(self.flush)

    def flush(self) -> None:
        if self._outgoing and self._connection and (transport := self._connection.transport):
            transport.write(b"".join(self._outgoing))
            self._outgoing.clear()
            call = self.calls[0]
            if call and call.streams_body:
                self._uploading = True
                call.on_head_sent()

    def send_body(self, data: bytes) -> None:
        if self._connection and self._connection.transport:
            self._connection.transport.write(data)
            # A slow upload is not the function's fault.
            self.since = monotonic()

    def end_body(self) -> None:
        self._uploading = False

    def pause_answer(self) -> None:
        self._pause_wanted = True
        self._pause_if_alone()

    def resume_answer(self) -> None:
        self._pause_wanted = False
        if self._paused_at and self._connection and self._connection.transport:
            self._connection.transport.resume_reading()
            self.since += monotonic() - self._paused_at
        self._paused_at = 0.0

    def withdraw(self, call: Call) -> None:
        """A call that has been sent in full runs on, and its answer is read and dropped."""
        if call is self.calls[0]:
            self.resume_answer()
            if self._uploading or (self._outgoing and (call.streams_body or call.long_lived)):
                self.close()
            elif call.long_lived and self._connection:
                # The slot stays taken until the function has noticed, or its timeout has passed.
                self.since = monotonic()
                self._connection.half_close()

    def retire(self) -> None:
        self.accepts_more = False
        if not self.calls:
            self.close()

    def check_deadlines(self, now: float, routers: int) -> None:
        """Requeues the calls that the runtime will now decline, and enforces the timeout."""
        if self._paused_at or self._connection is None or not self.calls:
            return
        timeout = self.upstream.revision.timeout
        if not self.running:
            # It may be behind one call of each other router, and one whose caller has left.
            timeout *= routers + 1
        late = now - self.since > timeout and not self._has_own_limits(now)
        overdue = [
            (position, call)
            for position, call in enumerate(self.calls)
            if call and 0 < call.start_by < now and (position or not self.running)
        ]
        # Unread bytes may say that a call has started, or finished.
        answering = self._connection.state == "answering"
        if (late or overdue) and (not self._connection.has_unread() or (late and answering)):
            if late:
                self._pool.abandon(self.upstream, "timeout")
                self.close(failures.timeout(self.upstream.revision))
                return
            self.accepts_more = False
            for position, _ in overdue:
                self.calls[position] = None
            self._pause_if_alone()
            self._pool.requeue([call for _, call in overdue], broken=False)

    def close(self, failure: Failure = failures.BROKEN) -> None:
        """Fails the running call. Those that never started go back to the pool."""
        connection, self._connection = self._connection, None
        sent = connection is not None and connection.transport is not None
        if connection:
            connection.close()
        calls, self.calls = self.calls, deque()
        self._outgoing.clear()
        self._uploading = self._pause_wanted = self.accepts_more = False
        self._paused_at = 0.0
        if not calls:
            return
        first = calls[0]
        ran = first if first and sent and (self.running or first.streams_body) else None
        self.running = False
        if ran:
            ran.started_at = ran.started_at or self.since
        pool = self._pool
        pool.release(self)
        unstarted = [call for call in calls if call and call is not ran]
        pool.requeue(unstarted, broken=ran is None and failure is not failures.CLOSED)
        if ran:
            pool.fail(ran, failure, self.upstream)

    def on_unreachable(self) -> None:
        self._pool.abandon(self.upstream, "unreachable")
        self.close()

    def on_started(self) -> None:
        self.running = True
        self.since = monotonic()

    def on_answered(self, declined: bool, reusable: bool) -> None:
        """The first call's answer is complete. A declined call has not run."""
        call = self.calls.popleft()
        now = monotonic()
        pool = self._pool
        if call and not declined:
            pool.service_time.observe(now - self.since)
        self.since = now
        self.running = False
        if self._pause_wanted:
            self.resume_answer()
        # The slot is put in order first, because each step after that may send it a new call.
        emptied = not self.calls
        if not reusable or self._uploading:
            self.close(failures.CLOSED)
        if emptied:
            pool.release(self)
        if call and declined:
            pool.requeue([call], broken=False)
        elif pool.waiting:
            pool.send_waiting()
        if call and not declined:
            pool.finish(call, self.upstream)

    def waits_for_router(self) -> bool:
        """Whether the instance has begun an answer that the router has not read yet."""
        connection = self._connection
        return connection is not None and connection.state == "ready" and connection.has_unread()

    def has_pipelined(self) -> bool:
        return any(call for position, call in enumerate(self.calls) if position)

    def _has_own_limits(self, now: float) -> bool:
        call = self.calls[0]
        if call is None or call.state == "withdrawn" or call.upgrades:
            return False
        if call.publish_session and (activation := call.publish_session.activation):
            return activation.busy or now - activation.progressed < self.upstream.revision.timeout
        return call.long_lived and self.running

    def _pause_if_alone(self) -> None:
        # While calls are behind this one we must go on reading, to learn whether they have started.
        if self._pause_wanted:
            self.accepts_more = False
            if not self._paused_at and not self.has_pipelined() and self._connection:
                cast(asyncio.Transport, self._connection.transport).pause_reading()
                self._paused_at = monotonic()
