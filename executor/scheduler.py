"""Turns what functions need into starts and evictions, within the machine's cap."""

import asyncio
import heapq
import time
from collections.abc import Callable
from contextlib import suppress

from fissile.executor.fleet import NOBODY, Fleet
from fissile.executor.governor import Governor
from fissile.executor.lifecycle import InstanceLifecycle, Services
from fissile.executor.pools import Pool, Pools
from fissile.executor.scaling.capacity import Need, evictions, grant, urgency
from fissile.executor.scaling.resources import SHORTEST_WINDOW
from fissile.executor.trial import Trial, trial_key
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.model.plans import Revision

# How often a function that waits is looked at again: instances turn idle without any event.
_RETRY = 0.25
# How long a revision may be ahead of its environment, which comes by another stream.
_ENVIRONMENT_LAG = 1.0
# Hundreds of starts at once would starve the lease and the bus, and all finish late. A start that
# takes longer than `_QUICK_START` waits for something else, such as an import, and is not counted.
_MOST_STARTS = 64
_QUICK_START = 2.0
# However many functions an apply changes, only these many load their next revision at a time.
MOST_TRIALS = 4
# An environment's change is here before the plans that say whether its instances should stay.
_PLAN_LAG = 3.0
# A pass looks at every function that waits. A slow one is followed by a rest of this many times its
# length, so that most of the time goes to the starts themselves.
_SLOW_PASS = 0.002
_REST = 4


