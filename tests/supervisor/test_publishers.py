"""What the publishers' account can reach, on the configuration that `fissile up` writes."""

import asyncio
import socket
import subprocess

import nats
import nats.errors
import pytest

from fissile.bus.bus import Bus, BusSettings
from fissile.model.envelope import Envelope
from fissile.storage.topics import Topics, TopicSettings, topic_stream
from fissile.supervisor import nats_config
from fissile.supervisor.folder import Credentials
from fissile.supervisor.nats_program import find
from tests.support.waiting import until

pytestmark = pytest.mark.oldest_server

CREDENTIALS = Credentials(platform="platform-secret", publisher="publisher-secret")
PRIVATE = [
    "$JS.API.STREAM.PURGE." + topic_stream("kept"),
    "$JS.API.STREAM.DELETE." + topic_stream("kept"),
    "$KV.fissile_resources.functions.default.forged",
    "$O.fissile_blobs.C.forged",
    "fissile.work.default.forged",
    "$SYS.REQ.SERVER.PING",
]


@pytest.fixture
def version(nats_program):
    return find(nats_program).version


@pytest.fixture
def port(nats_program, version, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = tmp_path / "nats.conf"
    config.write_text(
        nats_config.render(CREDENTIALS, f"127.0.0.1:{port}", version, fsync=version >= (2, 10))
    )
    with subprocess.Popen([nats_program, "--config", config, "--store_dir", tmp_path]) as server:
        yield port
        server.kill()


@pytest.fixture
async def bus(port):
    async with Bus.connect(
        BusSettings(nats_url=nats_config.platform_url(CREDENTIALS, f"127.0.0.1:{port}", tls=False))
    ) as bus:
        await Topics(bus).ensure("kept")
        yield bus


@pytest.fixture
async def publisher(bus, port):
    errors = []

    async def note(error):
        errors.append(str(error))

    async with await nats.connect(
        nats_config.publishers_url(CREDENTIALS, f"127.0.0.1:{port}", tls=False), error_cb=note
    ) as client:
        client.errors = errors
        yield client


async def heard(client, subject):
    messages = []

    async def note(message):
        messages.append(message)

    await client.subscribe(subject, cb=note)
    # nats-py's first ping overtakes what it has buffered.
    await client.flush()
    await client.flush()
    return messages


async def test_an_ordinary_client_gets_acknowledgements_and_deduplication(publisher):
    first = await publisher.jetstream().publish("topics.kept", b"a", headers={"Nats-Msg-Id": "1"})
    again = await publisher.jetstream().publish("topics.kept", b"a", headers={"Nats-Msg-Id": "1"})
    assert (first.seq, again.seq, again.duplicate) == (1, 1, True)


async def test_each_event_is_stored_once_and_heard_once(bus, publisher, version):
    messages = await heard(publisher, "topics.>")
    await bus.connection.jetstream().publish("topics.kept", b"platform")
    await publisher.jetstream().publish("topics.kept", b"publisher")
    last = await publisher.jetstream().publish("topics.kept", b"last")
    await until(lambda: messages and messages[-1].data == b"last")
    ours = [b"platform"] if version >= nats_config.FIRST_WITH_SUBSCRIBERS else []
    assert [message.data for message in messages] == [*ours, b"publisher", b"last"]
    assert last.seq == 3


async def test_nothing_else_is_reached_directly(bus, publisher):
    messages = await heard(bus.connection, ">")
    for subject in PRIVATE:
        await publisher.publish(subject, b"")
    await publisher.jetstream().publish("topics.kept", b"last")
    await until(lambda: any(message.data == b"last" for message in messages))
    assert not {message.subject for message in messages} & set(PRIVATE)
    await until(lambda: len(publisher.errors) == len(PRIVATE))
    assert all("permissions violation" in error for error in publisher.errors)


async def test_nothing_else_is_reached_through_a_reply_subject(bus, publisher):
    messages = await heard(bus.connection, ">")
    replies = await heard(publisher, ">")
    for subject in PRIVATE:
        await publisher.publish("topics.kept", b"event", reply=subject)
    await publisher.jetstream().publish("topics.kept", b"last")
    await until(lambda: any(message.data == b"last" for message in messages))
    assert not {message.subject for message in messages} & set(PRIVATE)
    assert (await Topics(bus).info("kept")).first_sequence == 1
    # The acknowledgement does come to that subject, but in the publishers' own account.
    await until(lambda: any(reply.subject == "fissile.work.default.forged" for reply in replies))


async def test_the_platforms_traffic_is_not_overheard(bus, publisher):
    messages = await heard(publisher, ">")
    await bus.serve("somebody")
    await bus.connection.publish("fissile.private", b"private")
    await bus.connection.flush()
    await publisher.publish("topics.kept", b"last")
    await until(lambda: messages)
    assert [message.data for message in messages] == [b"last"]


@pytest.mark.usefixtures("bus")
@pytest.mark.parametrize("login", ["", "publisher:wrong@", f"fissile:{CREDENTIALS.publisher}@"])
async def test_the_bus_needs_credentials(port, login):
    with pytest.raises(nats.errors.Error, match="Authorization"):
        await nats.connect(f"nats://{login}127.0.0.1:{port}", allow_reconnect=False)


async def test_topics_may_reserve_more_than_the_disk_holds(bus):
    huge = TopicSettings(size=1 << 48)
    assert all(await asyncio.gather(*(Topics(bus).ensure(f"huge.{n}", huge) for n in range(4))))


async def test_a_subscriber_does_not_keep_a_topic_from_being_made(bus, publisher):
    await heard(publisher, "topics.>")
    await Topics(bus).publish("fresh", Envelope(body=b"first"))
    assert (await Topics(bus).info("fresh")).events == 1
