"""An idle lane renews its pulls rarely, so the server must say when it drops one."""

from fissile.model.plans import Source
from fissile.storage.lanes import pull_consumer
from fissile.storage.lanes.pull_consumer import PullBudget, PullConsumer
from tests.support.waiting import until


async def test_the_longest_pull_is_made_again_when_its_consumer_is(bus, monkeypatch):
    monkeypatch.setattr(pull_consumer, "_SHORTEST_ROUND", 1000.0)
    monkeypatch.setattr(pull_consumer, "_LONGEST_SAFE_ROUND", 1000.0)
    assert bus.wire.is_lone_and_local
    call, heard = bus.jetstream.call, []
    config = {"durable_name": "c", "ack_policy": "explicit"}

    async def make_consumer():
        await call("CONSUMER.DURABLE.CREATE.s.c", {"stream_name": "s", "config": config})

    async def has_pull():
        return (await call("CONSUMER.INFO.s.c"))["num_waiting"]

    await bus.jetstream.ensure_stream({"name": "s", "subjects": ["s"]})
    await make_consumer()
    source = Source(stream="s", consumer="c", subject="s")
    pulls = PullConsumer(
        bus, source, PullBudget(), lambda _, it: heard.append(it.data), lambda: pulls.want(10)
    )
    await pulls.open()
    for body, deletion in ((b"1", "CONSUMER.DELETE.s.c"), (b"2", "STREAM.DELETE.s")):
        await until(has_pull)
        await call(deletion)
        await bus.jetstream.ensure_stream({"name": "s", "subjects": ["s"]})
        await make_consumer()
        await bus.writer.stored("s", {}, body)
        await until(lambda body=body: body in heard)
    await pulls.close()
