"""Ends the instances in which a lane's call may still run, although no router waits for it."""

import asyncio
from time import monotonic

from fissile.bus.bus import Bus
from fissile.bus.events.instances import InstanceAbandoned
from fissile.model.instances import Instance
from fissile.model.plans import Lane
from fissile.service.backoff import Backoff
from fissile.service.tasks import persist
from fissile.storage.lanes.consumers import Lanes

# An executor that is changing hands may drop the request.
_ASK_EVERY = 2.0


async def fence_predecessor(bus: Bus, lane: Lane) -> None:
    """For a lane whose last router died. Which instances it used is unknown, so all of them go."""
    progress = await persist(lambda: Lanes(bus).progress(lane))
    # The bus does not know whether a parked event has started.
    if not (progress.started or progress.parked or progress.consumer_missing):
        return
    target = lane.target
    found = await persist(lambda: bus.instances.load(f"{target.namespace}.*", Instance))
    functions = {target.name, *target.weights}
    used = (it for it in found.values() if it.state in ("ready", "draining"))
    await asyncio.gather(*(fence(bus, it) for it in used if it.function in functions))


async def fence(bus: Bus, instance: Instance) -> None:
    """Returns once the instance is gone. Calls in it get the function's timeout to finish."""
    deadline = monotonic() + instance.workload.get("timeout", 0)
    backoff, ask_at = Backoff(0.02, 0.5), 0.0
    while await persist(lambda: bus.instances.get(instance.key, Instance)):
        if (now := monotonic()) >= ask_at:
            ask_at = now + _ASK_EVERY
            reason = "fenced" if now < deadline else "timeout"
            bus.emit(
                InstanceAbandoned(namespace=instance.namespace, instance=instance.id, reason=reason)
            )
        await backoff.sleep()
