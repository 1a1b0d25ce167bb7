"""A trigger's broker settings: they load its adapter, and keep secrets out of error messages."""

import asyncio
from dataclasses import dataclass

from fissile.bus.bus import Bus
from fissile.model.envelope import one_line
from fissile.model.errors import FissileError, Invalid
from fissile.model.resources.configuration import Secret
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.storage.lanes.bridges import adapters, missing_extra
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import Broker, BrokerError

_LONGEST_MESSAGE = 500


@dataclass(frozen=True)
class Problem:
    reason: str
    message: str


async def adapter(kind: str) -> type[Broker]:
    if kind not in adapters():
        raise Invalid(f"no adapter for {kind!r} is installed where the bridge runs")
    if missing := missing_extra(kind):
        raise Invalid(missing)
    try:
        # An import takes up to a second, and other components may share this loop.
        found: type[Broker] = await asyncio.to_thread(adapters()[kind].load)
    except ImportError as error:
        raise Invalid(f"{kind} needs {error.name}, which is missing; install it") from error
    return found


@dataclass(frozen=True)
class BrokerConfig:
    kind: str
    options: Options
    # The name of a secret that should exist and does not.
    missing: str = ""

    @classmethod
    async def of(
        cls, bus: Bus, trigger: MessageQueueTrigger, defaults: dict[str, str]
    ) -> "BrokerConfig":
        spec, secret = trigger.spec, None
        if spec.secret:
            secret = await bus.resources.get(Secret.key_for(trigger.namespace, spec.secret), Secret)
        options = Options(defaults | spec.metadata, secret.files() if secret else {})
        return cls(spec.outside or "", options, "" if secret else spec.secret)

    async def broker(self) -> Broker:
        if self.missing:
            raise Invalid(f"secret {self.missing!r} does not exist; see `fissile secret create`")
        return (await adapter(self.kind))(self.options)

    def explain(self, error: Exception) -> Problem:
        if isinstance(error, BrokerError):
            reason, text = str(error.reason), str(error)
        elif isinstance(error, Invalid):
            reason, text = "InvalidSettings", str(error)
        elif isinstance(error, FissileError):
            reason, text = "BridgeFailed", str(error)
        else:
            reason, text = "BrokerFailed", f"{self.kind} failed: {type(error).__name__}: {error}"
        return Problem(reason, one_line(self.options.scrub(text))[:_LONGEST_MESSAGE])
