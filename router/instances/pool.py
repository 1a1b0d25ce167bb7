"""Takes one function's calls from submission to their end, in one router.

`CallQueue` decides who waits, `Balancer` where a call goes, and `Autoscaler` how many instances
to ask for. The pool has the clock and the timer, and acts on their decisions.
"""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from math import ceil
from time import monotonic

from fissile.bus.bus import Bus
from fissile.model.instances import Instance
from fissile.model.plans import Revision
from fissile.router.instances import failures
from fissile.router.instances.autoscaler import Autoscaler
from fissile.router.instances.balancer import Balancer
from fissile.router.instances.call import Call, Failure
from fissile.router.instances.call_queue import CallQueue
from fissile.router.instances.executor_client import ExecutorClient, InstanceRequest
from fissile.router.instances.exits import Exits
from fissile.router.instances.publishing import PublishSessions
from fissile.router.instances.recorder import Recorder
from fissile.router.instances.service_time import STUCK, ServiceTime
from fissile.router.instances.slot import Slot, SlotOwner
from fissile.router.instances.upstream import Upstream
from fissile.router.instances.websockets import Handshake
from fissile.service.backoff import doubled

_MOST_SLOTS = 1024
MOST_UPLOADS = 4
# How long an instance that should be free has to start a call.
_START_WITHIN = 1.0
# The timer's intervals: while a call waits behind a running one, and otherwise.
_FAST_CHECK = 0.01
_SLOW_CHECK = 0.1
# A timer this many seconds late shows that the router, and perhaps the machine, stood still.
_STALL = 1.0


@dataclass
class PoolServices:
    """What all the pools of a router share."""

    bus: Bus
    recorder: Recorder
    publish_sessions: PublishSessions
    executor: ExecutorClient
    cores: int
    # How many routers share the instances.
    routers: int = 1
    exits: Exits = field(default_factory=Exits)


