"""Keys on three servers. A cluster of the oldest server does not keep this promise."""

import asyncio

from fissile.bus.bus import Bus, BusSettings
from fissile.model.errors import FissileError
from tests.state.support import Keys, new_event
from tests.support.waiting import until


async def test_a_cluster_counts_once_through_the_loss_of_a_leader(nats_cluster):
    async with Bus.connect(BusSettings(nats_url=nats_cluster.url, name="test")) as bus:
        routers, totals = [Keys(bus), Keys(bus)], []

        async def work(keys):
            for _ in range(40):
                event = new_event()

                async def add(event=event):
                    try:
                        return await keys.add("hot", event)
                    except FissileError:
                        return None

                totals.append(await until(add, 60))

        working = asyncio.gather(*(work(routers[n % 2]) for n in range(4)))
        await until(lambda: len(totals) > 20)
        leader = await asyncio.to_thread(nats_cluster.leader, routers[0].entries.stream)
        leader.kill()
        await working
        assert sorted(totals) == list(range(1, 161))
