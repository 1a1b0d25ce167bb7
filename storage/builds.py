"""What decides whether a package must be built, and the log of its latest build."""

import hashlib
from collections.abc import AsyncGenerator
from contextlib import aclosing

import orjson

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.resources.archive import Archive
from fissile.model.resources.environment import Environment
from fissile.model.resources.package import Package

# On the first message of a log, with the package's uid; and on the last, which is empty.
LOG_START = "Fissile-Build-Start"
LOG_END = "Fissile-Build-End"


def needs_work(package: Package) -> bool:
    return package.status.build_status in ("pending", "running")


def remote_deployment(package: Package) -> Archive | None:
    """The deployment, if it must be fetched from a URL or from Git. It wins over a source."""
    deployment = package.spec.deployment
    return deployment if deployment and deployment.url and not deployment.stored_digest else None


def build_command(package: Package, environment: Environment | None) -> str:
    """Empty for the language's default build."""
    return package.spec.build_command or (environment.spec.builder.command if environment else "")


def build_inputs(package: Package, environment: Environment | None) -> str:
    """A hash of source, builder and command. What a build writes into the package leaves it."""
    return _hash(package, build_recipe(package, environment))


def is_outdated(package: Package, environment: Environment | None) -> bool:
    """Whether the package's status is about other inputs than it has now."""
    recipe = build_recipe(package, environment)
    # The first release left the Python out. What it built stays good.
    recipes = [recipe] if needs_work(package) else [recipe, recipe[:3]]
    return all(package.status.content_hash != _hash(package, it) for it in recipes)


def _hash(package: Package, recipe: list[object]) -> str:
    inputs: list[object]
    if deployment := remote_deployment(package):
        inputs = ["fetch", _identity(deployment)]
    else:
        source = package.spec.source
        inputs = ["build", source and _identity(source), recipe]
    return hashlib.sha256(orjson.dumps(inputs, option=orjson.OPT_SORT_KEYS)).hexdigest()


def build_recipe(package: Package, environment: Environment | None) -> list[object]:
    """Everything but the source that has a bearing on a build's result."""
    if environment is None:
        return [package.spec.build_command]
    spec = environment.spec
    builder = spec.builder.to_json() | {"command": build_command(package, environment)}
    return [builder, spec.language, spec.keep_archive, *([spec.python] if spec.is_python else [])]


def source_digest(package: Package) -> str:
    """The SHA-256 of its source, if the spec tells."""
    source = package.spec.source
    if source and source.literal:
        return hashlib.sha256(source.literal_bytes).hexdigest()
    return source.checksum.sum if source and source.checksum else ""


def _identity(archive: Archive) -> object:
    if archive.literal:
        return hashlib.sha256(archive.literal_bytes).hexdigest()
    checksum = archive.checksum.sum if archive.checksum else ""
    return archive.stored_digest or [archive.url, archive.ref, archive.subpath.strip("/"), checksum]


def log_subject(namespace: str, name: str) -> str:
    return f"fissile.builds.{namespace}.{name}"


async def read_build_log(bus: Bus, package: Package) -> str:
    """The latest build's log so far. It is whole even where the status has left a part out."""
    subject = log_subject(package.namespace, package.name)
    parts = [stored async for stored in bus.reader.scan(layout.BUILDS, subject)]
    if parts and parts[0].headers.get(LOG_START) == package.metadata.uid:
        status = package.status.build_status
        if status == "running" or (status != "pending" and package.status.build_log):
            return b"".join(part.data for part in parts).decode()
    return "" if needs_work(package) else package.status.build_log


async def follow_build_log(bus: Bus, package: Package) -> AsyncGenerator[str]:
    """The log from its start, as it is written, until the package has no build left to wait for."""
    after = await bus.jetstream.last_sequence(layout.BUILDS)
    current = await bus.resources.get(package.key, Package)
    if current is None or not needs_work(current):
        if current and (text := await read_build_log(bus, current)):
            yield text
        return
    # While the package is pending, what the stream holds is the log of the build before.
    start = after + 1 if current.status.build_status == "pending" else 1
    ending = False
    parts = bus.reader.follow(layout.BUILDS, log_subject(package.namespace, package.name), start)
    async with aclosing(parts):
        async for part in parts:
            if part and part.data:
                yield part.data.decode()
            elif part is None and ending:
                return
            elif part is None or LOG_END in part.headers:
                current = await bus.resources.get(package.key, Package)
                ending = current is None or not needs_work(current)
                if ending and part:
                    return
