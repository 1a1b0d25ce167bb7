"""Where the governor's figures come from: what instances use, and what their machines have."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import inf
from typing import Protocol

from fissile.executor.scaling.resources import SHORTEST_WINDOW, Allowance
from fissile.service import machine
from fissile.service.usage import Usage

# Of a core, however often someone asks how much memory instances use.
_MEASURING_SHARE = 0.02


@dataclass(frozen=True)
class Reading:
    # On the executor's monotonic clock.
    at: float
    usage: Usage
    node: str = ""
    allowance: Allowance = Allowance()  # noqa: RUF009


@dataclass(frozen=True)
class Node:
    cores: int
    memory: machine.Memory


class Meter(Protocol):
    def read(self, workload: str, now: float) -> Reading | None:
        """The latest that is known, without waiting."""

    def nodes(self, workloads: Collection[str], now: float) -> dict[str, Node]:
        """Where these run, and where the next of their kind would. At least one."""

    async def memory(self, workloads: Collection[str]) -> dict[str, int]:
        """The bytes that each holds, as far as that can be found at once."""


class OwnNode:
    """The machine that the executor runs on."""

    def __init__(self) -> None:
        self._node = Node(machine.usable_cores(), machine.Memory(0, 0))
        self._read_at = -inf

    def read(self, now: float) -> Node:
        if now - self._read_at >= SHORTEST_WINDOW:
            self._read_at, self._node = now, Node(self._node.cores, machine.memory())
        return self._node


class ProcessMeter:
    def __init__(self, measure: Callable[[str], Usage]) -> None:
        self._measure = measure
        self._own = OwnNode()
        self._memory: dict[str, int] = {}
        self._memory_due = 0.0

    def read(self, workload: str, now: float) -> Reading:
        return Reading(now, self._measure(workload))

    def nodes(self, workloads: Collection[str], now: float) -> dict[str, Node]:
        return {"": self._own.read(now)}

    async def memory(self, workloads: Collection[str]) -> dict[str, int]:
        """With many, a recent answer is given again."""
        if (now := time.monotonic()) >= self._memory_due:
            began = time.thread_time()
            self._memory = {each: self._measure(each).memory for each in workloads}
            self._memory_due = now + (time.thread_time() - began) / _MEASURING_SHARE
        return self._memory
