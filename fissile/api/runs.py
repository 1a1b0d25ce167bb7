"""A run of a workflow, from a Python program."""

import json
import math
from typing import Any

from fissile.client.runs import Runs
from fissile.model.errors import FissileError


class RunFailed(FissileError):
    """The run failed, was cancelled or timed out: `phase` says which."""

    def __init__(self, name: str, result: dict[str, Any]) -> None:
        self.phase: str = result["phase"]
        self.step: str = result["step"]
        self.error_type: str = result["error"]["type"]
        self.cause: str = result["error"]["message"]
        super().__init__(f"run {name} ended as {self.phase}: {self.error_type}: {self.cause}")


class Run:
    """Every method asks the server. Values are sent as JSON."""

    def __init__(self, runs: Runs, name: str) -> None:
        self._runs = runs
        self.name = name

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    def result(self, timeout: float | None = None) -> Any:
        """Waits for its output. Raises RunFailed, or TimeoutError while the run goes on."""
        found = self._runs.result(self.name, math.inf if timeout is None else timeout)
        if found["phase"] == "Running":
            raise TimeoutError(f"run {self.name} has not ended after {timeout:g} s")
        if found["error"]:
            raise RunFailed(self.name, found)
        return found["output"]

    def status(self) -> dict[str, Any]:
        """As in a WorkflowRun: `phase`, `waitingFor`, `progress` and the rest."""
        return dict(self._runs.get(self.name)["status"])

    def history(self, *, io: bool = False) -> list[dict[str, Any]]:
        return list(self._runs.history(self.name, io=io))

    def steps(self, *, io: bool = False) -> list[dict[str, Any]]:
        return list(self._runs.steps(self.name, io=io))

    def signal(self, name: str, data: Any = None, *, id: str | None = None) -> None:  # noqa: A002
        """Repeating it with the same `id` sends nothing."""
        self._runs.signal(self.name, name, encode(data), id)

    def cancel(self, *, force: bool = False) -> None:
        """With `force` it ends at once, and undoes nothing."""
        self._runs.cancel(self.name, force=force)

    def redrive(self, *, latest: bool = False) -> None:
        """Goes on from the step that failed; with `latest`, on the code that is deployed now."""
        self._runs.redrive(self.name, latest=latest)

    def delete(self) -> None:
        self._runs.delete(self.name)


def encode(data: Any) -> bytes:
    return json.dumps(data, allow_nan=False).encode()
