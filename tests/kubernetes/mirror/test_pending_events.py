"""A change from kubectl that would drop or break pending events waits for the user's word."""

import asyncio
import re

import pytest

from fissile.service.tasks import stop
from fissile.storage.lanes.consumers import Lanes
from fissile.triggers.topic import component
from tests.controller.harness import environment, function, manifest, package, subscription
from tests.kubernetes.mirror.test_releases import in_full
from tests.kubernetes.mirroring import condition
from tests.support.waiting import until

TRIGGER = "MessageQueueTrigger"


@pytest.fixture
async def backlog(site, api, connect):
    """The trigger `shout`, with two events of the topic `first`, and no router to take them."""
    async with connect("topic") as bus:
        running = asyncio.create_task(component.run(component.Settings(), bus))
        trigger = subscription(topic="first", functionref={"name": "hello"})
        await site.apply(environment(), in_full(package()), in_full(function()), trigger)
        await fill(api, "first", 2)
        yield
        await stop(running)


async def until_it_reads(api, topic):
    async def reads():
        lanes = await Lanes(api.bus).of_trigger("topic", api.namespace, "shout")
        return [lane.topic for lane in lanes] == [topic]

    await until(reads)


async def fill(api, topic, count):
    await until_it_reads(api, topic)
    for number in range(count):
        assert (await api.post(f"/v2/topics/{topic}/events", {"n": number})).status == 201


async def until_held(site, kind, name):
    return (await site.until_ready_is(kind, name, "PendingEvents"))["message"]


def run_its_command(control_plane, message):
    control_plane.kubectl(*re.search("`kubectl (.*?)`", message)[1].split())


async def test_a_new_topic_is_held_back_until_forced_and_the_force_covers_one_change(
    site, api, backlog, control_plane
):
    await site.patch(TRIGGER, "shout", {"spec": {"topic": "second"}})
    message = await until_held(site, TRIGGER, "shout")
    assert "would drop 2 pending events" in message
    assert (await api.read("/v2/triggers/messagequeue/shout"))["spec"]["topic"] == "first"

    run_its_command(control_plane, message)
    await fill(api, "second", 1)
    await site.patch(TRIGGER, "shout", {"spec": {"topic": "third"}})
    assert "would drop 1 pending event " in await until_held(site, TRIGGER, "shout")

    change = {"spec": {"topic": "fourth"}}
    assert (await api.send("PATCH", "/v2/triggers/messagequeue/shout", change)).status == 409
    forced = await api.send("PATCH", "/v2/triggers/messagequeue/shout", change, force="true")
    assert forced.status == 200, forced.text
    await until_it_reads(api, "fourth")


async def test_a_schema_that_pending_events_break_holds_once_they_are_gone(site, api, backlog):
    await site.apply(manifest("TopicSchema", "typed", topic="first", schema={"required": ["id"]}))
    assert "does not fit 2 pending events" in await until_held(site, "TopicSchema", "typed")
    await fill(api, "first", 1)

    async def counts_it():
        return "fit 3 pending" in condition(await site.get("TopicSchema", "typed"))["message"]

    await until(counts_it)
    await site.delete(TRIGGER, "shout")
    await site.until_ready_is("TopicSchema", "typed", "Available")
    assert (await api.post("/v2/topics/first/events", {})).status == 400
