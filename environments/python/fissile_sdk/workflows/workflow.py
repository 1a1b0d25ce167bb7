"""What `app.workflow` returns, and the handle of a run."""

from __future__ import annotations

import functools
import json
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from .. import _durations, _session, _types
from .._app.declarations import blaming
from .._app.handlers import Owner
from .._app.options import FunctionOptions, names_in
from .._app.triggers import TopicTrigger
from .._calling import in_thread
from .._durations import Duration
from . import failures
from .errors import RunFailed
from .handler import WorkflowHandler

T = TypeVar("T")

_LONGEST_POLL = 20.0
_JSON = {"Content-Type": "application/json"}


class WorkflowError(_session.SessionError):
    """With status 404 there is no such run or workflow, and with 409 the run has ended."""


class Run(Generic[T]):
    def __init__(self, workflow: Workflow[T], id: str, created: bool = False) -> None:  # noqa: A002
        self.id = id
        # Whether `start` made it. If not, the id had a run already.
        self.created = created
        self.workflow = workflow

    def __repr__(self) -> str:
        return f"Run({self.workflow.function_name!r}, {self.id!r})"

    def phase(self) -> str:
        """Running, Succeeded, Failed, Cancelled or TimedOut."""
        return str(self._read(0)["phase"])

    def result(self, timeout: Duration | None = None) -> T:
        """Waits for its end. Raises RunFailed, or TimeoutError while it is still running."""
        patience = math.inf if timeout is None else _durations.seconds(timeout, "timeout")
        deadline = time.monotonic() + patience
        while True:
            found = self._read(min(max(deadline - time.monotonic(), 0), _LONGEST_POLL))
            if found["phase"] == "Succeeded":
                return self.workflow.decode(_types.dump(found["output"]))
            if error := found.get("error"):
                message = f"run {self.id!r} ended as {found['phase']}: {error['type']}"
                failure = RunFailed(f"{message}: {error['message']}", error["type"], found["phase"])
                raise failure from failures.restore_error(error)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"run {self.id!r} is still running after {patience:g} s")

    def signal(self, name: str, data: object = None) -> None:
        query = {"id": self.id, "name": name}
        self.workflow.request("signal", "POST", "/signal", query, _types.dump(data))

    def cancel(self) -> bool:
        """Its finished steps are undone. False if it had ended already."""
        try:
            self.workflow.request("cancel", "DELETE", "", {"id": self.id})
        except WorkflowError as error:
            if error.status != 409:
                raise
            return False
        return True

    async def result_async(self, timeout: Duration | None = None) -> T:
        return await in_thread(self.result, timeout)

    def _read(self, wait: float) -> dict[str, Any]:
        query = {"id": self.id, "wait": _durations.text(wait)}
        return dict(self.workflow.request("read", "GET", "", query))


class Workflow(Generic[T]):
    step_kind = "workflow"

    def __init__(self, handler: WorkflowHandler) -> None:
        functools.update_wrapper(self, handler.fn)
        self.handler = handler
        self.function_name = handler.function_name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs it as any Python function. Given another workflow's `step`, it is part of that."""
        return self.handler.fn(*args, **kwargs)

    def start(self, *args: Any, id: str | int | None = None, **kwargs: Any) -> Run[T]:  # noqa: A002
        """Returns once the run is stored. A second start with the same id gives the first run."""
        query = {} if id is None else {"id": _id_text(id)}
        found = self.request("start", "POST", "", query, self.encode(*args, **kwargs))
        return Run(self, found["id"], found["created"])

    def run(self, id: str | int) -> Run[T]:  # noqa: A002
        """The handle of a run that was started before."""
        return Run(self, _id_text(id))

    def signal(self, id: str | int, name: str, data: object = None) -> None:  # noqa: A002
        """The run keeps it until a `step.wait_for` of that name takes it."""
        self.run(id).signal(name, data)

    def cancel(self, id: str | int) -> bool:  # noqa: A002
        return self.run(id).cancel()

    async def start_async(self, *args: Any, **kwargs: Any) -> Run[T]:
        start: Callable[[], Run[T]] = functools.partial(self.start, *args, **kwargs)
        return await in_thread(start)

    async def signal_async(self, id: str | int, name: str, data: object = None) -> None:  # noqa: A002
        await in_thread(self.signal, id, name, data)

    def encode(self, *args: Any, **kwargs: Any) -> bytes:
        """A run's input. Raises ValueError if it does not fit the workflow's types."""
        return self.handler.input(args, kwargs).encode()

    def decode(self, body: bytes) -> T:
        signature = self.handler.signature
        result: T = _types.load(signature.returns if signature.result else Any, body)
        return result

    def request(
        self, action: str, method: str, path: str, query: dict[str, str], body: bytes = b""
    ) -> Any:
        url = f"/-/workflows/{self.function_name}{path}?{urlencode(query, quote_via=quote)}"
        problem = f"cannot {action} a run of {self.function_name!r}"
        try:
            response = _session.request(method, url, body, _JSON if body else None)
        except _session.SessionError as error:
            raise WorkflowError(f"{problem}: {error}") from error
        if response.status >= 300:
            raise WorkflowError(f"{problem}: {response.text}", response.status)
        return json.loads(response.body) if response.body else None


def declare(app: Owner, fn: Callable[..., Any], options: Mapping[str, Any]) -> Workflow[Any]:
    rest = dict(options)
    own = [rest.pop(name, "") for name in ("name", "id")]
    limits = [rest.pop(name, None) for name in ("timeout", "retention")]
    handler = WorkflowHandler(app, fn, own[0], own[1], limits[0], limits[1])
    topic = rest.pop("on", None)
    if "step_timeout" in rest:
        rest["timeout"] = rest.pop("step_timeout")
    for_function = {name: rest[name] for name in rest.keys() & names_in(FunctionOptions)}
    handler.configure(for_function)
    with blaming(handler.where, "workflow"):
        if not callable(fn):
            raise TypeError("give its options by name, as in @app.workflow(on=placed)")
        if topic is not None:
            handler.triggers.append(TopicTrigger(topic, rest))
        elif extra := sorted(rest.keys() - for_function.keys()):
            raise TypeError(f"{extra[0]}= is for the topic that starts runs, so it needs on=")
    return Workflow(handler)


def _id_text(given: object) -> str:
    """As a trigger writes the id that it finds in an event."""
    text = str(given)
    if given is None or not text:
        raise ValueError("a run's id cannot be empty")
    return text
