"""Keeps a Deployment of warm pods for each environment, and reports how it fares."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from fissile.bus.bus import Bus
from fissile.bus.events.resources import StatusReported
from fissile.kube.informer import key_of
from fissile.kube.kinds import DEPLOYMENTS, PODS, Kind, Object
from fissile.kube.names import dns_label
from fissile.kube.pods import health, labels, manifests
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.health import StartFailure
from fissile.kube.pods.labels import label
from fissile.model.errors import FissileError, Invalid, Unavailable
from fissile.model.resources.environment import Environment

log = logging.getLogger(__name__)

# A condition's status, reason and message.
_Condition = tuple[Literal["True", "False", "Unknown"], str, str]

_CONDITIONS = {"function": "PoolReady", "builder": "BuilderReady"}
# A pod turns unschedulable for too long without any event.
_RESYNC_EVERY = 1.0
# Also keeps the reconcile off the cold start that changed the pool.
_SHORTEST_PAUSE = 0.1
_RETRY_AFTER = 5.0


@dataclass(frozen=True)
class WarmPool:
    environment: Environment
    role: labels.Role
    namespace: str
    name: str
    size: int
    # Empty if no pod can be made, and then `problem` says why.
    pod: Object
    problem: str = ""

    @classmethod
    def of(
        cls, cache: PodCache, environment: Environment, size: int, pod: Callable[[str], Object]
    ) -> "WarmPool":
        """`pod` makes the spec from the pool's name."""
        role = cache.role
        prefix = "pool" if role == "function" else role
        name = dns_label(
            prefix, environment.name, environment.namespace, longest=manifests.LONGEST_GROUP
        )
        try:
            pod_namespace = cache.settings.pod_namespace(role, environment.namespace)
            return cls(environment, role, pod_namespace, name, size, pod(name))
        except Invalid as error:
            return cls(environment, role, "", name, size, {}, str(error))

    @cached_property
    def fingerprint(self) -> str:
        return manifests.fingerprint(self.pod, self.problem)

    def tags(self, state: labels.State) -> dict[str, str]:
        name, namespace = self.environment.name, self.environment.namespace
        tags = labels.of_group(self.role, state, self.name) | {
            labels.TEMPLATE: self.fingerprint,
            labels.ENVIRONMENT: name,
            labels.ENVIRONMENT_NAMESPACE: namespace,
        }
        if self.role == "function":
            return tags | {labels.EXECUTOR: "poolmgr"}
        return tags | {
            labels.BUILDER_ENVIRONMENT: name,
            labels.BUILDER_ENVIRONMENT_NAMESPACE: namespace,
        }

    def pods(self, cache: PodCache) -> list[Object]:
        return [
            pod
            for pod in cache.pods(self.namespace, self.name)
            if label(pod, labels.TEMPLATE) == self.fingerprint
            and not (health.is_terminating(pod) or health.is_finished(pod))
        ]


class WarmPools:
    def __init__(self, cache: PodCache, bus: Bus, may_act: Callable[[], bool]) -> None:
        self._cache = cache
        self._bus = bus
        self._may_act = may_act
        self._wanted: dict[str, WarmPool] | None = None
        # By the pool's name: what was refused, why, and when.
        self._refusals: dict[str, tuple[str, StartFailure, float]] = {}
        self._reported: dict[str, tuple[Environment, _Condition]] = {}
        self._wake = asyncio.Event()
        cache.listeners.append(self._on_change)

    def keep(self, pools: Collection[WarmPool]) -> None:
        """These and no others."""
        self._wanted = {pool.name: pool for pool in pools}
        self._wake.set()

    async def run(self) -> None:
        await self._cache.loaded()
        while True:
            self._wake.clear()
            if self._wanted is not None and self._may_act():
                try:
                    await self._reconcile(self._wanted)
                except FissileError as error:
                    log.warning("cannot reconcile the warm pools: %s", error)
            with suppress(TimeoutError):
                async with asyncio.timeout(_RESYNC_EVERY):
                    await self._wake.wait()
            await asyncio.sleep(_SHORTEST_PAUSE)

    def _on_change(self, kind: Kind, found: Object, gone: bool) -> None:
        if label(found, labels.STATE) == "warm":
            self._wake.set()

    async def _reconcile(self, wanted: dict[str, WarmPool]) -> None:
        cache = self._cache
        for pool in wanted.values():
            if not pool.problem:
                await self._deploy(pool)
            self._report(pool)
        places = {(pool.namespace, pool.name) for pool in wanted.values()}
        for deployment in cache.every(DEPLOYMENTS, "warm"):
            if key_of(deployment) not in places:
                await cache.delete(DEPLOYMENTS, deployment)
        # A Deployment replaces an evicted pod, but leaves it lying.
        for pod in cache.every(PODS, "warm"):
            if health.is_finished(pod) and not health.is_terminating(pod):
                await cache.delete(PODS, pod)
        for name in self._reported.keys() - wanted.keys():
            self._refusals.pop(name, None)
            # An environment whose builder was taken away must not keep that builder's failure.
            self._emit(self._reported.pop(name)[0], ("True", "NotNeeded", ""))

    async def _deploy(self, pool: WarmPool) -> None:
        found = self._cache.get(DEPLOYMENTS, pool.namespace, pool.name)
        running = found and (label(found, labels.TEMPLATE), found["spec"]["replicas"])
        refused, _, when = self._refusals.get(pool.name, ("", None, 0.0))
        if refused == pool.fingerprint and time.monotonic() < when + _RETRY_AFTER:
            return
        self._refusals.pop(pool.name, None)
        if running == (pool.fingerprint, pool.size):
            return
        body = manifests.deployment(pool.name, pool.tags("warm"), pool.pod, pool.size)
        try:
            await self._cache.put(
                DEPLOYMENTS, pool.namespace, body, "spec/replicas", "spec/template"
            )
        except Unavailable:
            raise
        except FissileError as error:
            failure = StartFailure("PodRefused", str(error))
            self._refusals[pool.name] = (pool.fingerprint, failure, time.monotonic())

    def _report(self, pool: WarmPool) -> None:
        environment, condition = pool.environment, self._condition(pool)
        earlier, said = self._reported.get(pool.name, (environment, None))
        same = (earlier.metadata.uid, earlier.spec) == (environment.metadata.uid, environment.spec)
        if not same or said != condition:
            self._reported[pool.name] = (environment, condition)
            self._emit(environment, condition)

    def _emit(self, environment: Environment, condition: _Condition) -> None:
        status, reason, message = condition
        self._bus.emit(
            StatusReported(
                namespace=environment.namespace,
                plural=environment.plural,
                name=environment.name,
                uid=environment.metadata.uid,
                condition=_CONDITIONS[self._cache.role],
                status=status,
                reason=reason,
                message=message,
            )
        )

    def _condition(self, pool: WarmPool) -> _Condition:
        if pool.problem:
            return "False", "PodRefused", pool.problem
        cache = self._cache
        pods = pool.pods(cache)
        if pool.name in self._refusals:
            failure: StartFailure | None = self._refusals[pool.name][1]
        elif not pool.size or any(map(health.is_ready, pods)):
            return "True", "Available", ""
        else:
            failure = next(filter(None, map(cache.start_failure, pods)), None)
            failure = failure or health.replica_failure(
                cache.get(DEPLOYMENTS, pool.namespace, pool.name)
            )
        if failure:
            return "False", failure.reason, failure.message
        return "Unknown", "Starting", "no warm pod is ready"
