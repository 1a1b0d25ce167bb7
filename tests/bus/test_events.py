"""Events between components are stored, and acknowledged once they are handled."""

import asyncio

import orjson

from fissile.bus import consumer, layout
from fissile.bus.events.base import Done
from fissile.bus.events.catalog import asyncapi, event_kinds
from fissile.bus.events.instances import SpecializeRequested, Tapped
from fissile.bus.events.resources import PlansChanged, StatusReported
from fissile.model.errors import Unavailable
from fissile.service.tasks import persist
from tests.support.waiting import until


def report(name="n", reason="r"):
    facts = {"namespace": "a", "plural": "p", "uid": "u", "condition": "Ready", "status": "True"}
    return StatusReported(name=name, reason=reason, **facts)


def request(wanted, function="f"):
    return SpecializeRequested(function=function, revision="1", router="r", wanted=wanted)


async def holds(bus, messages, ever=None):
    async def matches():
        state = (await persist(lambda: bus.jetstream.stream(layout.EVENTS)))["state"]
        return state["messages"] == messages and ever in (None, state["last_seq"])

    assert await until(matches)


async def collect(bus, kind, **options):
    seen = []

    async def note(event):
        seen.append(event)

    await bus.on(kind, note, **options)
    return seen


async def test_an_event_waits_for_its_component_and_outlives_its_sender(bus, connect):
    sent = [report("one"), report("two")]
    async with connect("trigger") as sender:
        for event in sent:
            sender.emit(event)
    await holds(bus, 2)
    seen = await collect(bus, StatusReported)
    await bus.share_queue("controller")
    await holds(bus, 0)
    assert seen == sent


async def test_only_the_latest_of_a_key_is_kept(bus):
    for wanted in (1, 2, 3):
        bus.emit(request(wanted))
        await holds(bus, 1, ever=wanted)
    bus.emit(request(7, "other"))
    await holds(bus, 2)
    seen = await collect(bus, SpecializeRequested)
    async with bus.own_queue("executor"):
        await holds(bus, 0)
    assert [(event.function, event.wanted) for event in seen] == [("f", 3), ("other", 7)]


async def test_an_event_in_hand_goes_to_the_successor(bus, connect):
    event, taken = request(1), asyncio.Event()

    async def hang(_):
        taken.set()
        await asyncio.Future()

    async with connect("frozen") as frozen:
        await frozen.on(SpecializeRequested, hang)
        async with frozen.own_queue("executor"):
            bus.emit(event)
            await taken.wait()
            await frozen.connection.close()
            seen = await collect(bus, SpecializeRequested)
            async with bus.own_queue("executor"):
                await holds(bus, 0, ever=1)
    assert seen == [event]


async def test_a_later_event_ends_the_handling_of_the_one_it_replaces(bus):
    running = []

    async def hold(event):
        running.append(event.wanted)
        try:
            if event.wanted:
                await asyncio.Future()
        finally:
            running.remove(event.wanted)

    await bus.on(SpecializeRequested, hold, concurrent=True)
    async with bus.own_queue("executor"):
        for wanted in (1, 2):
            bus.emit(request(wanted))
            await until(lambda wanted=wanted: running == [wanted])
        bus.emit(request(0))
        await holds(bus, 0, ever=3)
        await until(lambda: not running)


async def test_heartbeats_keep_a_slow_handler_s_event(bus, connect, monkeypatch):
    monkeypatch.setattr(consumer, "_HEARTBEAT", 0.01)
    beats = []

    async def slow(_):
        await until(lambda: len(beats) > 3)

    async def hear(message):
        beats.extend([message] * (message.data == b"+WPI"))

    await bus.connection.subscribe(f"$JS.ACK.{layout.EVENTS}.>", cb=hear)
    await bus.on(StatusReported, slow)
    await bus.share_queue("controller")
    bus.emit(report())
    await holds(bus, 0, ever=1)
    assert len(beats) > 3


