"""Carries out every write to resources: admits all of it, stores it, and waits until it holds."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from fissile.bus.bus import Bus
from fissile.bus.events.builds import BuildRequested
from fissile.components.controller.admission.changes import (
    Change,
    Deletion,
    Refusal,
    Verdict,
    Write,
    blaming,
)
from fissile.components.controller.admission.code import CodeCheck
from fissile.components.controller.admission.drafting import admit
from fissile.components.controller.admission.pending_events import PendingEventsCheck
from fissile.components.controller.backlogs import BacklogGuard
from fissile.components.controller.barrier import Barrier
from fissile.components.controller.catalog import Draft, topics_of
from fissile.components.controller.reconciler import plan_of
from fissile.components.controller.replays import StartingPoints
from fissile.components.controller.rollouts import Outcome, Rollouts
from fissile.components.controller.store import Store
from fissile.model.errors import Conflict, FissileError, Full, Unavailable
from fissile.model.resources.function import Function
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.package import Package
from fissile.storage.archives import Archives
from fissile.storage.topics import Topics

log = logging.getLogger(__name__)

_MOST_ROUNDS = 20


class Applier:
    def __init__(
        self, bus: Bus, store: Store, archives: Archives, barrier: Barrier, rollouts: Rollouts
    ) -> None:
        self._bus = bus
        self._store = store
        self._archives = archives
        self._barrier = barrier
        self._rollouts = rollouts
        self._topics = Topics(bus)
        self.backlogs = BacklogGuard(bus)
        self._starts = StartingPoints(bus, store)

    async def apply(
        self,
        writes: Sequence[Write],
        deletions: Sequence[Deletion] = (),
        dry_run: bool = False,
        check: bool = True,
    ) -> Verdict:
        """Raises `Refusal` for a request that cannot stand, and `NotServing` for a failed load."""
        code = CodeCheck(self._archives, dry_run, check)
        pending = PendingEventsCheck(self._bus)
        # Reading archives can take a while, so the first look is without the lock.
        verdict = await self._admit(writes, deletions, code, pending)
        topics: list[str] = []
        if verdict.steps and not dry_run:
            await self._store_literals(verdict.steps)
            async with self._store.lock:
                for rounds_left in reversed(range(_MOST_ROUNDS)):
                    verdict = await self._admit(writes, deletions, code, pending)
                    topics += await self._create_topics(verdict.steps)
                    try:
                        await self._commit(verdict.steps)
                        break
                    except Conflict:
                        if not rounds_left:
                            raise
            self._request_builds(verdict.steps)
        verdict.warnings += code.warnings
        if not dry_run:
            written = [change.subject for change in verdict.steps]
            replaced = [change.old for change in verdict.steps if change.old]
            named = [it.new for it in verdict.writes if isinstance(it.new, Function | Package)]
            self._barrier.include(it.subject for it in verdict.writes)
            outcome = Outcome()
            # The barrier meets the same outage, and says so.
            with suppress(Full, Unavailable):
                outcome = await self._rollouts.after_writing([*named, *written], check)
            verdict.warnings += await self._barrier.after_writing(written, topics, replaced)
            verdict.warnings += outcome.warnings
            outcome.raise_failures()
        return verdict

    async def _admit(
        self,
        writes: Sequence[Write],
        deletions: Sequence[Deletion],
        code: CodeCheck,
        pending: PendingEventsCheck,
    ) -> Verdict:
        await self._store.sync()
        verdict, draft = await self._draft(writes, deletions)
        for change in verdict.steps:
            if change.new:
                with blaming(change.item):
                    self._store.check_size(change.new, plan_of(change.new, draft))
        verdict.warnings += await self.backlogs.check(verdict.steps, only_deletes=not writes)
        verdict.warnings += await pending.run(verdict.steps, draft)
        await code.run(verdict.steps, draft)
        return verdict

    async def _draft(
        self, writes: Sequence[Write], deletions: Sequence[Deletion]
    ) -> tuple[Verdict, Draft]:
        return admit(self._store.catalog, writes, deletions, datetime.now(UTC))

    async def _replace(self, change: Change) -> None:
        await self._store.replace(change.old, change.new)

    async def _store_literals(self, steps: list[Change]) -> None:
        for change in steps:
            archive = change.new.spec.deployment if isinstance(change.new, Package) else None
            if archive and archive.literal:
                await self._archives.put_bytes(archive.literal_bytes)

    async def _create_topics(self, steps: list[Change]) -> list[str]:
        named = {topic for change in steps if change.new for topic in topics_of(change.new)}
        return [topic for topic in sorted(named) if await self._topics.ensure(topic)]

    async def _commit(self, steps: list[Change]) -> None:
        """All of them or, if another controller or a lack of room gets in the way, none."""
        done: list[Change] = []
        try:
            for change in steps:
                if isinstance(change.new, MessageQueueTrigger):
                    change.new = await self._starts.fix(change.new, change.old)
                await self._replace(change)
                done.append(change)
        except (Conflict, Full):
            await self._undo(done)
            raise
        except Unavailable as error:
            raise Unavailable(
                f"{error}; {len(done)} of {len(steps)} changes are known to be stored, so repeat "
                "the request"
            ) from error
        except FissileError as error:
            await self._undo(done)
            raise Refusal(steps[len(done)].item, error) from error

    async def _undo(self, done: list[Change]) -> None:
        for change in reversed(done):
            try:
                await self._replace(Change(change.new, change.old))
            except FissileError as error:
                log.warning("could not take back the change to %s: %s", change.subject.key, error)

    def _request_builds(self, steps: list[Change]) -> None:
        for change in steps:
            package = change.new
            if isinstance(package, Package) and package.status.build_status == "pending":
                self._bus.emit(BuildRequested(namespace=package.namespace, package=package.name))
