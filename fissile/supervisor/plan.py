"""What the foreground process hands to the supervisor."""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path


class Stage(IntEnum):
    """The order in which processes stop. Routers need the rest to finish their calls."""

    ROUTERS = 1
    COMPONENTS = 2
    BUS = 3


@dataclass(frozen=True)
class Program:
    name: str
    stage: Stage
    command: list[str]
    variables: dict[str, str] = field(repr=False)
    descriptors: tuple[int, ...] = ()
    # The components that run in it. The first names it.
    roles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    data_dir: Path
    run_dir: Path
    urls: dict[str, str] = field(repr=False)
    # The supervisor's own: those that all components have.
    variables: dict[str, str] = field(repr=False)
    programs: list[Program]
    # Seconds for which routers let calls finish.
    router_grace: float
    # Seconds of silence after which a process is replaced.
    hang_timeout: float
