"""Stands where the controller does: stores triggers, and asks the components about them."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from fissile.bus.events.base import Done
from fissile.bus.events.resources import ResourceChanged
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.time_trigger import TimeTrigger
from fissile.service.tasks import stop
from fissile.storage.lanes.consumers import Lanes
from tests.support.waiting import until


def _resource(model, name, spec, status=None, created=None):
    metadata = {"name": name, "uid": str(uuid.uuid4()), "generation": 1}
    metadata["creationTimestamp"] = created or datetime.now(UTC)
    spec = {"functionref": {"name": "work"}} | spec
    return model.model_validate({"metadata": metadata, "spec": spec, "status": status or {}})


def mqt(name, topic, status=None, **spec):
    return _resource(MessageQueueTrigger, name, {"topic": topic} | spec, status)


def timer(name, cron, created=None, **spec):
    return _resource(TimeTrigger, name, {"cron": cron} | spec, created=created)


def changed(trigger, status=None, **spec):
    document = trigger.to_json()
    document["spec"] |= spec
    document["status"] = document.get("status", {}) | (status or {})
    document["metadata"]["generation"] += bool(spec)
    return type(trigger).model_validate(document)


async def announce(bus, trigger):
    question = ResourceChanged(
        namespace=trigger.namespace, plural=trigger.plural, name=trigger.name
    )
    answers = await bus.ask(question, "topic", "timer", timeout=30)
    assert not answers.silent
    return answers.given


async def write(bus, trigger):
    await bus.resources.put(trigger.key, trigger)
    assert set(await announce(bus, trigger)) == {Done()}
    return trigger


async def delete(bus, trigger):
    await bus.resources.delete(trigger.key)
    assert set(await announce(bus, trigger)) == {Done()}


async def lanes(bus, kind="*", trigger="*"):
    return await Lanes(bus).of_trigger(kind, "*", trigger)


@asynccontextmanager
async def running(connect, bus, component, name="one", **settings):
    """Runs a component on a connection of its own, and fails the test if it ends by itself."""
    member = f"{component.__name__.split('.')[-2]}.{name}"

    def present():
        return any(each.id == member for each in bus.members.live())

    async with connect(name) as own:
        task = asyncio.create_task(component.run(component.Settings(**settings), own))
        try:
            await until(lambda: task.done() or present())
            yield own
        finally:
            if task.done():
                task.result()
            await stop(task)
    await until(lambda: not present())


async def take(bus, source, count):
    """Fetches events as a router does, and leaves them unacknowledged."""
    context = bus.connection.jetstream()
    subscription = await context.pull_subscribe_bind(source.consumer, source.stream)
    taken = []
    while len(taken) < count:
        taken += await subscription.fetch(count - len(taken), timeout=30)
    await subscription.unsubscribe()
    return taken