async def test_an_outage_is_waited_out_and_a_fault_blocks_nothing(bus):
    tried = []

    async def handle(event):
        tried.append(event.name)
        if event.name == "faulty":
            raise RuntimeError("a fault in the handler")
        if tried.count("later") < 3:
            raise Unavailable("the API server is away")

    await bus.on(StatusReported, handle)
    await bus.share_queue("controller")
    bus.emit(report("faulty"))
    bus.emit(report("later"))
    await holds(bus, 0, ever=2)
    assert tried == ["faulty", "later", "later", "later"]


async def test_events_that_are_sent_during_an_outage_arrive_after_it(bus, nats_server):
    seen = await collect(bus, StatusReported)
    await bus.share_queue("controller")
    nats_server.kill()
    await until(lambda: not bus.connection.is_connected)
    bus.emit(report(reason="outdated"))
    bus.emit(report(reason="current"))
    nats_server.start()
    await holds(bus, 0, ever=1)
    assert {event.reason for event in seen} == {"current"}


async def test_a_question_is_asked_once_and_survives_a_restart(bus, connect):
    taken = asyncio.Event()

    async def hang(_):
        taken.set()
        await asyncio.Future()

    async def answer(question):
        return Done(problem=str(question.version))

    async with connect("one") as first:
        await first.answer(PlansChanged, hang)
        await first.serve("router")
        await until(lambda: bus.members.live("router"))
        asking = asyncio.create_task(bus.ask(PlansChanged(version=7), "router", timeout=60))
        await taken.wait()
    async with connect("one") as second:
        await second.answer(PlansChanged, answer)
        await second.serve("router")
        assert (await asking).given == [Done(problem="7")]
        await holds(bus, 0, ever=1)


async def test_one_question_can_be_put_to_two_roles_at_once(bus, connect):
    async def answer(_):
        return Done()

    async with connect("one") as topic, connect("two") as bridge:
        for member, role in ((topic, "topic"), (bridge, "bridge")):
            await member.answer(PlansChanged, answer)
            await member.serve(role)
        await until(lambda: len(bus.members.live()) == 2)
        question = PlansChanged(version=1)
        asked = (bus.ask(question, role, timeout=30) for role in ("topic", "bridge"))
        assert [answers.given for answers in await asyncio.gather(*asked)] == [[Done()]] * 2


async def test_the_feed_shows_each_event_once_on_its_released_subject(bus):
    feed = await bus.connection.subscribe("fissile.events.>")
    seen = await collect(bus, StatusReported)
    await bus.share_queue("controller")
    event = report()
    bus.emit(event)
    message = await feed.next_msg(30)
    assert message.subject == "fissile.events.status.reported.a"
    assert orjson.loads(message.data)["id"] == event.id
    bus.emit(Tapped(router="r", instances=()))
    assert (await feed.next_msg(30)).subject == "fissile.events.instance.tapped.-"
    await holds(bus, 0, ever=1)
    assert seen == [event]


async def test_a_sender_that_stores_nothing_is_heard_and_answered(bus):
    async def answer(question):
        return Done(problem=str(question.version))

    await bus.answer(PlansChanged, answer)
    await bus.serve("router")
    await bus.connection.publish("fissile.events.plans.changed.-", b"not JSON")
    reply = await bus.connection.request("fissile.events.plans.changed.-", b'{"version": 3}', 30)
    assert orjson.loads(reply.data) == {"member": "router.test", "answer": {"problem": "3"}}


def test_the_asyncapi_document_has_every_event_with_its_fields():
    document = asyncapi()
    assert document["asyncapi"] == "3.0.0"
    for subject, kind in event_kinds().items():
        assert document["channels"][kind.__name__]["address"].endswith(f"{subject}.{{namespace}}")
        schema = document["components"]["schemas"][kind.__name__]
        assert schema["properties"].keys() == kind.model_fields.keys()
