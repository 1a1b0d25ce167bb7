"""Keeps one worker going for each planned lane."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from time import monotonic

from fissile.bus.bus import Bus
from fissile.bus.events.delivery import LaneActivities, LaneActivity, LanesQueried
from fissile.model.plans import Flow, Lane, Plan, Redrive, Route, redrive_key, revision_key
from fissile.router.dispatch.flow_control import effective
from fissile.router.dispatch.outcomes import Outcomes
from fissile.router.dispatch.worker import LaneWorker
from fissile.router.instances.invoker import Invoker
from fissile.storage.lanes.consumers import ACK_WAIT
from fissile.storage.lanes.pull_consumer import PullBudget


class Dispatcher:
    """`plans` is the router's live copy. Its owner reports each change through `on_...`."""

    def __init__(
        self, bus: Bus, invoker: Invoker, plans: Mapping[str, Plan], loaded: asyncio.Event
    ) -> None:
        self._loaded = loaded
        self._bus = bus
        self._invoker = invoker
        self._plans = plans
        self._outcomes = Outcomes(bus, plans, invoker.recorder, invoker.publish_sessions.schemas)
        self._pulls = PullBudget()
        # By the lane's id. A lane's task outlives its entry in `_workers`, while it drains.
        self._workers: dict[str, LaneWorker] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._serving: dict[asyncio.Task[None], LaneWorker] = {}
        self._by_function: defaultdict[str, set[str]] = defaultdict(set)
        self._declared: dict[str, Lane] = {}
        # By function and route.
        self._route_flows: dict[str, dict[str, Flow]] = {}
        self._stopped = False

    async def run(self) -> None:
        await self._bus.answer(LanesQueried, self._report)
        while True:
            last = monotonic()
            await asyncio.sleep(ACK_WAIT / 4)
            is_late = monotonic() - last > ACK_WAIT * 0.75
            for worker in self._serving.values():
                worker.heartbeat(is_late)

    async def stop(self, grace: float) -> None:
        self._stopped = True
        for worker in self._serving.values():
            worker.stop()
        if self._serving:
            _, late = await asyncio.wait(self._serving, timeout=grace)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    def on_lane(self, old: Lane | None, new: Lane | None) -> None:
        if old:
            self._by_function[_function_of(old)].discard(old.id)
            del self._declared[old.id]
        if new:
            self._by_function[_function_of(new)].add(new.id)
            self._declared[new.id] = new
        if lane := new or old:
            self.refresh(lane.id)

    def on_redrive(self, redrive: Redrive) -> None:
        if worker := self._workers.get(redrive.lane):
            worker.in_flight.add_source(redrive.source)

    def on_revision(self, key: str) -> None:
        for lane_id in self._by_function.get(key, ()):
            self.refresh(lane_id)

    def on_route(self, old: Route | None, new: Route | None) -> None:
        changed = set()
        for route in filter(None, (old, new)):
            if route.flow and route.flow.has_limits:
                for name in route.target.weights or (route.target.name,):
                    changed.add(function := revision_key(route.namespace, name))
                    flows = self._route_flows.setdefault(function, {})
                    if route is new:
                        flows[route.name] = route.flow
                    else:
                        del flows[route.name]
        for function in changed:
            self.on_revision(function)

    def refresh(self, lane_id: str) -> None:
        """Something that the lane depends on has changed."""
        lane, worker = self._declared.get(lane_id), self._workers.get(lane_id)
        if lane:
            lane = effective(lane, self._plans, self._route_flows.get(_function_of(lane), {}))
        if lane and worker and _shape(lane) == _shape(worker.lane):
            worker.wake() if lane == worker.lane else worker.update(lane)
            return
        if worker:
            del self._workers[lane_id]
            worker.stop()
        if lane and not self._stopped:
            self._launch(lane)

    def _launch(self, lane: Lane) -> None:
        worker = LaneWorker(self._bus, lane, self._invoker, self._outcomes, self._pulls)
        if isinstance(redrive := self._plans.get(redrive_key(lane.id)), Redrive):
            worker.in_flight.add_source(redrive.source)
        serving = self._serve(worker, self._tasks.get(lane.id))
        task = asyncio.create_task(serving, name=f"lane.{lane.trigger}.worker")
        self._workers[lane.id] = self._serving[task] = worker
        self._tasks[lane.id] = task
        task.add_done_callback(self._forget)

    async def _serve(self, worker: LaneWorker, predecessor: asyncio.Task[None] | None) -> None:
        # A lane's limits may be in plans that come after its own.
        await self._loaded.wait()
        if predecessor:
            await asyncio.wait([predecessor])
        await worker.run()

    def _forget(self, task: asyncio.Task[None]) -> None:
        lane_id = self._serving.pop(task).lane.id
        if self._tasks.get(lane_id) is task:
            del self._tasks[lane_id]

    async def _report(self, question: LanesQueried) -> LaneActivities:
        activities = {
            worker.lane.key: worker.activity()
            for worker in self._workers.values()
            if question.namespace in ("-", worker.lane.namespace)
        }
        quiet = LaneActivity()
        return LaneActivities(lanes={key: a for key, a in activities.items() if a != quiet})


def _function_of(lane: Lane) -> str:
    return revision_key(lane.namespace, lane.target.name)


def _shape(lane: Lane) -> tuple[object, ...]:
    """What a worker cannot change while it runs."""
    keys = lane.ordered, lane.is_keyed, lane.flow, lane.route_flows
    return lane.source.consumer, lane.exclusive, keys
