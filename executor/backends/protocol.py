"""What the executor asks of a back end. A back end knows workloads, not functions."""

import hashlib
import sys
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol


@dataclass(frozen=True)
class Template:
    """What workloads of one kind have in common. Those of equal templates are interchangeable."""

    image: str
    language: str
    variables: tuple[tuple[str, str], ...] = ()
    # The user's own runtime, in place of the language's.
    command: tuple[str, ...] = ()

    @property
    def announces(self) -> bool:
        """Whether its runtime can announce calls with `102 Processing`."""
        if self.command:
            return False
        if self.language in ("node", "go"):
            # Elsewhere their monotonic clocks may not be the one that routers read.
            return sys.platform == "linux"
        return self.language in ("python", "python-fastapi", "binary", "wasm")

    @property
    def is_python(self) -> bool:
        """Whether it is Fissile's own Python runtime."""
        return self.language in ("python", "python-fastapi") and not self.command

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Workload:
    id: str
    template: Template
    # No call waits for it yet.
    spare: bool = False
    # Only to label it by.
    function: str = ""
    function_uid: str = ""


@dataclass(frozen=True)
class Found:
    address: str
    # Something may have been loaded into it.
    used: bool


@dataclass(frozen=True)
class Ended:
    workload: str
    # Completes the sentence "The instance ...".
    cause: str
    # It still runs, and has time to finish its calls.
    ahead: bool = False


class Backend(Protocol):
    """Workloads outlive the back end object, and the process that holds it."""

    async def survey(self) -> dict[str, Found]:
        """Find the workloads that already run, by id. Called once, first."""

    def check(self, template: Template) -> None:
        """Raise Invalid if this back end can never run the template."""

    async def ensure(self, workload: Workload) -> str:
        """Start the workload unless it runs, and return its address. Raises FissileError."""

    def watch(self) -> AsyncIterator[Ended]:
        """Every end of a workload, asked for or not."""

    async def remove(self, workload: str, grace: float) -> None:
        """Ask a workload to stop, kill it after `grace` seconds, and return once it has ended."""

    def retain(self, templates: Collection[Template]) -> None:
        """Hold ready what these templates need, and release the rest once it is unused."""

    async def close(self) -> None:
        """Let go of the workloads, which run on."""
