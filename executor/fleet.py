"""One function's instances, and what routers have asked for it."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from math import inf

from fissile.bus.bus import Bus
from fissile.bus.events.instances import SpecializeFailed, SpecializeRequested
from fissile.executor.environments import LaunchConfig
from fissile.executor.lifecycle import InstanceLifecycle
from fissile.executor.scaling import demand
from fissile.executor.scaling.capacity import ReadyInstance
from fissile.executor.scaling.failures import crash_backoff, load_backoff
from fissile.executor.scaling.idle import SHORTEST_IDLE, idle_deadlines
from fissile.executor.scaling.strategy import Strategy
from fissile.executor.specialization import LoadFailed
from fissile.model.errors import FissileError, Unavailable
from fissile.model.plans import Revision
from fissile.service.backoff import Backoff

log = logging.getLogger(__name__)

# The "router" of an instance that only the function's minimum asks for.
NOBODY = ""

# An instance that dies sooner than this after loading could be restarted in a tight loop.
_EARLY_DEATH = 1.0


class Fleet:
    def __init__(
        self, key: str, bus: Bus, strategy: Strategy, changed: Callable[["Fleet"], None]
    ) -> None:
        self.key = key
        self.revision: Revision | None = None
        # Until their workloads have ended, so that a cap also counts those that drain.
        self.lifecycles: list[InstanceLifecycle] = []
        self._bus = bus
        self._strategy = strategy
        self._changed = changed
        self._requests: dict[str, demand.Request] = {}
        self._load_failures = self._new_load_backoff()
        self._crashes = crash_backoff()
        self._error: FissileError | None = None

    @property
    def active(self) -> list[InstanceLifecycle]:
        return [
            lifecycle for lifecycle in self.lifecycles if lifecycle.stage in ("starting", "ready")
        ]

    @property
    def unused(self) -> bool:
        return self.revision is None and not self.lifecycles and not self._requests

    def revise(self, revision: Revision | None) -> None:
        if not (revision and self.revision and revision.id == self.revision.id):
            self._load_failures, self._crashes, self._error = load_backoff(), crash_backoff(), None
        self.revision = revision
        self._changed(self)

    def request(self, event: SpecializeRequested, now: float, limit: int) -> None:
        wanted = event.wanted
        if wanted <= 0:
            self._requests.pop(event.router, None)
            self._changed(self)
            return
        if self.revision is not None and self.revision.id == event.revision:
            if self._load_failures.remaining(now):
                self._refuse(now)
                if not event.standing:
                    return
            wanted = self._strategy.wanted(self.revision, wanted)
        wanted = min(max(wanted, 0), limit)
        expires = now + demand.lifetime(event)
        request = demand.Request(event.revision, wanted, expires, wanted, event.standing)
        self._requests[event.router] = request
        self._changed(self)

    def retire_outdated(self, config: LaunchConfig | None, undecided: bool) -> None:
        """With `undecided`, the environment has changed and the plan may not show that yet."""
        revision = self.revision
        spared = undecided or (revision and revision.update)
        for lifecycle in self.active:
            if revision is None:
                lifecycle.retire("its function was deleted")
            elif lifecycle.record.revision != revision.id:
                lifecycle.retire("its function changed")
            elif (
                config is not None
                and not lifecycle.follows(config)
                and not (spared and lifecycle.stage == "ready")
            ):
                lifecycle.retire("its environment changed")
        if revision is not None:
            for lifecycle in self.active[revision.max_instances :]:
                lifecycle.retire("its function has a lower cap")

    def missing(self, now: float) -> list[str]:
        """The router for each instance that should be started, whatever the caps."""
        self._requests = {name: r for name, r in self._requests.items() if r.expires > now}
        revision = self.revision
        if revision is None or (revision.obstacle and revision.obstacle.passing):
            return []
        requests = {name: r for name, r in self._requests.items() if r.revision == revision.id}
        owners = [lifecycle.record.requested_by for lifecycle in self.active]
        starts = demand.starts_for(requests, owners, shared=not revision.once_only)
        if revision.obstacle is None:
            starts += [NOBODY] * (self._strategy.minimum(revision) - len(owners) - len(starts))
        return starts

    def retire_unclaimed(self, now: float) -> None:
        """At the cap, an instance that is kept for one router's next call blocks the others."""
        if self.revision and self.revision.once_only and not self.room(now):
            for lifecycle in self.lifecycles:
                if lifecycle.stage == "ready" and now - lifecycle.last_used > SHORTEST_IDLE:
                    lifecycle.retire("another router needed its room")

    def evict(self, lifecycle: InstanceLifecycle) -> None:
        lifecycle.retire("another function needed its room")
        # Or a request that was met would take the room straight back.
        self._forget_repeated()

    def shrink(self, count: int, reason: str) -> None:
        """The newest go, since WebSockets meet at the oldest."""
        ready = [lifecycle for lifecycle in self.lifecycles if lifecycle.stage == "ready"]
        for lifecycle in ready[max(len(ready) - count, self.minimum) :]:
            lifecycle.retire(reason)

    @property
    def minimum(self) -> int:
        return self._strategy.minimum(self.revision) if self.revision else 0

    def room(self, now: float) -> int:
        """How many instances the function's own cap and its failures allow to start now."""
        if self.revision is None or self.pause(now):
            return 0
        room = max(self.revision.max_instances - len(self.lifecycles), 0)
        if self._error is None:
            return room
        # After a failed load, one instance finds out whether the function loads again.
        return (
            0
            if any(lifecycle.stage == "starting" for lifecycle in self.lifecycles)
            else min(room, 1)
        )

    def pause(self, now: float) -> float:
        return max(self._load_failures.remaining(now), self._crashes.remaining(now))

    @property
    def expects_plan(self) -> bool:
        """A request has come for a function that is not known yet."""
        return self.revision is None and bool(self._requests)

    def add(self, lifecycle: InstanceLifecycle, router: str) -> None:
        self.lifecycles.append(lifecycle)
        # It goes to the back, so that routers take turns at a cap.
        if request := self._requests.pop(router, None):
            self._requests[router] = replace(request, credit=request.credit - 1)

    def idle_deadlines(self) -> dict[str, float]:
        if self.revision is None:
            return {}
        last_used = {
            lifecycle.id: lifecycle.last_used
            for lifecycle in self.lifecycles
            if lifecycle.stage == "ready"
        }
        return idle_deadlines(last_used, self._strategy.idle_timeout(self.revision), self._kept)

    def retire_idle(self, by: float) -> None:
        deadlines = self.idle_deadlines() if self.lifecycles else {}
        for lifecycle in self.lifecycles:
            if deadlines.get(lifecycle.id, inf) <= by:
                lifecycle.retire("it was idle")
                # No call waits beside an idle instance, so these are from routers that have died.
                if self.revision and not self.revision.once_only:
                    self._requests.clear()

    def ready_instances(self) -> list[ReadyInstance]:
        return [
            ReadyInstance(lifecycle.id, self.key, lifecycle.since, lifecycle.last_used, self._kept)
            for lifecycle in self.lifecycles
            if lifecycle.stage == "ready"
        ]

    def cannot_load(self, error: FissileError) -> None:
        now = time.monotonic()
        if not self._load_failures.remaining(now):
            log.warning("function %s cannot start: %s", self.key.partition(".")[2], error)
        self._load_failures.failed(now)
        self._error = error
        self._forget_repeated()
        self._refuse(now)

    def became_ready(self, lifecycle: InstanceLifecycle) -> None:
        if self._is_current(lifecycle):
            self._load_failures, self._error = self._new_load_backoff(), None
        self._changed(self)

    def failed(self, lifecycle: InstanceLifecycle, error: FissileError) -> None:
        if isinstance(error, Unavailable):
            self._crashes.failed(time.monotonic())
        elif self._is_current(lifecycle):
            self.cannot_load(error)

    def crashed(self, lifecycle: InstanceLifecycle) -> None:
        now = time.monotonic()
        expected = self.revision is not None and self.revision.once_only
        if not expected and now - lifecycle.since < _EARLY_DEATH:
            self._crashes.failed(now)

    def ended(self, lifecycle: InstanceLifecycle) -> None:
        self.lifecycles.remove(lifecycle)
        served_once = (
            self.revision and self.revision.once_only and lifecycle.record.state == "ready"
        )
        for router, request in self._requests.items():
            if request.standing and not served_once:
                self._requests[router] = replace(request, credit=request.credit + 1)
        self._changed(self)

    @property
    def _kept(self) -> int:
        revision = self.revision
        if revision is None:
            return 0
        # A new instance would get the very secret or environment that the update cannot load with.
        last_good = revision.update is not None and not revision.update.own_change
        return max(self._strategy.minimum(revision), revision.retained_instances, int(last_good))

    def _new_load_backoff(self) -> Backoff:
        return load_backoff()

    def _forget_repeated(self) -> None:
        """A standing request is its router's to withdraw."""
        self._requests = {name: r for name, r in self._requests.items() if r.standing}

    def _is_current(self, lifecycle: InstanceLifecycle) -> bool:
        return self.revision is not None and lifecycle.record.revision == self.revision.id

    def _refuse(self, now: float) -> None:
        revision, error = self.revision, self._error
        assert revision is not None
        self._bus.emit(
            SpecializeFailed(
                namespace=revision.namespace,
                function=revision.name,
                version=revision.version,
                revision=revision.id,
                message=str(error),
                detail=error.detail if isinstance(error, LoadFailed) else "",
                retry_after=self._load_failures.remaining(now),
            )
        )
