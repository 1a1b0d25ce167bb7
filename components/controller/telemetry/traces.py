"""Tells what became of an event: its invocations as a tree, each with its attempts and logs."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import Literal

from fissile.bus.bus import Bus
from fissile.components.controller.runs.history import RunStep
from fissile.components.controller.runs.replays import Replays
from fissile.components.controller.telemetry import delayed
from fissile.components.controller.telemetry.runs import TracedRun, traced_run
from fissile.components.controller.telemetry.search import MOST_INVOCATIONS, Search, place_in_topic
from fissile.components.controller.telemetry.unsettled import Backlogs, Unsettled
from fissile.model.errors import Invalid, NotFound
from fissile.model.plans import Lane, Plan
from fissile.model.record import LazyModel, Record
from fissile.model.resources.base import DEFAULT_NAMESPACE
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.attempts import Attempts, attempts_key
from fissile.storage.lanes.calls import DELAYED_CALL, Calls
from fissile.storage.lanes.dead_letters import DeadLetters, Selection
from fissile.storage.logs.reading import invocation_lines
from fissile.storage.schedule import Item, Schedule
from fissile.storage.telemetry.counts import request_reports
from fissile.storage.telemetry.records import LONGEST_TEXT, RUN, SUPERSEDED, Invocation
from fissile.storage.topics import DELAYED_EVENT, Topics, topic_stream

State = Literal[
    "succeeded",
    "failed",
    "retrying",
    "dead-lettered",
    "waiting",
    "cancelled",
    "superseded",
    "purged",
]

_RUN_STATES: dict[str, State] = {
    "Running": "waiting",
    "Succeeded": "succeeded",
    "Cancelled": "cancelled",
}

MOST_WITH_LOGS = 50
MOST_LINES = 200


class LogLine(Record):
    time: float
    text: str


class Attempt(Invocation):
    logs: list[LogLine] = []


class Step(LazyModel):
    """One function's work on one request or event. Of the kind `run`, a run of a workflow."""

    id: str
    namespace: str
    function: str
    kind: str
    trigger: str
    topic: str = ""
    sequence: int = 0
    event_id: str = ""
    cause: str = ""
    depth: int = 0
    state: State = "waiting"
    detail: str = ""
    # Set if it is or was delayed: until which Unix time.
    due: float | None = None
    published: dict[str, int] = {}
    attempts: list[Attempt] = []
    # Of a run, whose name is its `event_id`.
    steps: list[RunStep] = []
    # Of a call that a run made: the steps that it served.
    serves: list[str] = []


class Trace(Record):
    id: str
    truncated: bool
    # Each comes before those that it caused.
    invocations: list[Step]


