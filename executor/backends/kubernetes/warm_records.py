"""Shows warm pods as generic instances, for `fissile env pods`. Nothing acts on these records."""

import asyncio
import time
from contextlib import suppress

from fissile.bus.kv import Bucket
from fissile.bus.leases import Lease
from fissile.kube.kinds import PODS, Object
from fissile.kube.pods import contract, health, labels
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.labels import label
from fissile.model.errors import FissileError
from fissile.model.instances import Instance
from fissile.model.names import token

# In an instance's `workload`, the name of its pod, if that is in a pool.
WARM = "warm"
_PAUSE = 0.25
_LONGEST_PAUSE = 10


async def keep_warm_records(
    cache: PodCache, instances: Bucket, lease: Lease, recorded: set[str]
) -> None:
    """`recorded` has the keys of the records that are there already."""
    while True:
        await asyncio.sleep(_PAUSE)
        await lease.acquired.wait()
        pods = cache.every(PODS, "warm")
        ready = (
            _record(pod) for pod in pods if health.is_ready(pod) and not health.is_terminating(pod)
        )
        wanted = {record.key: record for record in ready}
        if recorded == wanted.keys():
            await cache.wait_for_change(_LONGEST_PAUSE)
            continue
        with suppress(FissileError):
            for key in recorded - wanted.keys():
                await instances.delete(key)
                recorded.discard(key)
            for key in wanted.keys() - recorded:
                await instances.put(key, wanted[key])
                recorded.add(key)


def _record(pod: Object) -> Instance:
    return Instance(
        id=token(pod["metadata"]["uid"], size=6),
        namespace=label(pod, labels.ENVIRONMENT_NAMESPACE),
        environment=label(pod, labels.ENVIRONMENT),
        state="generic",
        address=health.address(pod, contract.RUNTIME_PORT),
        pod=labels.full_name(pod),
        created=time.time(),
        workload={WARM: pod["metadata"]["name"]},
    )
