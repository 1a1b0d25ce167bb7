"""The process back end: one zygote for each template, and a fork of it for each workload."""

import asyncio
import json
import logging
import os
import secrets
import signal
import time
from collections import deque
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from fissile.executor.backends.protocol import Ended, Found, Template, Workload
from fissile.model.errors import FissileError, Invalid
from fissile.model.instances import OUT_OF_MEMORY
from fissile.service.tasks import to_next_beat
from fissile.service.usage import Usage, family, resident_memory, usage_of
from fissile.service.watchdog import HEARTBEAT
from fissile.storage.logs.limiter import DEFAULT_RATE

from .child import clear_away, signal_group
from .installs import Installer
from .layout import Layout
from .link import Child, Link
from .logfile import older
from .ports import address_on_port, wait_for_port
from .relay import OutputRelay
from .runtimes import runtime_for
from .strays import kill_with_descendants, owner_of
from .variables import starting_variables

log = logging.getLogger(__name__)

# A Unix socket's path has room for 103 bytes on macOS, and ours add 24 to the folder's.
_LONGEST_RUN_DIR = 79
_GREETING_TIMEOUT = 15


@dataclass(frozen=True)
class Volumes:
    """The folder that holds a workload's volumes: where it is, and where the workload sees it."""

    outside: Path
    inside: Path


