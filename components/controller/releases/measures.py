"""How many calls the new side of a canary had, and how many failed."""

import asyncio
from collections import Counter
from datetime import datetime
from typing import NamedTuple, Protocol

import aiohttp
from pydantic import BaseModel, Field

from fissile.bus.bus import Bus
from fissile.components.controller.planning.canaries import Split
from fissile.model.errors import FissileError
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.trigger import EventTrigger
from fissile.model.resources.versions import FunctionAlias
from fissile.storage.telemetry.counts import Counts, is_failure

_PROMETHEUS_TIMEOUT = 5


class ReleaseSettings(BaseModel):
    # Canaries read this server, in place of the routers' own counts.
    prometheus_url: str = Field(default="", pattern=r"^(https?://.+)?$", repr=False)


class Unmeasured(FissileError):
    """The counts cannot be read now."""


class Calls(NamedTuple):
    """Which calls are meant. The fields are named as in `Series`."""

    namespace: str
    function: str
    version: str
    kind: str
    trigger: str


class Measure(Protocol):
    async def statuses(self, calls: Calls, since: datetime) -> Counter[int]: ...


def calls_to_new(split: Split) -> Calls:
    trigger, function, version = split.trigger, split.new, ""
    if isinstance(split.holder, FunctionAlias):
        function, version = split.holder.spec.function_name, split.new
    kind, name = trigger.lane_kind if isinstance(trigger, EventTrigger) else "http", trigger.name
    if isinstance(trigger, HTTPTrigger) and trigger.spec.is_async:
        kind, name = "async", function
    return Calls(trigger.namespace, function, version, kind, name)


async def calls_and_failures(measure: Measure, split: Split, since: datetime) -> tuple[int, int]:
    calls = calls_to_new(split)
    statuses = await measure.statuses(calls, since)
    failures = sum(count for status, count in statuses.items() if is_failure(status, calls.kind))
    return statuses.total(), failures


class RouterCounts:
    def __init__(self, bus: Bus) -> None:
        self._counts = Counts(bus)

    async def statuses(self, calls: Calls, since: datetime) -> Counter[int]:
        found: Counter[int] = Counter()
        for series, tally in (await self._counts.since(since.timestamp())).items():
            if tuple(getattr(series, name) for name in Calls._fields) == calls:
                found[series.status] += tally.calls
        return found


class Prometheus:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/") + "/api/v1/query"

    async def statuses(self, calls: Calls, since: datetime) -> Counter[int]:
        # Names hold nothing that PromQL would need escaped.
        query = (
            f'fission_function_calls_total{{function_namespace="{calls.namespace}",'
            f'function_name="{calls.function}",function_version="{calls.version}",'
            f'trigger_kind="{calls.kind}",trigger_name="{calls.trigger}"}}'
        )
        # Not `increase`, which misses the first sample of a series, and a new version's are new.
        before, now = await asyncio.gather(
            self._ask({"query": query, "time": str(since.timestamp())}), self._ask({"query": query})
        )
        found: Counter[int] = Counter()
        for (status, labels), count in now.items():
            earlier = before.get((status, labels), 0)
            found[status] += count - earlier if count >= earlier else count
        return found

    async def _ask(self, parameters: dict[str, str]) -> dict[tuple[int, frozenset[object]], int]:
        timeout = aiohttp.ClientTimeout(total=_PROMETHEUS_TIMEOUT)
        try:
            async with aiohttp.request("GET", self._url, params=parameters, timeout=timeout) as got:
                if got.status != 200:
                    raise _unreadable(f"it answered {got.status}")
                samples = (await got.json())["data"]["result"]
            return {
                (int(it["metric"]["code"]), frozenset(it["metric"].items())): int(
                    float(it["value"][1])
                )
                for it in samples
            }
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
            # Not the error's text, which may repeat a password in the URL.
            raise _unreadable(type(error).__name__) from None


def _unreadable(cause: str) -> Unmeasured:
    return Unmeasured(f"cannot read Prometheus ({cause}); check FISSILE_PROMETHEUS_URL")
