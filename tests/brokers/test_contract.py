"""What the bridge relies on, for every adapter."""

import asyncio

import pytest

from fissile.model.errors import Invalid
from fissile.storage.lanes.bridges import adapters
from fissile.triggers.bridge.config import BrokerConfig
from fissile.triggers.brokers import storage_queue
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError, Message, Subscription
from tests.brokers.rigs import CLOSED_PORT, WRONG, unique
from tests.support.waiting import until


def subscription(topic, earliest=False):
    return Subscription(topic, f"reader-{topic}", earliest, ordered=False)


async def take(source, count, settle=True):
    found = []
    async with asyncio.timeout(60):
        while len(found) < count:
            batch = await source.receive(100)
            found += batch
            if batch and settle:
                await source.settle(batch)
    return found


async def has_lag(source, count):
    return await source.lag() == count


@pytest.fixture
async def topic(rig):
    name = unique()
    await rig.create(name)
    return name


async def test_what_is_sent_after_subscribing_is_received_whole_and_in_order(rig, topic):
    async with rig.broker().source(subscription(topic)):
        pass
    bodies = [bytes(range(256)), b"", "é<&>".encode(), *(b"%d" % n for n in range(40))]
    first = Message(bodies[0], "id-1", b"alice", [("X-Kind", "order é"), ("Status", "404")])
    await rig.send(topic, [first, *bodies[1:]])
    async with rig.broker().source(subscription(topic)) as source:
        await until(lambda: has_lag(source, len(bodies)))
        found = await take(source, len(bodies))
        await until(lambda: has_lag(source, 0))
    assert [message.body for message in found] == bodies
    assert len({message.id for message in found}) == len(bodies)
    if rig.has_headers:
        headers = {n: v if isinstance(v, str) else v.decode() for n, v in found[0].headers}
        assert (headers["X-Kind"], headers["Status"], found[0].key) == ("order é", "404", b"alice")


async def test_only_what_was_not_settled_comes_again_and_keeps_its_id(rig, topic, monkeypatch):
    monkeypatch.setattr(storage_queue, "_VISIBILITY_TIMEOUT", 2)
    async with rig.broker().source(subscription(topic)) as source:
        await rig.send(topic, [b"settled"])
        await take(source, 1)
        await rig.send(topic, [Message(b"not settled", "its-id")])
        [before] = await take(source, 1, settle=False)
    async with rig.broker().source(subscription(topic)) as source:
        [after] = await take(source, 1)
    assert (after.body, after.id) == (b"not settled", before.id)


async def test_browsing_takes_nothing_and_can_begin_at_the_end(rig, topic):
    if not rig.keeps_history:
        async with rig.broker().source(subscription(topic)):
            pass
    await rig.send(topic, [b"a", b"b"])
    assert [message.body for message in await rig.read(topic, 2)] == [b"a", b"b"]
    following = rig.broker().browse(topic, False)
    assert await anext(following) is None
    await rig.send(topic, [b"c"])
    assert (await until(lambda: anext(following))).body == b"c"
    await following.aclose()
    async with rig.broker().source(subscription(topic, earliest=True)) as source:
        assert sorted(message.body for message in await take(source, 3)) == [b"a", b"b", b"c"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"port": CLOSED_PORT}, "BrokerUnreachable"),
        ({"password": WRONG}, "AccessDenied"),
    ],
)
async def test_a_failure_is_named_with_the_address_and_without_the_secret(rig, changes, reason):
    secret = {name: value.encode() for name, value in rig.settings(**changes).items()}
    config = BrokerConfig(rig.kind, Options({}, secret))
    with pytest.raises(BrokerError) as failure:
        async with (await config.broker()).source(subscription(unique())):
            pass
    problem = config.explain(failure.value)
    assert problem.reason == reason, problem
    assert WRONG not in problem.message
    assert f"127.0.0.1:{changes.get('port', '')}" in problem.message


async def test_a_missing_topic_is_named_unless_the_broker_has_every_topic(rig):
    name = unique("missing")
    opening = rig.broker().source(subscription(name))
    if rig.declares_topics:
        with pytest.raises(BrokerError, match=name) as failure:
            await opening.__aenter__()
        assert failure.value.reason == "TopicNotFound"
    else:
        async with opening as source:
            await rig.send(name, [b"first"])
            assert [message.body for message in await take(source, 1)] == [b"first"]


async def test_a_large_message_arrives_whole_or_is_refused_as_too_large(rig, topic):
    if not rig.limits_size:
        await rig.send(topic, [b"x" * (2 << 20)])
        assert [len(message.body) for message in await rig.read(topic, 1)] == [2 << 20]
        return
    with pytest.raises(BrokerError) as failure:
        await rig.send(topic, [b"x" * (2 << 20)])
    assert failure.value.reason == "MessageTooLarge"
    assert await rig.read(topic) == []


@pytest.mark.parametrize("kind", adapters())
def test_missing_settings_say_how_to_give_them(kind):
    with pytest.raises(Invalid, match="--metadata"):
        adapters()[kind].load()(Options({}, {}))