class ProcessBackend:
    def __init__(
        self,
        layout: Layout,
        *,
        private_mounts: bool,
        log_size: int,
        kept_logs: int,
        log_rate: int = DEFAULT_RATE,
        hang_timeout: float = 0,
        cgroup: Path | None = None,
        relay: OutputRelay | None = None,
    ) -> None:
        if len(os.fsencode(layout.run_dir)) > _LONGEST_RUN_DIR:
            raise Invalid(
                f"the run folder {layout.run_dir} is too long a path for Unix sockets; "
                f"choose one of at most {_LONGEST_RUN_DIR} bytes"
            )
        for folder in (layout.zygotes, layout.instances, layout.new_root, layout.log_dir):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        self._layout = layout
        self._private_mounts = private_mounts
        self._log_size = log_size
        self._kept_logs = kept_logs
        self._log_rate = log_rate
        self._hang_timeout = hang_timeout
        self._cgroup = cgroup
        self.relay = relay
        self._links: list[Link] = []
        self._retained: set[str] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._ends: asyncio.Queue[Ended] = asyncio.Queue()
        self._old_logs: deque[Path] = deque()
        self._installer = Installer()
        self._templates: dict[str, Template] = {}

    async def survey(self) -> dict[str, Found]:
        if self.relay:
            await self.relay.recall()
            self._tasks.add(asyncio.create_task(self.relay.shipper.run(), name="executor.logs"))
        self._tasks.add(asyncio.create_task(self._watch_zygotes(), name="executor.watchdog"))
        for path in self._layout.zygotes.iterdir():
            if link := Link.find(path, self._hang_timeout):
                self._follow(link)
            else:
                path.unlink(missing_ok=True)
        for link in list(self._links):
            try:
                await asyncio.wait_for(link.greeted.wait(), _GREETING_TIMEOUT)
            except TimeoutError:
                log.warning("the zygote at %s does not answer; ending its instances", link.path)
                self._release(link)
        running = {workload for link in self._links for workload in link.children}
        self._end_orphans({folder.name for folder in self._layout.instances.iterdir()} - running)
        in_use = {self._layout.log(workload) for workload in running}
        logs = set(self._layout.log_dir.glob(self._layout.log("*").name)) - in_use
        for path in sorted(logs, key=lambda path: path.stat().st_mtime):
            self._retire_log(path)
        children = (each for link in self._links for each in link.children.items())
        # A function's parent is no instance, and its zygote ends it.
        return {name: self._found(name) for name, it in children if it.preloaded is None}

    def check(self, template: Template) -> None:
        runtime_for(template)

    async def ensure(self, workload: Workload) -> str:
        if install := runtime_for(workload.template).install:
            await self._installer.ensure(install)
        link = self.link_of(workload.id)
        if link is None:
            link = self._zygote(workload.template)
            link.children[workload.id] = Child()
            link.send(start=workload.id, spare=workload.spare)
        child = link.children[workload.id]
        await child.started.wait()
        if child.ended.is_set():
            raise FissileError(f"the instance {child.cause}")
        if workload.template.command:
            await wait_for_port(self._layout, workload.id, child)
        return self._address(workload.id)

    async def watch(self) -> AsyncIterator[Ended]:
        while True:
            yield await self._ends.get()

    async def remove(self, workload: str, grace: float) -> None:
        if link := self.link_of(workload):
            link.send(stop=workload, grace=grace)
            await link.children[workload].ended.wait()

    def retain(self, templates: Collection[Template]) -> None:
        self._retained = {template.fingerprint for template in templates}
        for template in templates:
            # A zygote that cannot start is reported to whoever first needs it.
            with suppress(FissileError):
                self._zygote(template)
        for link in list(self._links):
            self._release_if_unused(link)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def link_of(self, workload: str) -> Link | None:
        return next((link for link in self._links if workload in link.children), None)

    def volumes(self, workload: str) -> Volumes:
        link, folder = self.link_of(workload), self._layout.folder(workload)
        return Volumes(folder, Path("/") if link and link.mounted else folder)

    def template(self, workload: str) -> Template | None:
        link = self.link_of(workload)
        return self._templates.get(link.fingerprint) if link else None

    def limit_memory(self, workload: str, limit: int) -> None:
        if link := self.link_of(workload):
            link.send(limit=workload, bytes=limit)

    def usage(self, workload: str) -> Usage:
        usage = usage_of(family(*self._pids(workload)))
        if (link := self.link_of(workload)) and (parent := link.children[workload].parent):
            # What the parent holds is divided among its forks. To count exactly would be slow.
            shared = min(resident_memory(self._pids(parent)), usage.memory)
            forks = sum(it.parent == parent for it in link.children.values())
            usage.memory -= shared - shared // forks
        return usage

    def _pids(self, workload: str) -> list[int]:
        with suppress(OSError, ValueError):
            return [int(self._layout.pid_file(workload).read_bytes())]
        return []

    async def _watch_zygotes(self) -> None:
        while True:
            await asyncio.sleep(to_next_beat(HEARTBEAT))
            for link in self._links:
                if link.kill_if_hung(time.monotonic()):
                    log.warning("the zygote at %s hangs; replacing it and its instances", link.path)

    def _address(self, workload: str) -> str:
        return address_on_port(self._layout, workload) or f"unix:{self._layout.socket(workload)}"

    def _found(self, workload: str) -> Found:
        return Found(self._address(workload), any(self._layout.folder(workload).glob("userfunc/*")))

    def _zygote(self, template: Template) -> Link:
        self._templates[template.fingerprint] = template
        for link in self._links:
            if link.fingerprint == template.fingerprint and not link.outdated:
                return link
        runtime = runtime_for(template)
        layout = self._layout
        options = (
            runtime.server,
            layout.run_dir,
            layout.log_dir,
            self._log_size,
            self._log_rate,
            int(self._private_mounts),
            self._cgroup or "",
            json.dumps([layout.hidden, layout.shared]),
        )
        try:
            link = Link.spawn(
                layout.zygotes / f"{template.fingerprint}-{secrets.token_hex(4)}",
                [str(option) for option in options],
                starting_variables(os.environ, template.variables) | runtime.variables,
                self._zygote_log(template.fingerprint),
                self._hang_timeout,
            )
        except (OSError, ValueError) as error:
            raise FissileError(f"cannot start the runtime: {error}") from error
        self._follow(link)
        return link

    def _zygote_log(self, fingerprint: str) -> Path:
        return self._layout.log_dir / f"zygote-{fingerprint}.log"

    def _follow(self, link: Link) -> None:
        self._links.append(link)
        task = asyncio.create_task(self._outlive(link), name="executor.zygote")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _outlive(self, link: Link) -> None:
        await link.follow(partial(self._on_end, link), self._on_output)
        self._release(link)
        link.greeted.set()
        # Nobody reads their output or reaps them any more, so they cannot go on.
        cause = f"lost its parent process; see {self._zygote_log(link.fingerprint)}"
        self._end_orphans(set(link.children))
        for workload in list(link.children):
            self._on_end(link, workload, cause)
        link.path.unlink(missing_ok=True)
        await link.reap()

    def _on_output(self, workload: str, data: bytes, time_ns: int) -> None:
        if self.relay:
            self.relay.take(workload, data, time_ns)

    def _on_end(self, link: Link, workload: str, cause: str) -> None:
        if OUT_OF_MEMORY in cause:
            self._on_output(workload, f"The instance {cause}\n".encode(), time.time_ns())
        if self.relay:
            self.relay.end(workload)
        child = link.children.pop(workload)
        child.cause = cause
        child.ended.set()
        child.started.set()
        child.settle_fork(False)
        self._ends.put_nowait(Ended(workload, cause))
        if (path := self._layout.log(workload)).exists():
            self._retire_log(path)
        self._release_if_unused(link)

    def _release_if_unused(self, link: Link) -> None:
        wanted = self._retained is None or link.fingerprint in self._retained
        if (link.outdated or not wanted) and not link.children:
            self._release(link)

    def _release(self, link: Link) -> None:
        link.release()
        if link in self._links:
            self._links.remove(link)

    def _end_orphans(self, workloads: set[str]) -> None:
        if workloads:
            everyone = psutil.pids()
            kill_with_descendants(it for it in everyone if owner_of(self._layout, it) in workloads)
        for workload in workloads:
            self._end_orphan(workload)

    def _end_orphan(self, workload: str) -> None:
        pid_file = self._layout.pid_file(workload)
        with suppress(OSError, ValueError, psutil.Error):
            pid = int(pid_file.read_bytes())
            # A process younger than the file has only been given the same number.
            if psutil.Process(pid).create_time() <= pid_file.stat().st_mtime + 1:
                signal_group(pid, signal.SIGKILL)
        clear_away(self._layout.folder(workload))

    def _retire_log(self, path: Path) -> None:
        self._old_logs.append(path)
        while len(self._old_logs) > self._kept_logs:
            oldest = self._old_logs.popleft()
            oldest.unlink(missing_ok=True)
            older(oldest).unlink(missing_ok=True)
