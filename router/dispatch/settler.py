"""Settles a lane's events. An event is acknowledged only after its outcome is stored."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from fissile.bus.bus import Bus
from fissile.bus.writer import Receipt
from fissile.model.errors import FissileError, Invalid, TooLarge
from fissile.model.plans import Lane
from fissile.router.budget import Budget
from fissile.router.dispatch import steps, verdicts
from fissile.router.dispatch.attempt import TOO_LARGE
from fissile.router.dispatch.delivery import NO_ATTEMPTS, Answer, Delivery
from fissile.router.dispatch.in_flight import InFlight
from fissile.router.dispatch.outcomes import Outcomes
from fissile.router.instances.call import Failure
from fissile.service.backoff import Backoff
from fissile.service.tasks import persist
from fissile.storage.lanes.attempts import Attempts
from fissile.storage.topics import topic_subject

log = logging.getLogger(__name__)

# Seconds until an event that could not be settled is tried again.
_AGAIN_AFTER = 10.0
# At each heartbeat. The oldest are the nearest to starting.
_MOST_CHECKED = 128
_ROUTER_FAILED = "the router failed to settle an event; its log says why"


class Settler:
    def __init__(
        self, bus: Bus, lane: Lane, in_flight: InFlight, outcomes: Outcomes, budget: Budget
    ) -> None:
        self.lane = lane
        self.failures = 0
        # Why an outcome cannot be stored, while that is so.
        self.stalled = ""
        self._tasks: set[asyncio.Task[None]] = set()
        # Responses on their way to the bus without a task.
        self._storing = 0
        self._finished: list[Delivery] = []
        self._bus = bus
        self._in_flight = in_flight
        self._outcomes = outcomes
        self._budget = budget
        self._problem, self._problem_until = "", 0.0
        self._retrying = asyncio.Lock()
        self._is_checking = False

    @property
    def busy(self) -> bool:
        return bool(self._tasks or self._storing)

    @property
    def problem(self) -> str:
        """Why an event could not be settled, until it has been tried again."""
        return self.stalled or (self._problem if time.monotonic() < self._problem_until else "")

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def answered(self, delivery: Delivery, answer: Answer) -> None:
        lane = self.lane
        if not 200 <= answer.status < 300:
            self.failed(delivery, answer, answer.shared)
        elif answer.published or lane.kind == "async":
            self.start(delivery, self._succeed(delivery, answer))
        elif not (lane.response_topic or lane.response_outbox) or answer.status == 204:
            self.finish(delivery)
        elif lane.response_topic in self._outcomes.schemas.typed:
            self.start(delivery, self._succeed(delivery, answer))
        else:
            # The usual case, without a task. If the write fails, a task retries it.
            outbox = lane.response_outbox
            subject = outbox.subject if outbox else topic_subject(lane.response_topic)
            headers = self._outcomes.response(delivery, lane, answer).pack(
                subject, self._bus.signer
            )
            self._bus.writer.store(
                subject, headers, answer.body, partial(self._stored, delivery, answer)
            )
            self._storing += 1

    def failed(self, delivery: Delivery, outcome: Answer | Failure, shared: bool = False) -> None:
        self.failures += 1
        if outcome is TOO_LARGE and not shared:
            self.dead_letter(delivery, "ResponseRefused", TOO_LARGE.message, ran=True)
            return
        retry = self._outcomes.retry_policy(self.lane)
        if delivery.envelope.ticket:
            retry = steps.retry_policy(delivery, retry)
        earlier = delivery.attempts or NO_ATTEMPTS
        attempts = verdicts.judge(
            earlier, outcome, retry, delivery.due, time.time(), random.random(), shared
        )
        self.start(delivery, self._fail(delivery, attempts, outcome))

    def dead_letter(self, delivery: Delivery, reason: str, problem: str, ran: bool = False) -> None:
        self.start(delivery, self._fail(delivery, _with_verdict(delivery, reason, problem, ran)))

    def finish(self, delivery: Delivery) -> None:
        if delivery.attempts is not NO_ATTEMPTS or delivery.parked:
            self.start(delivery, self._finish_confirmed(delivery))
        elif self.lane.ordered:
            # A key goes on once the server has taken note. One task does that for a whole turn.
            if not self._finished:
                self.start(None, self._acknowledge_finished())
            self._finished.append(delivery)
        else:
            self._in_flight.acknowledge(delivery)

    def postpone(self, delivery: Delivery, seconds: float) -> None:
        if delivery.parked and delivery.claimed and not self.lane.ordered:
            self.start(delivery, self._unpark(delivery, seconds))
        else:
            self._in_flight.postpone(delivery, seconds)

    def look_up(self, delivery: Delivery) -> None:
        """Reads what happened to an event that has been delivered before."""
        self.start(delivery, self._look_up(delivery))

    def check_contested(self) -> None:
        """Keeps a step's call from starting once another router has recorded the step."""
        contested = [each for each in self._in_flight.held.values() if each.contested]
        if contested and not self._is_checking:
            self._is_checking = True
            self.start(None, self._check_contested(contested[:_MOST_CHECKED]))

    def start(self, delivery: Delivery | None, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, name=f"lane.{self.lane.trigger}.settle")
        self._tasks.add(task)
        task.add_done_callback(partial(self._ended, delivery))

    def _ended(self, delivery: Delivery | None, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            what = delivery.invocation if delivery else f"events of {self.lane.key}"
            log.error("could not settle %s", what, exc_info=error)
            if delivery:
                self.try_later(delivery)

    def try_later(self, delivery: Delivery, problem: str = _ROUTER_FAILED) -> None:
        self._problem, self._problem_until = problem, time.monotonic() + 1.5 * _AGAIN_AFTER
        if self._in_flight.held.get(delivery.position) is delivery:
            self._in_flight.postpone(delivery, _AGAIN_AFTER)

    def _stored(self, delivery: Delivery, answer: Answer, result: Receipt | FissileError) -> None:
        self._storing -= 1
        if isinstance(result, Receipt):
            self.finish(delivery)
        else:
            self.start(delivery, self._succeed(delivery, answer))

    async def _look_up(self, delivery: Delivery) -> None:
        attempts = await persist(lambda: self._bus.attempts.get(delivery.run, Attempts))
        if delivery.envelope.ticket and attempts is None:
            await asyncio.sleep(self._in_flight.head_start(delivery))
        is_recorded = False
        if ticket := steps.call_ticket(delivery):
            is_recorded = await persist(partial(self._outcomes.recorded.has, ticket))
            delivery.contested = not is_recorded and attempts is None
        delivery.attempts = attempts or NO_ATTEMPTS
        if is_recorded:
            self.finish(delivery)
        else:
            self._in_flight.requeue(delivery)

    async def _check_contested(self, deliveries: list[Delivery]) -> None:
        try:
            for delivery in deliveries:
                ticket = steps.call_ticket(delivery)
                if ticket is None:
                    delivery.contested = False
                elif await persist(partial(self._outcomes.recorded.has, ticket)):
                    self._in_flight.settled_elsewhere(delivery)
        finally:
            self._is_checking = False

    async def _succeed(self, delivery: Delivery, answer: Answer) -> None:
        def store() -> Awaitable[None]:
            return self._outcomes.store_success(delivery, self.lane, answer)

        try:
            if not (delivery.reservations and any(it.is_overdraft for it in delivery.reserved)):
                await self.retry_store(store)
            elif not await self._try(store):
                # To wait would stop every large event, those that could make room included.
                problem, self.stalled = self.stalled, ""
                self.try_later(delivery, problem)
                return
        except (Invalid, TooLarge) as error:
            problem = f"the function's answer cannot be stored: {error}"
            self.dead_letter(delivery, "ResponseRefused", problem, ran=True)
        else:
            self.finish(delivery)

    async def _fail(
        self, delivery: Delivery, attempts: Attempts, outcome: Answer | Failure | None = None
    ) -> None:
        if isinstance(outcome, Answer) and attempts.verdict == "Http4xx":
            await self.retry_store(lambda: self._outcomes.store_published(outcome))
        # The verdict is stored first, so that a dead letter is never followed by another attempt.
        await self.retry_store(lambda: self._bus.attempts.put(delivery.run, attempts))
        delivery.attempts = attempts
        if attempts.verdict:
            if delivery.unloaded and not delivery.reservations:
                await delivery.reserve(self._budget, "body").grow(delivery.envelope.size)
            await self.retry_store(
                lambda: self._outcomes.store_dead_letter(delivery, self.lane, attempts)
            )
            await self._finish_confirmed(delivery)
        else:
            lane = self.lane
            self._outcomes.recorder.count("retry", lane.namespace, lane.target.name, lane)
            self.postpone(delivery, max(0.001, attempts.retry_at - time.time()))

    async def _acknowledge_finished(self) -> None:
        finished, self._finished = self._finished, []
        await self._in_flight.acknowledge_all(finished)

    async def _unpark(self, delivery: Delivery, seconds: float) -> None:
        """It waits in the lane's second source, so that the later events of its key go on."""
        try:
            if delivery.unloaded:
                await delivery.reserve(self._budget, "body").grow(delivery.envelope.size)
            await self._outcomes.send_back(delivery, self.lane)
        except FissileError:
            self._in_flight.postpone(delivery, seconds)
        else:
            await self._in_flight.acknowledge_confirmed(delivery)

    async def _finish_confirmed(self, delivery: Delivery) -> None:
        acknowledged = await self._in_flight.acknowledge_confirmed(delivery)
        if acknowledged and delivery.attempts is not NO_ATTEMPTS:
            await persist(lambda: self._bus.attempts.delete(delivery.run))

    async def retry_store(self, store: Callable[[], Awaitable[object]]) -> None:
        """Waits out an outage or a full topic. One event at a time tries again."""
        if not await self._try(store):
            async with self._retrying:
                backoff = Backoff(0.05, 2.0)
                while not await self._try(store):
                    await backoff.sleep()
                self.stalled = ""

    async def _try(self, store: Callable[[], Awaitable[object]]) -> bool:
        try:
            await store()
        except (Invalid, TooLarge):
            self.stalled = ""
            raise
        except FissileError as error:
            self.stalled = str(error)
            return False
        return True


def _with_verdict(delivery: Delivery, reason: str, problem: str, ran: bool) -> Attempts:
    earlier = delivery.attempts or NO_ATTEMPTS
    changes = {"verdict": reason, "problem": problem, "spent": earlier.spent + ran}
    return earlier.model_copy(update=changes)
