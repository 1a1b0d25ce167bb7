"""A package's bytes, its build's log, and building it again."""

import asyncio
from contextlib import aclosing
from datetime import UTC, datetime

from aiohttp import web

from fissile.bus.events.builds import BuildRequested
from fissile.components.controller.api.archives import send_archive, send_code
from fissile.components.controller.api.endpoint import (
    BYTES,
    TEXT,
    Call,
    Endpoint,
    Query,
    Switch,
    scoped,
)
from fissile.components.controller.planning import builds
from fissile.components.controller.store import not_found
from fissile.model.errors import Conflict, NotFound, NotServing
from fissile.model.resources.base import Metadata
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.package import Package
from fissile.storage.builds import follow_build_log, needs_work, read_build_log

_POLL_BUILD = 0.1
_LOG_SHOWN = 4000


class Forcing(Query):
    force: Switch = False


class Following(Query):
    follow: Switch = False


async def deployment(call: Call, query: Query) -> web.StreamResponse:
    package = await call.services.store.read(Package, query.home, call.name)
    if not package.status.archive:
        raise NotFound(
            f"package {package.name!r} has nothing to deploy: its build status is "
            f"{package.status.build_status}; see `fissile pkg info --name {package.name}`"
        )
    return await send_code(call, package.status.archive)


async def source(call: Call, query: Query) -> web.StreamResponse:
    archive = (await call.services.store.read(Package, query.home, call.name)).spec.source
    if archive is None:
        return await deployment(call, query)
    if archive.literal:
        return web.Response(body=archive.literal_bytes, content_type=BYTES)
    if archive.stored_digest:
        return await send_archive(call, archive.stored_digest)
    raise NotFound(f"the source of package {call.name!r} is not kept here; see its spec.source.url")


async def rebuild(call: Call, query: Forcing) -> object:
    services, name = call.services, call.name

    def restart(package: Package) -> Package:
        if package.status.build_status != "failed" and not query.force:
            raise Conflict(f"package {name} is not in failed state")
        if not package.status.content_hash:
            raise Conflict(f"package {name} has no source to build; see `fissile pkg update`")
        catalog = services.store.catalog
        environment = catalog.get(Environment, query.home, package.spec.environment.name)
        return builds.restart(package, environment, datetime.now(UTC))

    await services.store.sync()
    package = await services.store.amend(Package, query.home, name, restart)
    if package is None:
        raise not_found(Package, query.home, name)
    services.bus.emit(BuildRequested(namespace=query.home, package=name))
    call.warnings += await services.barrier.after_writing([package])
    return package.metadata.to_json()


async def rollout(call: Call, query: Query) -> None:
    services = call.services
    package = await services.store.read(Package, query.home, call.name)
    while needs_work(package):
        await asyncio.sleep(_POLL_BUILD)
        package = await services.store.read(Package, query.home, call.name)
    if package.status.build_status == "failed":
        end = package.status.build_log[-_LOG_SHOWN:]
        raise NotServing(f"the build of package {call.name!r} failed:\n{end}")
    outcome = await services.rollouts.wait(services.store.catalog.users(package.key, Function))
    call.warnings += outcome.warnings + await services.barrier.after_writing([])
    outcome.raise_failures()


async def build_log(call: Call, query: Following) -> web.StreamResponse:
    bus = call.services.bus
    package = await call.services.store.read(Package, query.home, call.name)
    if not query.follow:
        return web.Response(text=await read_build_log(bus, package))
    stream = await call.begin(f"{TEXT}; charset=utf-8")
    async with aclosing(follow_build_log(bus, package)) as parts:
        async for part in parts:
            await stream.write(part.encode())
    return stream


_ONE = "/v2/packages/{name}"

ENDPOINTS = scoped(
    "namespace",
    Endpoint("GET", f"{_ONE}/deployment", "Download what runs", deployment, answer=BYTES),
    Endpoint("GET", f"{_ONE}/source", "Download the source", source, answer=BYTES),
    Endpoint("POST", f"{_ONE}/rebuild", "Build again", rebuild, Forcing, answer=Metadata),
    Endpoint("GET", f"{_ONE}/rollout", "Wait until its functions serve it", rollout),
    Endpoint("GET", f"{_ONE}/log", "Read the last build's log", build_log, Following, answer=TEXT),
)