class Pool(SlotOwner):
    def __init__(self, services: PoolServices, revision: Revision) -> None:
        self.revision = revision
        self.service_time = ServiceTime()
        self._services = services
        self._recorder = services.recorder
        self._queue = CallQueue()
        self._balancer = Balancer(services.cores)
        self._autoscaler = Autoscaler(self._balancer, self.service_time, services.cores)
        self._request = InstanceRequest(services.bus)
        self.waiting = self._queue.calls
        self.upstreams = self._balancer.upstreams
        self._headers = _function_headers(revision)
        self._last_start_by = -1.0
        self._last_start_by_line = b""
        # Why the function last failed to load, and until when the executor will not try again.
        self._load_failure: Failure | None = None
        self._load_failure_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_is_fast = False
        self._timer_due = 0.0

    # What callers use

    def start_failure(self, now: float) -> Failure | None:
        """Why a call made now could not run."""
        if obstacle := self.revision.obstacle:
            return failures.cannot_start(obstacle.message)
        if now < self._load_failure_until and not self._balancer.usable:
            return self._load_failure
        return None

    def waited_for_first_instance(self, now: float) -> float:
        """For how many seconds calls have had none to run in."""
        is_waiting = self.waiting and not self._balancer.usable
        return now - self.waiting[0].waiting_since if is_waiting else 0.0

    def submit(self, call: Call) -> None:
        call.began = now = monotonic()
        if self._recorder.tracing:
            self._recorder.begin_span(call, self.revision)
        if not self.waiting and self._send(call, now):
            return
        if failure := self._queue.add(call, self.revision, self.start_failure(now), now):
            self.fail(call, failure, None)
        else:
            self._on_waiting(now)

    def withdraw(self, call: Call, failure: Failure | None = None) -> None:
        """Its caller has left, or ends it with `failure`. No callback follows."""
        state = call.state
        if state == "ended":
            return
        call.state = "withdrawn"
        if isinstance(slot := call.transport, Slot):
            if state == "sent":
                if slot.running and call is slot.calls[0]:
                    call.started_at = call.started_at or slot.since
                # To leave in the middle of an answer is how a caller ends a stream.
                failure = failure or (None if call.status else failures.CALLER_LEFT)
                self._record_end(call, failure, slot.upstream)
            slot.withdraw(call)
        elif call in self.waiting:
            self.waiting.remove(call)
            self._record_end(call, failure or failures.CALLER_LEFT, None)

    def has_room_for_upload(self) -> bool:
        """Whether one more call may hold a slot while its body arrives, however slowly."""
        calls = chain(self.waiting, *[slot.calls for slot in self._balancer.busy])
        uploads = sum(call.streams_body for call in calls if call)
        slots = self.revision.max_instances * self.revision.calls_per_instance
        return uploads < min(MOST_UPLOADS, slots // 4)

    @property
    def in_flight(self) -> int:
        sent = sum(call is not None for slot in self._balancer.busy for call in slot.calls)
        return len(self.waiting) + sent

    # Changes to the function and its instances

    def revise(self, revision: Revision) -> None:
        if revision.id != self.revision.id:
            self.service_time.reset()
            self._load_failure = None
            self.withdraw_request()
            for upstream in self.upstreams.values():
                self.retire(upstream)
        for upstream in self.upstreams.values():
            if upstream.revision.id == revision.id:
                # Settings such as the timeout change under a running instance.
                upstream.revision = revision
        self.revision = revision
        self._headers = _function_headers(revision)
        if self.waiting:
            self._check_in(_FAST_CHECK)

    def withdraw_request(self) -> None:
        self._request.withdraw()

    def load_failed(self, failure: Failure, retry_after: float) -> None:
        """Instances that the function already has go on serving."""
        self._load_failure, self._load_failure_until = failure, monotonic() + retry_after
        if not self._balancer.usable:
            for call in self._queue.take_all():
                self.fail(call, failure, None)

    def add(self, instance: Instance) -> None:
        now, revision = monotonic(), self.revision
        upstream = Upstream(instance, revision)
        count = 1 if revision.once_only else min(revision.calls_per_instance, _MOST_SLOTS)
        # With other instances at work, only the calls that this one takes have waited for it.
        for call in islice(self.waiting, count if self._balancer.usable else None):
            call.cold_start, call.always_record = now - call.began, True
        self._load_failure = None
        slots = [Slot(self, upstream, index) for index in range(count)]
        self._balancer.add(upstream, slots, instance.requested_by in ("", self._services.bus.name))
        self.send_waiting()
        if self.waiting:
            self._check_in(_FAST_CHECK)

    def retire(self, upstream: Upstream) -> None:
        """No more calls start there."""
        if not upstream.retired:
            self._request.instance_lost()
            self._balancer.retire(upstream)

    def abandon(self, upstream: Upstream, reason: str) -> None:
        """Retires it, and has the executor end it once this router's calls have left."""
        upstream.abandoned = upstream.abandoned or reason
        self.retire(upstream)

    # What slots use

    def send_waiting(self) -> None:
        now = monotonic()
        while self.waiting:
            call = self.waiting.popleft()
            if call.paced and not self._balancer.has_idle:
                # Whether it is too early can be said only when it could start.
                self.waiting.appendleft(call)
                return
            if not call.still_wanted():
                self.fail(call, failures.NOT_WANTED, None)
            elif not self._send(call, now):
                self.waiting.appendleft(call)
                return
            elif call.paced:
                call.on_sent()

    def release(self, slot: Slot) -> None:
        """The slot has no call left."""
        if not self._balancer.release(slot):
            slot.close()
            self._services.executor.call_left(slot.upstream)

    def requeue(self, calls: list[Call], broken: bool) -> None:
        """These never started. They go first, in their order."""
        now = monotonic()
        for call in reversed(calls):
            self._detach(call)
            if failure := self._queue.put_back(call, broken, now):
                self.fail(call, failure, None)
        if self.waiting:
            self.send_waiting()
            self._on_waiting(now)

    def finish(self, call: Call, upstream: Upstream) -> None:
        # This is `_detach`, inlined because every warm call comes through here.
        call.transport = None
        if call.publish_session:
            self._services.publish_sessions.close(call.publish_session)
        if call.state != "withdrawn":
            call.state = "ended"
            call.on_end()
            self._recorder.answered(call, upstream.revision, upstream.instance.id)

    def fail(self, call: Call, failure: Failure, upstream: Upstream | None) -> None:
        self._detach(call)
        if failure is failures.BROKEN and upstream and upstream.revision.memory_limit:
            self._services.exits.explain(upstream.instance, partial(self._end, call, upstream))
        else:
            self._end(call, upstream, failure)

    def _end(self, call: Call, upstream: Upstream | None, failure: Failure) -> None:
        if call.state != "withdrawn":
            call.state = "ended"
            call.instance = upstream.instance if upstream else None
            if failure is not failures.NOT_WANTED:
                self._record_end(call, failure, upstream)
            call.on_failure(failure)

    def _send(self, call: Call, now: float) -> bool:
        """False if there is no slot for the call."""
        services = self._services
        if call.upgrades:
            slot = self._open_handshake()
        elif call.alone:
            slot = self._balancer.choose_alone()
        else:
            slot = self._balancer.choose(call, self.revision, self.service_time.pipeline_depth, now)
        if slot is None:
            return False
        upstream = slot.upstream
        start_within = STUCK
        if slot.calls:
            if not self._timer_is_fast:
                self._check_in(_FAST_CHECK)
        else:
            services.executor.tap(upstream)
            # With several routers, a slot that is idle here may be running another router's call.
            if services.routers == 1 or call.upgrades:
                start_within = _START_WITHIN
            if self._timer is None:
                self._check_in(min(start_within, _SLOW_CHECK))

        headers = self._headers
        if upstream.supports_pipelining:
            if call.requeues:
                start_within = doubled(start_within, 64 * start_within, call.requeues)
            # These two cannot be sent twice, so they have no deadline.
            has_deadline = not (call.streams_body or call.upgrades)
            call.start_by = ceil((now + start_within) * 1000) / 1000 if has_deadline else 0.0
            headers += self._start_by_line(call.start_by)
        if call.debug:
            headers += b"X-Fissile-Debug: 1\r\n"
        if upstream.revision.needs_session or call.needs_session:
            headers += services.publish_sessions.open(call, upstream.revision)
        slot.send(call, b"%b%b\r\n%b" % (call.head, headers, call.body), now)
        if upstream.revision.once_only:
            self.abandon(upstream, "used")
        return True

    def _start_by_line(self, start_by: float) -> bytes:
        """Calls of one millisecond share it, because writing a float is slow."""
        if start_by != self._last_start_by:
            self._last_start_by = start_by
            self._last_start_by_line = b"X-Fissile-Start-By: %r\r\n" % (start_by or 0)
        return self._last_start_by_line

    def _open_handshake(self) -> Slot | None:
        upstream = self._balancer.oldest()
        if upstream is None:
            return None
        slot = Handshake(self, upstream, self._services.executor)
        self._balancer.busy[slot] = None
        return slot

    def _detach(self, call: Call) -> None:
        call.transport = None
        if call.publish_session:
            self._services.publish_sessions.close(call.publish_session)

    def _record_end(self, call: Call, failure: Failure | None, upstream: Upstream | None) -> None:
        if upstream:
            self._recorder.ended(call, upstream.revision, upstream.instance.id, failure)
        else:
            self._recorder.ended(call, self.revision, "", failure)

    def _on_waiting(self, now: float) -> None:
        if not self._balancer.usable or self.revision.once_only:
            self._scale(now)
        if not self._timer_is_fast:
            self._check_in(_FAST_CHECK)

    def _scale(self, now: float) -> None:
        wanted = self._autoscaler.wanted(self.revision, len(self.waiting), now)
        if not wanted and self.waiting and self.waiting[0].alone and self._balancer.has_idle:
            # It holds up calls that could start, until some instance is empty.
            wanted = min(self._balancer.usable + 1, self.revision.max_instances)
        self._request.want(self.revision, wanted, now)

    def _check_in(self, delay: float) -> None:
        """One timer for the pool does the work of one for each call."""
        if self._timer:
            self._timer.cancel()
        self._timer_is_fast = delay <= _FAST_CHECK
        self._discount_stall(now := monotonic())
        self._timer_due = now + delay
        self._timer = asyncio.get_running_loop().call_later(delay, self._check)

    def _discount_stall(self, now: float) -> None:
        """That time does not count towards the functions' timeouts."""
        if self._timer and (late := now - self._timer_due) > _STALL:
            for slot in self._balancer.busy:
                slot.since = min(slot.since + late, now)

    def _check(self) -> None:
        now, balancer = monotonic(), self._balancer
        self._discount_stall(now)
        self._timer = None
        self._timer_is_fast = False
        for slot in list(balancer.busy):
            slot.check_deadlines(now, self._services.routers)
        connected = self._services.bus.connection.is_connected
        for call, failure in self._queue.expire(
            self.revision, self.start_failure(now), balancer.usable, connected, now
        ):
            self.fail(call, failure, None)
        unstarted = len(self.waiting) + balancer.unstarted()
        if unstarted:
            self._scale(now)
        elif self._request.wanted:
            self._request.want(self.revision, 0, now)
        # Beside long calls, a tenth of a second makes no difference to those that only wait.
        patient = (
            unstarted == len(self.waiting) and (self.service_time.recent or 0) > 4 * _SLOW_CHECK
        )
        if unstarted and balancer.busy and not patient:
            self._check_in(_FAST_CHECK)
        elif unstarted or balancer.busy or self._request.wanted:
            self._check_in(_SLOW_CHECK)


def _function_headers(revision: Revision) -> bytes:
    return (
        f"X-Fission-Function-Name: {revision.name}\r\n"
        f"X-Fission-Function-Namespace: {revision.namespace}\r\n"
        f"X-Fission-Function-Uid: {revision.uid}\r\n"
        f"X-Fission-Function-Resourceversion: {revision.resource_version}\r\n"
        + (revision.version and f"X-Fissile-Function-Version: {revision.version}\r\n")
    ).encode()
