"""Makes each WorkflowRun object and its run agree: starts, cancels, deletes, and reports.

A run's id follows from its object's uid, so no two controllers can start it twice. A note in the
`meta` bucket says which run is an object's, in case the object goes while no controller runs.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from nats.aio.subscription import Subscription

from fissile.bus.bus import Bus
from fissile.bus.kv import Bucket
from fissile.components.controller.admission.changes import Deletion
from fissile.components.controller.applier import Applier
from fissile.components.controller.planning.conditions import with_status
from fissile.components.controller.reconciler import Reconciler
from fissile.components.controller.runs.replays import Replay, Replays
from fissile.components.controller.runs.status import in_full
from fissile.components.controller.store import Store
from fissile.model.errors import Conflict, FissileError, Full, NotFound, Unavailable
from fissile.model.graphs.documents import encode
from fissile.model.names import token
from fissile.model.record import Record
from fissile.model.resources.base import Resource, Status
from fissile.model.resources.workflow import Workflow
from fissile.model.resources.workflow_run import CANCEL_REQUESTED, WorkflowRun
from fissile.service.tasks import persist
from fissile.service.work_queue import WorkQueue
from fissile.storage.runs import Runs

HISTORY_LOST = "Fissile.HistoryLost"

# Seconds. A write to a journal is heard before it is stored, so a second look follows.
_AFTER_WRITE = 0.25
_SECOND_LOOK = 5.0
_EXPIRY_CHECK = 60.0


class _Note(Record):
    run_id: str


class RunObjects:
    def __init__(
        self,
        bus: Bus,
        store: Store,
        applier: Applier,
        reconciler: Reconciler,
        runs: Runs,
        replays: Replays,
    ) -> None:
        self._bus = bus
        self._store = store
        self._applier = applier
        self._runs = runs
        self._reconciler = reconciler
        self._replays = replays
        self._notes = Bucket("meta", bus.jetstream, bus.reader, bus.writer)
        self._work = WorkQueue("follow the run of")
        self._taps: dict[str, Subscription] = {}
        self._heard: set[str] = set()
        store.listeners.append(self._resource_changed)

    async def run(self) -> None:
        self._bus.on_reconnect.add(self._resync)
        try:
            self._work.add(*await persist(lambda: self._notes.load("workflowruns.>", _Note)))
            await self._work.run(self._look)
        finally:
            self._bus.on_reconnect.discard(self._resync)

    async def follow(self, written: Sequence[Resource]) -> list[str]:
        """A request returns once its run has started, or is gone."""
        warnings = []
        for resource in written:
            if isinstance(resource, WorkflowRun):
                try:
                    await self._work.process(resource.key, self._look)
                except FissileError as error:
                    warnings.append(f"workflow run {resource.name!r} has to wait: {error}")
        return warnings

    def _resync(self) -> None:
        self._work.add(*self._taps)

    def _resource_changed(self, key: str, old: Resource | None, new: Resource | None) -> None:
        if isinstance(new or old, WorkflowRun) and (old and old.metadata) != (new and new.metadata):
            self._work.add(key)

    def _written(self, key: str) -> None:
        self._heard.add(key)
        self._work.add_later(key, _AFTER_WRITE)

    async def _look(self, key: str) -> None:
        await self._store.sync()
        _, namespace, name = key.split(".")
        declared = self._store.catalog.get(WorkflowRun, namespace, name)
        await self._listen(key, self._runs.journal(namespace, name).subject if declared else "")
        note, version = await self._notes.entry(key, _Note)
        replay = None
        with suppress(NotFound):
            replay = await self._replays.read(namespace, name)
        present = replay.existing().started.id if replay else None
        if note and (declared is None or note.run_id != _run_id(declared)):
            # The note may be that of an object which our copy of the resources does not have yet.
            await self._store.sync()
            if declared != self._store.catalog.get(WorkflowRun, namespace, name):
                raise Conflict(f"workflow run {name!r} changed meanwhile")
            if present == note.run_id:
                await self._runs.delete(namespace, name)
                replay = None
            await self._notes.swap(key, None, version)
            note = None
        if declared is None:
            return
        if replay and present == _run_id(declared):
            await self._follow(declared, replay)
        elif declared.status.phase == "Pending":
            await self._start(declared)
        else:
            await self._outlive(declared, ours=note is not None)

    async def _listen(self, key: str, subject: str) -> None:
        if subject and key not in self._taps:
            self._taps[key] = await self._bus.wire.tap(subject, lambda _: self._written(key))
        elif not subject and key in self._taps:
            await self._bus.wire.untap(self._taps.pop(key))
        if key in self._heard:
            self._heard.discard(key)
            self._work.add_later(key, _SECOND_LOOK)

    async def _start(self, declared: WorkflowRun) -> None:
        if _is_cancelled(declared):
            await self._report(declared, phase="Cancelled", finished_at=datetime.now(UTC), cause="")
            return
        namespace, name, spec = declared.namespace, declared.name, declared.spec
        run_id = _run_id(declared)
        try:
            # Its workflow may have been written with it, and must have its new plan.
            workflow = self._store.catalog.get(Workflow, namespace, spec.workflow_ref)
            await self._reconciler.settle([workflow] if workflow else [])
            await self._notes.put(declared.key, _Note(run_id=run_id))
            await self._runs.start(
                namespace, spec.workflow_ref, encode(spec.input), name=name, run_id=run_id
            )
            replay = await self._replays.read(namespace, name)
            if replay.existing().started.id != run_id:
                raise Conflict("another run has this name; delete that, or choose another name")
        except (NotFound, Conflict, Full, Unavailable) as error:
            await self._report(declared, cause=str(error))
            # The queue tries again.
            raise
        await self._follow(declared, replay)

    async def _follow(self, declared: WorkflowRun, replay: Replay) -> None:
        status, run = in_full(replay).status, replay.existing()
        if run.end:
            self._await_expiry(declared)
        elif _is_cancelled(declared) and not run.cancel:
            with suppress(Conflict):
                await self._runs.cancel(declared.namespace, declared.name)
        changes = {name: value for name, value in status if name not in Status.model_fields}
        await self._report(declared, **changes)

    async def _outlive(self, declared: WorkflowRun, ours: bool) -> None:
        """Its run is gone. It never starts again."""
        if declared.status.phase == "Running":
            await self._report(
                declared,
                phase="Failed",
                finished_at=datetime.now(UTC),
                error_type=HISTORY_LOST,
                cause="the run's history is gone; create a new run",
                active_states=(),
                waiting_for=(),
            )
        elif ours and self._expires(declared):
            await self._applier.apply(
                [], [Deletion(WorkflowRun, declared.namespace, declared.name)]
            )

    def _expires(self, declared: WorkflowRun) -> bool:
        """Only if its workflow asks for that: whoever applies it again would start a new run."""
        found = self._store.catalog.get(Workflow, declared.namespace, declared.spec.workflow_ref)
        return bool(found and found.spec.history_retention)

    def _await_expiry(self, declared: WorkflowRun) -> None:
        if self._expires(declared):
            self._work.add_later(declared.key, _EXPIRY_CHECK)

    async def _report(self, declared: WorkflowRun, **changes: object) -> None:
        # Only over what was read, so that another controller's later status is not undone.
        wanted = with_status(declared, **changes)
        if wanted != declared and not await self._store.set_status(declared, wanted):
            self._work.add(declared.key)


def _run_id(declared: WorkflowRun) -> str:
    return token(declared.metadata.uid, size=16)


def _is_cancelled(declared: WorkflowRun) -> bool:
    return declared.metadata.annotations.get(CANCEL_REQUESTED, "false").lower() != "false"
