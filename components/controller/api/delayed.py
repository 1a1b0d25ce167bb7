"""Events and calls that wait for their delay."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import compress
from typing import Annotated

from pydantic import Field

from fissile.components.controller.api.endpoint import Call, Endpoint, Query, Shape, Switch, scoped
from fissile.components.controller.api.topics import topic_name
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.model.plans import Lane
from fissile.model.resources.fields import OptionalName
from fissile.storage.lanes.calls import DELAYED_CALL, call_key
from fissile.storage.schedule import Item, Key, Schedule
from fissile.storage.topics import DELAYED_EVENT

MOST_LISTED = 1000
_AT_ONCE = 50

Cursor = Annotated[int, Field(ge=0, lt=2**63 - 1)]


class Paging(Query):
    after: Cursor = 0
    limit: Annotated[int, Field(ge=1, le=MOST_LISTED)] = 100


class PagingCalls(Paging):
    function: OptionalName = ""


class Cancelling(Query):
    id: str = ""
    all: Switch = False
    after: Cursor = 0


class CancellingCalls(Cancelling):
    function: OptionalName = ""


class Delayed(Shape):
    """An event has a topic, and a call has a namespace and a function. Times are Unix times."""

    id: str
    due: float
    accepted: float
    size: int
    cause: str
    topic: str = ""
    key: str = ""
    namespace: str = ""
    function: str = ""


class Page(Shape):
    # In the order in which they were accepted.
    items: list[Delayed]
    total: int
    # Give it as `after` for the next page. 0 after the last.
    next: int


class Cancelled(Shape):
    cancelled: int
    # One request cancels a page of them. Give it as `after` to go on. 0 after the last.
    next: int = 0


class Summary(Shape):
    events: int
    calls: int
    # Why items that are due still wait.
    problems: list[str]


async def summary(call: Call, query: Query) -> Summary:
    schedule = Schedule(call.services.bus)
    return Summary(
        events=await schedule.count(DELAYED_EVENT),
        calls=await schedule.count(DELAYED_CALL),
        problems=await schedule.refusals(),
    )


async def events(call: Call, query: Paging) -> Page:
    topic = topic_name(call) if "name" in call.request.match_info else None
    return await _page(call, DELAYED_EVENT, [topic], query)


async def calls(call: Call, query: PagingCalls) -> Page:
    lanes = await _lanes(call, query.namespace, query.function)
    everything = not (query.namespace or query.function)
    return await _page(call, DELAYED_CALL, [None] if everything else [*lanes], query, lanes)


async def cancel_events(call: Call, query: Cancelling) -> Cancelled:
    topic, schedule = topic_name(call), Schedule(call.services.bus)
    if not query.id:
        return await _cancel_page(call, DELAYED_EVENT, [topic], query, schedule.cancel)
    if await call.services.topics.cancel(topic, query.id):
        return Cancelled(cancelled=1)
    raise NotFound(
        f"no event {query.id[:80]!r} waits for topic {topic!r}: it may have been released; "
        f"see `fissile delayed list --topic {topic}`"
    )


async def cancel_calls(call: Call, query: CancellingCalls) -> Cancelled:
    lanes, stored = await _lanes(call, query.namespace, query.function), call.services.calls
    if not query.id:
        return await _cancel_page(
            call, DELAYED_CALL, [*lanes], query, lambda key: stored.cancel(key.id)
        )
    call_id = query.id
    if call_key(call_id).group not in lanes:
        given = query.id.encode(errors="replace")
        derived = [stored.id_for(lane, given) for lane in lanes.values() if query.function]
        known = [each for each in derived if await stored.state(each)]
        if not known:
            raise NotFound(
                f"no delayed call {query.id[:64]!r}; for an event, name its topic, and for the id "
                "that a call was submitted with, its function; see `fissile delayed list`"
            )
        call_id = known[0]
    if await stored.cancel(call_id):
        return Cancelled(cancelled=1)
    raise Conflict(
        f"the call has gone to its function's queue, so it cannot be cancelled; "
        f"see `fissile fn result {call_id}`"
    )


async def _lanes(call: Call, namespace: str, function: str) -> dict[str, Lane]:
    await call.services.plans.sync()
    return {
        plan.id: plan
        for plan in call.services.plans.cache.items.values()
        if isinstance(plan, Lane)
        and plan.kind == "async"
        and namespace in ("", plan.namespace)
        and function in ("", plan.target.name)
    }


async def _items(
    schedule: Schedule, kind: str, groups: list[str | None], after: int, limit: int
) -> tuple[list[Item], int]:
    """One page of several groups, and the cursor of the next."""
    items: list[Item] = []
    for group in groups:
        items += await schedule.page(kind, group, after, limit + 1)
    items.sort(key=lambda item: item.sequence)
    return items[:limit], items[limit - 1].sequence if len(items) > limit else 0


async def _in_use(schedule: Schedule, kind: str, groups: list[str | None]) -> list[str | None]:
    """Most functions have nothing delayed, and this costs less than an empty page."""
    used: list[str | None] = []
    for start in range(0, len(groups), _AT_ONCE):
        some = groups[start : start + _AT_ONCE]
        used += compress(some, await asyncio.gather(*(schedule.first(kind, it) for it in some)))
    return used


async def _page(
    call: Call,
    kind: str,
    groups: list[str | None],
    query: Paging,
    lanes: dict[str, Lane] | None = None,
) -> Page:
    schedule = Schedule(call.services.bus)
    groups = await _in_use(schedule, kind, groups)
    items, cursor = await _items(schedule, kind, groups, query.after, query.limit)
    total = sum([await schedule.count(kind, group) for group in groups])
    return Page(items=[_shown(item, lanes or {}) for item in items], total=total, next=cursor)


async def _cancel_page(
    call: Call,
    kind: str,
    groups: list[str | None],
    query: Cancelling,
    cancel: Callable[[Key], Awaitable[bool]],
) -> Cancelled:
    if not query.all:
        raise Invalid("say what to cancel: give an id, or all")
    schedule, count = Schedule(call.services.bus), 0
    groups = await _in_use(schedule, kind, groups)
    items, cursor = await _items(schedule, kind, groups, query.after, MOST_LISTED)
    for start in range(0, len(items), _AT_ONCE):
        count += sum(await asyncio.gather(*(cancel(it.key) for it in items[start:][:_AT_ONCE])))
    return Cancelled(cancelled=count, next=cursor)


def _shown(item: Item, lanes: dict[str, Lane]) -> Delayed:
    shown = Delayed(
        id=item.key.id,
        due=item.due,
        accepted=item.accepted,
        size=item.size,
        cause=item.envelope.cause,
    )
    if item.key.kind == DELAYED_EVENT:
        shown.topic, shown.key = item.key.group, item.envelope.key
    elif lane := lanes.get(item.key.group):
        shown.namespace, shown.function = lane.namespace, lane.target.label
    return shown


_OF_TOPIC = "/v2/topics/{name}/delayed"
_CALLS = "/v2/delayed/calls"

ENDPOINTS = [
    *scoped(
        "topic",
        Endpoint("GET", _OF_TOPIC, "List its delayed events", events, Paging, answer=Page),
        Endpoint("DELETE", _OF_TOPIC, "Cancel them", cancel_events, Cancelling, answer=Cancelled),
    ),
    *scoped(
        "installation",
        Endpoint("GET", "/v2/delayed", "Count what is delayed", summary, answer=Summary),
        Endpoint("GET", "/v2/delayed/events", "List delayed events", events, Paging, answer=Page),
    ),
    *scoped(
        "namespace",
        Endpoint("GET", _CALLS, "List delayed calls", calls, PagingCalls, answer=Page),
        Endpoint("DELETE", _CALLS, "Cancel them", cancel_calls, CancellingCalls, answer=Cancelled),
    ),
]
