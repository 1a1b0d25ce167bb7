"""Asks pods' fetchers what their pods use, and only while someone wants to know."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Annotated

import aiohttp
from pydantic import BaseModel, Field, ValidationError

from fissile.executor.meter import Node, OwnNode, Reading
from fissile.executor.scaling.resources import Allowance
from fissile.kube.kinds import Kind, Object
from fissile.kube.pods import health, labels
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.claims import Claims
from fissile.kube.pods.manifests import FETCHER
from fissile.kube.pods.sidecars import Sidecars
from fissile.model.resources.pods import amount
from fissile.service.machine import Memory
from fissile.service.usage import Usage

# Seconds between two requests to a pod that serves, and to one that only stands for its node.
_SPACING = 0.1
_WARM_SPACING = 1.0
# Seconds for which an answer counts, and is waited for.
_FRESH_FOR = 3.0
# The controller waits a second for the executor.
_MEMORY_PATIENCE = 0.7
_MOST_REQUESTS = 32
_LONGEST_REPORT = 1024

_Seconds = Annotated[float, Field(ge=0, le=1e12)]
_Bytes = Annotated[int, Field(ge=0, le=2**62)]


class Report(BaseModel):
    """A function could answer in its fetcher's place, so each figure has bounds."""

    clock: _Seconds
    cpu: _Seconds
    queued: _Seconds
    runnable: bool
    memory: _Bytes
    cores: int = Field(ge=1, le=1 << 16)
    total: _Bytes
    available: _Bytes


@dataclass
class _Asked:
    at: float = -inf
    request: asyncio.Task[None] | None = None
    reading: Reading | None = None
    node: Node | None = None
    answered_at: float = -inf
    # From the node's clock to ours. An answer's time on its way must not count as time used.
    offset: float | None = None


class PodMeter:
    def __init__(self, cache: PodCache, claims: Claims, sidecars: Sidecars) -> None:
        self._cache = cache
        self._claims = claims
        self._sidecars = sidecars
        self._own = OwnNode()
        # By the pod's uid.
        self._asked: dict[str, _Asked] = {}
        self._turns = asyncio.Semaphore(_MOST_REQUESTS)
        self._requests = asyncio.TaskGroup()
        cache.listeners.append(self._on_change)

    async def run(self) -> None:
        async with self._requests:
            await asyncio.Future()

    def read(self, workload: str, now: float) -> Reading | None:
        claim = self._claims.held.get(workload)
        asked = self._ask(claim.pod, now, _SPACING) if claim else _Asked()
        return asked.reading if now - asked.answered_at < _FRESH_FOR else None

    def nodes(self, workloads: Collection[str], now: float) -> dict[str, Node]:
        """Until a pod has answered, the executor's own node stands in."""
        held = self._claims.held
        # A pod that is being created has no uid yet.
        pods = [held[it].pod for it in workloads if it in held and health.is_ready(held[it].pod)]
        groups = {(pod["metadata"]["namespace"], labels.label(pod, labels.GROUP)) for pod in pods}
        warm = (
            pod
            for group in groups
            for pod in self._cache.pods(*group)
            if labels.label(pod, labels.STATE) == "warm" and health.is_ready(pod)
        )
        known = [self._asked[uid] for pod in pods if (uid := pod["metadata"]["uid"]) in self._asked]
        elsewhere = {_node_of(pod): pod for pod in warm}
        for pod in pods:
            elsewhere.pop(_node_of(pod), None)
        known += [self._ask(pod, now, _WARM_SPACING) for pod in elsewhere.values()]
        known.sort(key=lambda it: it.answered_at)
        nodes = {it.reading.node: it.node for it in known if it.reading and it.node}
        return nodes or {"": self._own.read(now)}

    async def memory(self, workloads: Collection[str]) -> dict[str, int]:
        held, now = self._claims.held, time.monotonic()
        asked = {it: self._ask(held[it].pod, now, _WARM_SPACING) for it in workloads if it in held}
        if requests := [it.request for it in asked.values() if it.request]:
            await asyncio.wait(requests, timeout=_MEMORY_PATIENCE)
        return {key: it.reading.usage.memory for key, it in asked.items() if it.reading and it.node}

    def _ask(self, pod: Object, now: float, spacing: float) -> _Asked:
        if not health.is_ready(pod) or health.is_terminating(pod):
            return _Asked()
        if not any(it["name"] == FETCHER for it in pod["spec"]["containers"][1:]):
            return _Asked()
        asked = self._asked.setdefault(pod["metadata"]["uid"], _Asked())
        if asked.request is None and now - asked.at >= spacing:
            asked.at = now
            asked.request = self._requests.create_task(
                self._fetch(pod, asked), name="executor.usage"
            )
        return asked

    async def _fetch(self, pod: Object, asked: _Asked) -> None:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with (
                self._turns,
                asyncio.timeout(_FRESH_FOR),
                self._sidecars.call(pod, "GET", "/usage", with_token=False) as response,
            ):
                is_short = (response.content_length or inf) <= _LONGEST_REPORT
                _note(asked, pod, await response.read() if is_short else b"", time.monotonic())
        asked.request = None

    def _on_change(self, _: Kind, found: Object, gone: bool) -> None:
        if gone:
            self._asked.pop(found["metadata"]["uid"], None)


def allowance_of(pod: Object) -> Allowance:
    resources = pod["spec"]["containers"][0].get("resources")
    return Allowance(
        cores=amount(resources, "requests", "cpu"),
        memory=int(amount(resources, "requests", "memory")),
        most_cores=amount(resources, "limits", "cpu") or inf,
    )


def _note(asked: _Asked, pod: Object, answer: bytes, now: float) -> None:
    asked.answered_at = now
    try:
        report = Report.model_validate_json(answer)
    except ValidationError:
        # Its fetcher cannot see the runtime, or is of an older release. That holds nothing back.
        asked.reading, asked.node = Reading(now, Usage(), _node_of(pod)), None
        return
    if asked.offset is None:
        asked.offset = now - report.clock
    usage = Usage(report.cpu, report.queued, report.runnable, memory=report.memory)
    asked.reading = Reading(report.clock + asked.offset, usage, _node_of(pod), allowance_of(pod))
    asked.node = Node(report.cores, Memory(report.total, report.available))


def _node_of(pod: Object) -> str:
    return str(pod["spec"].get("nodeName", ""))
