import asyncio
from datetime import datetime, timedelta

import pytest

from fissile.bus.events.base import Done
from fissile.bus.events.delivery import LaneActivities, LaneActivity, LanesQueried
from fissile.bus.events.resources import PlansChanged
from fissile.bus.events.timers import TimerRunRequested
from fissile.model.envelope import Envelope
from fissile.service.tasks import stop
from fissile.storage.lanes.calls import Calls, Result, async_lane, new_call_id
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.lanes.dead_letters import DeadLetter, DeadLetters
from fissile.triggers.topic import component as topic_trigger
from tests.controller.harness import join, subscription, timer
from tests.support.waiting import until

SHOUT = "/v2/triggers/messagequeue/shout"


@pytest.fixture
async def subscribed(api, hello, connect):
    """The real topic trigger runs."""
    async with connect("topic") as bus:
        task = asyncio.create_task(topic_trigger.run(topic_trigger.Settings(), bus))
        await until(lambda: api.bus.members.live("topic"))
        yield
        await stop(task)


async def publish(api, topic, count):
    assert (await api.post(f"/v2/topics/{topic}/lines", data=b"x\n" * count)).status == 201


async def starts(api):
    return (await api.read(SHOUT))["status"].get("startSequences", {})


async def backlog(api):
    [row] = await api.read("/v2/activity", kind="topic")
    return row["backlog"]


async def settle(bus, count):
    [lane] = await Lanes(bus).of_trigger("topic", "default", "shout")
    source = lane.source
    pull = await bus.connection.jetstream().pull_subscribe_bind(source.consumer, source.stream)
    for _ in range(count):
        [message] = await pull.fetch(1, timeout=20)
        await message.ack_sync(timeout=20)


async def test_a_trigger_starts_where_its_topic_ends(api, subscribed):
    await publish(api, "words.in", 3)
    await publish(api, "words.other", 5)
    assert (await api.try_apply(subscription())).warnings == []
    assert await api.condition(SHOUT) == ("True", "Subscribed")
    await publish(api, "words.in", 2)
    await api.patch(SHOUT, {"spec": {"maxRetries": 1}})
    assert (await starts(api), await backlog(api)) == ({"words.in": 4}, 2)

    await api.patch(f"{SHOUT}?force", {"spec": {"topic": "words.other"}})
    assert (await starts(api), await backlog(api)) == ({"words.other": 6}, 0)
    await api.patch(SHOUT, {"spec": {"topic": "words.in", "start": "earliest"}})
    assert (await starts(api), await backlog(api)) == ({}, 5)


async def test_a_wildcard_reads_all_of_a_topic_that_is_made_again(api, subscribed):
    await publish(api, "words.a", 2)
    await api.apply(subscription(topic="words.*"))
    assert await starts(api) == {"words.a": 3}
    await api.delete("/v2/topics/words.a")
    await api.post("/v2/topics", {"name": "words.a"})
    await publish(api, "words.a", 4)
    assert (await starts(api), await backlog(api)) == ({}, 4)


async def test_a_replay_skips_nothing_that_is_pending(api, bus, subscribed):
    await api.apply(subscription())
    await publish(api, "words.in", 6)
    await settle(bus, 4)
    version = (await api.read(SHOUT))["metadata"]["resourceVersion"]

    late = await api.post(f"{SHOUT}/replay", {"from_sequence": 6})
    assert late.json == {"start_sequences": {"words.in": 5}}
    assert "from sequence 5, not 6" in late.warnings[0]
    assert await backlog(api) == 2

    early = await api.post(f"{SHOUT}/replay", {"from_sequence": 2})
    assert (early.warnings, await backlog(api)) == ([], 5)
    read = await api.read(SHOUT)
    assert (read["status"]["replays"], read["metadata"]["resourceVersion"]) == (2, version)


async def test_a_wildcard_replays_each_topic_from_a_time(api, subscribed):
    await publish(api, "words.a", 2)
    await publish(api, "words.b", 1)
    await publish(api, "words.a", 1)
    await api.apply(subscription(topic="words.*"))
    [event] = (await api.get("/v2/topics/words.b/events", last=1)).lines
    since = datetime.fromisoformat(event["time"]) - timedelta(microseconds=2)

    answer = await api.post(f"{SHOUT}/replay", {"since": since.isoformat()})
    assert (answer.json["start_sequences"], await backlog(api)) == ({"words.a": 3, "words.b": 1}, 2)
    await api.post(f"{SHOUT}/replay", {"since": "1h"})
    assert await backlog(api) == 4
    for bad in ({}, {"since": "yesterday"}, {"since": "2030-01-01"}, {"from_sequence": 0}):
        assert (await api.post(f"{SHOUT}/replay", bad)).status == 400


def letter(letter_id, **fields):
    facts = {"function": "hello", "kind": "topic", "trigger": "shout", "topic": "words.in"} | fields
    return DeadLetter(
        id=letter_id,
        namespace="default",
        reason="Http4xx",
        message="400",
        attempts=1,
        answer=b"no",
        died=1,
        **facts,
    )