class Traces:
    def __init__(
        self, bus: Bus, plans: Mapping[str, Plan], namespace: str, replays: Replays
    ) -> None:
        """An empty namespace is all of them."""
        self._bus = bus
        self._namespace = namespace
        self._calls = Calls(bus)
        self._replays = replays
        kept = (plans[key] for key in plans if key.startswith("lanes."))
        lanes = (plan for plan in kept if isinstance(plan, Lane))
        self._lanes = [lane for lane in lanes if namespace in ("", lane.namespace)]

    async def trace(self, wanted: str) -> Trace:
        found = await self._look(wanted)
        # A redriven event that ended during the first look seems purged. Its record is there now.
        if any(step.state == "purged" for step in found.invocations):
            return await self._look(wanted)
        return found

    async def _look(self, wanted: str) -> Trace:
        # These come first: what has left a queue by then is in the reports that follow.
        backlogs, place = Backlogs(self._bus, self._lanes), place_in_topic(wanted)
        unsettled = await backlogs.at(*place) if place else []
        call = await self._async_call(wanted) or await self._delayed_event(wanted)
        await request_reports(self._bus)

        cause, since = await self._origin_of(*place) if place else ("", 0)
        named = await traced_run(self._replays, self._namespace or DEFAULT_NAMESPACE, wanted)
        sought = named.record.event_id if named else wanted
        search = Search(self._bus, sought, self._namespace, cause, since)
        groups: defaultdict[tuple[str, str, str], list[Invocation]] = defaultdict(list)
        # A run may outlast its record.
        if named:
            search.take(named.record)
        for record in await search.run():
            # Callers pass one request id on from function to function.
            function = record.function if record.kind == "http" else ""
            groups[record.id, record.namespace, function].append(record)
        steps = [await self._step(records, backlogs) for records in groups.values()]
        incomplete = await self._add_runs(steps, search.followed, backlogs)
        topics = {topic for step in steps if step.id in search.followed for topic in step.published}
        unsettled += await backlogs.caused_by(search.followed, topics)
        if not (steps or unsettled):
            steps = await self._dead_letter(wanted) or call
            unsettled = [] if steps else await backlogs.with_id(wanted)
        known = set(map(_place, steps))
        steps += (
            it for it in map(_waiting, unsettled[:MOST_INVOCATIONS]) if _place(it) not in known
        )
        causes = [it for found in groups.values() for it in found if it.id in search.followed]
        for item in (await delayed.caused_by(self._bus, causes))[:MOST_INVOCATIONS]:
            steps += self._delayed(item)
        steps = list(_as_tree(steps))
        for step in steps[:MOST_WITH_LOGS]:
            await self._add_logs(step)
        if not steps:
            raise NotFound(f"no record of {wanted[:80]!r}: {await self._why_unknown(place)}")
        truncated = search.truncated or incomplete or len(steps) > MOST_WITH_LOGS
        return Trace(id=wanted, truncated=truncated, invocations=steps)

    async def _add_runs(self, steps: list[Step], followed: set[str], backlogs: Backlogs) -> bool:
        """Each run's journal says how it and its calls stand. Returns whether any is too long."""
        by_id, truncated = {step.id: step for step in steps}, False
        for step in [it for it in steps if it.kind == RUN]:
            run = await traced_run(self._replays, step.namespace, step.event_id)
            step.attempts = []
            if run is None or run.record.id != step.id:
                step.detail = "its history is gone"
                continue
            step.state, step.detail = _RUN_STATES.get(run.phase, "failed"), run.detail
            if step.id in followed:
                step.steps, truncated = run.steps, truncated or run.truncated
                for record in run.calls():
                    if record.id not in by_id:
                        by_id[record.id] = await self._step([record], backlogs)
                        steps.append(by_id[record.id])
            _link_calls(run, by_id)
        return truncated

    async def _why_unknown(self, place: tuple[str, int] | None) -> str:
        unrecorded = "is too old, or was a success among too many to record all"
        as_id = f"it has not run yet, {unrecorded}"
        listing = "see `fissile fn invocations`"
        if not place:
            return f"{as_id}; name an event that waits as TOPIC:SEQUENCE, or {listing}"
        name, sequence = place
        if self._namespace:
            # A token for one namespace is told nothing about topics.
            return f"it reached no function in namespace {self._namespace!r}, {unrecorded}"
        try:
            topic = await Topics(self._bus).info(name)
        except (Invalid, NotFound):
            return f"there is no such topic; if it is an id, {as_id}; {listing}"
        if sequence > topic.last_sequence:
            return f"the topic's last event is number {topic.last_sequence}"
        if not any(lane.topic == name for lane in self._lanes):
            return "no trigger reads that topic; make one with `fissile mqt create`"
        return f"it came before its trigger, did not pass the filter, {unrecorded}"

    async def _step(self, records: list[Invocation], backlogs: Backlogs) -> Step:
        last = records[-1]
        step = Step.model_validate(records[0].model_dump())
        step.attempts = [Attempt(**it.model_dump()) for it in records if not it.verdict]
        step.published = dict(sum((Counter(it.published) for it in records), Counter()))
        if last.verdict == SUPERSEDED:
            step.state, step.detail = "superseded", last.message
        elif last.verdict:
            step.state, step.detail = await self._after_death(last, backlogs)
        elif not last.failed or last.kind == "http":
            step.state = "failed" if last.failed else "succeeded"
        elif not last.instance:
            step.detail = last.message
        else:
            key = attempts_key(last.id, last.redrives)
            attempts = await self._bus.attempts.get(key, Attempts)
            step.state = "retrying"
            if attempts and (wait := attempts.retry_at - time.time()) > 0:
                step.detail = f"the next attempt is due in {wait:.1f} s"
        return step

    async def _after_death(self, record: Invocation, backlogs: Backlogs) -> tuple[State, str]:
        cause = f"{record.verdict}: {record.message}"
        if await DeadLetters(self._bus).has(Selection(id=record.id, namespace=record.namespace)):
            return "dead-lettered", cause
        redriven: bool | None
        if record.kind == "async":
            redriven = any(it.state == "waiting" for it in await self._async_call(record.id))
        else:
            redriven = await backlogs.is_redriven(record)
        if redriven is not False:
            return "waiting", "it was redriven" if redriven else "it was redriven, or else purged"
        return "purged", f"its dead letter is gone; {cause}"

    async def _add_logs(self, step: Step) -> None:
        if not step.attempts:
            return
        since = step.attempts[0].time
        for line in await invocation_lines(
            self._bus, step.namespace, step.function, step.id, since=since, last=MOST_LINES
        ):
            moment = line.time_ns / 1e9
            # A redrive counts its attempts from 1 again.
            fitting = [it for it in step.attempts if line.attempt in (0, it.attempt)]
            if fitting:
                begun = [it for it in fitting if it.time <= moment] or fitting[:1]
                begun[-1].logs.append(LogLine(time=moment, text=line.text))

    async def _origin_of(self, topic: str, sequence: int) -> tuple[str, float]:
        """The event's cause, and when its topic was made.

        A response that waits, or that no trigger reads, is tied to its trace only by its cause.
        """
        envelopes, stream = EnvelopeStore(self._bus), topic_stream(topic)
        with suppress(Invalid, NotFound):
            created = (await self._bus.jetstream.stream(stream))["created"]
            since = datetime.fromisoformat(created).timestamp()
            if stored := await envelopes.fetch(stream, {"seq": sequence}):
                # A restore makes the stream anew, with its old events.
                return envelopes.unpack(stored).cause, min(since, stored.time)
            return "", since
        return "", 0

    async def _dead_letter(self, wanted: str) -> list[Step]:
        """It outlives its records."""
        selection = Selection(id=wanted, namespace=self._namespace or None)
        with suppress(Invalid):
            async with aclosing(DeadLetters(self._bus).find(selection)) as found:
                async for entry in found:
                    letter = entry.record
                    facts = letter.model_dump(include=Step.model_fields.keys() - {"attempts"})
                    detail = f"{letter.reason}: {letter.message}"
                    return [Step(**facts, state="dead-lettered", detail=detail)]
        return []

    async def _async_call(self, wanted: str) -> list[Step]:
        for lane in self._lanes:
            if lane.kind == "async" and wanted.startswith(lane.id):
                with suppress(NotFound):
                    result, _ = await self._calls.result(wanted)
                    step = _step_on(lane, wanted, "no attempt is recorded")
                    step.state = "waiting" if result.state == "pending" else result.state
                    if result.due is not None:
                        step.due, step.detail = result.due, _until(result.due)
                    return [step]
        return []

    async def _delayed_event(self, wanted: str) -> list[Step]:
        item = await Schedule(self._bus).find(DELAYED_EVENT, wanted)
        return self._delayed(item) if item else []

    def _delayed(self, item: Item) -> list[Step]:
        """What it will lead to."""
        kind, group, name = item.key
        if kind == DELAYED_CALL:
            steps = [_step_on(lane, name, "") for lane in self._lanes if lane.id == group]
        elif kind == DELAYED_EVENT:
            steps = [_step_on(lane, "", "") for lane in self._lanes if lane.topic == group]
            if not (steps or self._namespace):
                steps = [Step(id="", namespace="", function="", kind="topic", trigger="")]
            for step in steps:
                step.topic, step.event_id = group, name[:LONGEST_TEXT]
        else:
            steps = []
        for step in steps:
            step.cause, step.due, step.detail = item.envelope.cause, item.due, _until(item.due)
        return steps


