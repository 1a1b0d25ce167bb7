import pytest

from fissile.bus.events.resources import StatusReported, TopicsChanged
from fissile.model.envelope import Envelope
from fissile.model.errors import Unavailable
from fissile.model.names import token
from fissile.model.plans import Retry
from fissile.service.tasks import persist
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.topics import Topics, topic_stream
from fissile.triggers.topic import component
from tests.support.waiting import until
from tests.triggers.support import announce, changed, delete, lanes, mqt, running, write

pytestmark = pytest.mark.oldest_server


@pytest.fixture
async def topic_trigger(connect, bus):
    async with running(connect, bus, component):
        yield


async def consumers(bus, topic):
    found = await bus.jetstream.consumers(topic_stream(topic))
    return [each["name"] for each in found if each["name"].startswith("lane-")]


def reading(bus, *topics):
    async def condition():
        try:
            return sorted(lane.topic for lane in await lanes(bus)) == sorted(topics)
        except Unavailable:
            return False

    return condition


async def test_the_answer_comes_once_the_lane_and_its_topics_exist(bus, topic_trigger):
    trigger = await write(bus, mqt("shout", "in", respTopic="out"))
    [lane] = await lanes(bus)
    assert lane.id == token(trigger.metadata.uid, "in")
    assert await consumers(bus, "in") == [f"lane-{lane.id}-0"]
    assert [topic.name for topic in await Topics(bus).all()] == ["in", "out"]
    assert (lane.target.name, lane.response_topic, lane.batch_size) == ("work", "out", None)
    assert lane.retry.attempts == 5
    assert lane.headers == {
        "Content-Type": "application/json",
        "X-Fission-MQTrigger-Topic": "in",
        "X-Fission-MQTrigger-RespTopic": "out",
        "X-Fission-MQTrigger-ErrorTopic": "",
    }
    await delete(bus, trigger)
    assert (await lanes(bus), await consumers(bus, "in")) == ([], [])


async def test_an_update_changes_the_lane_and_keeps_its_backlog(bus, topic_trigger):
    trigger = await write(bus, mqt("shout", "in"))
    await Topics(bus).publish("in", Envelope(b"waiting"))
    limits = {"ordered": True, "maxConcurrency": 3, "rate": 2.0, "batchSize": 9, "paused": True}
    retry = {"maxRetries": 0, "backoffBase": "2s", "backoffCap": "1m", "maxAge": "1h"}
    await write(bus, changed(trigger, batchWindow="1s", **limits, **retry))
    [lane] = await lanes(bus)
    assert lane.retry == Retry(attempts=1, base=2, cap=60, max_age=3600)
    assert (lane.ordered, lane.max_concurrency, lane.rate, lane.paused) == (True, 3, 2, True)
    assert (lane.batch_size, lane.batch_window) == (9, 1)
    assert (await Lanes(bus).progress(lane)).backlog == 1


async def test_a_replay_swaps_the_consumer(bus, topic_trigger):
    for _ in range(5):
        await Topics(bus).publish("in", Envelope())
    trigger = await write(bus, mqt("shout", "in", {"startSequences": {"in": 6}}))
    [lane] = await lanes(bus)
    assert (await Lanes(bus).progress(lane)).backlog == 0
    await write(bus, changed(trigger, {"startSequences": {"in": 3}, "replays": 1}))
    [lane] = await lanes(bus)
    assert (await Lanes(bus).progress(lane)).backlog == 3
    assert await consumers(bus, "in") == [f"lane-{lane.id}-1"]


async def test_a_wildcard_follows_topics_but_never_its_own_outputs(bus, topic_trigger):
    topics = Topics(bus)
    for name in ("a.old", "a.too.deep", "b.old"):
        await topics.ensure(name)
    await write(bus, mqt("all", "a.*", respTopic="a.out", errorTopic="a.bad"))
    assert await reading(bus, "a.old")()
    await topics.publish("a.new", Envelope(b"first"))
    await topics.delete("a.old")
    for name in ("a.new", "a.old"):
        await bus.ask(TopicsChanged(topic=name), "topic", timeout=30)
    [lane] = await lanes(bus)
    assert lane.headers["X-Fission-MQTrigger-Topic"] == "a.new"
    assert (await Lanes(bus).progress(lane)).backlog == 1


async def test_a_wildcard_finds_a_topic_that_nobody_announced(connect, bus):
    async with running(connect, bus, component, look_interval=0.1):
        await write(bus, mqt("all", "a.>"))
        await bus.jetstream.ensure_stream({"name": topic_stream("a.b"), "subjects": ["topics.a.b"]})
        await until(reading(bus, "a.b"))


async def test_what_changed_while_it_was_down_is_made_good(connect, bus):
    async with running(connect, bus, component):
        gone = await write(bus, mqt("gone", "a"))
        moved = await write(bus, mqt("moved", "b"))
    await bus.resources.delete(gone.key)
    for trigger in (changed(moved, topic="c"), mqt("new", "d")):
        await bus.resources.put(trigger.key, trigger)
    async with running(connect, bus, component):
        await until(reading(bus, "c", "d"))


async def test_it_goes_on_after_an_outage(nats_server, bus, topic_trigger):
    await write(bus, mqt("before", "a"))
    nats_server.kill()
    await until(lambda: not bus.connection.is_connected)
    nats_server.start()
    trigger = mqt("after", "b")
    await persist(lambda: bus.resources.put(trigger.key, trigger))
    await until(reading(bus, "a", "b"))


async def test_a_lane_that_was_removed_comes_back(bus, topic_trigger):
    await write(bus, mqt("shout", "a"))
    await Lanes(bus).remove(*await lanes(bus))
    await until(reading(bus, "a"))


async def test_two_of_them_agree(connect, bus, topic_trigger):
    async with running(connect, bus, component, "two"):
        for _ in range(10):
            trigger = await write(bus, mqt("again", "a"))
            assert await consumers(bus, "a") == [f"lane-{token(trigger.metadata.uid, 'a')}-0"]


async def test_a_trigger_on_an_outside_broker_is_left_alone(bus, topic_trigger):
    trigger = await write(bus, mqt("moving", "a"))
    await write(bus, changed(trigger, messageQueueType="kafka", topic="b"))
    assert await lanes(bus) == []
    assert [topic.name for topic in await Topics(bus).all()] == ["a"]


async def test_a_failure_is_answered_reported_and_retried(bus, topic_trigger):
    reports = []

    async def collect(report):
        if report.name == "blocked":
            reports.append((report.condition, report.status, report.reason))

    await bus.on(StatusReported, collect)
    await bus.share_queue("controller")
    await bus.jetstream.ensure_stream({"name": "squatter", "subjects": ["topics.a"]})
    trigger = mqt("blocked", "a")
    await bus.resources.put(trigger.key, trigger)
    [done] = await announce(bus, trigger)
    assert "overlap" in done.problem
    await write(bus, mqt("other", "b", {"conditions": [SUBSCRIBED]}))
    await until(lambda: reports)
    assert set(reports) == {("BindingReady", "False", "SubscribeFailed")}
    await bus.jetstream.call("STREAM.DELETE.squatter")
    await until(reading(bus, "a", "b"))
    await until(lambda: reports[-1] == tuple(SUBSCRIBED.values()))


SUBSCRIBED = {"type": "BindingReady", "status": "True", "reason": "Subscribed"}
