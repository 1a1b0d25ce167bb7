"""Keeps one kind's lanes equal to its trigger resources."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Generic, TypeVar

from fissile.bus.bus import Bus
from fissile.bus.events.base import Done
from fissile.bus.events.resources import ResourceChanged
from fissile.bus.kv import WatchCache
from fissile.model.errors import FissileError, Unavailable
from fissile.model.plans import Lane, LaneKind
from fissile.model.resources.trigger import EventTrigger
from fissile.service.tasks import together
from fissile.service.work_queue import WorkQueue
from fissile.storage.lanes.consumers import Lanes
from fissile.triggers.conditions import Conditions

T = TypeVar("T", bound=EventTrigger)

# Two releases side by side may disagree about a lane, and must not fight over it at full speed.
_REPAIR_AFTER = 1.0


class TriggerKind(ABC, Generic[T]):
    """What differs between kinds of trigger."""

    model: type[T]
    lane_kind: LaneKind
    # The conditions that say whether the lanes exist, and their reason when they do or do not.
    conditions: tuple[str, ...]
    ready_reason: str
    failed_reason: str

    def owns(self, trigger: T) -> bool:
        """Two components may share a kind of resource."""
        return True

    @abstractmethod
    async def lanes(self, trigger: T) -> list[Lane]:
        """The lanes that the trigger needs now. It makes the streams that they read."""

    async def started(self, trigger: T) -> None:
        """The trigger's lanes exist. It may be called again for the same trigger."""

    def problem(self, trigger: T) -> tuple[str, str] | None:
        """A reason and a message, if the trigger makes no events although its lanes exist."""
        return None

    async def retiring(self, lane: Lane) -> None:
        """The lane is about to go, with its backlog."""

    async def ended(self, key: str) -> None:
        """There is no such trigger of ours, and any lanes of it are about to go."""


class Reconciler(Generic[T]):
    def __init__(self, bus: Bus, kind: TriggerKind[T]) -> None:
        self._bus = bus
        self._kind = kind
        self._lanes = Lanes(bus)
        self._resources = bus.resources.watch(
            f"{kind.model.plural}.>", kind.model, self._resource_changed
        )
        self._plans = bus.plans.watch(f"lanes.{kind.lane_kind}.>", Lane, self._lane_changed)
        self._conditions = Conditions(bus, kind.conditions)
        # All by the trigger's key. A trigger holds as it was last read, unless it is due.
        self._read: dict[str, T] = {}
        self._declared: dict[str, dict[str, Lane]] = {}
        # One key at a time, so that `settle` never misses a key that is taken but not begun.
        self._queue = WorkQueue("set up", batch_size=1, first_pause=0.1, longest_pause=15)

    @property
    def stored(self) -> WatchCache[T]:
        """The triggers on the bus, with their latest statuses."""
        return self._resources

    async def run(self, role: str) -> None:
        """Serves as `role`, so subscribe to the role's other questions first."""
        self._bus.on_reconnect.add(self._recheck_all)
        try:
            await together(
                {
                    f"{role}.resources": self._resources.run(),
                    f"{role}.plans": self._plans.run(),
                    f"{role}.lanes": self._work(role),
                }
            )
        finally:
            self._bus.on_reconnect.discard(self._recheck_all)

    def recheck(self, concerned: Callable[[T], bool]) -> list[str]:
        """Something that these triggers' lanes depend on has changed. Returns their keys."""
        keys = [key for key, trigger in self._read.items() if concerned(trigger)]
        self._queue.add(*keys)
        return keys

    async def settle(self, keys: Iterable[str]) -> Done:
        """Returns once the lanes match the triggers as they are stored now, or cannot."""
        problems = [problem for key in keys if (problem := await self._reconcile(key))]
        return Done(problem=problems[0] if problems else "")

    async def _answer(self, question: ResourceChanged) -> Done:
        model = self._kind.model
        if question.plural != model.plural:
            return Done()
        return await self.settle([model.key_for(question.namespace, question.name)])

    async def _work(self, role: str) -> None:
        await self._bus.answer(ResourceChanged, self._answer)
        await self._resources.loaded.wait()
        await self._bus.serve(role)
        await self._queue.run_batches(self._reconcile_due)

    async def _reconcile_due(self, keys: list[str]) -> None:
        for key in keys:
            # It may concern one stream alone, so it must not pause the other triggers.
            with suppress(Unavailable):
                await self._reconcile(key, due=True)

    async def _reconcile(self, key: str, due: bool = False) -> str:
        """Returns the problem, if there is one. It is tried again by itself either way."""

        async def apply_if_stale(key: str) -> None:
            if self._queue.remove(key) or due or not await self._holds(key):
                await self._apply(key)

        try:
            await self._queue.process(key, apply_if_stale)
        except Unavailable:
            raise
        except Exception as error:
            return self._failed(key, error)
        return ""

    async def _holds(self, key: str) -> bool:
        known = self._read.get(key)
        if known is None:
            return False
        return _lane_inputs(known) == _lane_inputs(
            await self._bus.resources.get(key, self._kind.model)
        )

    async def _apply(self, key: str) -> None:
        kind = self._kind
        _, namespace, name = key.split(".")
        # In this order, a lane that a twin has just declared is never taken for a leftover.
        present = await self._lanes.of_trigger(kind.lane_kind, namespace, name)
        trigger = await self._bus.resources.get(key, kind.model)
        if trigger is not None and kind.owns(trigger):
            self._read[key] = trigger
            wanted = self._declared[key] = {lane.key: lane for lane in await kind.lanes(trigger)}
        else:
            trigger, wanted = None, {}
            self._read.pop(key, None)
            self._declared.pop(key, None)
            self._conditions.forget(key)
            await kind.ended(key)
        for lane in wanted.values():
            await self._lanes.declare(lane)
        for lane in present:
            if lane.key not in wanted:
                await kind.retiring(lane)
                await self._lanes.remove(lane)
        if trigger is not None:
            await kind.started(trigger)
            reason, problem = kind.problem(trigger) or (kind.ready_reason, "")
            self._conditions.report(trigger, trigger.status, reason, problem)

    def _failed(self, key: str, error: Exception) -> str:
        expected = isinstance(error, FissileError)
        problem = str(error) if expected else f"{type(error).__name__}; see the log"
        if trigger := self._read.get(key):
            self._conditions.report(trigger, trigger.status, self._kind.failed_reason, problem)
        return problem

    def _recheck_all(self) -> None:
        self._queue.add(*self._read)
        self._queue.hurry()

    def _resource_changed(self, key: str, old: T | None, new: T | None) -> None:
        if _lane_inputs(new) != _lane_inputs(self._read.get(key)) or new is None:
            self._queue.add(key)

    def _lane_changed(self, lane_key: str, old: Lane | None, new: Lane | None) -> None:
        lane = new or old
        if lane is not None:
            key = self._kind.model.key_for(lane.namespace, lane.trigger)
            if self._declared.get(key, {}).get(lane_key) != new:
                self._queue.add_later(key, _REPAIR_AFTER if key in self._read else 0)


def _lane_inputs(trigger: EventTrigger | None) -> object:
    """What lanes follow from. Our own reports change the rest."""
    if trigger is None:
        return None
    status = trigger.status.model_dump(exclude={"conditions", "observed_generation"})
    return trigger.metadata.uid, trigger.spec, status
