"""Publishing, listing and collecting a function's versions, and rolling an alias back."""

from datetime import datetime
from functools import partial
from typing import Any

from aiohttp import web
from pydantic import Field

from fissile.components.controller.admission.changes import Refusal, Write
from fissile.components.controller.api.archives import send_code
from fissile.components.controller.api.endpoint import BYTES, Call, Endpoint, Query, Shape, scoped
from fissile.components.controller.planning.canaries import SPEC_OWNER
from fissile.components.controller.planning.versions import versions_of
from fissile.model.errors import Conflict, NotFound
from fissile.model.resources.fields import OptionalName, Positive
from fissile.model.resources.function import Function
from fissile.model.resources.versions import (
    DESCRIPTION,
    DIGEST_PREFIX,
    FunctionAlias,
    FunctionVersion,
)


class Version(Shape):
    name: str
    sequence: int
    digest: str
    published: datetime
    description: str
    aliases: list[str]


class Publication(Shape):
    description: str = Field(default="", max_length=1024)


class Published(Shape):
    name: str
    # False if the newest version is the function as it is now.
    created: bool


class Keeping(Shape):
    keep: Positive | None = None


class Collected(Shape):
    deleted: list[str]
    skipped: list[str]
    retained: list[str]


class Rollback(Shape):
    to: OptionalName = ""
    detach: bool = False


class RolledBack(Shape):
    old: str
    new: str


async def index(call: Call, query: Query) -> list[Version]:
    await call.services.store.read(Function, query.home, call.name)
    catalog = call.services.store.catalog
    return [
        Version(
            name=version.name,
            sequence=version.spec.sequence,
            digest=version.spec.package_digest,
            published=version.spec.published_at,
            description=version.metadata.annotations.get(DESCRIPTION, ""),
            aliases=[alias.name for alias in catalog.users(version.key, FunctionAlias)],
        )
        for version in versions_of(catalog, query.home, call.name)
    ]


async def code(call: Call, query: Query) -> web.StreamResponse:
    version = await call.services.store.read(FunctionVersion, query.home, call.name)
    if version.spec.snapshot.executor_type == "container":
        raise NotFound(f"{version.noun} {version.name!r} runs an image, and has no code here")
    return await send_code(call, version.spec.package_digest.removeprefix(DIGEST_PREFIX))


async def publish(call: Call, query: Query) -> Published:
    description = (await call.body(Publication)).description
    name, created = await call.services.publisher.publish(query.home, call.name, description)
    return Published(name=name, created=created)


async def collect(call: Call, query: Query) -> Collected:
    keep = (await call.body(Keeping)).keep
    function = await call.services.store.read(Function, query.home, call.name)
    done = await call.services.publisher.collect(function, keep)
    return Collected(deleted=done.deleted, skipped=done.skipped, retained=done.retained)


async def roll_back(call: Call, query: Query) -> RolledBack:
    request = await call.body(Rollback)
    # The history is written after the switch.
    read = partial(call.services.store.read, FunctionAlias, query.home, call.name)
    await call.services.reconciler.settle([await read()])
    alias = await read()
    old, new = _way_back(alias, request.to)
    metadata: dict[str, Any] = {
        "name": alias.name,
        "resourceVersion": alias.metadata.resource_version,
    }
    if SPEC_OWNER in alias.metadata.annotations:
        if not request.detach:
            raise Conflict(
                f"{alias.noun} {alias.name!r} belongs to a spec folder, whose next apply would "
                "undo this; change it there, or give --detach"
            )
        metadata["annotations"] = dict.fromkeys((SPEC_OWNER, "fission-name"))
    spec = {"version": new} | dict.fromkeys(("packageDigest", "weight", "secondaryVersion"))
    write = Write(FunctionAlias, query.home, {"metadata": metadata, "spec": spec}, "patch")
    try:
        call.warnings += (await call.services.applier.apply([write])).warnings
    except Refusal as refusal:
        raise refusal.error from None
    return RolledBack(old=old, new=new)


def _way_back(alias: FunctionAlias, to: str) -> tuple[str, str]:
    current, history = alias.status.resolved_version, alias.status.history
    if to:
        return current, to
    if alias.spec.weight is not None and current:
        return alias.spec.secondary_version, current
    if not history:
        raise Conflict(
            f"{alias.noun} {alias.name!r} has never pointed at another version; name one with --to"
        )
    return current, history[-1].version


_FUNCTION = "/v2/functions/{name}"

ENDPOINTS = scoped(
    "namespace",
    Endpoint("GET", f"{_FUNCTION}/versions", "List its versions", index, answer=list[Version]),
    Endpoint("GET", "/v2/functionversions/{name}/code", "Download its code", code, answer=BYTES),
    Endpoint(
        "POST", f"{_FUNCTION}/publish", "Publish a version", publish, Query, Publication, Published
    ),
    Endpoint(
        "POST",
        f"{_FUNCTION}/gc-versions",
        "Delete old versions",
        collect,
        Query,
        Keeping,
        Collected,
    ),
    Endpoint(
        "POST",
        "/v2/functionaliases/{name}/rollback",
        "Point an alias at an earlier version",
        roll_back,
        Query,
        Rollback,
        RolledBack,
    ),
)
