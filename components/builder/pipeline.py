"""The steps of one build: get the source, reuse an earlier result or make one, and store it."""

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path

from fissile.components.builder.build_log import BuildLog
from fissile.components.builder.results import Result, Results, result_key
from fissile.components.builder.runner import Order, Runner, split_command
from fissile.components.builder.sources import BUS_TIMEOUT, Sources
from fissile.components.builder.workspaces import Workspaces
from fissile.fetcher.worker import check_async, pack_async, unpack_async
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.model.resources.archive import Archive
from fissile.model.resources.environment import Environment
from fissile.model.resources.package import Package
from fissile.service.tasks import persist
from fissile.storage.archives import Archives
from fissile.storage.builds import build_command, build_recipe, remote_deployment

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    # Empty if the build failed. The log then ends with why.
    digest: str = ""
    commit: str = ""


@dataclass(frozen=True)
class Pipeline:
    archives: Archives
    sources: Sources
    runner: Runner
    results: Results
    workspaces: Workspaces
    time_limit: float

    async def run(
        self, package: Package, environment: Environment | None, build_log: BuildLog
    ) -> Outcome:
        outcome = Outcome()
        deadline = asyncio.timeout(self.time_limit)
        try:
            async with self.workspaces.make() as folder, deadline:
                if deployment := remote_deployment(package):
                    await self._fetch(deployment, folder, build_log, outcome)
                else:
                    await self._build(package, environment, folder, build_log, outcome)
        except (FissileError, OSError) as error:
            cause = (
                f"it passed the time limit of {self.time_limit:g} s; make it quicker, or raise "
                "FISSILE_BUILD_TIMEOUT"
                if deadline.expired()
                else error
            )
            build_log.say(f"The build failed: {cause}")
        except Exception as error:
            log.exception("the build of %s broke", package.key)
            build_log.say(f"The build failed: {type(error).__name__}; see the builder's own log")
        return outcome

    async def _fetch(
        self, deployment: Archive, folder: Path, build_log: BuildLog, outcome: Outcome
    ) -> None:
        source = await self.sources.get(deployment, folder, build_log)
        outcome.commit = source.commit
        archive = source.path
        if source.commit:
            # Git stamps an archive with the time, which would make the same code a new revision.
            await unpack_async(source.path, tree := folder / "tree")
            if tree.is_dir():
                await pack_async(tree, archive := folder / "deployment")
        else:
            await check_async(archive)
        outcome.digest = await persist(lambda: self.archives.put_file(archive), BUS_TIMEOUT)
        build_log.say(f"Stored as {outcome.digest}")

    async def _build(
        self,
        package: Package,
        environment: Environment | None,
        folder: Path,
        build_log: BuildLog,
        outcome: Outcome,
    ) -> None:
        if package.spec.source is None:
            raise Invalid("the package has no source; give one with `fissile pkg update --src`")
        if environment is None:
            raise NotFound(
                f"there is no environment {package.spec.environment.name!r}; create it with "
                "`fissile env create`"
            )
        command = split_command(build_command(package, environment))
        source = await self.sources.get(package.spec.source, folder, build_log)
        outcome.commit = source.commit
        recipe = build_recipe(package, environment)
        key = result_key(package.namespace, [source.identity, recipe, self.runner.identity])
        if earlier := await persist(lambda: self.results.find(key), BUS_TIMEOUT):
            build_log.say("Source, builder and command are unchanged. Reusing this build:")
            build_log.write(earlier.log.encode())
            outcome.digest = earlier.digest
            return
        order = Order(source.path, command, environment, folder)
        built = await self.runner.run(order, build_log)
        digest = await persist(lambda: self.archives.put_file(built), BUS_TIMEOUT)
        build_log.say(f"Built {digest}")
        result = Result(digest=digest, log=build_log.summary())
        await persist(lambda: self.results.keep(key, result), BUS_TIMEOUT)
        outcome.digest = digest
