"""How many replicas a function has. Nothing here does I/O or reads a clock.

Routers' demand sets a floor, which is also the autoscaler's minimum. So the autoscaler never undoes
what demand asked for, and what it adds is left to it.
"""

from dataclasses import dataclass, field

from fissile.executor.scaling.idle import SHORTEST_IDLE
from fissile.model.plans import Revision


@dataclass(frozen=True)
class Scale:
    floor: int
    replicas: int


@dataclass
class Demand:
    _floor: int = 0
    # When each number of instances was last asked for.
    _asked: dict[int, float] = field(default_factory=dict)
    # The number that each router's standing request asks for, and when that lapses.
    _standing: dict[str, tuple[int, float]] = field(default_factory=dict)

    def ask(self, wanted: int, now: float) -> None:
        self._asked[wanted] = now

    def stand(self, router: str, wanted: int, until: float) -> None:
        self._standing[router] = (wanted, until)

    def scale(
        self, revision: Revision, replicas: int, uses: list[float], autoscaled: bool, now: float
    ) -> Scale:
        """`uses` has each serving replica's last use. `autoscaled`: the autoscaler has metrics."""
        self._standing = {name: it for name, it in self._standing.items() if it[1] > now}
        for wanted, _ in self._standing.values():
            self.ask(wanted, now)
        since = now - max(revision.idle_timeout, SHORTEST_IDLE)
        self._asked = {wanted: when for wanted, when in self._asked.items() if when > since}
        in_use = sum(use > since for use in uses)
        kept = max(in_use, min(revision.retained_instances, len(uses)))
        self._floor = max([*self._asked, min(max(self._floor, 1), kept)])
        floor = min(max(self._floor, revision.min_instances), revision.max_instances)
        # No autoscaler goes to zero, and one without metrics does not scale down at all.
        above = replicas if autoscaled and floor else min(replicas, kept)
        return Scale(floor, min(max(floor, above), revision.max_instances))
