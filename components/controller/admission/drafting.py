"""Turns a request into the resources that would be stored. Nothing here does I/O."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from fissile.components.controller.admission import rules
from fissile.components.controller.admission.changes import (
    Change,
    Deletion,
    Verdict,
    Write,
    blaming,
)
from fissile.components.controller.admission.patches import patched
from fissile.components.controller.admission.releases import dependents_of
from fissile.components.controller.catalog import Draft, Lookup
from fissile.components.controller.planning import builds
from fissile.components.controller.planning.canaries import starts_over
from fissile.components.controller.store import next_version, not_found
from fissile.model.errors import Conflict, Invalid
from fissile.model.names import check_name, token
from fissile.model.resources.base import Resource, entry
from fissile.model.resources.configuration import Configuration
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function, PackageRef
from fissile.model.resources.kinds import KINDS
from fissile.model.resources.package import Package

# On a package that stands for the source written inside a function.
OWNER = "fissile.io/function"

_TICK = timedelta(microseconds=1)


def admit(
    catalog: Lookup, writes: Sequence[Write], deletions: Sequence[Deletion], now: datetime
) -> tuple[Verdict, Draft]:
    """Raises `Refusal`. The draft is the catalog as it would be afterwards."""
    drafting = _Drafting(catalog, now)
    ordered = sorted(enumerate(writes), key=lambda pair: KINDS.index(pair[1].kind))
    by_item = {item: drafting.write(item, write) for item, write in ordered}
    deleted = [drafting.delete(deletion) for deletion in deletions]
    drafting.drop_dependents()
    drafting.drop_unused_source_packages()
    for change in drafting.changes:
        with blaming(change.item):
            drafting.warn(change.subject, rules.check(change, drafting.draft))
    steps = [change for change in drafting.changes if change.old != change.new]
    steps.sort(key=_step_order)
    written = [by_item[item] for item in range(len(writes))]
    return Verdict(written, deleted, steps, drafting.warnings), drafting.draft


def adopt(catalog: Lookup, fact: Write | Deletion, now: datetime) -> list[Change]:
    """The steps for what was already done elsewhere, so no rule about other resources applies."""
    drafting = _Drafting(catalog, now)
    if isinstance(fact, Write):
        drafting.write(0, fact)
    else:
        drafting.delete(fact)
    drafting.drop_dependents()
    drafting.drop_unused_source_packages()
    return sorted((it for it in drafting.changes if it.old != it.new), key=_step_order)


def source_package_name(function: str) -> str:
    name = f"{function}-source"
    return name if len(name) <= 63 else f"{function[:47]}-{token(function, size=4)}-source"


def _step_order(change: Change) -> tuple[bool, int]:
    rank = KINDS.index(type(change.subject))
    return (True, -rank) if change.new is None else (False, rank)


class _Drafting:
    def __init__(self, catalog: Lookup, now: datetime) -> None:
        self.draft = Draft(catalog)
        self.changes: list[Change] = []
        self.warnings: list[str] = []
        self._catalog = catalog
        self._now = now

    def write(self, item: int, write: Write) -> Change:
        with blaming(item):
            resource = self._read(write)
            package = None
            if isinstance(resource, Function) and resource.spec.package.source:
                resource, package = self._expand(resource)
            change = self._put(item, resource, write)
            change.force = write.force
            if package:
                self._put(item, package, replace(write, mode="apply"))
            return change

    def delete(self, deletion: Deletion) -> Change:
        old = self._catalog.get(deletion.kind, deletion.namespace, deletion.name)
        change = Change(old, None, force=deletion.force)
        if old:
            with blaming(None):
                self._record(change)
        return change

    def drop_dependents(self) -> None:
        for old in [change.old for change in self.changes if change.new is None]:
            if isinstance(old, Function):
                found = dependents_of(old, self.draft)
                if found := [it for it in found if not self.draft.touches(it.key)]:
                    self.warn(old, [f"with it go {rules.name_some(found)}"])
                for dependent in found:
                    self._record(Change(dependent, None))

    def drop_unused_source_packages(self) -> None:
        for old in [change.old for change in self.changes]:
            if isinstance(old, Function) and old.spec.package.source:
                package = self.draft.get(Package, old.namespace, source_package_name(old.name))
                if not package or self.draft.touches(package.key):
                    continue
                owned = package.metadata.annotations.get(OWNER) == old.name
                if owned and not self.draft.users(package.key, Function):
                    self._record(Change(package, None))

    def warn(self, resource: Resource, warnings: Sequence[str]) -> None:
        self.warnings += [f"{resource.noun} {resource.name!r}: {text}" for text in warnings]

    def _read(self, write: Write) -> Resource:
        document = write.document
        if write.mode == "patch":
            try:
                document = patched(self._patch_target(write), document)
            except RecursionError:
                raise Invalid("the patch is nested too deeply") from None
        document = {key: value for key, value in document.items() if key.lower() != "status"}
        resource, warnings = write.kind.parse(document, namespace=write.namespace)
        self.warn(resource, warnings)
        return resource

    def _patch_target(self, write: Write) -> Resource:
        metadata = entry(write.document, "metadata")
        name = check_name(str(entry(metadata, "name") or ""))
        namespace = check_name(str(entry(metadata, "namespace") or write.namespace), "namespace")
        if found := self._catalog.get(write.kind, namespace, name):
            return found
        raise not_found(write.kind, namespace, name)

    def _expand(self, function: Function) -> tuple[Function, Package]:
        name, namespace = source_package_name(function.name), function.namespace
        inline = function.spec.package
        assert inline.source is not None
        if inline.package_ref.name not in ("", name):
            raise Invalid(
                f"function {function.name!r} names both a source and the package "
                f"{inline.package_ref.name!r}; remove one from spec.package"
            )
        existing = self._catalog.get(Package, namespace, name)
        if existing and existing.metadata.annotations.get(OWNER) != function.name:
            raise Conflict(
                f"function {function.name!r} needs the name {name!r} for its source, and a package "
                "has it; delete that package, or refer to it with packageref"
            )
        metadata = {"name": name, "annotations": {OWNER: function.name}}
        spec = {"environment": function.spec.environment.name, "source": inline.source.to_json()}
        package, _ = Package.parse({"metadata": metadata, "spec": spec}, namespace=namespace)
        reference = PackageRef(name=name, namespace=namespace)
        inline = inline.model_copy(update={"package_ref": reference})
        return _with_spec(function, package=inline), package

    def _put(self, item: int, resource: Resource, write: Write) -> Change:
        old = self._catalog.get(type(resource), resource.namespace, resource.name)
        _check_precondition(resource, old, write)
        if isinstance(resource, Package):
            assert old is None or isinstance(old, Package)
            resource = self._prepare_package(resource, old, write)
        elif old and hasattr(old, "status") and not starts_over(resource, old):
            resource = resource.model_copy(update={"status": old.status})
        change = Change(old, self._stamp(resource, old), item, write.filename)
        self._record(change)
        return change

    def _prepare_package(self, package: Package, old: Package | None, write: Write) -> Package:
        spec = package.spec
        if old and spec.source and spec.deployment == old.spec.deployment:
            patches_source = write.mode == "patch" and spec != old.spec
            if builds.is_built_from_source(old) or patches_source:
                package = _with_spec(package, deployment=None)
        environment = self.draft.get(Environment, package.namespace, spec.environment.name)
        package = builds.prepare(package, old, environment, write.filename, self._now)
        failed = package.status.build_status == "failed" and package.status.content_hash
        # Code that is given again is to be tried again. A patch of a label gives none.
        if failed and (write.mode != "patch" or entry(write.document, "spec")):
            return builds.restart(package, environment, self._now)
        return package

    def _stamp(self, resource: Resource, old: Resource | None) -> Resource:
        # Each gets a time of its own, so that of two routes in one request the first is older.
        self._now += _TICK
        version = next_version(old.metadata if old else None, self._now)
        given = {"labels": resource.metadata.labels, "annotations": resource.metadata.annotations}
        if old is None:
            base = resource.metadata
            stamp = {"uid": str(uuid.uuid4()), "creation_timestamp": self._now, "generation": 1}
        else:
            base = old.metadata
            changed = _content(resource) != _content(old)
            if not changed and base.model_copy(update=given) == base:
                return resource.model_copy(update={"metadata": base})
            stamp = {"generation": base.generation + changed}
        metadata = base.model_copy(update={**given, **stamp, "resource_version": version})
        return resource.model_copy(update={"metadata": metadata})

    def _record(self, change: Change) -> None:
        subject = change.subject
        if self.draft.touches(subject.key):
            raise Invalid(f"{subject.noun} {subject.name!r} is in the request twice; remove one")
        self.draft.set(subject.key, change.new)
        self.changes.append(change)


def _check_precondition(resource: Resource, old: Resource | None, write: Write) -> None:
    if old is None:
        if write.mode == "replace":
            raise not_found(type(resource), resource.namespace, resource.name)
        return
    if write.mode == "create":
        article = "an" if resource.noun.startswith(("e", "HTTP")) else "a"
        raise Conflict(
            f"{article} {resource.noun} with the same name already exists: {resource.name!r}; "
            "update it, or choose another name"
        )
    if resource.metadata.resource_version not in ("", old.metadata.resource_version):
        raise Conflict(
            f"{resource.noun} {resource.name!r} has changed since it was read; read it again, or "
            "leave metadata.resourceVersion out"
        )
    resource.check_update(old)


def _content(resource: Resource) -> object:
    if isinstance(resource, Configuration):
        return resource.model_dump(exclude={"metadata"})
    return resource.spec  # type: ignore[attr-defined]


def _with_spec(resource: Any, **changes: object) -> Any:
    return resource.model_copy(update={"spec": resource.spec.model_copy(update=changes)})