async def test_activity_adds_up_what_routers_report(api, bus, subscribed):
    await api.apply(subscription(), timer(paused=True))
    await publish(api, "words.in", 3)
    await DeadLetters(bus).store(letter("aa"), b"")
    [lane] = await Lanes(bus).of_trigger("topic", "default", "shout")

    async def report(question):
        seen = LaneActivity(in_flight=2, failures=7, waiting="building")
        return LaneActivities(lanes={lane.key: seen})

    await bus.answer(LanesQueried, report)
    await join(api, bus, "router")
    nightly, shout = await api.read("/v2/activity")
    assert (nightly["name"], nightly["waiting"]) == ("nightly", "paused")
    assert shout == {
        "kind": "topic",
        "namespace": "default",
        "name": "shout",
        "backlog": 3,
        "parked": 0,
        "debounced": 0,
        "in_flight": 2,
        "failures": 7,
        "waiting": "building",
        "stalled": False,
        "dead_letters": 1,
        "lag": None,
        "unsent": None,
    }
    assert await api.read("/v2/activity", namespace="team") == []


async def test_a_backlog_that_no_router_serves_says_so(api, bus, subscribed):
    await api.apply(subscription())
    await publish(api, "words.in", 3)
    [lane] = await Lanes(bus).of_trigger("topic", "default", "shout")

    async def report(question):
        return LaneActivities(lanes={lane.key: LaneActivity(standby=True)})

    await bus.answer(LanesQueried, report)
    await join(api, bus, "router")
    [shout] = await api.read("/v2/activity")
    assert shout["waiting"] == "no router serves it at the moment; one is to take over"


async def test_dead_letters(api, bus, subscribed):
    await api.apply(subscription())
    for it in (letter("aa"), letter("bb"), letter("cc", function="other", trigger="gone")):
        await DeadLetters(bus).store(it, b"\xffpayload")

    async def ids(**params):
        return [it["id"] for it in await api.read("/v2/deadletters", **params)]

    assert (await ids(limit=2), await ids(function="other")) == (["aa", "bb"], ["cc"])
    shown = await api.read("/v2/deadletters/bb")
    assert (shown["answer"], shown["data_base64"]) == ("no", "/3BheWxvYWQ=")

    assert (await api.post("/v2/deadletters/purge")).status == 400
    assert (await api.post("/v2/deadletters/purge", function="*")).status == 400
    assert (await api.post("/v2/deadletters/purge", function="")).status == 400
    assert (await api.post("/v2/deadletters/redrive", id="dd")).status == 404
    assert (await api.post("/v2/deadletters/redrive", trigger="shout")).json == {"count": 2}
    assert (await backlog(api), await ids()) == (2, ["cc"])
    assert (await api.post("/v2/deadletters/purge", all="")).json == {"count": 1}
    assert (await api.get("/v2/deadletters/cc")).status == 404


async def test_a_result_can_be_waited_for(api, bus):
    calls, lane = Calls(bus), async_lane("default", "hello")
    await calls.lanes.declare(lane)
    call_id = new_call_id(lane)
    await calls.enqueue(Envelope(invocation=call_id))
    path = f"/v2/results/{call_id}"
    waiting = asyncio.create_task(api.read(path, wait="1m"))
    assert (await api.read(path, wait="50ms"))["state"] == "pending"
    await calls.finish(Result(id=call_id, state="succeeded", status=200), 0, b"done")
    assert ((await waiting)["state"], (await waiting)["data"]) == ("succeeded", "done")
    assert (await api.get("/v2/results/unknown")).status == 404


async def test_running_a_timer_asks_the_timer(api, bus, hello):
    path = "/v2/triggers/time/nightly/run"
    assert (await api.post(path)).status == 404
    assert "the timer trigger is not running" in (await api.try_apply(timer())).warnings[0]
    assert (await api.post(path)).status == 503
    asked = []

    async def fire(question):
        asked.append((question.namespace, question.name))
        return Done()

    await bus.answer(TimerRunRequested, fire)
    await join(api, bus, "timer")
    assert ((await api.post(path)).status, set(asked)) == (202, {("default", "nightly")})


async def test_schedule_previews(api, hello):
    tokyo = await api.read("/v2/schedule", cron="0 9 * * *", timezone="Asia/Tokyo", count=2)
    assert [it[10:] for it in tokyo["times"]] == ["T09:00:00+09:00"] * 2
    assert tokyo["now"] <= tokyo["times"][0] < tokyo["times"][1]
    assert (await api.get("/v2/schedule", cron="61 * * * *")).status == 400

    created = (await api.post("/v2/triggers/time", timer(cron="@every 1h"))).json
    [first] = (await api.read("/v2/schedule", name="nightly"))["times"]
    origin = datetime.fromisoformat(created["creationTimestamp"]).replace(microsecond=0)
    assert datetime.fromisoformat(first) == origin + timedelta(hours=1)


async def test_routers_are_asked_only_once_the_lanes_exist(api, bus, subscribed):
    versions = []

    async def confirm(question):
        versions.append(question.version)
        return Done()

    await bus.answer(PlansChanged, confirm)
    await join(api, bus, "router")
    await api.apply(subscription(), subscription("second"))
    assert len(await Lanes(bus).of_trigger("topic", "*", "*")) == 2
    assert set(versions) == {await bus.plans.last_version()}
