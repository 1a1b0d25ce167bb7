"""Keeps one build going for each package that needs one, always of its newest inputs."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from fissile.bus.bus import Bus
from fissile.bus.events.builds import BuildFinished, BuildStarted
from fissile.bus.kv import WatchCache
from fissile.bus.layout import MEMBER_LIFETIME
from fissile.components.builder.build_log import BuildLog
from fissile.components.builder.pipeline import Pipeline
from fissile.model.errors import Unavailable
from fissile.model.resources.environment import Environment
from fissile.model.resources.package import Package
from fissile.service.tasks import persist, stop
from fissile.storage.builds import build_inputs, needs_work

log = logging.getLogger(__name__)

# Before trying again after the controller turned a report down, or something broke.
_PAUSE = 1.0


@dataclass
class _Job:
    package: Package
    environment: Environment | None
    inputs: str
    started: bool = False

    @property
    def identity(self) -> tuple[str, str]:
        return self.package.metadata.uid, self.inputs


def _if_unbuilt(_: str, data: bytes) -> Package | None:
    # Nearly all are built, and this is far quicker than to decode each of them at a start.
    if b'"pending"' not in data and b'"running"' not in data:
        return None
    package = Package.model_validate_json(data)
    return package if needs_work(package) else None


class Manager:
    def __init__(self, bus: Bus, pipeline: Pipeline, parallel_builds: int) -> None:
        self._bus = bus
        self._pipeline = pipeline
        self._slots = asyncio.Semaphore(parallel_builds)
        self._running = False
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._changed: dict[str, asyncio.Event] = {}

    async def run(self) -> None:
        packages = WatchCache(self._bus.resources, "packages.>", _if_unbuilt, self._on_package)
        environments = self._bus.resources.watch(
            "environments.>", Environment, self._on_environment
        )
        self._running = True
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(packages.run(), name="builder.packages")
                tasks.create_task(environments.run(), name="builder.environments")
        finally:
            self._running = False
            await asyncio.gather(*map(stop, list(self._tasks.values())))
            self._tasks.clear()
            self._changed.clear()

    def look_at(self, key: str) -> None:
        if key in self._changed:
            self._changed[key].set()
        elif self._running:
            self._changed[key] = asyncio.Event()
            self._tasks[key] = asyncio.create_task(self._reconcile(key), name=f"builder.{key}")

    def _on_package(self, key: str, old: Package | None, new: Package | None) -> None:
        if new or key in self._changed:
            self.look_at(key)

    def _on_environment(self, key: str, old: Environment | None, new: Environment | None) -> None:
        for changed in self._changed.values():
            changed.set()

    async def _reconcile(self, key: str) -> None:
        changed = self._changed[key]
        while True:
            changed.clear()
            try:
                if job := await self._wanted(key):
                    await self._supervise(key, job)
                elif not changed.is_set():
                    break
            except Exception:
                log.exception("cannot build %s", key)
                await changed.wait()
        del self._changed[key], self._tasks[key]

    async def _supervise(self, key: str, job: _Job) -> None:
        """Returns when the build has ended, or was cancelled for being outdated."""
        changed = self._changed[key]
        build = asyncio.create_task(self._build(job), name=f"builder.build.{key}")
        build.add_done_callback(lambda _: changed.set())
        try:
            while not build.done():
                await changed.wait()
                changed.clear()
                started = job.started
                now = await self._wanted(key)
                if now is None or now.identity != job.identity:
                    return
                # Asked for again, perhaps because a branch has moved.
                if started and now.package.status.build_status == "pending":
                    return
            if error := build.exception():
                log.error("cannot build %s", key, exc_info=error)
                await asyncio.sleep(_PAUSE)
        finally:
            await stop(build)

    async def _wanted(self, key: str) -> _Job | None:
        """Read afresh, as the cache may not yet show that a build has just finished."""
        resources = self._bus.resources
        package = await persist(partial(resources.get, key, Package))
        if package is None or not needs_work(package):
            return None
        environment_key = Environment.key_for(package.namespace, package.spec.environment.name)
        environment = await persist(partial(resources.get, environment_key, Environment))
        return _Job(package, environment, build_inputs(package, environment))

    async def _build(self, job: _Job) -> None:
        package = job.package
        started = BuildStarted(
            namespace=package.namespace,
            package=package.name,
            uid=package.metadata.uid,
            inputs=job.inputs,
        )
        # The log starts first, so that whoever sees the status `running` finds this build's log.
        async with self._slots, BuildLog.open(self._bus, package) as build_log:
            if not await self._report(started):
                return
            job.started = True
            outcome = await self._pipeline.run(package, job.environment, build_log)
            await build_log.finish()
            finished = BuildFinished(
                **started.model_dump(include={"namespace", "package", "uid", "inputs"}),
                success=bool(outcome.digest),
                digest=outcome.digest,
                commit=outcome.commit,
                log=build_log.summary(),
            )
            verdict = "succeeded" if finished.success else "failed"
            log.info("the build of %s/%s %s", package.namespace, package.name, verdict)
            await self._report(finished)

    async def _report(self, question: BuildStarted | BuildFinished) -> bool:
        """Waits for a controller, however long that takes. Whether it took the report."""
        while True:
            if self._bus.members.live("controller"):
                with suppress(Unavailable):
                    answers = await self._bus.ask(question, "controller", timeout=MEMBER_LIFETIME)
                    if given := answers.given:
                        break
            await asyncio.sleep(_PAUSE / 10)
        if all(answer.problem for answer in given):
            log.info("a report on %s was turned down: %s", question.package, given[0].problem)
            await asyncio.sleep(_PAUSE)
            return False
        return True
