"""Runs each build in a builder pod of its own, which is deleted afterwards."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import aiohttp

from fissile import __version__
from fissile.bus.bus import Bus
from fissile.bus.leases import Lease
from fissile.components.builder.build_log import BuildLog
from fissile.components.builder.runner import DEFAULT_COMMAND, Order
from fissile.fetcher.worker import check_async
from fissile.kube.health import monitored
from fissile.kube.kinds import PODS, Kind, Object
from fissile.kube.pods import health, images, manifests
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.claims import Claim, Claims, Lost
from fissile.kube.pods.pools import WarmPool, WarmPools
from fissile.kube.pods.settings import PodSettings
from fissile.kube.pods.sidecars import Sidecars
from fissile.kube.settings import KubeSettings
from fissile.model.errors import FissileError, Invalid
from fissile.model.resources.environment import Environment
from fissile.service.tasks import persist, together
from fissile.storage.archives.files import save_chunks

# Seconds for which a lost pod, or an API server that is away, means trying another pod.
_RETRY_FOR = 60
_EXIT_STATUS_TIMEOUT = 2
_LONGEST_MESSAGE = 4096


class PodRunner:
    def __init__(
        self, cache: PodCache, sidecars: Sidecars, bus: Bus, lease: Lease, size_limit: int
    ) -> None:
        self.identity = f"{__version__} {manifests.fingerprint(cache.settings.builder_images)}"
        self._cache = cache
        self._sidecars = sidecars
        self._bus = bus
        self._size_limit = size_limit
        self._specs = manifests.PodSpecs(cache.settings, bus.signer)
        self._claims = Claims(cache, lambda: lease.held)
        self._pools = WarmPools(cache, bus, lambda: lease.held)
        # An image's name cannot tell whether it has Fission's `/builder`, so a first pod tries.
        self._with_entry_point: set[str] = set()
        self._changed = asyncio.Event()
        cache.listeners.append(self._note_entry_point)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, cluster: KubeSettings, settings: PodSettings, bus: Bus, lease: Lease, size_limit: int
    ) -> AsyncIterator["PodRunner"]:
        async with monitored(cluster, bus) as kube, Sidecars.open(bus.signer) as sidecars:
            yield cls(PodCache(kube, settings, "builder"), sidecars, bus, lease, size_limit)

    async def keep_pools(self) -> None:
        """Keeps a pod warm for each environment that names a builder, until cancelled."""
        changed = self._changed
        environments = self._bus.resources.watch(
            Environment.key_for("*", "*"), Environment, lambda *_: changed.set()
        )

        async def follow() -> None:
            await environments.loaded.wait()
            while True:
                changed.clear()
                self._pools.keep(
                    [self._pool(it) for it in environments.items.values() if it.spec.builder.image]
                )
                await changed.wait()

        await together(
            {
                "builder.pods": self._cache.run(),
                "builder.warm-pools": self._pools.run(),
                "builder.sweep": self._claims.sweep(),
                "builder.pool-environments": environments.run(),
                "builder.pool-changes": follow(),
            }
        )

    async def run(self, order: Order, build_log: BuildLog) -> Path:
        await self._cache.loaded()
        built = await persist(lambda: self._attempt(order, build_log), _RETRY_FOR)
        await check_async(built)
        return built

    def has_our_image(self, environment: Environment) -> bool:
        settings, spec = self._cache.settings, environment.spec
        image = settings.image("builder", spec.builder.image, spec.language)
        return settings.is_ours("builder", image)

    def _pool(self, environment: Environment) -> WarmPool:
        pod = partial(self._specs.builder, environment, with_entry_point=self._with_entry_point)
        return WarmPool.of(self._cache, environment, 1, pod)

    def _note_entry_point(self, kind: Kind, pod: Object, gone: bool) -> None:
        if kind == PODS and health.lacks_program(pod, images.BUILDER_COMMAND[0]):
            self._with_entry_point.add(pod["spec"]["containers"][0]["image"])
            self._changed.set()

    async def _take(self, claim_id: str, environment: Environment) -> Claim:
        pool = self._pool(environment)
        try:
            return await self._claims.take(claim_id, pool, {})
        except FissileError:
            if self._pool(environment).fingerprint != pool.fingerprint:
                raise Lost("the builder's image has an entry point of its own") from None
            raise

    async def _attempt(self, order: Order, build_log: BuildLog) -> Path:
        claim_id = secrets.token_hex(6)
        try:
            claim = await self._take(claim_id, order.environment)
            await claim.confirm()
            built = order.folder / "deployment"
            await together(
                {
                    "builder.pod.build": self._build(claim, order, build_log, built),
                    "builder.pod.death": _fail_at_death(claim),
                }
            )
            return built
        finally:
            await asyncio.shield(self._claims.release(claim_id, 0))

    async def _build(self, claim: Claim, order: Order, build_log: BuildLog, built: Path) -> None:
        spec, call = order.environment.spec, self._sidecars.call
        program, *arguments = order.command
        # An image of Fission's kind may have its script there, and not on the PATH.
        if program == DEFAULT_COMMAND and spec.builder.command.split()[:1] == ["/build"]:
            program = "/build"
        command = " ".join([program, *arguments])
        top = "keep" if order.keeps_top_folder else "drop"
        build_log.say(f"Running {command} in pod {claim.pod['metadata']['name']}")
        last_output = b""
        try:
            with await asyncio.to_thread(order.source.open, "rb") as source:
                async with call(
                    claim.pod, "POST", "/build", source, command=command, top=top
                ) as log:
                    await _check(log)
                    async for output in log.content.iter_any():
                        build_log.write(output)
                        last_output = (last_output + output)[-_LONGEST_MESSAGE:]
            advice = images.root_advice(claim.pod, last_output.decode(errors="replace"))
            async with call(claim.pod, "GET", "/result") as result:
                await _check(result, "" if self.has_our_image(order.environment) else advice)
                await save_chunks(result.content.iter_any(), built, self._size_limit)
        except (aiohttp.ClientError, _HungUp) as error:
            # The pod's status knows better why, and comes a little later.
            await asyncio.sleep(_EXIT_STATUS_TIMEOUT)
            kind = Lost if health.is_terminating(claim.pod) else FissileError
            raise kind(f"lost the builder pod: {error}") from None


class _HungUp(Exception):
    pass


async def _fail_at_death(claim: Claim) -> None:
    await claim.over.wait()
    kind = Lost if health.is_terminating(claim.pod) else FissileError
    raise kind(f"the builder {claim.cause}")


async def _check(response: aiohttp.ClientResponse, advice: str = "") -> None:
    if response.status != 200:
        text = (await response.content.read(_LONGEST_MESSAGE)).decode(errors="replace")
        raise {409: Lost, 502: _HungUp}.get(response.status, Invalid)(text + advice)
