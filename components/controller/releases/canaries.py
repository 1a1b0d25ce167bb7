"""Steps each canary that has not ended. All progress is in its status, so any controller can."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from fissile.components.controller.admission.changes import Refusal, Write
from fissile.components.controller.applier import Applier
from fissile.components.controller.planning.canaries import Split, fails, split_of
from fissile.components.controller.planning.conditions import with_status
from fissile.components.controller.releases.measures import Measure, Unmeasured, calls_and_failures
from fissile.components.controller.store import Store
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.model.resources.base import Resource
from fissile.model.resources.canary import CanaryConfig
from fissile.model.resources.durations import parse_duration
from fissile.service.work_queue import WorkQueue

log = logging.getLogger(__name__)

SHORTEST_INTERVAL = 0.25
_LONGEST_PAUSE = 60
_MEASURE_AGAIN = 5


class Canaries:
    def __init__(self, store: Store, applier: Applier, measure: Measure) -> None:
        self._store = store
        self._applier = applier
        self._measure = measure
        self._work = WorkQueue("step")
        self._pending: set[str] = set()
        store.listeners.append(self._resource_changed)

    async def run(self) -> None:
        await self._work.run(self._advance)

    def _resource_changed(self, key: str, old: Resource | None, new: Resource | None) -> None:
        if isinstance(new, CanaryConfig) and new.status.status == "pending":
            self._pending.add(key)
        else:
            self._pending.discard(key)
        if isinstance(new or old, CanaryConfig):
            self._work.add(key)
        elif self._pending and _identity(old) != _identity(new):
            self._work.add(*self._pending)

    async def follow(self, written: Sequence[Resource]) -> list[str]:
        """A request returns after the first step, so that a rollback right after it aborts."""
        for resource in written:
            if isinstance(resource, CanaryConfig):
                # The queue tries again.
                with suppress(FissileError):
                    await self._work.process(resource.key, self._advance)
        return []

    async def _advance(self, key: str) -> None:
        await self._store.sync()
        canary = self._store.catalog.items.get(key)
        if not isinstance(canary, CanaryConfig) or canary.status.status != "pending":
            return
        status = canary.status
        try:
            split = split_of(canary, self._store.catalog)
        except (Invalid, NotFound) as error:
            await self._cannot_split(canary, error)
            return
        if status.verdict:
            await self._write(split, split.ended(promoted=status.verdict == "succeeded"))
            await self._end(canary)
        elif not split.share and status.weight:
            await self._abort(canary, f"something else took the calls away from {split.new}")
        elif not split.share:
            await self._step(canary, split)
        elif split.share != status.weight or status.stepped_at is None:
            # Someone else moved it, or a controller died between its two writes.
            await self._watch(canary, split.share)
        else:
            await self._judge(canary, split, status.stepped_at)

    async def _cannot_split(self, canary: CanaryConfig, error: Invalid | NotFound) -> None:
        if canary.status.verdict:
            # As it is once an alias has been promoted.
            await self._end(canary)
        elif canary.status.stepped_at:
            await self._abort(canary, str(error))
        elif isinstance(error, Invalid):
            await self._note(canary, status="failed", message=str(error))
        else:
            await self._note(canary, message=f"waiting: {error}")

    async def _judge(self, canary: CanaryConfig, split: Split, since: datetime) -> None:
        spec = canary.spec
        interval = max(parse_duration(spec.duration), SHORTEST_INTERVAL)
        now = datetime.now(UTC)
        left = interval - (now - since).total_seconds()
        if left > 0:
            self._work.add_later(canary.key, min(left, _LONGEST_PAUSE))
            return
        try:
            calls, failures = await calls_and_failures(self._measure, split, since)
        except Unmeasured as error:
            self._work.add_later(canary.key, min(interval, _MEASURE_AGAIN))
            await self._note(canary, message=f"waiting: {error}")
            return
        seen = {"calls": calls, "failures": failures}
        result = f"{failures} of {calls} calls failed at {split.share}%"
        if not calls:
            await self._note(canary, stepped_at=now, message=f"waiting: {split.new} has no calls")
        elif fails(spec, calls, failures):
            message = f"rolled back to {split.old}: {result}"
            await self._note(canary, verdict="failed", message=message, **seen)
        elif split.share + spec.weight_increment >= 100:
            message = f"promoted {split.new}: {result}"
            await self._note(canary, verdict="succeeded", message=message, **seen)
        else:
            await self._step(canary, split, **seen)

    async def _step(self, canary: CanaryConfig, split: Split, **seen: int) -> None:
        share = split.share + canary.spec.weight_increment
        await self._write(split, split.at(share))
        await self._watch(canary, share, **seen)

    async def _watch(self, canary: CanaryConfig, share: int, **seen: int) -> None:
        message = f"{canary.spec.new_function} gets {share}% of the calls"
        await self._note(
            canary, weight=share, stepped_at=datetime.now(UTC), message=message, **seen
        )

    async def _end(self, canary: CanaryConfig) -> None:
        verdict = canary.status.verdict
        await self._note(canary, status=verdict, weight=100 if verdict == "succeeded" else 0)
        log.info("canary %s: %s", canary.name, canary.status.message)

    async def _abort(self, canary: CanaryConfig, why: str) -> None:
        await self._note(canary, status="aborted", message=why)

    async def _write(self, split: Split, patch: dict[str, Any]) -> None:
        write = Write(type(split.holder), split.holder.namespace, patch, "patch")
        try:
            await self._applier.apply([write])
        except Refusal as refusal:
            raise refusal.error from None

    async def _note(self, canary: CanaryConfig, **changes: object) -> None:
        """Only over the canary that was judged. Whatever changed it also causes another look."""

        def edit(stored: CanaryConfig) -> CanaryConfig:
            return with_status(stored, **changes) if _basis(stored) == _basis(canary) else stored

        await self._store.amend(CanaryConfig, canary.namespace, canary.name, edit)


def _basis(canary: CanaryConfig) -> object:
    status = canary.status
    return _identity(canary), status.status, status.verdict, status.stepped_at


def _identity(resource: Resource | None) -> object:
    return resource and (resource.metadata.uid, resource.metadata.resource_version)
