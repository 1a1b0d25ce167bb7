"""Freezes a function as a version, on request or whenever it changes, and deletes old versions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import orjson

from fissile.bus.bus import Bus
from fissile.components.controller.admission.changes import Deletion, Refusal, Write
from fissile.components.controller.admission.releases import check_versionable
from fissile.components.controller.applier import Applier
from fissile.components.controller.catalog import Lookup
from fissile.components.controller.planning.versions import versions_of
from fissile.components.controller.rollouts import Rollouts
from fissile.components.controller.store import Store
from fissile.model.errors import Conflict, FissileError
from fissile.model.names import version_name
from fissile.model.resources.base import Resource
from fissile.model.resources.environment import Environment
from fissile.model.resources.features import Versioning
from fissile.model.resources.function import Function, FunctionSpec, PackageRef
from fissile.model.resources.package import Package
from fissile.model.resources.versions import (
    CODE_FILENAME,
    DESCRIPTION,
    DIGEST_PREFIX,
    SOURCE_PACKAGE,
    FunctionVersion,
)
from fissile.service.work_queue import WorkQueue
from fissile.storage.builds import source_digest
from fissile.storage.lanes.calls import Calls, async_lane


class NothingToPublish(Conflict):
    """The function has no finished code."""


@dataclass
class Collection:
    deleted: list[str] = field(default_factory=list)
    # Old enough to go, and still in use.
    skipped: list[str] = field(default_factory=list)
    retained: list[str] = field(default_factory=list)


class Publisher:
    """Publishes on request, and by itself for each function with `versioning.mode: auto`."""

    def __init__(self, bus: Bus, store: Store, applier: Applier, rollouts: Rollouts) -> None:
        self._bus = bus
        self._store = store
        self._applier = applier
        self._rollouts = rollouts
        self._catalog = store.catalog
        self._work = WorkQueue("publish")
        store.listeners.append(self._resource_changed)
        rollouts.listeners.append(self._work.add)

    async def run(self) -> None:
        """For what no request waits on: finished builds, kubectl's changes, and a restart."""
        await self._work.run(self._publish_if_automatic)

    def _resource_changed(self, key: str, old: Resource | None, new: Resource | None) -> None:
        # While the store loads, each function comes by itself.
        if new and (self._store.cache.loaded.is_set() or type(new) is not Package):
            self._work.add(*self._concerned(new))

    async def follow(self, written: Sequence[Resource]) -> list[str]:
        warnings = []
        if any(isinstance(resource, Function | Package) for resource in written):
            await self._store.sync()
        for key in sorted({key for resource in written for key in self._concerned(resource)}):
            try:
                await self._publish_if_automatic(key)
            except FissileError as error:
                warnings.append(f"no version is published yet: {error}")
        return warnings

    def _concerned(self, resource: Resource) -> list[str]:
        functions = self._catalog.users(resource.key, Function) if type(resource) is Package else []
        return [it.key for it in (resource, *functions) if _is_automatic(it)]

    async def _publish_if_automatic(self, key: str) -> None:
        function = self._catalog.items.get(key)
        if function and _is_automatic(function):
            with suppress(NothingToPublish):
                await self.publish(function.namespace, function.name)

    async def publish(self, namespace: str, name: str, description: str = "") -> tuple[str, bool]:
        """The newest version's name, and whether it had to be created."""
        published = await self._freeze(namespace, name, description)
        function = await self._store.read(Function, namespace, name)
        if function.spec.versioning:
            await self.collect(function)
        return published

    async def _freeze(self, namespace: str, name: str, description: str) -> tuple[str, bool]:
        catalog = self._catalog
        while True:
            function = await self._store.read(Function, namespace, name)
            check_versionable(function)
            digest, filename = _code_of(function, catalog)
            # An alias that follows the newest version would take what the function could not load.
            if update := await self._rollouts.current_update(function):
                raise NothingToPublish(f"function {name!r} is not up to date: {update.message}")
            if catalog.get(Function, namespace, name) != function:
                continue
            snapshot = _snapshot(function)
            newest = next(reversed(versions_of(catalog, namespace, name)), None)
            if newest and _holds(newest, snapshot, digest, catalog):
                return newest.name, False
            sequence = newest.spec.sequence + 1 if newest else 1
            version = version_name(name, sequence)
            notes = {DESCRIPTION: description, CODE_FILENAME: filename}
            document = {
                "metadata": {"name": version, "annotations": {k: v for k, v in notes.items() if v}},
                "spec": _origin(function, catalog)
                | {"sequence": sequence, "snapshot": snapshot.to_json(), "packageDigest": digest},
            }
            try:
                await self._applier.apply([Write(FunctionVersion, namespace, document, "create")])
            except Refusal as refusal:
                # Someone else took the number, perhaps for this very content.
                if catalog.get(FunctionVersion, namespace, version):
                    continue
                raise refusal.error from None
            return version, True

    async def collect(self, function: Function, keep: int | None = None) -> Collection:
        """Deletes all but the newest `keep` versions, except those that something uses."""
        keep = keep or (function.spec.versioning or Versioning()).retain
        catalog = self._catalog
        versions = versions_of(catalog, function.namespace, function.name)
        done = Collection(retained=[version.name for version in versions[-keep:]])
        for version in versions[:-keep]:
            used = catalog.users(version.key, Resource) or await self._has_calls(version)
            deleted = not used and await self._delete(version)
            (done.deleted if deleted else done.skipped).append(version.name)
        return done

    async def _has_calls(self, version: FunctionVersion) -> bool:
        """Whether async calls wait for it."""
        lane = async_lane(version.namespace, version.spec.function_name, version=version.name)
        return await Calls(self._bus).wait_in(lane)

    async def _delete(self, version: FunctionVersion) -> bool:
        try:
            await self._applier.apply(
                [], [Deletion(FunctionVersion, version.namespace, version.name)]
            )
        except Refusal as refusal:
            if not isinstance(refusal.error, Conflict):
                raise refusal.error from None
            return False
        return True


