"""Measures the instances of functions that want more, and holds back those that would not help."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from weakref import WeakKeyDictionary

from fissile.executor.fleet import Fleet
from fissile.executor.lifecycle import InstanceLifecycle
from fissile.executor.meter import Meter
from fissile.executor.scaling import resources
from fissile.executor.scaling.resources import SHORTEST_WINDOW, Allowance, Footprint, demand_between
from fissile.service.usage import Usage

# Seconds for which a sample counts. It is longer than the time between two calls of `trim`.
_HISTORY = 3.0
# Demand is judged too high only over this long, so that a burst ends no instance.
_SUSTAINED = 1.5
_TRIM_INTERVAL = 1.0
# How much of a peak is left after each of those intervals in use.
_DECAY = 0.8
# Seconds for each instance between two samples of a large fleet, which bounds their cost.
_SAMPLE_SPACING = 0.001


@dataclass
class _History:
    samples: deque[tuple[float, Usage]] = field(default_factory=deque)
    node: str = ""
    allowance: Allowance = field(default_factory=Allowance)
    read_at: float = -inf

    def demand(self, over: float) -> float | None:
        """Over the shortest time that is at least `over`."""
        now, latest = self.samples[-1]
        for then, before in reversed(self.samples):
            if now - then >= over:
                return demand_between(before, latest, now - then)
        return None

    def highest_demand(self, usual: float) -> float | None:
        """A pause between calls must not hide the past, nor an idle past the present."""
        recent = self.demand(SHORTEST_WINDOW)
        (then, first), (now, latest) = self.samples[0], self.samples[-1]
        if recent is None or (latest.runnable and recent < 0.5 and now - then < _SUSTAINED):
            # It waits for a processor, and may turn out to need much of one.
            return None
        # A call may wait first and compute later.
        expected = usual if now - then < _SUSTAINED else 0
        return max(recent, demand_between(first, latest, now - then), expected)


@dataclass
class _Usual:
    """What an instance of a revision has come to use. It is kept when the instances end."""

    revision: str
    demand: float = 0
    size: int = 0
    updated: float = -inf

    def update(self, footprint: Footprint, now: float) -> None:
        self.updated = now
        if footprint.demands:
            self.demand = max(footprint.demand / len(footprint.demands), self.demand * _DECAY)
            self.size = max(footprint.size, int(self.size * _DECAY))


@dataclass(frozen=True)
class _Use:
    """What a function's instances use: in all, and on each node."""

    at: float
    footprint: Footprint
    by_node: dict[str, Footprint]
    allowance: Allowance

    @property
    def unreserved(self) -> Footprint:
        return self.footprint.beyond(self.allowance)


@dataclass
class _Share:
    """What a function's nodes together have for it."""

    cores: float = 0
    total: int = 0
    available: int = 0
    others: list[Footprint] = field(default_factory=list)


class Governor:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._histories: WeakKeyDictionary[InstanceLifecycle, _History] = WeakKeyDictionary()
        self._uses: dict[Fleet, _Use] = {}
        self._usual: WeakKeyDictionary[Fleet, _Usual] = WeakKeyDictionary()

    def room(self, fleet: Fleet, now: float) -> int:
        if not fleet.active:
            # Nothing is read for a cold start.
            return 1
        usual = self._usual_of(fleet)
        use = self._use(fleet, now, lambda it: it.highest_demand(usual.demand), usual.size)
        footprint, share = use.unreserved, self._share(fleet, now)
        spare = resources.spare_memory(share.total, share.available, [footprint, *share.others])
        return resources.room(footprint, share.cores, spare)

    def trim(self, fleet: Fleet, now: float) -> None:
        """For a function that is in use, and whose calls have come to need more than at first."""
        if len(fleet.lifecycles) < 2 or now - self._usual_of(fleet).updated < _TRIM_INTERVAL:
            return
        use = self._use(fleet, now, lambda history: history.demand(_SUSTAINED))
        self._usual_of(fleet).update(use.footprint, now)
        share = self._share(fleet, now)
        if excess := resources.excess(use.unreserved, share.cores, share.total, share.available):
            fleet.shrink(excess, "the machine had too few processors or too little memory for it")

    def _usual_of(self, fleet: Fleet) -> _Usual:
        revision = fleet.revision.id if fleet.revision else ""
        if fleet not in self._usual or self._usual[fleet].revision != revision:
            self._usual[fleet] = _Usual(revision)
        return self._usual[fleet]

    def _use(
        self,
        fleet: Fleet,
        now: float,
        demand_of: Callable[[_History], float | None],
        least_size: int = 0,
    ) -> _Use:
        active = fleet.active
        ready = [each for each in active if each.stage == "ready"]
        sampled = {each: self._sample(each, now, len(ready)) for each in ready}
        histories = [history for history in sampled.values() if history.samples]
        allowance = histories[0].allowance if histories else Allowance()
        found = [(each.node, demand_of(each)) for each in histories]
        if found and found[0][1] is None:
            # Newer ones may look idle only because no call has reached them yet.
            found = []
        demands = [(node, min(it, allowance.most_cores)) for node, it in found if it is not None]
        sizes = [each.samples[-1][1].memory for each in histories]
        size = max([least_size, *sizes])
        growing = any(now - each.since < _HISTORY or each.stage != "ready" for each in active)
        growth = size * len(active) - sum(sizes) if growing else 0
        # It cannot have used a processor for longer than it took.
        load_cpu = min(
            (
                min(lifecycle.record.start_seconds, history.samples[0][1].cpu)
                for lifecycle, history in sampled.items()
                if history.samples
            ),
            default=0,
        )
        footprint = Footprint(
            [demand for _, demand in demands],
            unmeasured=len(ready) - len(demands),
            starting=len(active) - len(ready),
            load_cpu=load_cpu,
            size=size,
            growth=growth,
        )
        on_node: dict[str, list[float]] = {each.node: [] for each in histories} or {"": []}
        for node, demand in demands:
            on_node[node].append(demand)
        each_growth = footprint.beyond(allowance).growth // len(on_node)
        by_node = {node: Footprint(there, growth=each_growth) for node, there in on_node.items()}
        use = self._uses[fleet] = _Use(now, footprint, by_node, allowance)
        return use

    def _sample(self, lifecycle: InstanceLifecycle, now: float, among: int) -> _History:
        history = self._histories.setdefault(lifecycle, _History())
        if now - history.read_at < max(SHORTEST_WINDOW, among * _SAMPLE_SPACING):
            return history
        history.read_at, samples = now, history.samples
        reading = self._meter.read(lifecycle.id, now)
        if reading is None:
            samples.clear()
        elif not samples or reading.at > samples[-1][0]:
            history.node, history.allowance = reading.node, reading.allowance
            samples.append((reading.at, reading.usage))
            while reading.at - samples[0][0] > _HISTORY:
                samples.popleft()
        return history

    def _share(self, fleet: Fleet, now: float) -> _Share:
        self._uses = {key: use for key, use in self._uses.items() if now - use.at < _HISTORY}
        uses = [use.by_node for key, use in self._uses.items() if key is not fleet]
        share = _Share()
        for name, node in self._meter.nodes([each.id for each in fleet.active], now).items():
            others = [by_node[name] for by_node in uses if name in by_node]
            share.cores += resources.share_of_cores(node.cores, others)
            share.total += node.memory.total
            share.available += node.memory.available
            share.others += others
        return share
