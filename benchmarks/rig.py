"""What the benchmarks share: a running Fissile, and a way to report a figure."""

import base64
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fissile.client import Client
from fissile.testing import Platform

HERE = Path(__file__).parent
ROUNDS = 5


@dataclass(frozen=True)
class Figure:
    name: str
    samples: Sequence[float]
    at_least: float | None = None
    under: float | None = None
    # Its label in the chart, if it is a ratio to be shown there.
    charted: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def met(self) -> bool:
        high_enough = self.at_least is None or self.median >= self.at_least
        return high_enough and (self.under is None or self.median < self.under)

    def __str__(self) -> str:
        spread = f"{_number(min(self.samples))} to {_number(max(self.samples))}"
        if len(self.samples) == 1:
            spread = ""
        target = ""
        if self.at_least is not None or self.under is not None:
            bound = f"under {self.under}" if self.at_least is None else f"at least {self.at_least}"
            target = f"{bound}: {'met' if self.met else 'MISSED'}"
        return f"{self.name:58}{_number(self.median):>10}  {spread:22}{target}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"


def percentile(samples: Sequence[float], rank: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[rank - 1]


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Round by round, as the rounds were interleaved."""
    return [mine / other for mine, other in zip(ours, theirs, strict=True)]


@contextmanager
def running_fissile(*flags: str, env: dict[str, str] | None = None) -> Iterator[Platform]:
    with (
        tempfile.TemporaryDirectory(prefix="fissile-bench-") as folder,
        Platform(Path(folder), *flags, env=env) as platform,
    ):
        platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
        yield platform


def deploy(platform: Platform, name: str, function: str, *flags: object) -> None:
    """Makes a function from `functions/<function>.py`, with the route `/<name>`."""
    code = ("--code", HERE / "functions" / f"{function}.py")
    platform.cli("fn", "create", "--name", name, "--env", "python", *code, "--url", name, *flags)


def connect(platform: Platform) -> Client:
    return Client(platform.api, platform.token)


def deploy_many(platform: Platform, prefix: str, count: int, function: str = "hello") -> list[str]:
    """Makes functions, each with code of its own that no cache holds, and returns their URLs."""
    names = [f"{prefix}{number}" for number in range(count)]
    for first in range(0, count, 200):
        resources = [it for name in names[first : first + 200] for it in _copy_of(function, name)]
        connect(platform).apply([{"resource": resource} for resource in resources])
    return [f"{platform.router}/{name}" for name in names]


def _copy_of(source: str, name: str) -> Iterator[dict[str, object]]:
    code = f"NAME = {name!r}\n".encode() + (HERE / f"functions/{source}.py").read_bytes()
    archive = {"type": "literal", "literal": base64.b64encode(code).decode()}
    environment = {"environment": {"name": "python"}}
    function = {"functionref": {"type": "name", "name": name}}
    for kind, spec in (
        ("Package", environment | {"deployment": archive}),
        ("Function", environment | {"package": {"packageref": {"name": name}}}),
        ("HTTPTrigger", function | {"relativeurl": f"/{name}", "methods": ["GET", "POST"]}),
    ):
        yield {"kind": kind, "metadata": {"name": name}, "spec": spec}


def wait_for(condition: Callable[[], bool], timeout: float = 120) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"waited {timeout} s"
        time.sleep(0.05)


def require(program: str) -> str:
    return shutil.which(program) or sys.exit(f"this benchmark needs {program}; install it")
