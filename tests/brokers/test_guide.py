"""Types the commands of the brokers' guide, and applies manifests as Fission's users have them."""

import json

from tests.brokers.servers import PASSWORD
from tests.brokers.test_triggers import SHOUT
from tests.support.flow import Flow
from tests.support.guide import Guide, shell
from tests.support.waiting import eventually


async def test_the_guide(platform, kafka, rabbitmq, redis_lists, mqtt):
    Flow(platform, "shout").function(SHOUT)
    for topic in ("words.in", "words.out"):
        await kafka.create(topic)
    for queue in ("orders", "orders.done", "orders.failed"):
        await rabbitmq.create(queue)
    ports = {9092: kafka, 5672: rabbitmq, 6379: redis_lists, 1883: mqtt}

    with Guide("brokers") as guide:

        def run(*parts):
            for part in parts:
                command = guide.command(part).replace("PASSWORD", PASSWORD)
                for port, rig in ports.items():
                    command = command.replace(f"localhost:{port}", f"127.0.0.1:{rig.server.port}")
                said = shell(platform, command)
            return said.strip()

        assert run("--mqtype kafka", "publish words.in", "read words.out") == "HELLO"
        run("--name rabbit", "--mqtype rabbitmq")
        assert run("publish orders", "read orders.done") == "HELLO"
        assert run("--name redis", "--name jobs", "publish jobs", "read jobs.done") == "HELLO"
        run("--name clicks")
        assert run("--name mqtt", "--mqtype mqtt", "publish sensors", "read readings") == "HELLO"
    client = redis_lists.client()
    client.xadd("clicks", {"page": "home"})
    [(_, fields)] = eventually(lambda: client.xrange("clicks.done"))
    assert json.loads(fields[b"body"]) == {"PAGE": "HOME"}


async def test_fissions_keda_triggers_work_unchanged(bridged, rabbitmq, redis_lists):
    keda = {"mqtkind": "keda", "maxRetries": 3, "pollingInterval": 5, "cooldownPeriod": 30}
    flow = (await bridged(rabbitmq).topics()).function(SHOUT)
    metadata = {"queueName": flow.input, "topic": flow.input, "mode": "QueueLength", "value": "3"}
    flow.connect(metadata=metadata, **keda).ready()
    with rabbitmq.channel() as channel:
        channel.basic_publish("", flow.input, b"hello")
    assert await flow.answers(1) == [b"HELLO"]

    flow = bridged(redis_lists).function(SHOUT)
    address = redis_lists.settings()["address"]
    metadata = {"address": address, "listName": flow.input, "listLength": "10"}
    flow.connect({"PASSWORD_FROM_ENV": PASSWORD}, metadata=metadata, **keda).ready()
    client = redis_lists.client()
    client.rpush(flow.input, "hello", "bad")
    assert await flow.answers(1) == [b"HELLO"]
    assert eventually(lambda: client.lrange(flow.errors, 0, -1)) == [b"bad"]
