"""What triggers are doing, replays, and timers' schedules."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import Field

from fissile.bus.events.brokers import LagsQueried
from fissile.bus.events.delivery import LaneActivities, LanesQueried
from fissile.bus.events.timers import TimerRunRequested
from fissile.components.controller.api.endpoint import Call, Endpoint, FromOne, Query, Shape, scoped
from fissile.components.controller.planning.conditions import READY
from fissile.components.controller.services import Services
from fissile.model.errors import Conflict, Invalid, Unavailable
from fissile.model.plans import Lane, LaneKind
from fissile.model.resources.cron import Schedule
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.fields import OptionalName
from fissile.model.resources.kinds import BY_LANE
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.time_trigger import TimeTrigger
from fissile.model.resources.trigger import EventTrigger
from fissile.storage.lanes.bridges import BridgeStreams
from fissile.storage.lanes.consumers import Progress
from fissile.storage.lanes.dead_letters import Selection

_EPOCH = datetime.fromtimestamp(0, UTC)
_AT_ONCE = 100
# Seconds after which an event that nothing holds back should have been taken.
_OVERDUE = 15


class OfKind(Query):
    kind: LaneKind | None = None


class Activity(Shape):
    kind: str
    namespace: str
    name: str
    backlog: int = 0
    # Those of them that are parked behind their keys, or wait for their keys to be quiet.
    parked: int = 0
    debounced: int = 0
    in_flight: int = 0
    failures: int = 0
    waiting: str = ""
    # What it waits for will not pass by itself.
    stalled: bool = False
    dead_letters: int = 0
    # For an outside broker: records that wait there, and outcomes that wait to be sent there.
    lag: int | None = None
    unsent: int | None = None


class ReplayFrom(Shape):
    since: str | None = None
    from_sequence: FromOne | None = None


class Replayed(Shape):
    start_sequences: dict[str, int]


class Previewing(Query):
    cron: str = ""
    timezone: str = ""
    name: OptionalName = ""
    count: Annotated[int, Field(ge=1, le=1000)] = 1


class Preview(Shape):
    now: str
    times: list[str]


async def activity(call: Call, query: OfKind) -> list[Activity]:
    services = call.services
    await asyncio.gather(services.store.sync(), services.plans.sync())
    answers = await services.bus.ask(LanesQueried(), "router")
    if answers.silent:
        call.warnings.append(f"{', '.join(answers.silent)} did not say what is in flight")
    selection = Selection(namespace=query.namespace or None, kind=query.kind)
    dead = await services.dead_letters.count_by_trigger(selection)
    owners = {owner for owner in services.plans.lane_owners() if owner[0] not in BY_LANE}
    for kind, model in BY_LANE.items():
        found = services.store.catalog.all(model)
        owners |= {
            (kind, it.namespace, it.name)
            for it in found
            if isinstance(it, EventTrigger) and it.lane_kind == kind
        }
    rows = [
        Activity(
            kind=kind, namespace=namespace, name=name, dead_letters=dead[kind, namespace, name]
        )
        for kind, namespace, name in sorted(owners)
        if query.kind in (None, kind) and query.namespace in ("", namespace)
    ]
    for start in range(0, len(rows), _AT_ONCE):
        await asyncio.gather(
            *(_fill(row, services, answers.given) for row in rows[start : start + _AT_ONCE])
        )
    await _fill_outside(rows, services)
    return rows


async def _fill_outside(rows: list[Activity], services: Services) -> None:
    lags: dict[str, int] | None = None
    for row in (row for row in rows if BY_LANE.get(row.kind) is MessageQueueTrigger):
        trigger = services.store.catalog.get(MessageQueueTrigger, row.namespace, row.name)
        if trigger is None or not trigger.spec.outside:
            continue
        if lags is None:
            answers = await services.bus.ask(LagsQueried(), "bridge")
            lags = {key: lag for each in answers.given for key, lag in each.triggers.items()}
        row.lag, row.unsent = (
            lags.get(trigger.key),
            await BridgeStreams(services.bus).unsent(trigger),
        )
        if not row.waiting and not services.bus.members.live("bridge"):
            row.waiting, row.stalled = "no bridge is running", True


async def _fill(row: Activity, services: Services, reports: list[LaneActivities]) -> None:
    lanes = services.plans.lanes(row.kind, row.namespace, row.name)
    known = [(lane, await services.calls.lanes.progress(lane)) for lane in lanes]
    for lane, progress in known:
        row.backlog += progress.backlog
        row.parked += progress.parked
        row.debounced += progress.debounced
        for seen in filter(None, (report.lanes.get(lane.key) for report in reports)):
            row.in_flight += seen.in_flight
            row.failures += seen.failures
            if seen.waiting and not row.stalled:
                row.waiting, row.stalled = seen.waiting, seen.stalled
    if not row.waiting:
        row.waiting, row.stalled = _why_stalled(row, services)
    if row.debounced and not row.waiting:
        row.waiting = _waiting_for(row.debounced, "its key to be quiet", "their keys to be quiet")
    for lane, progress in known:
        said = [report.lanes.get(lane.key) for report in reports]
        row.waiting = row.waiting or next((it.limit for it in said if it and it.limit), "")
        if progress.backlog and not (row.waiting or row.in_flight):
            is_unserved = bool(said) and all(it and it.standby for it in said)
            row.waiting, row.stalled = await _why_idle(lane, progress, services, is_unserved)


def _waiting_for(count: int, of_one: str, of_many: str) -> str:
    return f"1 waits for {of_one}" if count == 1 else f"{count} wait for {of_many}"


def _why_stalled(row: Activity, services: Services) -> tuple[str, bool]:
    """Why nothing moves, where no router has said, and whether someone has to act."""
    if model := BY_LANE.get(row.kind):
        trigger = services.store.catalog.items.get(model.key_for(row.namespace, row.name))
        if isinstance(trigger, EventTrigger):
            if trigger.spec.paused:
                return "paused", False
            if (ready := trigger.status.condition(READY)) and ready.status == "False":
                return ready.message or ready.reason, ready.reason != "Connecting"
    return ("", False) if services.bus.members.live("router") else ("no router is running", True)


async def _why_idle(
    lane: Lane, progress: Progress, services: Services, is_unserved: bool
) -> tuple[str, bool]:
    """For a backlog of which nothing runs. A busy lane is in that state for moments only."""
    if progress.consumer_missing:
        return "its consumer is missing; the janitor makes it again, or logs why it cannot", True
    overdue = time.time() - _OVERDUE
    if progress.started and progress.last_taken < time.time() - 1 and not is_unserved:
        causes = ("a retry, its time or its batch", "a retry, their time or their batch")
        return _waiting_for(progress.started, *causes), False
    if progress.first_untaken and progress.last_taken < overdue:
        selector = {"seq": progress.first_untaken, "next_by_subj": lane.source.subject}
        event = await services.topics.envelopes.fetch(lane.source.stream, selector)
        if event and event.time < overdue:
            return "no router takes its events; see `fissile status` and the routers' log", True
    return ("no router serves it at the moment; one is to take over" if is_unserved else ""), False


async def replay(call: Call, query: Query) -> Replayed:
    services, wanted = call.services, await call.body(ReplayFrom)
    if (wanted.since is None) == (wanted.from_sequence is None):
        raise Invalid("give exactly one of since and from_sequence")
    start = wanted.from_sequence or _moment(wanted.since or "")
    trigger = await services.store.read(MessageQueueTrigger, query.home, call.name)
    done = await services.starts.replay(trigger, start)
    call.warnings += done.warnings + await services.barrier.after_writing([done.trigger])
    return Replayed(start_sequences=done.trigger.status.start_sequences)


def _moment(text: str) -> datetime:
    now = datetime.now(UTC)
    moment: datetime | None
    try:
        moment = now - timedelta(seconds=abs(parse_duration(text)))
    except OverflowError:
        return _EPOCH
    except Invalid:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = None
    if moment is None or moment.tzinfo is None:
        raise Invalid(
            f"{text[:80]!r} is neither a duration such as 2h, nor a time with its zone such as "
            "2030-01-31T09:00:00Z"
        )
    return min(max(moment, _EPOCH), now)


async def run_timer(call: Call, query: Query) -> None:
    await call.services.store.read(TimeTrigger, query.home, call.name)
    question = TimerRunRequested(namespace=query.home, name=call.name)
    answers = await call.services.bus.ask(question, "timer")
    if not answers.given:
        cause = "did not answer, and may yet fire" if answers.silent else "is not running"
        raise Unavailable(f"the timer {cause}; see `fissile status`")
    if all(done.problem for done in answers.given):
        raise Conflict(answers.given[0].problem)


async def preview(call: Call, query: Previewing) -> Preview:
    now = created = datetime.now(UTC)
    if query.name:
        timer = await call.services.store.read(TimeTrigger, query.home, query.name)
        schedule, created = timer.spec.schedule(), timer.metadata.creation_timestamp or now
    else:
        schedule = Schedule.parse(query.cron, query.timezone)

    def shown(moment: datetime) -> str:
        return moment.astimezone(schedule.zone).isoformat("T", "seconds").replace("+00:00", "Z")

    def ticks() -> list[str]:
        found: list[str] = []
        tick: datetime | None = now
        while tick and len(found) < query.count:
            if tick := schedule.next_after(tick, created):
                found.append(shown(tick))
        return found

    return Preview(now=shown(now), times=await asyncio.to_thread(ticks))


ENDPOINTS = scoped(
    "namespace",
    Endpoint(
        "GET",
        "/v2/activity",
        "See what triggers are doing",
        activity,
        OfKind,
        answer=list[Activity],
    ),
    Endpoint(
        "POST",
        "/v2/triggers/messagequeue/{name}/replay",
        "Deliver past events again",
        replay,
        body=ReplayFrom,
        answer=Replayed,
    ),
    Endpoint("POST", "/v2/triggers/time/{name}/run", "Fire a timer now", run_timer, status=202),
    Endpoint("GET", "/v2/schedule", "Preview a schedule", preview, Previewing, answer=Preview),
)
