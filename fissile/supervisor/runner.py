"""`fissile run`: components in this process, each on a bus connection of its own."""

import asyncio
import gc
import importlib
import logging
import os
import signal
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import uvloop
from pydantic import BaseModel

from fissile.bus.bus import Bus, BusSettings
from fissile.model.errors import FissileError, Invalid, Unavailable
from fissile.service.backoff import Backoff
from fissile.service.tasks import stop_all, to_next_beat
from fissile.service.watchdog import HEARTBEAT
from fissile.supervisor.catalog import MODULES, REQUESTERS
from fissile.supervisor.probes import answering_probes
from fissile.supervisor.restarts import restart_delay
from fissile.supervisor.settings import read_settings

log = logging.getLogger(__name__)

# Seconds for which a component that has reached the bus tries again to start.
_START_TIMEOUT = 120
# New objects between two garbage collections. At the default, a copy of a large bucket is searched
# again and again while it loads.
_COLLECT_AFTER = 20_000


class _Supervision(BaseModel):
    # A pipe to `fissile up`, which gets a newline once every component here has joined the bus.
    ready_fd: int | None = None
    # Whether that pipe also gets heartbeats, from the start.
    heartbeats: bool = False
    # Where Kubernetes asks how this process is doing.
    probe_host: str = "127.0.0.1"
    probe_port: int | None = None


class Component:
    def __init__(self, role: str) -> None:
        self.role = role
        self.connected = False
        self._bus: Bus | None = None
        self._was_well = False
        self.joined = asyncio.Event()
        self._module = importlib.import_module(MODULES[role])
        self._settings: BaseModel = read_settings(self._module.Settings, os.environ)
        self._bus_settings = read_settings(BusSettings, os.environ)
        self._descriptors = _descriptors(self._settings)

    def is_well(self) -> bool:
        """Stays true once it was: an outage must not take a serving pod out of its Service."""
        self._was_well |= self._bus is not None and not self._bus.members.problem
        return self._was_well

    async def keep_running(self, restart: bool) -> None:
        """Raises a refusal to start, and without `restart` whatever ends the component."""
        backoff = Backoff(free=1)
        start_deadline = time.monotonic() + max(self._bus_settings.connect_timeout, _START_TIMEOUT)
        while True:
            started = time.monotonic()
            try:
                async with Bus.connect(
                    self._bus_settings,
                    asks=self.role in REQUESTERS,
                    own_parser=True,
                ) as bus:
                    self.connected, self._bus = True, bus
                    await self._run(bus)
            except Exception as error:
                starting = not self.joined.is_set()
                if (
                    starting
                    and self.connected
                    and _is_transient(error)
                    and started < start_deadline
                ):
                    log.warning("the %s cannot start yet: %s", self.role, error)
                elif starting and isinstance(error, FissileError):
                    raise
                else:
                    log.exception("the %s failed", self.role)
                    if not restart:
                        raise FissileError(f"the {self.role} failed; the cause is above") from error
            if _stopping():
                return
            await asyncio.sleep(restart_delay(backoff, time.monotonic() - started))

    async def _run(self, bus: Bus) -> None:
        # A component closes its sockets when it ends, and needs them again after a restart.
        copies = {name: os.dup(fd) for name, fd in self._descriptors.items()}
        watch = asyncio.create_task(self._await_joining(bus), name="runner.joining")
        try:
            async with _until_wiped(bus):
                await self._module.run(self._settings.model_copy(update=copies), bus)
        finally:
            watch.cancel()
        if not _stopping():
            raise RuntimeError(f"the {self.role} ended by itself")

    async def _await_joining(self, bus: Bus) -> None:
        await bus.serving.wait()
        self.joined.set()


@asynccontextmanager
async def _until_wiped(bus: Bus) -> AsyncIterator[None]:
    """Ends a component whose bus has lost its data, so that it restarts with no state."""

    async def guard() -> None:
        await bus.wiped()
        scope.reschedule(0)

    scope = asyncio.timeout(None)
    guarding = asyncio.create_task(guard(), name="runner.wiped")
    try:
        async with scope:
            yield
    except TimeoutError:
        if not scope.expired():
            raise
        raise Unavailable("the bus came back without its data") from None
    finally:
        await stop_all([guarding])


def run(components: Sequence[Component]) -> None:
    supervision = read_settings(_Supervision, os.environ)
    ready_fd = _descriptors(supervision).get("ready_fd")
    gc.set_threshold(_COLLECT_AFTER)
    uvloop.run(_serve_probed(components, ready_fd, supervision))


async def _serve_probed(
    components: Sequence[Component], ready_fd: int | None, supervision: _Supervision
) -> None:
    if supervision.probe_port is None:
        return await serve(components, ready_fd, supervision.heartbeats)
    checks = {
        "/healthz": lambda: True,
        "/connected": lambda: all(it.is_well() for it in components),
        "/readyz": lambda: all(it.joined.is_set() and it.is_well() for it in components),
    }
    async with answering_probes(supervision.probe_host, supervision.probe_port, checks):
        return await serve(components, ready_fd, supervision.heartbeats)


async def serve(
    components: Sequence[Component], ready_fd: int | None, heartbeats: bool = False
) -> None:
    """Runs until a signal. A component that is alone fails with its process, for a clean start."""
    loop = asyncio.get_running_loop()
    told_to_stop: asyncio.Future[None] = loop.create_future()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, told_to_stop.cancel)
    tasks = [
        asyncio.create_task(component.keep_running(len(components) > 1), name=component.role)
        for component in components
    ]
    report = asyncio.create_task(_report_ready(components, ready_fd), name="runner.ready")
    heartbeat = asyncio.create_task(
        _send_heartbeats(ready_fd if heartbeats else None), name="runner.heartbeat"
    )
    try:
        ended, _ = await asyncio.wait([told_to_stop, *tasks], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in (report, heartbeat, *tasks):
            task.cancel()
        await asyncio.wait(tasks)
    for failed in ended - {told_to_stop}:
        failed.result()


async def _report_ready(components: Sequence[Component], ready_fd: int | None) -> None:
    for component in components:
        await component.joined.wait()
        log.info("the %s is running", component.role)
    if ready_fd is not None:
        with suppress(OSError):
            os.write(ready_fd, b"\n")


async def _send_heartbeats(ready_fd: int | None) -> None:
    """From the components' own event loop, so that they stop when it is stuck."""
    while ready_fd is not None:
        with suppress(OSError):
            # A frozen supervisor must not block the loop.
            os.set_blocking(ready_fd, False)
            os.write(ready_fd, b".")
        await asyncio.sleep(to_next_beat(HEARTBEAT))


def _descriptors(settings: BaseModel) -> dict[str, int]:
    """The inherited descriptors that the settings name. No child of ours inherits them in turn."""
    found = {name: fd for name, fd in settings if name.endswith("_fd") and fd is not None}
    for name, fd in found.items():
        try:
            os.set_inheritable(fd, False)
        except OSError:
            raise Invalid(f"FISSILE_{name.upper()} names no open descriptor; unset it") from None
    return found


def _is_transient(error: Exception) -> bool:
    """A cluster's new streams answer nothing until they have chosen their leaders."""
    if isinstance(error, ExceptionGroup):
        return error.split(Unavailable)[1] is None
    return isinstance(error, Unavailable)


def _stopping() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
