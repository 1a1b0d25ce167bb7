"""A package's way from what the user gave to a stored archive."""

import hashlib
from datetime import datetime
from pathlib import PureWindowsPath

from fissile.bus.events.builds import BuildFinished
from fissile.components.controller.store import next_version
from fissile.environments.python.fissile_manifests import has_dependency_header
from fissile.fetcher.normalize import normalize
from fissile.model.resources.archive import STORE_PREFIX, Archive, Checksum
from fissile.model.resources.environment import Environment
from fissile.model.resources.package import Package, PackageStatus
from fissile.storage.builds import build_inputs, is_outdated, needs_work, remote_deployment

_LONGEST_LOG = 96 << 10
_NOTHING = "the package has neither a source nor a deployment; give it code"


def is_built_from_source(package: Package) -> bool:
    """Whether its deployment, if it has one, is a build's result and not the user's own."""
    return bool(package.status.content_hash) and remote_deployment(package) is None


def prepare(
    package: Package,
    previous: Package | None,
    environment: Environment | None,
    filename: str,
    now: datetime,
) -> Package:
    """The package as the user wrote it, with the status and last result that still apply."""
    status = previous.status if previous else PackageStatus()
    if _is_script_to_build(package, environment):
        moved = {"source": package.spec.deployment, "deployment": None}
        package = package.model_copy(update={"spec": package.spec.model_copy(update=moved)})
    deployment = package.spec.deployment
    if remote_deployment(package) or (deployment is None and package.spec.source):
        kept = _with_result(package.model_copy(update={"status": status}))
        return restart(kept, environment, now) if is_outdated(kept, environment) else kept
    if deployment and deployment.literal:
        digest = hashlib.sha256(deployment.literal_bytes).hexdigest()
    else:
        digest = (deployment.stored_digest or "") if deployment else ""
    fresh = PackageStatus(
        conditions=status.conditions,
        observed_generation=status.observed_generation,
        build_status="none" if deployment else "failed",
        build_log="" if deployment else _NOTHING,
        last_update_timestamp=status.last_update_timestamp,
        archive=digest,
        filename=status.filename if digest == status.archive else PureWindowsPath(filename).name,
    )
    if fresh != status:
        fresh = fresh.model_copy(update={"last_update_timestamp": now})
    return package.model_copy(update={"status": fresh})


def follow_environment(package: Package, environment: Environment | None, now: datetime) -> Package:
    """Another builder, or another command, means another build."""
    if package.status.content_hash and environment and is_outdated(package, environment):
        return restart(package, environment, now)
    return package


def restart(package: Package, environment: Environment | None, now: datetime) -> Package:
    inputs = build_inputs(package, environment)
    return _with_status(package, now, build_status="pending", build_log="", content_hash=inputs)


def start(package: Package, now: datetime) -> Package:
    waiting = package.status.build_status == "pending"
    return _with_status(package, now, build_status="running") if waiting else package


def finish(package: Package, outcome: BuildFinished, now: datetime) -> Package:
    if not needs_work(package):
        return package
    log = _shorten(outcome.log)
    if not outcome.success:
        return _with_status(package, now, build_status="failed", build_log=log)
    result = {"archive": outcome.digest, "commit": outcome.commit, "build_log": log}
    built = _with_result(
        _with_status(package, now, build_status="succeeded", filename="", **result)
    )
    if built.spec == package.spec:
        return built
    # A copy that was read earlier holds the last result, and must not be written back as new code.
    metadata = package.metadata
    stamp = {"generation": metadata.generation + 1, "resource_version": next_version(metadata, now)}
    return built.model_copy(update={"metadata": metadata.model_copy(update=stamp)})


def _is_script_to_build(package: Package, environment: Environment | None) -> bool:
    """A single file with a PEP 723 header needs a build, however it was given."""
    spec = package.spec
    if not (environment and environment.spec.is_python and spec.deployment) or spec.source:
        return False
    script = normalize("", spec.deployment.literal_bytes)
    return b"\0" not in script and has_dependency_header(script)


def _with_status(package: Package, now: datetime, **changes: str) -> Package:
    status = package.status.model_copy(update={**changes, "last_update_timestamp": now})
    return package.model_copy(update={"status": status})


def _with_result(package: Package) -> Package:
    """As in Fission, what was built from a source shows as the deployment."""
    digest = package.status.archive
    if not digest or remote_deployment(package):
        return package
    built = Archive(type="url", url=STORE_PREFIX + digest, checksum=Checksum(sum=digest))
    return package.model_copy(
        update={"spec": package.spec.model_copy(update={"deployment": built})}
    )


def _shorten(log: str) -> str:
    # Measured as JSON at its worst, where a control character takes six bytes.
    def weight(text: str) -> int:
        return len(text.encode()) + 5 * sum(character < " " for character in text)

    while weight(log) > _LONGEST_LOG:
        keep = len(log) // 3
        log = f"{log[:keep]}\n...\n{log[-keep:]}"
    return log
