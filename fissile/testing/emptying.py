"""Removes what a test has left on a platform."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fissile.bus import layout
from fissile.bus.bus import Bus, BusSettings
from fissile.client import Client
from fissile.client.changes import Changes
from fissile.client.runs import Runs
from fissile.client.state import Keyspace, keyspaces
from fissile.model.plans import Parking
from fissile.specs.applying import last_first, read_live
from fissile.storage.lanes.parked import ParkedEvents
from fissile.testing.platform import Platform


def empty(platform: Platform) -> None:
    platform.wait_ready()
    client = Client(platform.api, platform.token)
    for run in list(Runs(client).all(all_namespaces=True)):
        Runs(client.within(run["metadata"]["namespace"])).delete(run["metadata"]["name"])
    with Changes() as changes:
        for key in last_first(read_live(client)):
            changes.delete(*key, force=True)
        if changes.deletions:
            changes.apply(client)
    for topic in client.topics.all():
        client.topics.delete(topic["name"])
    for keyspace in keyspaces(client.transport, None):
        Keyspace(client.transport, keyspace["namespace"], keyspace["name"]).purge()
    client.settle_dead_letters("purge", {"all": True})
    # In a thread, because the test may have an event loop running.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _forget_async_calls(platform.bus_url)).result()


async def _forget_async_calls(url: str) -> None:
    """They outlast their function, and would run in the next test that creates it."""
    async with Bus.connect(BusSettings(nats_url=url)) as bus:
        for stream in (layout.SCHEDULE, layout.WORK, layout.RESULTS, bus.claims.stream):
            await bus.jetstream.call(f"STREAM.PURGE.{stream}")
        for plan in (await bus.plans.load("parkings.>", Parking)).values():
            await bus.jetstream.call(f"STREAM.PURGE.{ParkedEvents(bus, plan.consumer).stream}")