def _is_automatic(resource: Resource) -> bool:
    versioning = resource.spec.versioning if isinstance(resource, Function) else None
    return versioning is not None and versioning.mode == "auto"


def _snapshot(function: Function) -> FunctionSpec:
    """Without where the code came from, which says nothing that its digest does not."""
    package = function.spec.package
    reference = package.package_ref.model_copy(update={"resource_version": ""})
    package = package.model_copy(update={"package_ref": reference, "source": None})
    return function.spec.model_copy(update={"package": package, "versioning": None})


def _holds(version: FunctionVersion, snapshot: FunctionSpec, digest: str, found: Lookup) -> bool:
    frozen, digests = version.spec.snapshot, {digest}
    if version.own_package:
        # Fission names a copy of the package, and takes the digest of a source that we built.
        name = version.metadata.annotations[SOURCE_PACKAGE]
        reference = PackageRef(name=name, namespace=version.namespace)
        code = frozen.package.model_copy(update={"package_ref": reference})
        frozen = frozen.model_copy(update={"package": code})
        if package := found.get(Package, version.namespace, name):
            digests.add(DIGEST_PREFIX + source_digest(package))
    return frozen == snapshot and version.spec.package_digest in digests


def _origin(function: Function, resources: Lookup) -> dict[str, Any]:
    environment = resources.get(Environment, function.namespace, function.spec.environment.name)
    return {
        "functionName": function.name,
        "functionUID": function.metadata.uid,
        "functionGeneration": function.metadata.generation,
        "publishedAt": datetime.now(UTC).isoformat(timespec="seconds"),
        "envObservedGeneration": environment.metadata.generation if environment else 0,
        "envRuntimeImage": environment.spec.runtime.image if environment else "",
    }


def _code_of(function: Function, resources: Lookup) -> tuple[str, str]:
    """Its digest, and its name if it is a single file."""
    if function.spec.executor_type == "container":
        pod = orjson.dumps(function.spec.pod_spec, option=orjson.OPT_SORT_KEYS)
        return DIGEST_PREFIX + sha256(pod).hexdigest(), ""
    name = function.spec.package.package_ref.name
    package = resources.get(Package, function.namespace, name)
    if package is None:
        raise NothingToPublish(f"package {name!r} does not exist; see `fissile pkg create`")
    if package.status.build_status in ("pending", "running"):
        raise NothingToPublish(f"package {name!r} is being built; try again, or give --wait")
    if package.status.build_status == "failed" or not package.status.archive:
        raise NothingToPublish(
            f"package {name!r} has no finished code; see `fissile pkg info --name {name}`"
        )
    return DIGEST_PREFIX + package.status.archive, package.status.filename
