"""Stores what came of an event. Every step has an id, so repeating all of them is harmless."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from fissile.bus.bus import Bus
from fissile.bus.events.delivery import DeadLettered
from fissile.model.envelope import Envelope
from fissile.model.errors import Full, NotFound, TooLarge
from fissile.model.plans import (
    DISK_PRESSURE_KEY,
    Destination,
    DiskPressure,
    Lane,
    Outbox,
    Plan,
    Redrive,
    Retry,
    Revision,
    Source,
    reads_cloudevents,
    redrive_key,
)
from fissile.model.schemas.topics import TopicSchemas
from fissile.model.targets import primary
from fissile.router.dispatch import reports, steps
from fissile.router.dispatch.delivery import NO_ATTEMPTS, Answer, Delivery
from fissile.router.dispatch.recorded import RecordedSteps
from fissile.router.instances.recorder import Recorder
from fissile.storage.lanes.attempts import Attempts
from fissile.storage.lanes.calls import Calls, Result, async_lane, new_call_id
from fissile.storage.lanes.dead_letters import DeadLetter, DeadLetters
from fissile.storage.runs.inbox import Inbox
from fissile.storage.telemetry import context
from fissile.storage.telemetry.records import SUPERSEDED
from fissile.storage.topics import Topics

_REPORT_REQUEST = "POST / HTTP/1.1\r\nHost: fissile\r\nContent-Type: application/json\r\n"


class Outcomes:
    def __init__(
        self, bus: Bus, plans: Mapping[str, Plan], recorder: Recorder, schemas: TopicSchemas
    ) -> None:
        self.schemas = schemas
        self.recorder = recorder
        self._bus = bus
        self._plans = plans
        self._topics = Topics(bus)
        self._calls = Calls(bus)
        self._dead_letters = DeadLetters(bus)
        self.envelopes = self._topics.envelopes
        self._inbox = Inbox(bus, self.envelopes)
        self.recorded = RecordedSteps(bus, self.envelopes)
        # More at once could exceed what nats-server lets wait for one client.
        self._reading = asyncio.Semaphore(2)

    async def body(self, delivery: Delivery) -> bytes:
        if not delivery.unloaded:
            return delivery.envelope.body
        async with self._reading:
            if not delivery.stream:
                return await self.envelopes.body(delivery.envelope)
            stored = await self.envelopes.fetch(delivery.stream, {"seq": delivery.parked})
        if stored is None:
            raise NotFound("the event is no longer in its stream")
        return stored.data

    def retry_policy(self, lane: Lane) -> Retry:
        if lane.retry:
            return lane.retry
        revision = self._revision(lane)
        return revision.async_retry if revision else Retry()

    def response(self, delivery: Delivery, lane: Lane, answer: Answer) -> Envelope:
        event = reports.response(delivery, lane, answer)
        if reads_cloudevents(self._plans, lane.response_topic):
            reports.take_own_identity(event, delivery, answer)
        return event

    async def store_published(self, answer: Answer) -> None:
        """What is stored leaves the list, so that a second try goes on from there."""
        published = answer.published or []
        stored = 0
        try:
            for topic, envelope in published:
                await self._topics.publish(topic, envelope)
                stored += 1
        finally:
            del published[:stored]

    async def store_success(self, delivery: Delivery, lane: Lane, answer: Answer) -> None:
        if answer.status != 204:
            self.schemas.check(lane.response_topic, answer.body)
        await self.store_published(answer)
        if delivery.envelope.ticket:
            if outcome := steps.success(delivery, answer):
                await self._inbox.report(outcome)
            return
        if (to := lane.response_outbox or lane.response_topic) and answer.status != 204:
            await self._send(to, self.response(delivery, lane, answer))
        if lane.kind == "async":
            await self._finish_call(delivery, lane, "", delivery.attempt, answer)

    async def store_dead_letter(self, delivery: Delivery, lane: Lane, attempts: Attempts) -> None:
        if delivery.envelope.ticket:
            await self._inbox.report(steps.failure(delivery, attempts))
            return
        try:
            body = await self.body(delivery)
        except NotFound:
            body = b""
        letter = reports.dead_letter(delivery, lane, attempts, len(body), time.time())
        await self._dead_letters.store(letter, body)
        to = lane.error_outbox or lane.error_topic
        if to and delivery.past_limit(lane) <= 0:
            event = reports.error_event(delivery, lane, letter, body)
            await self._send_error(to, event, letter)
        if lane.kind == "async":
            answer = Answer(attempts.status, body=attempts.answer)
            await self._finish_call(delivery, lane, attempts.verdict, attempts.count, answer)
        ending = {"attempt": letter.attempts, "verdict": letter.reason, "message": letter.message}
        published = {"published": {to: 1} if to and isinstance(to, str) else {}}
        self.recorder.dead_lettered(lane, delivery.facts(lane) | ending | published)
        self._bus.emit(
            DeadLettered(
                namespace=lane.namespace,
                function=letter.function,
                trigger=lane.trigger,
                invocation=letter.id,
                reason=letter.reason,
            )
        )

    async def store_superseded(self, call: Delivery) -> None:
        result = Result(id=call.invocation, state="failed", reason=SUPERSEDED, finished=time.time())
        await self._calls.finish(result, call.envelope.redrives, b"")
        if call.attempts is not NO_ATTEMPTS:
            await self._bus.attempts.delete(call.run)

    def disk_pressure(self) -> Full | None:
        pressure = self._plans.get(DISK_PRESSURE_KEY)
        return Full(pressure.message) if isinstance(pressure, DiskPressure) else None

    async def second_source(self, lane: Lane) -> Source:
        known = self._plans.get(redrive_key(lane.id))
        if isinstance(known, Redrive):
            return known.source
        return await self._calls.lanes.open_redrive(lane)

    async def note_moved(self, deliveries: list[Delivery], lane: Lane) -> None:
        """An async call that leaves its subject is found by its record of attempts."""

        async def note(call: Delivery) -> None:
            change = self._bus.attempts.change
            call.attempts = await change(call.run, Attempts, lambda old: old or Attempts())

        if lane.kind == "async":
            await asyncio.gather(*map(note, deliveries))

    async def send_back(self, delivery: Delivery, lane: Lane) -> None:
        source = await self.second_source(lane)
        event = delivery.moved(await self.body(delivery))
        event.id = f"{delivery.run}.{delivery.position[0]}.{delivery.parked}"
        await self.envelopes.send(source.stream, source.subject, event)

    async def _send(self, to: str | Outbox, event: Envelope) -> None:
        if isinstance(to, str):
            await self._topics.publish(to, event)
            return
        try:
            await self.envelopes.send(to.stream, to.subject, event)
        except Full as error:
            raise Full(f"too much is waiting to be sent to the broker ({error})") from error

    async def _send_error(self, to: str | Outbox, event: Envelope, letter: DeadLetter) -> None:
        with suppress(TooLarge):
            await self._send(to, event)
            return
        # The dead letter has the event's own headers, which leave no room for ours.
        await self._send(to, replace(event, headers=reports.error_headers(letter), key=""))

    async def _finish_call(
        self, delivery: Delivery, lane: Lane, reason: str, attempts: int, answer: Answer
    ) -> None:
        revision = self._revision(lane)
        destination = revision and (revision.on_failure if reason else revision.on_success)
        if destination and delivery.past_limit(lane) <= (not reason):
            report = reports.destination_report(
                delivery, lane, reason or "Success", attempts, answer
            )
            await self._report(lane.namespace, destination, report)
        result = Result(
            id=delivery.invocation,
            state="failed" if reason else "succeeded",
            attempts=attempts,
            status=answer.status,
            headers=tuple((n.decode("latin-1"), v.decode("latin-1")) for n, v in answer.headers),
            reason=reason,
            finished=time.time(),
        )
        await self._calls.finish(result, delivery.envelope.redrives, answer.body)

    async def _report(self, namespace: str, destination: Destination, report: Envelope) -> None:
        if destination.topic:
            await self._topics.publish(destination.topic, report)
            return
        lane = async_lane(namespace, destination.function, destination.alias, destination.version)
        if lane.key not in self._plans:
            await self._calls.lanes.declare(lane)
        # Whoever knows a call's id can read its result, so this one must not follow from the last.
        call_id = new_call_id(lane, self._bus.signer.sign("destination", report.id))
        request = _REPORT_REQUEST + "".join(
            f"{name}: {value}\r\n"
            for name, value in report.headers.items()
            if name.lower() in context.HEADERS
        )
        await self._calls.enqueue(replace(report, headers={}, request=request, invocation=call_id))

    def _revision(self, lane: Lane) -> Revision | None:
        return primary(self._plans, lane.target)