class Scheduler:
    def __init__(
        self,
        services: Services,
        pools: Pools,
        launch: Callable[[InstanceLifecycle], None],
        limit: int,
    ) -> None:
        self.fleets: dict[str, Fleet] = {}
        # Set whenever an instance may have come nearer to its idle deadline.
        self.moved = asyncio.Event()
        self.limit = limit
        self._services = services
        self._pools = pools
        self._launch = launch
        # Only these are looked at, so a cold start costs the same with any number of functions.
        self._unsettled: dict[Fleet, float] = {}
        self._occupied: set[Fleet] = set()
        self._starting: list[InstanceLifecycle] = []
        self._wake = asyncio.Event()
        self._governor = Governor(services.meter) if services.meter else None
        # When the functions that the governor holds back are to be measured again.
        self._measure_in = _RETRY

    def fleet(self, key: str) -> Fleet:
        if key not in self.fleets:
            self.fleets[key] = Fleet(key, self._services.bus, self._services.strategy, self.review)
        return self.fleets[key]

    def trial(self, key: str) -> Trial:
        key, services = trial_key(key), self._services
        trial = self.fleets.get(key)
        if not isinstance(trial, Trial):
            trial = self.fleets[key] = Trial(key, services.bus, services.strategy, self.review)
        return trial

    def review(self, fleet: Fleet) -> None:
        self._unsettled.setdefault(fleet, time.monotonic())
        if fleet.lifecycles:
            self._occupied.add(fleet)
        else:
            self._occupied.discard(fleet)
        self._wake.set()
        self.moved.set()

    def trim(self, fleet: Fleet) -> None:
        if self._governor:
            self._governor.trim(fleet, time.monotonic())

    async def run(self) -> None:
        pause: float | None = 0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wake.wait()
            await self._services.lease.acquired.wait()
            self._wake.clear()
            now = time.monotonic()
            began = time.thread_time()
            self._reconcile(now)
            if (took := time.thread_time() - began) > _SLOW_PASS:
                await asyncio.sleep(took * _REST)
            pauses = (fleet.pause(now) or self._measure_in for fleet in self._unsettled)
            pause = min(pauses, default=None)

    def _reconcile(self, now: float) -> None:
        wanted: dict[Fleet, list[str]] = {}
        self._measure_in = _RETRY
        trials = sum(isinstance(it, Trial) and it.is_loading for it in self._occupied)
        for fleet in list(self._unsettled):
            revision = fleet.revision
            pool = self._pools.find(revision.namespace, revision.environment) if revision else None
            recent = pool is not None and now < pool.changed_at + _PLAN_LAG
            undecided = recent and not isinstance(fleet, Trial)
            fleet.retire_outdated(pool.config if pool else None, undecided)
            missing = fleet.missing(now)
            if not missing and not fleet.expects_plan and not (undecided and fleet.lifecycles):
                del self._unsettled[fleet]
                if fleet.unused:
                    self.fleets.pop(fleet.key, None)
                continue
            fleet.retire_unclaimed(now)
            if revision and (routers := self._helpful(fleet, missing[: fleet.room(now)], now)):
                if error := self._start_error(revision, pool):
                    if pool or revision.obstacle or now > self._unsettled[fleet] + _ENVIRONMENT_LAG:
                        fleet.cannot_load(error)
                elif not isinstance(fleet, Trial):
                    wanted[fleet] = routers
                elif trials < MOST_TRIALS:
                    wanted[fleet], trials = routers, trials + 1
        if wanted:
            self._share(wanted, now)

    def _helpful(self, fleet: Fleet, starts: list[str], now: float) -> list[str]:
        """Those that the processors and memory have room for. A function's minimum always has."""
        active = fleet.active
        owed = fleet.minimum - len(active)
        if self._governor is None or len(starts) <= owed:
            return starts
        room = max(self._governor.room(fleet, now), owed)
        if room < len(starts):
            steady_for = now - max([self._unsettled[fleet], *(each.since for each in active)])
            self._measure_in = min(self._measure_in, max(steady_for / 4, SHORTEST_WINDOW))
        return starts[:room]

    def _start_error(self, revision: Revision, pool: Pool | None) -> FissileError | None:
        if revision.obstacle:
            return Invalid(revision.obstacle.message)
        if revision.strategy == "container":
            return Invalid("a container function needs Kubernetes; use an environment instead")
        if pool is None:
            return NotFound(f"no environment {revision.environment!r}; see `fissile env list`")
        try:
            self._services.backend.check(pool.config.template)
        except Invalid as error:
            return error
        return None

    def _share(self, wanted: dict[Fleet, list[str]], now: float) -> None:
        self._starting = [
            lifecycle
            for lifecycle in self._starting
            if lifecycle.stage == "starting" and now - lifecycle.since < _QUICK_START
        ]
        most = _MOST_STARTS - len(self._starting)
        running = sum(len(fleet.lifecycles) for fleet in self._occupied)
        granted = grant(_needs(wanted), running, self.limit, most)
        for fleet, routers in wanted.items():
            for _ in range(granted[fleet.key]):
                self._start(fleet, routers.pop(0))
        if granted.total() < most and (unmet := _needs(wanted)):
            self._make_room(heapq.nsmallest(_MOST_STARTS, unmet, key=urgency), now)

    def _make_room(self, needs: list[Need], now: float) -> None:
        lifecycles = {
            lifecycle.id: (fleet, lifecycle)
            for fleet in self._occupied
            for lifecycle in fleet.lifecycles
        }
        active = sum(len(fleet.active) for fleet in self._occupied)
        lingering = sum(
            lifecycle.stage in ("draining", "ending") and now - lifecycle.since > _RETRY
            for _, lifecycle in lifecycles.values()
        )
        ready = [each for fleet in self._occupied for each in fleet.ready_instances()]
        for instance in evictions(needs, ready, active, self.limit, now, lingering):
            fleet, lifecycle = lifecycles[instance]
            fleet.evict(lifecycle)

    def _start(self, fleet: Fleet, router: str) -> None:
        revision = fleet.revision
        assert revision is not None
        pool = self._pools.find(revision.namespace, revision.environment)
        assert pool is not None
        lifecycle = pool.take()
        if lifecycle is None:
            lifecycle = InstanceLifecycle.new(self._services, fleet, pool.config)
            self._launch(lifecycle)
        lifecycle.assign(fleet, pool.config, revision, router)
        fleet.add(lifecycle, router)
        self._starting.append(lifecycle)
        self._occupied.add(fleet)
        self._pools.postpone_refill(lifecycle)


def _needs(wanted: dict[Fleet, list[str]]) -> list[Need]:
    return [
        Need(fleet.key, len(fleet.active), len(routers), calls_wait=routers[0] != NOBODY)
        for fleet, routers in wanted.items()
        if routers
    ]
