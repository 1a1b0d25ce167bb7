"""Measures a pool's load, and says how many instances to ask for. Time is passed in."""

from itertools import islice

from fissile.model.plans import Revision
from fissile.router.instances.balancer import Balancer
from fissile.router.instances.scaling import Load, wanted_instances
from fissile.router.instances.service_time import ServiceTime
from fissile.service.machine import contention

# A pool asks more often than this for as long as calls wait.
_LONGEST_PAUSE = 0.5


class Autoscaler:
    def __init__(self, balancer: Balancer, service_time: ServiceTime, cores: int) -> None:
        self._balancer = balancer
        self._service_time = service_time
        self._cores = cores
        self._asked_at = self._backlog_since = 0.0

    def wanted(self, revision: Revision, waiting: int, now: float) -> int:
        """How many instances the pool should have in all, or 0 if it needs no more."""
        if revision.obstacle:
            return 0
        usable = self._balancer.usable
        if not usable or now - self._asked_at > _LONGEST_PAUSE:
            self._backlog_since = now
        self._asked_at = now
        if usable >= revision.max_instances:
            return 0
        if revision.once_only:
            wanted = usable + waiting
        else:
            wanted = wanted_instances(self._load(revision, waiting, now), self._cores)
            if wanted > max(usable, self._cores) and self._router_is_behind():
                return 0
        # The executor still counts an abandoned instance until this router has left it.
        leaving = sum(
            bool(upstream.abandoned) and upstream.busy and upstream.revision.id == revision.id
            for upstream in self._balancer.upstreams.values()
        )
        wanted = min(wanted + leaving, revision.max_instances)
        return wanted if wanted > usable else 0

    def _router_is_behind(self) -> bool:
        """Calls look slow while their answers lie unread, and more instances do not help then."""
        busy = self._balancer.busy
        return 2 * sum(slot.waits_for_router() for slot in busy) > len(busy)

    def _load(self, revision: Revision, waiting: int, now: float) -> Load:
        busy = [slot for slot in self._balancer.busy if not slot.upstream.retired]
        instances = [it.instance for it in self._balancer.upstreams.values() if not it.retired]
        return Load(
            start_seconds=min((instance.start_seconds for instance in instances), default=0),
            backlog_age=now - self._backlog_since,
            contention=contention() if busy and busy[0].upstream.is_local else 1.0,
            instances=self._balancer.usable,
            calls_per_instance=revision.calls_per_instance,
            # A call that was taken back leaves a gap in its slot.
            waiting=waiting
            + sum(call is not None for slot in busy for call in islice(slot.calls, 1, None)),
            service=self._service_time.steady,
            running=[now - slot.since for slot in busy],
        )
