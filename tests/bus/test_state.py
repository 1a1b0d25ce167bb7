import asyncio

import pytest

from fissile.bus import layout
from fissile.bus.bus import Bus, BusSettings
from fissile.bus.events.base import Done
from fissile.bus.events.resources import PlansChanged
from fissile.bus.jetstream import refusal
from fissile.model.errors import Conflict, Invalid, NewerFormat, TooLarge, Unavailable
from fissile.model.plans import Code
from fissile.service.tasks import stop
from tests.support.waiting import until


async def test_swap_refuses_a_stale_version(bus):
    version = await bus.plans.swap("a", Code(digest="1"), 0)
    with pytest.raises(Conflict):
        await bus.plans.swap("a", Code(digest="2"), 0)
    await bus.plans.swap("a", None, version)
    assert await bus.plans.get("a", Code) is None


async def test_changes_from_many_writers_all_count(bus):
    def append(old):
        return Code(digest=(old.digest if old else "") + "x")

    await asyncio.gather(*(bus.plans.change("a", Code, append) for _ in range(20)))
    assert await bus.plans.load("*", Code) == {"a": Code(digest="x" * 20)}


async def test_a_value_past_the_servers_limit_leaves_the_connection_working(bus):
    with pytest.raises(TooLarge):
        await bus.plans.put("a", Code(digest="x" * (1 << 20)))
    assert await bus.plans.put("a", Code(digest="x"))


async def test_a_mirror_keeps_its_items_through_an_outage_and_catches_up(bus, connect, nats_server):
    for number in range(600):
        await bus.plans.put(f"code.{number}", Code(digest=str(number)))
    changes = []
    mirror = bus.plans.watch("code.*", Code, lambda *change: changes.append(change))
    task = asyncio.create_task(mirror.run())
    await mirror.loaded.wait()
    assert len(changes) == 600

    nats_server.kill()
    await until(lambda: not bus.connection.is_connected)
    with pytest.raises(Unavailable):
        await bus.plans.put("code.0", Code(digest="lost"))
    assert len(mirror.items) == 600
    nats_server.start()
    async with connect("other") as other:
        await other.plans.delete("code.1")
        await mirror.reach(await other.plans.put("code.2", Code(digest="new")))
    await stop(task)

    assert changes[600:] == [
        ("code.1", Code(digest="1"), None),
        ("code.2", Code(digest="2"), Code(digest="new")),
    ]


async def test_old_deletion_markers_are_forgotten(bus):
    await bus.plans.put("kept", Code(digest="1"))
    await bus.plans.delete("gone")
    await bus.plans.forget_deletions(age=0)
    assert (await bus.jetstream.stream(bus.plans.stream))["state"]["messages"] == 1
    assert await bus.plans.get("kept", Code)


async def test_a_question_names_who_did_not_answer(bus, connect):
    async def answer(question):
        return Done(problem=str(question.version))

    async with connect("one") as one, connect("two") as two:
        await one.answer(PlansChanged, answer)
        await one.serve("router")
        await two.serve("router")
        await until(lambda: len(bus.members.live("router")) == 2)
        answers = await bus.ask(PlansChanged(version=7), "router", timeout=1)
    assert answers.given == [Done(problem="7")]
    assert answers.silent == ["router.two"]
    await until(lambda: not bus.members.live("router"), timeout=5)


async def test_a_lease_has_one_holder_and_passes_on(bus, connect):
    async with connect("other") as other:
        first, second = bus.lease("x"), other.lease("x")
        holding = asyncio.create_task(first.keep())
        await first.acquired.wait()
        await second._claim()
        assert (first.held, second.held) == (True, False)
        waiting = asyncio.create_task(second.keep())
        await stop(holding)
        await second.acquired.wait()
        assert (first.held, second.held) == (False, True)
        await stop(waiting)


async def test_data_from_a_later_release_is_refused(bus, connect):
    later = layout.Installation(format=layout.FORMAT + 1, key=b"k")
    await bus._bucket("meta").put("installation", later)
    with pytest.raises(NewerFormat, match="upgrade Fissile"):
        async with connect("other"):
            pass


@pytest.mark.parametrize("count", [255, 256, 257, 300, 512, 1000])
async def test_a_scan_finds_everything_wherever_its_pulls_end(bus, count):
    await asyncio.gather(*(bus.plans.put(f"n.{n}", Code(digest="")) for n in range(count)))
    for _ in range(20):
        assert len(await bus.plans.load("n.*", Code)) == count


async def test_a_scan_on_a_cluster_has_every_write_before_it(nats_cluster):
    async with Bus.connect(BusSettings(nats_url=nats_cluster.url)) as bus:
        assert bus.jetstream.replicas == 3
        for number in range(60):
            await bus.plans.put(f"n.{number}", Code(digest=""))
            assert len(await bus.plans.load("n.*", Code)) == number + 1


async def test_a_request_fails_when_the_connection_does(bus, nats_server):
    nats_server.freeze()
    asking = asyncio.create_task(bus.plans.last_version())
    await until(lambda: bus.writer._unconfirmed)
    nats_server.kill()
    with pytest.raises(Unavailable):
        await asking


@pytest.mark.parametrize(("code", "error_code"), [(409, 10158), (429, 10167), (503, 10008)])
def test_a_refusal_that_will_pass_is_not_blamed_on_the_request(code, error_code):
    assert isinstance(refusal(code, error_code, "try again"), Unavailable)


async def test_components_that_start_together_on_a_new_cluster_all_find_it_ready(nats_cluster):
    async def start(name):
        async with Bus.connect(BusSettings(nats_url=nats_cluster.url, name=name)) as bus:
            return await bus.plans.load(">", Code)

    assert await asyncio.gather(*map(start, "abcdefgh")) == [{}] * 8


@pytest.mark.oldest_server
async def test_a_stream_that_overlaps_only_itself_was_made_by_another(bus, monkeypatch):
    call = bus.jetstream.call
    config = {"name": "one", "subjects": ["one"]}

    async def lose_the_race(endpoint, request=None):
        answer = await call(endpoint, request)
        if endpoint == "STREAM.CREATE.one":
            raise refusal(400, 10065, "subjects overlap with an existing stream")
        return answer

    monkeypatch.setattr(bus.jetstream, "call", lose_the_race)
    assert await bus.jetstream.ensure_stream(config) is False
    with pytest.raises(Invalid, match="overlap"):
        await bus.jetstream.ensure_stream(config | {"name": "other"})
