from fissile.components.janitor import component
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.topics import Topics, topic_stream, topic_subject
from fissile.triggers.topic.kind import topic_lane
from tests.support.waiting import until
from tests.triggers.support import mqt, running

QUICK = {"watch_interval": 0.03, "sweep_interval": 0.05, "abandoned_after": 0.2}


def janitor(connect, bus, name="one", **settings):
    return running(connect, bus, component, name, **QUICK | settings)


async def subscribe(bus, topic, name="reader", **spec):
    await Topics(bus).ensure(topic)
    lane = topic_lane(mqt(name, topic, **spec), topic)
    await Lanes(bus).declare(lane)
    return lane


async def kept(bus, topic):
    events = bus.reader.scan(topic_stream(topic), topic_subject(topic), headers_only=True)
    return [each.sequence async for each in events]


async def becomes(read, wanted):
    """Waits until `await read()` gives `wanted`."""
    seen = []

    async def condition():
        seen[:] = [await read()]
        return seen == [wanted]

    try:
        await until(condition)
    except AssertionError:
        raise AssertionError(f"wanted {wanted!r}, and still {seen!r}") from None
