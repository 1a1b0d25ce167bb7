"""Consumes `plain.in`, stores a response on `plain.out` and acknowledges, with no function."""

import asyncio
import sys

import nats
import uvloop
from nats.js.api import ConsumerConfig

BATCH = 100
# The client holds a batch that is not full for this long, as it does at the end of a backlog.
BATCH_WAIT_SECONDS = 0.05
LOOPS = 4


async def relay(client: nats.NATS) -> None:
    context = client.jetstream()
    config = ConsumerConfig(max_ack_pending=-1)
    subscription = await context.pull_subscribe("plain.in", "plain", "plain-in", config)
    while True:
        try:
            events = await subscription.fetch(BATCH, timeout=BATCH_WAIT_SECONDS)
        except TimeoutError:
            continue
        await asyncio.gather(
            *[await context.publish_async("plain.out", b"Hello, world!\n") for _ in events]
        )
        for event in events:
            await event.ack()


async def main() -> None:
    client = await nats.connect(sys.argv[1])
    await asyncio.gather(*(relay(client) for _ in range(LOOPS)))


uvloop.run(main())
