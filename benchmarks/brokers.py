"""RabbitMQ, Redis and MQTT, each beside bare loops on the same client library.

Each round drains a backlog, and answers to the same broker. Fissile does that through a function.
Its adapter does it alone, as the bare loops do.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

from benchmarks import bare_loops
from benchmarks.events import PAYLOAD
from benchmarks.kafka import drain_rate
from benchmarks.rig import Figure, deploy, ratios, running_fissile
from fissile.testing import Platform
from fissile.triggers.brokers.protocol import Message, Subscription
from tests.brokers import debian_servers, rigs
from tests.brokers.servers import PASSWORD, Missing

ROUNDS = 3
EVENTS = 5000
WINDOW = 250
BROKERS = (
    (rigs.RabbitRig, partial(debian_servers.RabbitServer, consumer_timeout=1800)),
    (rigs.MqttRig, debian_servers.Mosquitto),
    (rigs.RedisListRig, debian_servers.RedisServer),
    (rigs.RedisStreamRig, debian_servers.RedisServer),
)
LOOPS = {
    "rabbitmq": bare_loops.rabbitmq,
    "redis": bare_loops.redis_list,
    "redis-streams": bare_loops.redis_stream,
    "mqtt": bare_loops.mqtt,
}


async def backlog(rig: rigs.Rig, count: int) -> tuple[Subscription, str]:
    source, sink = rigs.unique(), rigs.unique()
    reader = Subscription(source, source, earliest=True, ordered=False)
    if rig.kind == "mqtt":
        async with rig.broker().source(reader):
            pass
    else:
        await rig.create(source)
        await rig.create(sink)
    await rig.send(source, [PAYLOAD] * count)
    return reader, sink


async def bare_rate(rig: rigs.Rig, count: int, window: int) -> float:
    reader, sink = await backlog(rig, count)
    began = time.perf_counter()
    LOOPS[rig.kind](rig.server.port, reader.topic, sink, count, window)
    return count / (time.perf_counter() - began)


async def adapter_rate(rig: rigs.Rig) -> float:
    (reader, topic), left = await backlog(rig, EVENTS), EVENTS
    began = time.perf_counter()
    async with rig.broker().source(reader) as source, rig.broker().sink(topic) as sink:
        while left:
            if found := await source.receive(2 * WINDOW):
                await sink.send([Message(bare_loops.ANSWER) for _ in found])
                await source.settle(found)
                left -= len(found)
        return EVENTS / (time.perf_counter() - began)


@asynccontextmanager
async def counter(rig: rigs.Rig, topic: str) -> AsyncIterator[Callable[[], Awaitable[int]]]:
    """Counts a topic's messages, and takes none."""
    async with rig.broker().source(Subscription(topic, "counter", True, False)) as source:
        yield source.lag


async def mosquitto(rig: rigs.Rig, program: str, *flags: str) -> asyncio.subprocess.Process:
    login = ("-h", "127.0.0.1", "-p", str(rig.server.port), "-u", "alice", "-P", PASSWORD)
    return await asyncio.create_subprocess_exec(
        debian_servers.find(f"usr/bin/{program}"),
        *login,
        *flags,
        env=os.environ | debian_servers.LIBRARIES,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )


async def mqtt_rate(rig: rigs.Rig) -> float:
    """A paused trigger would read ahead, so the backlog comes from a faster publisher."""
    # The version is retained, so its line shows that the subscriptions are in place.
    topics = ("-t", "mqtt.out", "-t", "$SYS/broker/version")
    answers = await mosquitto(rig, "mosquitto_sub", *topics, "-F", ".", "-C", str(EVENTS + 1))
    assert answers.stdout
    await answers.stdout.readline()
    publisher = await mosquitto(rig, "mosquitto_pub", "-t", "mqtt.in", "-q", "1", "-l")
    publishing = asyncio.create_task(publisher.communicate((PAYLOAD + b"\n") * EVENTS))
    async with asyncio.timeout(60):
        await answers.stdout.readline()
        began = time.perf_counter()
        await answers.communicate()
    ended = time.perf_counter()
    await publishing
    return EVENTS / (ended - began)


async def fissile_rate(platform: Platform, rig: rigs.Rig) -> float:
    if rig.kind == "mqtt":
        return await mqtt_rate(rig)
    platform.cli("mqt", "pause", "--name", rig.kind)
    await rig.send(f"{rig.kind}.in", [PAYLOAD] * EVENTS)
    async with counter(rig, f"{rig.kind}.out") as answered:
        return await drain_rate(platform, rig.kind, EVENTS, answered)


async def rounds(platform: Platform, rig: rigs.Rig) -> list[tuple[float, ...]]:
    name = rig.kind
    if rig.declares_topics:
        await rig.create(f"{name}.in")
        await rig.create(f"{name}.out")
    platform.cli(
        *("mqt", "create", "--name", name, "--function", "hello", "--mqtype", name),
        *("--topic", f"{name}.in", "--resptopic", f"{name}.out"),
        *(f"--metadata={key}={value}" for key, value in rig.settings().items()),
    )
    found = [
        (
            await fissile_rate(platform, rig),
            await bare_rate(rig, EVENTS // 10, 1),
            await adapter_rate(rig),
            await bare_rate(rig, EVENTS, WINDOW),
        )
        for _ in range(ROUNDS)
    ]
    platform.cli("mqt", "delete", "--name", name)
    return found


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        deploy(platform, "hello", "hello")
        for make_rig, make_server in BROKERS:
            with tempfile.TemporaryDirectory(prefix="fissile-bench-") as folder:
                try:
                    server = make_server(Path(folder))
                except Missing as missing:
                    sys.exit(str(missing))
                with closing(server):
                    rig = make_rig(server.start())
                    found = asyncio.run(rounds(platform, rig))
            ours, simple, adapter, batched = zip(*found, strict=True)
            yield Figure(f"Events a second, {rig.kind}, through a function", ours)
            yield Figure("  a bare loop, one at a time", simple)
            yield Figure("  ratio", ratios(ours, simple), at_least=0.5)
            yield Figure(f"  a bare loop, {WINDOW} at a time", batched)
            yield Figure("  ratio", ratios(ours, batched))
            yield Figure("  the adapter alone", adapter)
            yield Figure(f"  ratio to {WINDOW} at a time", ratios(adapter, batched), at_least=0.5)
