"""Serves one lane in one router: decides which events run now, and starts them."""

import asyncio
import logging
import time
from contextlib import suppress
from time import monotonic

from fissile.bus.bus import Bus
from fissile.bus.events.delivery import LaneActivity
from fissile.model.errors import NotFound
from fissile.model.plans import Lane, Retry
from fissile.model.resources.filters import Filter, parse_filter
from fissile.router.dispatch import verdicts
from fissile.router.dispatch.admission import Admission
from fissile.router.dispatch.attempt import ROUTER_FAILED, Attempt, Owner, Requests
from fissile.router.dispatch.debouncer import Debouncer
from fissile.router.dispatch.delivery import NO_ATTEMPTS, Answer, Delivery, Line
from fissile.router.dispatch.fencing import fence, fence_predecessor
from fissile.router.dispatch.flow_control import (
    REMEMBERED_ABOVE,
    Throttle,
    lane_limits,
    limit_reached,
)
from fissile.router.dispatch.in_flight import MOST_BYTES, InFlight
from fissile.router.dispatch.key_status import why_keys_wait
from fissile.router.dispatch.low_rates import reserve_start, withdraw_unused
from fissile.router.dispatch.outcomes import Outcomes
from fissile.router.dispatch.parker import Parker
from fissile.router.dispatch.settler import Settler
from fissile.router.instances.call import Failure
from fissile.router.instances.invoker import Invoker
from fissile.router.instances.pool import Pool
from fissile.service.tasks import persist, run_finally, stop
from fissile.storage.lanes.pull_consumer import PullBudget

log = logging.getLogger(__name__)

_RETRY_START = 0.25
_SLOW_START = 2.0
# An outcome that a stopping lane cannot store in this time is left to whoever runs the event next.
_STORE_GRACE = 2.0


