"""Tells the controller a trigger's conditions."""

from typing import Literal

from fissile.bus.bus import Bus
from fissile.bus.events.resources import StatusReported
from fissile.model.resources.base import Resource, Status


class Conditions:
    def __init__(self, bus: Bus, types: tuple[str, ...]) -> None:
        self._bus = bus
        self._types = types
        self._sent: dict[str, tuple[str, str, str]] = {}

    def report(self, trigger: Resource, status: Status, reason: str, problem: str = "") -> None:
        truth: Literal["True", "False"] = "False" if problem else "True"
        wanted = (truth, reason, problem)
        # Even if the status shows it already: an earlier report may still be on its way.
        changed = self._sent.get(trigger.key) != wanted
        self._sent[trigger.key] = wanted
        for condition in self._types:
            shown = status.condition(condition)
            if changed or not shown or (shown.status, shown.reason, shown.message) != wanted:
                self._bus.emit(
                    StatusReported(
                        namespace=trigger.namespace,
                        plural=trigger.plural,
                        name=trigger.name,
                        uid=trigger.metadata.uid,
                        condition=condition,
                        status=truth,
                        reason=reason,
                        message=problem,
                    )
                )

    def forget(self, key: str) -> None:
        self._sent.pop(key, None)
