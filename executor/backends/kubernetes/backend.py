"""Workloads as pods, claimed from their environment's warm pool."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp

from fissile.bus.bus import Bus
from fissile.bus.leases import Lease
from fissile.executor.backends.protocol import Ended, Found, Template, Workload
from fissile.executor.environments import LaunchConfig
from fissile.kube.kinds import PODS, Object
from fissile.kube.pods import contract, health, labels
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.claims import Claim, Claims
from fissile.kube.pods.labels import annotation, label
from fissile.kube.pods.manifests import PodSpecs
from fissile.kube.pods.pools import WarmPool, WarmPools
from fissile.kube.pods.sidecars import Sidecars
from fissile.model.resources.environment import Environment
from fissile.service.tasks import together

from .meter import PodMeter

log = logging.getLogger(__name__)

_ANSWER_TIMEOUT = 1.0


@dataclass(frozen=True, kw_only=True)
class PodTemplate(Template):
    # Of the pod's spec. The pool's size has no bearing on which pods are interchangeable.
    spec: str
    shared: bool
    pool: WarmPool = field(repr=False, hash=False)


class PodBackend:
    def __init__(self, cache: PodCache, sidecars: Sidecars, bus: Bus, lease: Lease) -> None:
        self.cache = cache
        self.specs = PodSpecs(cache.settings, bus.signer)
        self.claims = Claims(cache, lambda: lease.held, self._on_end)
        self.meter = PodMeter(cache, self.claims, sidecars)
        self._pools = WarmPools(cache, bus, lambda: lease.held)
        self._sidecars = sidecars
        self._ends: asyncio.Queue[Ended] = asyncio.Queue()
        self._surveyed = asyncio.Event()

    def launch_config(self, environment: Environment) -> LaunchConfig:
        """It asks for no generic instances, since a Deployment keeps the warm pods."""
        spec, settings = environment.spec, self.cache.settings
        named = spec.runtime.image
        foreign = bool(named) and not settings.is_ours(
            "function", settings.image("function", named, spec.language)
        )
        # Our runtimes hold one function each, and version 1 has one path for code.
        shared = spec.allowed_functions_per_container == "infinite" and foreign and spec.version > 1
        mode: contract.Mode = "shared" if shared else "single"
        pool = WarmPool.of(
            self.cache,
            environment,
            1 if shared else spec.effective_pool_size,
            lambda name: self.specs.runtime(environment, name, mode),
        )
        template = PodTemplate(
            spec.runtime.image, spec.language or "", spec=pool.fingerprint, shared=shared, pool=pool
        )
        grace = spec.termination_grace_period
        return LaunchConfig(
            environment.namespace, environment.name, template, spec.version, 0, grace
        )

    async def run(self) -> None:
        await together(
            {
                "executor.pods": self.cache.run(),
                "executor.warm-pools": self._pools.run(),
                "executor.meter": self.meter.run(),
                "executor.sweep": self._sweep(),
            }
        )

    async def survey(self) -> dict[str, Found]:
        await self.cache.loaded()
        found = {}
        for pod in self.cache.every(PODS, "claimed"):
            restarts = int(annotation(pod, labels.RESTARTS) or 0)
            claim = self.claims.follow(label(pod, labels.CLAIM), pod, restarts)
            ready = health.is_ready(pod)
            address = health.address(pod, contract.RUNTIME_PORT) if ready else ""
            found[claim.id] = Found(address, used=True)
            if not ready:
                self._ends.put_nowait(Ended(claim.id, "stopped being ready"))
        self._surveyed.set()
        return found

    def check(self, template: Template) -> None:
        """Any image may be tried. What is wrong with a pod shows in its environment's status."""

    async def ensure(self, workload: Workload) -> str:
        template = workload.template
        assert isinstance(template, PodTemplate)
        if template.shared:
            claim = await self.claims.share(workload.id, template.pool)
        else:
            tags = {
                labels.FUNCTION: workload.function,
                labels.FUNCTION_NAMESPACE: template.pool.environment.namespace,
                labels.FUNCTION_UID: workload.function_uid,
            }
            claim = await self.claims.take(workload.id, template.pool, tags)
        return health.address(claim.pod, contract.RUNTIME_PORT)

    def pod_of(self, workload: str) -> str:
        claim = self.claims.held.get(workload)
        return labels.full_name(claim.pod) if claim else ""

    async def watch(self) -> AsyncIterator[Ended]:
        while True:
            yield await self._ends.get()

    async def remove(self, workload: str, grace: float) -> None:
        """Returns once Kubernetes has the request. A lost node would never confirm the end."""
        await self.claims.release(workload, math.ceil(grace))

    async def let_stop(self, pod: Object, port: int) -> bool:
        """Ends the `preStop` hook that waits there for the pod to be drained."""
        with suppress(aiohttp.ClientError, TimeoutError):
            async with (
                asyncio.timeout(_ANSWER_TIMEOUT),
                self._sidecars.call(pod, "POST", contract.DRAINED, with_token=False, port=port),
            ):
                return True
        return False

    def retain(self, templates: Collection[Template]) -> None:
        self._pools.keep([each.pool for each in templates if isinstance(each, PodTemplate)])

    async def close(self) -> None:
        """Pods need nothing from this process."""

    def _on_end(self, claim: Claim) -> None:
        # The kubelet brings a container function's pod back by itself.
        if claim.cause and label(claim.pod, labels.EXECUTOR) == "container":
            claim.keep_pod = True
        cause = claim.cause or "is losing its pod"
        self._ends.put_nowait(Ended(claim.id, cause, ahead=not claim.cause))

    async def _sweep(self) -> None:
        await self._surveyed.wait()
        warm = filter(health.is_ready, self.cache.every(PODS, "warm"))
        await asyncio.gather(*map(self._discard_if_used, warm))
        await self.claims.sweep()

    async def _discard_if_used(self, pod: Object) -> None:
        """An executor that was killed may have given it a function, and not yet relabelled it."""
        with suppress(aiohttp.ClientError, TimeoutError):
            async with (
                asyncio.timeout(_ANSWER_TIMEOUT),
                self._sidecars.call(pod, "GET", "/unused") as response,
            ):
                used = response.status == 409
            if used and self.claims.is_free(pod):
                await self.claims.discard(pod, 0)
