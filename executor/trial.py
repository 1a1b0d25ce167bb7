"""Loads a function's next revision in one instance, while its current one serves."""

from fissile.executor.fleet import Fleet
from fissile.executor.scaling.capacity import ReadyInstance
from fissile.model.plans import Revision
from fissile.service.backoff import Backoff

# In place of a router's name. Unlike a minimum, it may take an idle instance's room.
_ROLLOUT = "rollout"


def trial_key(key: str) -> str:
    return f"{key}+next"


def trial_backoff() -> Backoff:
    """No call waits for a trial, but a failure's cause may pass, as a database's outage does."""
    return Backoff(first=10, longest=300)


class Trial(Fleet):
    """The controller switches the plan when it sees the instance ready. The fleet then takes it."""

    _attempt = 0

    def follow(self, revision: Revision | None, attempt: int) -> None:
        if attempt != self._attempt:
            self._attempt = attempt
            self._load_failures.reset()
        self.revise(revision and revision.model_copy(update={"max_instances": 1}))

    def hand_over(self, fleet: Fleet) -> None:
        for lifecycle in self.active:
            if fleet.revision and lifecycle.record.revision == fleet.revision.id:
                self.lifecycles.remove(lifecycle)
                lifecycle.owner = fleet
                fleet.lifecycles.append(lifecycle)

    @property
    def is_loading(self) -> bool:
        return any(lifecycle.stage == "starting" for lifecycle in self.lifecycles)

    def missing(self, now: float) -> list[str]:
        if self.revision is None or self.active:
            return []
        # A `onceOnly` instance serves only the router that it was started for.
        routers = self._bus.members.live("router") if self.revision.once_only else []
        return [routers[0].name if routers else _ROLLOUT]

    def retire_unclaimed(self, now: float) -> None:
        """Its instance waits for the switch, not for a call."""

    def room(self, now: float) -> int:
        return 0 if self.pause(now) else 1

    def idle_deadlines(self) -> dict[str, float]:
        return {}

    def ready_instances(self) -> list[ReadyInstance]:
        return []

    def _new_load_backoff(self) -> Backoff:
        return trial_backoff()
