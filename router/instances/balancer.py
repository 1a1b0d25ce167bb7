"""Chooses the instance, and its slot, for each call. Time is passed in."""

from collections import deque

from fissile.model.plans import Keyspace, Revision
from fissile.router.instances import sticky
from fissile.router.instances.call import Call
from fissile.router.instances.service_time import STUCK
from fissile.router.instances.slot import Slot
from fissile.router.instances.upstream import Upstream

# The most calls in one pipeline, and the largest body of each.
_DEEPEST_PIPELINE = 64
_LARGEST_PIPELINED = 16 << 10
# Waking an idle instance costs more than a wait of this fraction of a full pipeline.
_WORTH_WAKING = 5


class Balancer:
    def __init__(self, cores: int) -> None:
        # By instance id, in the order in which they became ready. Retired ones stay until they end.
        self.upstreams: dict[str, Upstream] = {}
        # How many of them take new calls.
        self.usable = 0
        # An ordered set.
        self.busy: dict[Slot, None] = {}
        self._idle: deque[Slot] = deque()
        self._cores = cores
        # The slots of calls that run alone, each with the other slots of its instance.
        self._set_aside: dict[Slot, list[Slot]] = {}

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def add(self, upstream: Upstream, slots: list[Slot], preferred: bool) -> None:
        """Each router prefers the instances that it asked for, so that routers rarely share one."""
        upstream.slots = slots
        self.upstreams[upstream.instance.id] = upstream
        self.usable += 1
        if preferred:
            self._idle.extend(slots)
        else:
            self._idle.extendleft(slots)
        if len(slots) > 1:
            # Every instance gets a first call before any gets a second.
            self._idle = deque(sorted(self._idle, key=lambda slot: -slot.index))

    def retire(self, upstream: Upstream) -> None:
        upstream.retired = True
        self.usable -= 1
        self._idle = deque([slot for slot in self._idle if slot.upstream is not upstream])
        for each in upstream.slots:
            each.retire()

    def choose(self, call: Call, revision: Revision, depth: int, now: float) -> Slot | None:
        """A slot that already has calls pipelines this one. It may hold up to `depth`."""
        if revision.keyspace and self.usable > 1 and (own := self._sticky(call, revision.keyspace)):
            return own
        ordinary = not (call.streams_body or call.is_head or call.long_lived)
        small = len(call.body) <= _LARGEST_PIPELINED
        if depth and self.busy and ordinary and small and revision.calls_per_instance == 1:
            if self._idle and len(self.busy) < self._cores:
                depth //= _WORTH_WAKING
            if call.requeues > 1 and self._idle:
                # It has been stuck behind slow calls twice, and they may be all that is left.
                depth = 0
            shortest, fewest = None, min(depth, _DEEPEST_PIPELINE)
            for slot in self.busy:
                if slot.accepts_more and len(slot.calls) < fewest and now - slot.since < STUCK:
                    shortest, fewest = slot, len(slot.calls)
            if shortest:
                return shortest
        if not self._idle:
            return None
        # The last used goes first, so that spare instances fall idle; unless they stay anyway.
        slot = self._idle.popleft() if self.usable <= revision.min_instances else self._idle.pop()
        self.busy[slot] = None
        return slot

    def _sticky(self, call: Call, keyspace: Keyspace) -> Slot | None:
        """A free slot of the instance that the call's key belongs to."""
        if not (keyspace.sticky_header or keyspace.sticky_parameter):
            return None
        key = sticky.sticky_key(call.head, keyspace)
        upstream = sticky.owner(key, self.upstreams.values()) if key else None
        slot = next((it for it in self._idle if it.upstream is upstream), None)
        if slot:
            self._idle.remove(slot)
            self.busy[slot] = None
        return slot

    def choose_alone(self) -> Slot | None:
        """A slot of an empty instance, whose other slots stay unused until it is released."""
        in_use = {slot.upstream for slot in self.busy}
        slot = next((it for it in reversed(self._idle) if it.upstream not in in_use), None)
        if slot:
            upstream = slot.upstream
            self._set_aside[slot] = [
                it for it in self._idle if it.upstream is upstream and it is not slot
            ]
            self._idle = deque([it for it in self._idle if it.upstream is not upstream])
            self.busy[slot] = None
        return slot

    def release(self, slot: Slot) -> bool:
        """The slot has no call left. Returns whether it will be used again."""
        del self.busy[slot]
        if self._set_aside and (others := self._set_aside.pop(slot, None)):
            self._idle.extend(() if slot.upstream.retired else others)
        if slot.upstream.retired or slot.single_use:
            return False
        self._idle.append(slot)
        return True

    def oldest(self) -> Upstream | None:
        """Every router finds the same one, so all of a function's WebSockets meet there."""
        return next((each for each in self.upstreams.values() if not each.retired), None)

    def unstarted(self) -> int:
        """How many calls have been sent and have not started."""
        return sum(
            1
            for slot in self.busy
            for position, call in enumerate(slot.calls)
            if call and (position or not slot.running)
        )
