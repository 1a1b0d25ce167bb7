"""The lifecycle of one instance: recorded, started, loaded, drained, ended, forgotten.

Its owner changes `stage` at once, without awaiting. The instance's own task then does the I/O, so
its records are written in order.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self

from fissile.bus.bus import Bus
from fissile.bus.events.instances import InstanceGone, InstanceReady
from fissile.bus.leases import Lease
from fissile.executor.backends.protocol import Backend, Workload
from fissile.executor.drains import Drains
from fissile.executor.environments import LaunchConfig
from fissile.executor.meter import Meter
from fissile.executor.scaling.strategy import Strategy
from fissile.executor.specialization import InstanceLost, Loader, LoadFailed, gather
from fissile.model.errors import FissileError, Unavailable
from fissile.model.instances import OUT_OF_MEMORY, Instance
from fissile.model.plans import Revision
from fissile.model.resources.environment import Environment
from fissile.model.state import STATE_TOKEN
from fissile.service.tasks import persist
from fissile.storage.state.tokens import token_file

log = logging.getLogger(__name__)

Stage = Literal["generic", "starting", "ready", "draining", "ending"]

_DEATH_NOTICE_TIMEOUT = 2
_SLOW_START = 0.1


@dataclass(frozen=True)
class Services:
    bus: Bus
    lease: Lease
    backend: Backend
    loader: Loader
    drains: Drains
    launch_config: Callable[[Environment], LaunchConfig] = LaunchConfig.of
    strategy: Strategy = field(default_factory=Strategy)
    # From a workload's id to `Instance.pod`.
    pod_of: Callable[[str], str] = lambda _: ""
    meter: Meter | None = None


class Owner(Protocol):
    """The pool or function that an instance belongs to. None of these may block."""

    def became_ready(self, lifecycle: "InstanceLifecycle") -> None: ...

    def failed(self, lifecycle: "InstanceLifecycle", error: FissileError) -> None:
        """It could not be started or loaded. With Unavailable, its function is not at fault."""

    def crashed(self, lifecycle: "InstanceLifecycle") -> None: ...

    def ended(self, lifecycle: "InstanceLifecycle") -> None:
        """Its workload is gone, whatever the cause."""


class InstanceLifecycle:
    def __init__(self, services: Services, owner: Owner, record: Instance) -> None:
        """Adopts an instance that runs. `new` makes one."""
        self.record = record
        self.stage: Stage = record.state
        self.since = self.last_used = time.monotonic()
        self._services = services
        self.owner = owner
        self._config: LaunchConfig | None = None
        self._revision: Revision | None = None
        self._reason = "it was draining when the executor restarted"
        self._grace = 0.0
        self._moved = asyncio.Event()
        self._scope: asyncio.Timeout | None = None
        self._death: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @classmethod
    def new(cls, services: Services, owner: Owner, config: LaunchConfig) -> Self:
        record = Instance(
            id=secrets.token_hex(6),
            namespace=config.namespace,
            environment=config.name,
            state="generic",
            created=time.time(),
            workload={"template": config.template.fingerprint},
        )
        lifecycle = cls(services, owner, record)
        lifecycle._config = config
        return lifecycle

    @property
    def id(self) -> str:
        return self.record.id

    def follows(self, config: LaunchConfig) -> bool:
        return self.record.workload.get("template") == config.template.fingerprint

    def assign(self, owner: Owner, config: LaunchConfig, revision: Revision, router: str) -> None:
        """Give a generic instance to a function."""
        self.owner, self._config, self._revision = owner, config, revision
        self._amend(
            function=revision.name,
            version=revision.version,
            revision=revision.id,
            requested_by=router,
            announces=self._services.loader.announces and config.template.announces,
            workload=self.record.workload | {"grace": config.grace, "timeout": revision.timeout},
        )
        self._move("starting")

    def retire(self, reason: str) -> None:
        """End the instance without failing a call."""
        if self.stage == "ready":
            self._reason = reason
            self._move("draining")
        elif self.stage != "draining":
            self.end(reason)

    def end(self, reason: str, grace: float = 0) -> None:
        """Stop whatever it is doing. For one that is ending already, the shorter grace holds."""
        if self.stage != "ending" or grace < self._grace:
            self._reason, self._grace = reason, grace
            self._move("ending")
            if self._scope is not None and not self._scope.expired():
                self._scope.reschedule(0)

    def died(self, cause: str) -> None:
        if self._death.done():
            return
        self._death.set_result(cause)
        # While it starts, the step under way fails, and knows best whose fault that is.
        if self.stage not in ("starting", "ending"):
            if self.stage != "draining":
                self.owner.crashed(self)
            self.end(f"it {cause}")
        elif OUT_OF_MEMORY in cause:
            # A router may have given it up first, and waits to hear why its call broke.
            self._reason = f"it {cause}"

    async def run(self) -> None:
        try:
            async with asyncio.timeout(None) as self._scope:
                await self._run_stages()
        except TimeoutError:
            pass
        except FissileError as error:
            self._fail(error)
        except Exception as error:
            log.exception("could not run instance %s", self.id)
            self._fail(FissileError(f"the executor could not start an instance: {error!r}"))
        self.stage = "ending"
        await self._remove()
        self.owner.ended(self)
        await self._forget()

    async def _remove(self) -> None:
        while self._scope is not None:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._scope:
                    await self._services.backend.remove(self.id, self._grace)
                self._scope = None

    async def _run_stages(self) -> None:
        if self.stage == "generic" and not self.record.address:
            await self._start()
            if self.stage == "generic":
                await self._write()
        await self._wait_while("generic")
        if self.stage == "starting":
            await self._specialize()
        await self._wait_while("ready")
        if self.stage == "draining":
            # Routers learn of it from the question too, so a full bus need not cost a call.
            with suppress(FissileError):
                await self._write()
            all_answered = await self._services.drains.finish(self.id)
            # A silent router may have a call in there, which SIGTERM lets finish.
            limits = ("grace",) if all_answered else ("grace", "timeout")
            self._grace = max(self.record.workload.get(limit, 0) for limit in limits)

    async def _start(self) -> None:
        assert self._config is not None
        # First the record, so that a successor knows of everything that runs.
        await self._write()
        spare = self.stage == "generic"
        uid = self._revision.uid if self._revision else ""
        workload = Workload(self.id, self._config.template, spare, self.record.function, uid)
        address = await self._services.backend.ensure(workload)
        self._amend(address=address, pod=self._services.pod_of(self.id))

    async def _specialize(self) -> None:
        services, config, revision = self._services, self._config, self._revision
        assert config is not None
        assert revision is not None
        spared = None
        noting = asyncio.create_task(self._note_slow_start(), name="executor.slow-start")
        try:
            async with asyncio.timeout(revision.specialization_timeout):
                if not self.record.address:
                    await self._start()
                if revision.strategy != "container":
                    specialization = await gather(services.bus.resources, revision, config.version)
                    if revision.keyspace:
                        token = token_file(services.bus.signer, revision)
                        specialization.files[STATE_TOKEN] = token
                    address = self.record.address
                    spared = await services.loader.load(self.id, address, specialization)
        except TimeoutError:
            raise LoadFailed(
                f"the function did not load within {revision.specialization_timeout:g} s; "
                "do less at import, or raise --specializationtimeout"
            ) from None
        except InstanceLost:
            await asyncio.wait([self._death], timeout=_DEATH_NOTICE_TIMEOUT)
            cause = self._death.result() if self._death.done() else "hung up"
            raise LoadFailed(f"the instance {cause} while it loaded the function") from None
        finally:
            noting.cancel()
        if self._death.done():
            raise Unavailable(f"the instance {self._death.result()}")
        if self.stage != "starting":
            return
        # Routers go by this when they decide whether another instance is worth its start.
        self._amend(start_seconds=round(time.monotonic() - self.since - (spared or 0), 3))
        self._move("ready")
        self.last_used = self.since
        await self._write()
        self.owner.became_ready(self)
        record = self.record
        services.bus.emit(
            InstanceReady(
                namespace=record.namespace,
                function=record.function,
                revision=record.revision,
                instance=record.id,
            )
        )

    async def _note_slow_start(self) -> None:
        """A quick start goes from generic to ready in one write, which spares the cold call."""
        await asyncio.sleep(_SLOW_START)
        if self.record.state != "starting":
            with suppress(FissileError):
                await self._write()

    def _fail(self, error: FissileError) -> None:
        if self.stage != "ending":
            self._reason = str(error)
            self.owner.failed(self, error)

    def _move(self, stage: Stage) -> None:
        self.stage, self.since = stage, time.monotonic()
        self._moved.set()

    async def _wait_while(self, stage: Stage) -> None:
        while self.stage == stage:
            self._moved.clear()
            await self._moved.wait()

    def _amend(self, **fields: object) -> None:
        self.record = self.record.model_copy(update=fields)

    async def _write(self) -> None:
        if self.stage != "ending":
            self._amend(state=self.stage)
        await self._services.lease.acquired.wait()
        await persist(lambda: self._services.bus.instances.put(self.record.key, self.record))

    async def _forget(self) -> None:
        bus, record = self._services.bus, self.record
        # If the bus refuses, the next executor finds a record with no workload, and deletes it.
        with suppress(FissileError):
            await persist(lambda: bus.instances.delete(record.key))
        if record.function:
            log.debug("instance %s of %s is gone: %s", record.id, record.function, self._reason)
            bus.emit(
                InstanceGone(
                    namespace=record.namespace,
                    function=record.function,
                    revision=record.revision,
                    instance=record.id,
                    reason=self._reason,
                )
            )
