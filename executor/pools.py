"""Warm pools: generic instances of each environment, started before anyone needs them."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from fissile.executor.environments import LaunchConfig
from fissile.executor.lifecycle import InstanceLifecycle, Services
from fissile.executor.scaling.failures import pool_backoff
from fissile.model.errors import FissileError, Invalid
from fissile.model.resources.environment import Environment

log = logging.getLogger(__name__)

# A fork competes for the processor with the cold call that emptied its place in the pool.
_REFILL_DELAY = 0.02
# Unless the cold starts never let up.
_LONGEST_REFILL_DELAY = 1.0


class Pool:
    def __init__(self, config: LaunchConfig, changed: Callable[[], None]) -> None:
        self.config = config
        self.lifecycles: list[InstanceLifecycle] = []
        self.backoff = pool_backoff()
        # When its environment last changed, by the monotonic clock.
        self.changed_at = float("-inf")
        self._changed = changed

    def take(self) -> InstanceLifecycle | None:
        """The oldest generic instance, which is the likeliest to be running already."""
        while self.lifecycles:
            lifecycle = self.lifecycles.pop(0)
            if lifecycle.stage == "generic":
                return lifecycle
        return None

    def trim(self, size: int) -> None:
        generic = [lifecycle for lifecycle in self.lifecycles if lifecycle.stage == "generic"]
        kept = [lifecycle for lifecycle in generic if lifecycle.follows(self.config)][:size]
        for lifecycle in self.lifecycles:
            if lifecycle not in kept:
                lifecycle.end("its pool changed")
        self.lifecycles = kept

    def became_ready(self, lifecycle: InstanceLifecycle) -> None:
        """A pool's instances never do."""

    def failed(self, lifecycle: InstanceLifecycle, error: FissileError) -> None:
        log.warning("cannot warm environment %s: %s", self.config.name, error)
        self.crashed(lifecycle)

    def crashed(self, lifecycle: InstanceLifecycle) -> None:
        self.backoff.failed(time.monotonic())

    def ended(self, lifecycle: InstanceLifecycle) -> None:
        if lifecycle in self.lifecycles:
            self.lifecycles.remove(lifecycle)
            self._changed()


class Pools:
    def __init__(
        self, services: Services, launch: Callable[[InstanceLifecycle], None], limit: int
    ) -> None:
        """`limit` bounds the generic instances of all pools together."""
        self._services = services
        self._launch = launch
        self._limit = limit
        self._pools: dict[str, Pool] = {}
        self._short = asyncio.Event()
        self._cold: list[InstanceLifecycle] = []

    def find(self, namespace: str, environment: str) -> Pool | None:
        return self._pools.get(Environment.key_for(namespace, environment))

    def update(self, key: str, environment: Environment | None) -> None:
        if environment is None:
            if pool := self._pools.pop(key, None):
                pool.trim(0)
        else:
            config = self._services.launch_config(environment)
            pool = self._pools.setdefault(key, Pool(config, self._short.set))
            if pool.config != config:
                pool.config, pool.backoff = config, pool_backoff()
                pool.changed_at = time.monotonic()
                pool.trim(config.pool_size)
        self._short.set()

    def trim(self) -> None:
        for pool in self._pools.values():
            pool.trim(pool.config.pool_size)

    def postpone_refill(self, starting: InstanceLifecycle) -> None:
        self._cold.append(starting)
        self._short.set()

    async def run(self) -> None:
        self._short.set()
        pause = None
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._short.wait()
            await self._let_cold_calls_pass()
            await self._services.lease.acquired.wait()
            self._short.clear()
            pause = self._refill(time.monotonic())

    async def _let_cold_calls_pass(self) -> None:
        latest = time.monotonic() + _LONGEST_REFILL_DELAY
        while self._cold and time.monotonic() < latest:
            await asyncio.sleep(_REFILL_DELAY)
            recent = time.monotonic() - _REFILL_DELAY
            self._cold = [
                lifecycle
                for lifecycle in self._cold
                if lifecycle.stage == "starting" or lifecycle.since > recent
            ]
        self._cold.clear()

    def _refill(self, now: float) -> float | None:
        """Returns how long it is until a pool that waits after failures may be filled."""
        runnable = [pool for pool in self._pools.values() if self._can_run(pool)]
        ready = [pool for pool in runnable if not pool.backoff.remaining(now)]
        self._services.backend.retain([pool.config.template for pool in ready])
        room = self._limit - sum(len(pool.lifecycles) for pool in runnable)
        for _ in range(room):
            short = [pool for pool in ready if len(pool.lifecycles) < pool.config.pool_size]
            if not short:
                break
            pool = min(short, key=lambda pool: len(pool.lifecycles))
            lifecycle = InstanceLifecycle.new(self._services, pool, pool.config)
            pool.lifecycles.append(lifecycle)
            self._launch(lifecycle)
        return min(filter(None, (pool.backoff.remaining(now) for pool in runnable)), default=None)

    def _can_run(self, pool: Pool) -> bool:
        try:
            self._services.backend.check(pool.config.template)
        except Invalid:
            return False
        return True