class LaneWorker(Owner):
    # `update` sets these.
    lane: Lane
    _requests: Requests
    _filter: Filter | None
    _retry: Retry
    _paced: bool

    def __init__(
        self, bus: Bus, lane: Lane, invoker: Invoker, outcomes: Outcomes, pulls: PullBudget
    ) -> None:
        self.budget = invoker.budget
        self.in_flight = InFlight(bus, lane, self.budget, pulls, self.wake)
        self._settler = Settler(bus, lane, self.in_flight, outcomes, self.budget)
        self._bus = bus
        self._takeover = self.in_flight.takeover
        self._invoker = invoker
        self._outcomes = outcomes
        self._lease = bus.lease(lane.source.consumer) if lane.exclusive else None
        self._term = 0
        # It waits for the calls of the lane's last router to end. No event starts meanwhile.
        self._fencing: asyncio.Task[None] | None = None
        # Failed calls of our own that count as running until their instances are gone.
        self._being_fenced = 0
        self._loop = asyncio.get_running_loop()
        self._scheduled = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0
        self._stopping = asyncio.Event()
        self._calls = 0
        self._running = 0
        # Events whose start is being noted on the bus. Each has a place in a call kept for it.
        self._reserving = 0
        # A call may wait for an instance in between, so the rate is kept at both points.
        self._submitted = Throttle()
        self._sent = Throttle()
        self._batch: list[Delivery] = []
        self._batch_due = 0.0
        # Why the last call could not start, and until when no other is tried.
        self._start_problem = ""
        self._retry_at = 0.0
        self._by_key = by_key = self.in_flight.by_key
        self._parker = by_key and Parker(
            bus,
            lane,
            self.in_flight,
            by_key,
            outcomes,
            self.budget,
            owns_lane=lambda: bool(self._lease and self._lease.held),
            wake_in=self._wake_in,
        )
        flows = [flow for flow in (lane.flow, *lane.route_flows.values()) if flow]
        self._has_key_rates = any(flow.rate for flow in flows)
        self._has_key_concurrency = any(flow.concurrency for flow in flows)
        self._admission: Admission | None = None
        if flows:
            parts = (self.in_flight, self._settler, outcomes, self.budget)
            self._admission = Admission(lane, *parts, Debouncer(bus, *parts), self._is_filtered_out)
            self.in_flight.admit = self._admission.admit
        self._window = 0
        self.update(lane)

    def update(self, lane: Lane) -> None:
        """Only for a lane with the same source, exclusiveness and handling of keys."""
        was = self._settler.lane
        self.lane = self._settler.lane = lane
        self.in_flight.cloudevents = lane.cloudevents
        self._requests = Requests(lane)
        self._filter = parse_filter(lane.filter) if lane.filter else None
        self._retry = self._outcomes.retry_policy(lane)
        self._paced = bool(lane.rate) or self._has_key_rates
        if lane.rate != was.rate:
            self._submitted, self._sent = Throttle(), Throttle()
        self._unbatch()
        self.wake()

    async def run(self) -> None:
        """Returns after `stop`, once the calls under way are settled."""
        if self._stopping.is_set():
            return
        if self._lease is None:
            self._takeover.activate()
        tasks = [asyncio.create_task(self.in_flight.run(), name=f"lane.{self.lane.trigger}")]
        if self._lease:
            keeping = self._lease.keep(self._on_lease)
            tasks.append(asyncio.create_task(keeping, name=f"lane.{self.lane.trigger}.lease"))
        await run_finally(self._serve_until_stopped(), lambda: self._close(tasks))

    async def _serve_until_stopped(self) -> None:
        await self._stopping.wait()
        await self._drain()
        if self._by_key and self._lease and self._lease.held:
            await withdraw_unused(self._bus, self.lane, self._by_key.lines.values())

    async def _close(self, tasks: list[asyncio.Task[None]]) -> None:
        self._stopping.set()
        if self._lease:
            self._lease.unfinished = bool(self._calls or self._fencing)
        if self._fencing:
            self._fencing.cancel()
        await stop(tasks[0])
        self._settler.cancel()
        if self._parker:
            self._parker.reset()
        self.in_flight.nak_all()
        await stop(tasks[-1])

    def stop(self) -> None:
        self._stopping.set()

    def heartbeat(self, is_late: bool) -> None:
        if self.in_flight.held and (self._lease is None or self._lease.held):
            if is_late:
                self.in_flight.missed_heartbeats()
            self.in_flight.heartbeat()
            if self.lane.kind == "async":
                self._settler.check_contested()
        if self._parker and self.lane.has_parked and self.may_start():
            self._parker.tidy(monotonic())

    def activity(self) -> LaneActivity:
        pool = self._invoker.resolve(self.lane.target)
        stalled = False
        if self.lane.paused:
            waiting = "paused"
        elif pool is None:
            noun = "workflow" if self.lane.target.workflow else "function"
            waiting, stalled = f"{noun} {self.lane.target.label!r} does not exist", True
        elif failure := pool.start_failure(monotonic()):
            obstacle = pool.revision.obstacle
            waiting, stalled = failure.message, not (obstacle and obstacle.passing)
        elif self._takeover.state == "resyncing":
            waiting = "collecting the events that were under way before a restart"
        elif self._fencing or self._being_fenced:
            waiting = "the executor is to end an instance that may still run an earlier call"
        elif waiting := self._settler.problem or self._start_problem:
            stalled = True
        elif (waited := pool.waited_for_first_instance(monotonic())) > _SLOW_START:
            waiting = f"no instance has come in {waited:.0f} s; the function may still be loading"
        elif self._waits_for_memory():
            waiting = "large events wait for memory; FISSILE_ROUTER_BUFFER_BYTES sets how much"
        elif self._parker and self.may_start():
            waiting, stalled = why_keys_wait(self.in_flight, self._window, self._parker.problem)
        return LaneActivity(
            in_flight=self._running,
            failures=self._settler.failures,
            waiting=waiting,
            stalled=stalled,
            standby=self._lease is not None and not self._lease.held,
            limit=self._limit_reached(pool) if pool else "",
        )

    def _limit_reached(self, pool: Pool) -> str:
        if not (self.may_start() and self.in_flight.queue.ready):
            return ""
        is_early = monotonic() < max(self._submitted.next_at, self._sent.next_at)
        service = pool.service_time.recent
        return limit_reached(self.lane, pool.revision, service, self._calls, is_early)

    def _waits_for_memory(self) -> bool:
        held = self.in_flight.held.values()
        return any(it in self.budget.waiting for each in held for it in each.reserved)

    def wake(self) -> None:
        """All that changes in one turn of the loop is handled in one go."""
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._advance)

    def may_start(self) -> bool:
        if self.lane.paused or self._stopping.is_set() or self._takeover.state != "active":
            return False
        return self._lease is None or (self._lease.held and self._fencing is None)

    def may_send(self, deliveries: list[Delivery]) -> bool:
        """For a call that has waited for an instance."""
        if not self.may_start() or (self.lane.rate and monotonic() < self._sent.next_at):
            return False
        return self._by_key is None or all(map(self._by_key.may_send, deliveries))

    def on_sent(self, attempt: Attempt) -> None:
        if self.lane.rate:
            self._sent.spend(len(attempt.deliveries), self.lane.rate, monotonic())
        if self._has_key_rates and self._by_key:
            for delivery in attempt.deliveries:
                self._by_key.sent(delivery)
            self.wake()

    def on_answers(self, attempt: Attempt, answers: list[Answer]) -> None:
        self._ended(attempt.deliveries)
        self._start_problem = ""
        for delivery, answer in zip(attempt.deliveries, answers, strict=True):
            try:
                self._settler.answered(delivery, answer)
            except Exception as error:
                self._router_failed([delivery], error)

    def on_failure(self, attempt: Attempt, failure: Failure) -> None:
        if failure.started and attempt.instance and self._limits_calls():
            self._settler.start(attempt.deliveries[0], self._fail_after_fence(attempt, failure))
        else:
            self._fail(attempt, failure)

    def _limits_calls(self) -> bool:
        lane = self.lane
        return lane.ordered or lane.max_concurrency is not None or self._has_key_concurrency

    async def _fail_after_fence(self, attempt: Attempt, failure: Failure) -> None:
        """A call that timed out, or lost its connection, may still be running."""
        assert attempt.instance
        self._being_fenced += 1
        try:
            await fence(self._bus, attempt.instance)
        except Exception:
            log.exception("could not wait for the end of instance %s", attempt.instance.id)
        self._being_fenced -= 1
        self._fail(attempt, failure)

    def _router_failed(self, deliveries: list[Delivery], error: Exception) -> None:
        """An exception of ours counts as an attempt, so that the event still gets an outcome."""
        log.error("failed on %s of %s", deliveries[0].invocation, self.lane.key, exc_info=error)
        for delivery in deliveries:
            self._settler.failed(delivery, ROUTER_FAILED, shared=len(deliveries) > 1)

    def _fail(self, attempt: Attempt, failure: Failure) -> None:
        self._ended(attempt.deliveries)
        self._start_problem = "" if failure.started else failure.message
        if failure.started:
            for delivery in attempt.deliveries:
                self._settler.failed(delivery, failure, attempt.may_be_blameless)
            return
        # The function never saw them, so this costs no attempt.
        if failure.message:
            self._retry_at = monotonic() + _RETRY_START
        for delivery in reversed(attempt.deliveries):
            self.in_flight.requeue(delivery)

    def _advance(self) -> None:
        self._scheduled = False
        if not self.may_start():
            return
        lane = self.lane
        pool = self._invoker.resolve(lane.target)
        if pool is None or pool.revision.obstacle:
            # The dispatcher wakes the lane when the function changes.
            return
        now = monotonic()
        if pool.start_failure(now) or now < self._retry_at:
            self._wake_in(_RETRY_START)
            return
        self._retry = self._outcomes.retry_policy(lane)
        most_calls, window = lane_limits(lane, pool.revision, pool.service_time.recent)
        if self._admission and self._admission.reading:
            return
        if self._by_key and self._parker:
            if not self._parker.knows_keys():
                return
            self._window = window
            self._by_key.wake_due()
            self._start_some(pool, most_calls, now)
            self._parker.advance(window, now)
            if (wait := self._by_key.next_due()) is not None:
                self._wake_in(wait)
        else:
            self._start_some(pool, most_calls, now)
        self.in_flight.fill(window)

    def _start_some(self, pool: Pool, most_calls: int, now: float) -> None:
        lane, queue, batch = self.lane, self.in_flight.queue, self._batch
        ready, size = queue.ready, lane.batch_size or 1
        clock = time.time()
        while self._calls < most_calls:
            if lane.rate and now < (next_at := max(self._submitted.next_at, self._sent.next_at)):
                if ready or batch:
                    self._wake_in(next_at - now)
                return
            alone = None
            while ready and len(batch) < size and alone is None:
                if self._reserving and self._reserving >= self._places(most_calls):
                    break
                delivery = queue.take()
                try:
                    if not self._is_runnable(delivery, clock):
                        continue
                except Exception as error:
                    self._router_failed([delivery], error)
                    continue
                # A large event fills a call by itself.
                if delivery.unloaded or (
                    delivery.attempts is not NO_ATTEMPTS and self._must_run_alone(delivery)
                ):
                    alone = delivery
                else:
                    if not batch:
                        self._batch_due = now + lane.batch_window
                    batch.append(delivery)
            if alone:
                self._start(pool, [alone], now)
            elif len(batch) >= size or (batch and self._batch_is_due(now)):
                deliveries = batch.copy()
                batch.clear()
                self._start(pool, deliveries, now)
            else:
                if batch:
                    self._wake_in(self._batch_due - now)
                return

    def _places(self, most_calls: int) -> int:
        """How many more events could start at once. A reservation that waits runs out."""
        size, rate = self.lane.batch_size or 1, self.lane.rate
        places = (most_calls - self._calls) * size
        return (min(places, max(size, int(rate / 4))) if rate else places) - len(self._batch)

    def _must_run_alone(self, delivery: Delivery) -> bool:
        return verdicts.must_run_alone(delivery.attempts or NO_ATTEMPTS, self._retry)

    def _batch_is_due(self, now: float) -> bool:
        size = sum(len(delivery.envelope.body) for delivery in self._batch)
        if now >= self._batch_due or size >= MOST_BYTES // 2:
            return True
        # Waiting would hold up a key's later events, and no other key is about to join.
        lines = [delivery.line for delivery in self._batch]
        is_quiet = not (self._calls or self._settler.busy or self._reserving)
        return is_quiet and any(line and line.has_backlog() for line in lines)

    def _is_runnable(self, delivery: Delivery, now: float) -> bool:
        """If it is not, it has been postponed, settled or dead-lettered."""
        attempts, envelope = delivery.attempts, delivery.envelope
        if attempts is None:
            self._settler.look_up(delivery)
        elif attempts.verdict:
            self._settler.dead_letter(delivery, attempts.verdict, attempts.problem)
        elif (wait := max(envelope.due, attempts.retry_at) - now) > 0.001:
            self._settler.postpone(delivery, wait)
        elif (
            self._filter
            and not delivery.unloaded
            and self._is_filtered_out(delivery, envelope.body)
        ):
            self._settler.finish(delivery)
        elif envelope.depth and delivery.is_looping(self.lane):
            self._settler.dead_letter(delivery, "LoopDetected", self._describe_loop(delivery))
        elif verdicts.is_too_old(self._retry, delivery.due, now):
            problem = attempts.problem or f"it waited for more than {self._retry.max_age:g} s"
            self._settler.dead_letter(delivery, "EventAgeExceeded", problem)
        elif (
            (line := delivery.line)
            and line.interval > REMEMBERED_ABOVE
            and monotonic() > line.reserved_until
        ):
            self._reserving += 1
            self._settler.start(delivery, self._reserve_start(delivery, line))
        else:
            return True
        return False

    async def _reserve_start(self, delivery: Delivery, line: Line) -> None:
        try:
            await reserve_start(self._bus, self.lane, line)
        finally:
            self._reserving -= 1
        self.in_flight.requeue(delivery)

    def _describe_loop(self, delivery: Delivery) -> str:
        if self.lane.max_depth:
            return f"its chain reached the function's --max-depth of {self.lane.max_depth}"
        return f"{verdicts.describe_loop(delivery.trail(self.lane))}; --max-depth allows more"

    def _is_filtered_out(self, delivery: Delivery, body: bytes) -> bool:
        return self._filter is not None and not self._filter.matches(
            delivery.envelope.headers, body
        )

    def _start(self, pool: Pool, deliveries: list[Delivery], now: float) -> None:
        self._calls += 1
        self._running += len(deliveries)
        if self.lane.target.alias:
            # An alias may split the calls, so each is drawn by itself.
            pool = self._invoker.resolve(self.lane.target) or pool
        if self.lane.rate:
            self._submitted.spend(len(deliveries), self.lane.rate, now)
        first = deliveries[0]
        if first.unloaded:
            self._settler.start(first, self._start_large(first))
        elif first.attempts is NO_ATTEMPTS and not self._paced:
            # This is `_submit`, inlined because nearly every event comes through here.
            bodies = [delivery.envelope.body for delivery in deliveries]
            try:
                attempt = Attempt(self, pool, self._requests, deliveries, bodies)
            except Exception:
                self._submit(pool, deliveries, bodies)
            else:
                pool.submit(attempt)
        else:
            self._submit(pool, deliveries, [delivery.envelope.body for delivery in deliveries])

    def _submit(self, pool: Pool, deliveries: list[Delivery], bodies: list[bytes]) -> None:
        try:
            attempt = Attempt(self, pool, self._requests, deliveries, bodies)
        except Exception as error:
            self._ended(deliveries)
            self._router_failed(deliveries, error)
            return
        attempt.paced = self._paced
        if pool.revision.calls_per_instance > 1:
            attempt.alone = self._must_run_alone(deliveries[0])
        pool.submit(attempt)
        if attempt.state == "sent":
            self.on_sent(attempt)

    async def _start_large(self, delivery: Delivery) -> None:
        body = None
        try:
            await delivery.reserve(self.budget, "body").grow(delivery.envelope.size)
            with suppress(NotFound):
                body = await persist(lambda: self._outcomes.body(delivery))
            filtered_out = body is not None and self._is_filtered_out(delivery, body)
        except Exception:
            self._ended([delivery])
            raise
        pool = self._invoker.resolve(self.lane.target)
        if body is None:
            self._ended([delivery])
            self._settler.dead_letter(delivery, "BodyLost", "its body is no longer stored")
        elif filtered_out:
            self._ended([delivery])
            self._settler.finish(delivery)
        elif pool is None or not (self.may_send([]) and delivery.claimed):
            self._ended([delivery])
            self.in_flight.requeue(delivery)
        else:
            self._submit(pool, [delivery], [body])

    def _ended(self, deliveries: list[Delivery]) -> None:
        self._calls -= 1
        self._running -= len(deliveries)
        self.wake()

    def _wake_in(self, seconds: float) -> None:
        """An earlier wish wins. Whoever still waits then asks again."""
        seconds = max(seconds, 0.001)
        at = monotonic() + seconds
        if self._timer:
            if self._timer_at <= at + 0.001:
                return
            self._timer.cancel()
        self._timer, self._timer_at = self._loop.call_later(seconds, self._on_timer), at

    def _on_timer(self) -> None:
        self._timer = None
        self.wake()

    def _unbatch(self) -> None:
        while self._batch:
            self.in_flight.requeue(self._batch.pop())

    def _on_lease(self) -> None:
        lease = self._lease
        assert lease
        if not lease.held or lease.term != self._term:
            self._unbatch()
            if self._parker:
                self._parker.reset()
            self.in_flight.stand_by()
            self._term = lease.term
        if lease.held and self._takeover.state == "standby":
            self._takeover.activate()
            self.in_flight.resync()
            if self._by_key:
                self._by_key.take_over()
            if lease.inherited and self._limits_calls():
                lease.inherited = False
                if self._fencing:
                    self._fencing.cancel()
                self._fencing = asyncio.create_task(self._fence(), name="lane.fencing")
        self.wake()

    async def _fence(self) -> None:
        try:
            await fence_predecessor(self._bus, self.lane)
        except Exception:
            log.exception("could not wait for the earlier calls of %s", self.lane.key)
        self._fencing = None
        self.wake()

    async def _drain(self) -> None:
        deadline = monotonic() + _STORE_GRACE
        while self._calls or (self._settler.busy and monotonic() < deadline):
            if self._calls:
                deadline = monotonic() + _STORE_GRACE
            await asyncio.sleep(0.02)