def _until(due: float) -> str:
    moment = f"{datetime.fromtimestamp(due, UTC):%Y-%m-%dT%H:%M:%SZ}"
    if due > time.time() - 1:
        return f"delayed until {moment}"
    return f"due since {moment}; the timer is down, or there is no room; see `fissile check`"


def _link_calls(run: TracedRun, by_id: dict[str, Step]) -> None:
    for effect in by_id.values():
        if (effect.cause, effect.function) == (run.record.id, run.function) and effect.kind != RUN:
            effect.kind = "workflow"
    for step in run.steps:
        for attempt in step.attempts:
            if call := by_id.get(attempt.invocation):
                call.serves = [*dict.fromkeys([*call.serves, step.step])]
                # The run has dealt with its failure, so its lane tries no more.
                if attempt.error and step.kind == "call":
                    call.state, call.detail = "failed", attempt.error.type
                elif not (attempt.finished or any(it.status for it in call.attempts)):
                    call.state, call.detail = "waiting", "or running"


def _place(step: Step) -> tuple[str, str, str, str, int]:
    return step.kind, step.namespace, step.trigger, step.topic, step.sequence


def _waiting(event: Unsettled) -> Step:
    step = _step_on(event.lane, "", event.detail)
    step.sequence, step.cause = event.sequence, event.envelope.cause
    step.event_id = event.envelope.id[:LONGEST_TEXT]
    return step


def _step_on(lane: Lane, invocation: str, detail: str) -> Step:
    return Step(
        id=invocation,
        namespace=lane.namespace,
        function=lane.target.name,
        kind=lane.kind,
        trigger=lane.trigger,
        topic=lane.topic,
        detail=detail,
    )


def _as_tree(steps: list[Step]) -> Iterator[Step]:
    ids = {step.id for step in steps}
    effects: defaultdict[str, list[Step]] = defaultdict(list)
    for step in steps:
        effects[step.cause if step.cause in ids else ""].append(step)

    def walk(cause: str, depth: int) -> Iterator[Step]:
        for step in effects.pop(cause, ()):
            step.depth = depth
            yield step
            if step.id:
                yield from walk(step.id, depth + 1)

    return walk("", 0)
