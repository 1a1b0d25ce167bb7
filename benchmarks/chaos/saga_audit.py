"""Holds each saga's history against its steps' own journal and its balance. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

# By the last word of an order: how its run may end.
FATES = {
    "approved": {"Succeeded"},
    "declined": {"Failed"},
    "no-charge": {"Failed"},
    "no-ship": {"Failed"},
    "cancelled": {"Cancelled"},
    # It is approved, and then cancelled.
    "raced": {"Succeeded", "Cancelled"},
}
_COMPLETE = {"reserve", "charge", "ship"}
_COMPLETE_BALANCE = 111
# Seconds for which a cluster may go on electing leaders after an outage.
_SETTLING = 20.0
# Seconds in which a router notices that a call which it holds has been recorded.
_NOTICING = 3.0

# When a fault that keeps heartbeats from NATS began and ended: a freeze, or a kill of nats-server.
Outage = tuple[float, float]


@dataclass
class Saga:
    phase: str = ""
    balance: int = 0
    # By its history: each step's outcome, and when the bus stored that.
    recorded: list[tuple[str, float]] = field(default_factory=list)
    # By the steps' own journal: when each run of one began, and which had their effect.
    started: list[tuple[str, float]] = field(default_factory=list)
    done: set[str] = field(default_factory=set)

    @property
    def is_whole(self) -> bool:
        if self.phase == "Succeeded":
            return self.done == _COMPLETE and self.balance == _COMPLETE_BALANCE
        undos = {f"{step}/undo" for step in self.done & _COMPLETE}
        return self.done - _COMPLETE == undos and self.balance == 0

    def repeats(self) -> list[tuple[str, float, float]]:
        """Each step that began after its outcome was stored, with the times of both."""
        recorded = dict(reversed(self.recorded))
        return [(it, recorded[it], at) for it, at in self.started if at > recorded.get(it, at)]


def is_race(recorded: float, began: float, outages: Sequence[Outage]) -> bool:
    """An outage can give a step two owners. One may record it just after the other has looked."""
    return any(
        start <= recorded <= end + _SETTLING and began <= max(recorded, end) + _NOTICING
        for start, end in outages
    )


def audit_sagas(
    orders: list[str], sagas: dict[str, Saga], outages: Sequence[Outage] = ()
) -> dict[str, list[str]]:
    again, twice, unrun = [], [], []
    for order, saga in sagas.items():
        recorded = dict(reversed(saga.recorded))
        started = {step for step, _ in saga.started}
        if len(recorded) < len(saga.recorded):
            twice.append(order)
        if saga.phase == "Succeeded" and not recorded.keys() & started >= _COMPLETE:
            unrun.append(order)
        again += [
            f"{step} of {order}, {began - stored:.3f} s later"
            for step, stored, began in saga.repeats()
            if not is_race(stored, began, outages)
        ]
    phases = {order: sagas.get(order, Saga()).phase for order in orders}
    return {
        "sagas with the wrong end": [
            f"{order}: {phase or 'no run'}"
            for order, phase in phases.items()
            if phase not in FATES[order.rpartition("/")[2]]
        ],
        "sagas neither complete nor undone": [it for it in sagas if not sagas[it].is_whole],
        "sagas that skipped a step": unrun,
        "steps recorded twice": twice,
        "recorded steps ran again": again,
    }
