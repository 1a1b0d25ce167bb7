"""Takes pods out of warm pools, follows them, and deletes those that nobody holds.

Two locks keep a pod from going to two holders: its relabelling succeeds once, and its fetcher
takes one specialize request. A holder needs both, so it may try them at the same time.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from fissile.kube.informer import Key, key_of
from fissile.kube.kinds import PODS, Kind, Object
from fissile.kube.pods import health, labels
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.labels import label
from fissile.kube.pods.pools import WarmPool
from fissile.model.errors import FissileError, Forbidden, Invalid, NotFound, Unavailable
from fissile.model.instances import OUT_OF_MEMORY

log = logging.getLogger(__name__)

_SWEEP_EVERY = 1.0
_POLL_EVERY = 0.5


class Lost(Unavailable):
    """The pod went away, or to someone else. Another one will do."""


@dataclass(eq=False)
class Claim:
    id: str
    pod: Object
    restarts: int
    # The pod stays when the claim ends.
    keep_pod: bool = False
    relabelling: asyncio.Task[None] | None = None
    # Completes "The instance ...", once `over` is set.
    cause: str = ""
    over: asyncio.Event = field(default_factory=asyncio.Event)
    was_ready: bool = False

    async def confirm(self) -> None:
        if self.relabelling:
            await asyncio.shield(self.relabelling)


class Claims:
    def __init__(
        self,
        cache: PodCache,
        may_act: Callable[[], bool],
        on_end: Callable[[Claim], None] = lambda claim: None,
    ) -> None:
        """`on_end` hears of a pod that is being deleted, and of one that has died."""
        self.held: dict[str, Claim] = {}
        self._cache = cache
        self._may_act = may_act
        self._on_end = on_end
        self._by_pod: defaultdict[Key, list[Claim]] = defaultdict(list)
        # Taken, though the cache may still show them as warm.
        self._taken: set[Key] = set()
        # Deleted, though the cache may not show it yet.
        self._deleted: set[Key] = set()
        # Released while the API server was away, with the grace that each is due.
        self._pending_deletes: dict[Key, tuple[Object, int]] = {}
        cache.listeners.append(self._on_change)

    async def take(self, claim_id: str, pool: WarmPool, tags: dict[str, str]) -> Claim:
        """A ready pod. Nobody may rely on it before `confirm` has returned."""
        if pool.problem:
            raise Invalid(pool.problem)
        tags = pool.tags("claimed") | tags | {labels.CLAIM: claim_id}
        if pod := self._best(pool):
            self._taken.add(key_of(pod))
            claim = self.follow(claim_id, pod, health.restarts(pod))
            claim.relabelling = asyncio.create_task(self._relabel(claim, tags), name="claim")
            claim.relabelling.add_done_callback(lambda task: task.cancelled() or task.exception())
        else:
            claim = await self._create(claim_id, pool, tags)
        if not health.is_ready(claim.pod):
            await claim.confirm()
            await self._until_ready(claim)
        return claim

    async def share(self, claim_id: str, pool: WarmPool) -> Claim:
        """The pool's first pod, which stays in the pool."""
        if pool.problem:
            raise Invalid(pool.problem)
        while not (pod := self._best(pool)) or not health.is_ready(pod):
            if pod is None:
                # Raises whatever keeps the pool from making one.
                trial = {"metadata": {"name": f"{pool.name}-{claim_id}"}, "spec": pool.pod}
                await self._cache.kube.create(PODS, pool.namespace, trial, dry_run=True)
            await self._cache.wait_for_change(_POLL_EVERY)
        claim = self.follow(claim_id, pod, health.restarts(pod))
        claim.keep_pod = True
        return claim

    def follow(self, claim_id: str, pod: Object, restarts: int) -> Claim:
        claim = self.held[claim_id] = Claim(claim_id, pod, restarts)
        self._by_pod[key_of(pod)].append(claim)
        self._update(claim, pod, gone=False)
        return claim

    def is_free(self, pod: Object) -> bool:
        return key_of(pod) not in self._taken

    async def release(self, claim_id: str, grace: int) -> None:
        """Deletes the pod. If the API server is away, that happens when it is back."""
        claim = self.held.get(claim_id)
        if claim is None:
            return
        if claim.relabelling:
            await asyncio.wait([claim.relabelling])
        key = key_of(claim.pod)
        del self.held[claim_id]
        self._by_pod[key].remove(claim)
        if not self._by_pod[key]:
            del self._by_pod[key]
        # Without a uid its creation was cut short. If it comes to exist, the sweep finds it.
        if not claim.keep_pod and "uid" in claim.pod["metadata"]:
            await self.discard(claim.pod, grace)

    async def discard(self, pod: Object, grace: int) -> None:
        # With no grace at all, Kubernetes would forget the pod while it still runs.
        key, grace = key_of(pod), max(grace, 1)
        if self._cache.get(PODS, *key):
            self._taken.add(key)
            self._deleted.add(key)
        self._pending_deletes[key] = (pod, grace)
        try:
            await self._cache.delete(PODS, pod, grace)
        except FissileError as error:
            log.warning("cannot delete pod %s/%s, and will keep trying: %s", *key, error)
        else:
            self._pending_deletes.pop(key, None)

    async def sweep(self) -> None:
        """Runs until cancelled. A request of a killed predecessor may take effect at any time."""
        while True:
            for pod, grace in list(self._pending_deletes.values()):
                await self.discard(pod, grace)
            for pod in self._cache.every(PODS, "claimed"):
                stray = label(pod, labels.CLAIM) not in self.held and not health.is_terminating(pod)
                if stray and key_of(pod) not in self._deleted and self._may_act():
                    await self.discard(pod, 1)
            await asyncio.sleep(_SWEEP_EVERY)

    def _best(self, pool: WarmPool) -> Object | None:
        """A ready pod, or else one on its way. Raises what keeps all the others from starting."""
        free = [pod for pod in pool.pods(self._cache) if self.is_free(pod)]
        if ready := next(filter(health.is_ready, free), None):
            return ready
        # One that was ready once is on a node that has gone quiet.
        coming = [pod for pod in free if not _is_on_lost_node(pod)]
        failures = [self._cache.start_failure(pod) for pod in coming]
        if None in failures:
            return coming[failures.index(None)]
        if failure := next(filter(None, failures), None):
            raise FissileError(failure.message)
        return None

    async def _relabel(self, claim: Claim, tags: dict[str, str]) -> None:
        namespace, name = key_of(claim.pod)
        metadata = claim.pod["metadata"]
        changes = {
            "labels": metadata["labels"] | tags,
            "annotations": metadata.get("annotations", {}) | {labels.RESTARTS: str(claim.restarts)},
            "ownerReferences": await self._cache.owners(namespace),
        }
        state = labels.STATE.replace("/", "~1")
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
            {"op": "test", "path": f"/metadata/labels/{state}", "value": "warm"},
            *({"op": "add", "path": f"/metadata/{at}", "value": to} for at, to in changes.items()),
        ]
        try:
            pod = await self._cache.kube.patch(PODS, namespace, name, steps)
        except (Invalid, NotFound) as error:
            claim.keep_pod = True
            raise Lost(f"pod {name} was no longer free: {error}") from None
        if health.is_terminating(pod):
            raise Lost(f"pod {name} was being deleted")

    async def _create(self, claim_id: str, pool: WarmPool, tags: dict[str, str]) -> Claim:
        metadata = {
            "name": f"{pool.name}-{claim_id}",
            "namespace": pool.namespace,
            "labels": tags,
            "ownerReferences": await self._cache.owners(pool.namespace),
        }
        body = {"metadata": metadata, "spec": pool.pod}
        claim = self.follow(claim_id, body, 0)
        try:
            created = await self._cache.kube.create(PODS, pool.namespace, body)
        except Forbidden as error:
            raise Forbidden(health.with_fix(str(error))) from None
        if claim.pod is body:
            claim.pod = created
        return claim

    async def _until_ready(self, claim: Claim) -> None:
        while not health.is_ready(claim.pod):
            if failure := self._cache.start_failure(claim.pod):
                raise FissileError(failure.message)
            if health.is_terminating(claim.pod):
                raise Lost("the pod was deleted while it started")
            if claim.cause:
                advice = "" if OUT_OF_MEMORY in claim.cause else health.start_advice(claim.pod)
                raise FissileError(f"the pod's container {claim.cause} as it started{advice}")
            await self._cache.wait_for_change(_POLL_EVERY)

    def _on_change(self, kind: Kind, pod: Object, gone: bool) -> None:
        if kind != PODS:
            return
        key = key_of(pod)
        if gone:
            self._taken.discard(key)
            self._deleted.discard(key)
        for claim in self._by_pod.get(key, ()):
            self._update(claim, pod, gone)

    def _update(self, claim: Claim, pod: Object, gone: bool) -> None:
        claim.pod = pod
        if claim.cause:
            return
        terminating, ready = health.is_terminating(pod), health.is_ready(pod)
        claim.cause = "lost its pod" if gone else health.exit_cause(pod, claim.restarts)
        if not claim.cause and claim.was_ready and not ready and not terminating:
            claim.cause = "stopped being ready"
        claim.was_ready |= ready
        if claim.cause:
            claim.over.set()
        if claim.cause or terminating:
            self._on_end(claim)


def _is_on_lost_node(pod: Object) -> bool:
    containers = pod.get("status", {}).get("containerStatuses") or ()
    return bool(containers) and all(container.get("ready") for container in containers)
