"""Kafka to function to Kafka, beside the same function on built-in topics.

Each round drains a backlog. Kafka orders by partition unless told otherwise, so both are measured
without order, and with as many keys as there are partitions.
"""

import asyncio
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from pathlib import Path

import nats
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from nats.js import JetStreamContext

from benchmarks.events import PAYLOAD, stored
from benchmarks.rig import Figure, deploy, ratios, running_fissile
from fissile.model.envelope import KEY
from fissile.storage.topics import topic_stream
from fissile.testing import Platform
from tests.brokers.rigs import KafkaRig
from tests.brokers.servers import KafkaServer, Missing

ROUNDS = 3
PARTITIONS = 3
EVENTS = {"unordered": 21_000, "ordered": 3_000}


async def drain_rate(
    platform: Platform, trigger: str, count: int, answered: Callable[[], Awaitable[int]]
) -> float:
    """Responses a second, from the first look that finds some until all have arrived."""
    before, first = await answered(), None
    resuming = asyncio.create_task(
        asyncio.to_thread(platform.cli, "mqt", "resume", "--name", trigger)
    )
    async with asyncio.timeout(180):
        while (done := await answered() - before) < count:
            if done and not first:
                first = (done, time.perf_counter())
            await asyncio.sleep(0.05)
    ended = time.perf_counter()
    await resuming
    assert first
    return (done - first[0]) / (ended - first[1])


async def built_in_round(platform: Platform, context: JetStreamContext, mode: str) -> float:
    platform.cli("mqt", "pause", "--name", mode)
    for number in range(EVENTS[mode]):
        key = {KEY: str(number % PARTITIONS)}
        await context.publish_async(f"topics.{mode}.in", PAYLOAD, headers=key)
    await context.publish_async_completed()
    responses = topic_stream(f"{mode}.out")
    return await drain_rate(platform, mode, EVENTS[mode], lambda: stored(context, responses))


async def kafka_round(platform: Platform, address: str, mode: str) -> float:
    platform.cli("mqt", "pause", "--name", f"kafka-{mode}")
    async with AIOKafkaProducer(bootstrap_servers=address) as producer:
        for number in range(EVENTS[mode]):
            line = number % PARTITIONS
            await producer.send(f"{mode}.in", PAYLOAD, b"%d" % line, partition=line)
    partitions = [TopicPartition(f"{mode}.out", number) for number in range(PARTITIONS)]
    async with AIOKafkaConsumer(bootstrap_servers=address) as watcher:

        async def answered() -> int:
            return sum((await watcher.end_offsets(partitions)).values())

        return await drain_rate(platform, f"kafka-{mode}", EVENTS[mode], answered)


async def rounds(platform: Platform, kafka: KafkaRig) -> dict[str, list[tuple[float, float]]]:
    await kafka.wait_ready()
    address = kafka.server.address
    client = await nats.connect(platform.bus_url)
    rates = {}
    for mode in EVENTS:
        for end in ("in", "out"):
            await kafka.create(f"{mode}.{end}", PARTITIONS)
        create = ("mqt", "create", "--function", "hello", f"--ordered={mode == 'ordered'}".lower())
        create += ("--topic", f"{mode}.in", "--resptopic", f"{mode}.out", "--start", "earliest")
        platform.cli(*create, "--name", mode)
        platform.cli(
            *create, "--name", f"kafka-{mode}", "--metadata", f"bootstrapServers={address}"
        )
        rates[mode] = [
            (
                await built_in_round(platform, client.jetstream(), mode),
                await kafka_round(platform, address, mode),
            )
            for _ in range(ROUNDS)
        ]
    await client.close()
    return rates


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="fissile-bench-") as folder:
        try:
            server = KafkaServer(Path(folder))
        except Missing as missing:
            sys.exit(str(missing))
        with closing(server), running_fissile() as platform:
            deploy(platform, "hello", "hello")
            rates = asyncio.run(rounds(platform, KafkaRig(server.start())))
    for mode, pairs in rates.items():
        built_in, kafka = zip(*pairs, strict=True)
        yield Figure(f"Events a second, built-in topics, {mode}", built_in)
        yield Figure(f"Events a second, Kafka to Kafka, {mode}", kafka)
        yield Figure("  ratio", ratios(kafka, built_in), at_least=0.5)
