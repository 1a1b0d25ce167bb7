"""Create, read, update and delete, for every kind, one at a time or as one apply."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from fissile.components.controller.access.grants import Need
from fissile.components.controller.admission.changes import (
    Change,
    Deletion,
    Mode,
    Refusal,
    Result,
    Verdict,
    Write,
    blaming,
)
from fissile.components.controller.api import packages
from fissile.components.controller.api.endpoint import Call, Endpoint, Query, Shape, Switch, scoped
from fissile.components.controller.api.presenting import (
    SecretKeys,
    listed,
    metadata_of,
    present,
    refresh,
)
from fissile.components.controller.store import not_found
from fissile.model.errors import Invalid
from fissile.model.names import APP_LABEL
from fissile.model.resources.base import Metadata, Resource, entry
from fissile.model.resources.configuration import Configuration, Secret
from fissile.model.resources.fields import Name, OptionalName
from fissile.model.resources.kinds import KINDS, kind_named
from fissile.model.resources.package import Package

# A long list must not hold up the components that share this process.
_BETWEEN_PAUSES = 100

Filename = Annotated[str, Field(max_length=1024)]


class Changing(Query):
    dry_run: Switch = Field(default=False, alias="dryRun")
    # Functions switch to their new revisions without loading them first.
    no_check: Switch = Field(default=False, alias="noCheck")


class Writing(Changing):
    force: Switch = False
    filename: Filename = ""


class Deleting(Changing):
    force: Switch = False


class Listing(Query):
    # Only the parts of this app.
    app: OptionalName = ""


class ReadingPackage(Query):
    raw: Switch = False


class Item(Shape):
    resource: dict[str, Any]
    mode: Mode = "apply"
    force: bool = False
    filename: Filename = ""


class Doomed(Shape):
    kind: str
    namespace: OptionalName = ""
    name: Name
    force: bool = False


class Apply(Shape):
    items: list[Item] = []
    delete: list[Doomed] = []


class Outcome(Shape):
    kind: str
    namespace: str
    name: str
    result: Result


class Applied(Shape):
    items: list[Outcome]
    delete: list[Outcome]


@dataclass(frozen=True)
class _Collection:
    kind: type[Resource]

    async def index(self, call: Call, query: Listing) -> object:
        services = call.services
        await refresh(services, self.kind)
        found = listed(services, self.kind, query.namespace, query.app)
        if services.cluster and issubclass(self.kind, Configuration):
            stored = await services.cluster.read_all(self.kind, query.namespace)
            wanted = (it for it in stored if query.app in ("", it.metadata.labels.get(APP_LABEL)))
            found = (present(it, services) for it in wanted)
        shown = []
        for count, resource in enumerate(found, 1):
            shown.append(resource)
            if count % _BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
        return shown

    async def read(self, call: Call, query: Query) -> object:
        if isinstance(query, ReadingPackage) and query.raw:
            return await packages.deployment(call, query)
        await refresh(call.services, self.kind)
        found = call.services.store.catalog.get(self.kind, query.home, call.name)
        if call.services.cluster and issubclass(self.kind, Configuration):
            found = await call.services.cluster.read(self.kind.key_for(query.home, call.name))
        if found:
            return present(found, call.services)
        raise not_found(self.kind, query.home, call.name)

    async def create(self, call: Call, query: Writing) -> object:
        return await self._write(call, query, "create", {"namespace": query.namespace})

    async def replace(self, call: Call, query: Writing) -> object:
        return await self._write(call, query, "replace", _address(call, query))

    async def patch(self, call: Call, query: Writing) -> object:
        return await self._write(call, query, "patch", _address(call, query))

    async def delete(self, call: Call, query: Deleting) -> None:
        deletion = Deletion(self.kind, query.home, call.name, query.force)
        verdict = await _apply_one(call, [], [deletion], query)
        if verdict.deletions[0].old is None:
            raise not_found(self.kind, query.home, call.name)

    async def _write(
        self, call: Call, query: Writing, mode: Mode, address: dict[str, str]
    ) -> object:
        document = _addressed(await call.document(), address)
        write = Write(self.kind, query.home, document, mode, query.filename, query.force)
        verdict = await _apply_one(call, [write], [], query)
        return metadata_of(verdict.writes[0].subject)


def _address(call: Call, query: Query) -> dict[str, str]:
    return {"name": call.name, "namespace": query.namespace}


def _addressed(document: dict[str, Any], address: dict[str, str]) -> dict[str, Any]:
    """The document with what the URL says about it, which it must not contradict."""
    metadata = entry(document, "metadata") or {}
    if not isinstance(metadata, dict):
        raise Invalid("metadata must be a mapping of fields")
    for field, value in address.items():
        if value and entry(metadata, field) not in (None, value):
            raise Invalid(f"metadata.{field} differs from {value!r} in the URL; make them agree")
        if value:
            metadata = _with(metadata, field, value)
    return _with(document, "metadata", metadata)


def _with(mapping: dict[str, Any], key: str, value: object) -> dict[str, Any]:
    return {name: it for name, it in mapping.items() if name.lower() != key} | {key: value}


async def _apply_one(
    call: Call, writes: list[Write], deletions: list[Deletion], query: Changing
) -> Verdict:
    try:
        verdict = await call.services.applier.apply(
            writes, deletions, query.dry_run, not query.no_check
        )
    except Refusal as refusal:
        raise refusal.error from None
    call.warnings += verdict.warnings
    return verdict


async def apply(call: Call, query: Changing) -> Applied:
    request = await call.body(Apply)
    writes = []
    for index, item in enumerate(request.items):
        with blaming(index):
            kind = kind_named(entry(item.resource, "kind"))
            namespace = entry(entry(item.resource, "metadata"), "namespace") or query.home
            call.grant.require(Need("write", "namespace", str(namespace)))
            # A document may say it twice, in two spellings. Only the one that was checked stays.
            document = _addressed(item.resource, {"namespace": namespace})
        writes.append(Write(kind, query.home, document, item.mode, item.filename, item.force))
    deletions = [
        Deletion(kind_named(it.kind), it.namespace or query.home, it.name, it.force)
        for it in request.delete
    ]
    for deletion in deletions:
        call.grant.require(Need("write", "namespace", deletion.namespace))
    verdict = await call.services.applier.apply(
        writes, deletions, query.dry_run, not query.no_check
    )
    call.warnings += verdict.warnings
    return Applied(
        items=[_outcome(type(it.subject), it.subject, it) for it in verdict.writes],
        delete=[
            _outcome(it.kind, it, change)
            for it, change in zip(deletions, verdict.deletions, strict=True)
        ],
    )


async def namespaces(call: Call, query: Query) -> list[str]:
    await call.services.store.sync()
    used = {namespace for namespace, _ in call.services.store.catalog.addresses()}
    return sorted(it for it in used if query.namespace in ("", it))


def _outcome(kind: type[Resource], subject: Resource | Deletion, change: Change) -> Outcome:
    return Outcome(
        kind=kind.__name__, namespace=subject.namespace, name=subject.name, result=change.result
    )


def _endpoints(path: str, kind: type[Resource]) -> list[Endpoint]:
    it, one, noun = _Collection(kind), f"{path}/{{name}}", kind.noun
    reading = ReadingPackage if kind is Package else Query
    shown = SecretKeys if kind is Secret else kind
    many: Any = list[shown]  # type: ignore[valid-type]
    return [
        Endpoint("GET", path, f"List each {noun}", it.index, Listing, answer=many),
        Endpoint("POST", path, f"Create one {noun}", it.create, Writing, kind, Metadata, 201),
        Endpoint("GET", one, f"Read one {noun}", it.read, reading, answer=shown),
        Endpoint("PUT", one, f"Replace one {noun}", it.replace, Writing, kind, Metadata),
        Endpoint("PATCH", one, f"Merge a patch into one {noun}", it.patch, Writing, dict, Metadata),
        Endpoint("DELETE", one, f"Delete one {noun}", it.delete, Deleting),
    ]


ENDPOINTS = scoped(
    "namespace",
    *(endpoint for kind in KINDS for endpoint in _endpoints(kind.info().path, kind)),
    Endpoint(
        "POST", "/v2/apply", "Make a set of changes together", apply, Changing, Apply, Applied
    ),
    Endpoint("GET", "/v2/namespaces", "List the namespaces in use", namespaces, answer=list[str]),
)
