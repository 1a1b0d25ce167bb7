"""Calls other functions of the namespace: at once, or stored and with retries."""

from __future__ import annotations

import base64
import contextvars
import functools
import json
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from urllib.parse import quote

from . import _durations, _session, _types
from ._durations import Duration

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")

_LONGEST_POLL = 30.0
# The router ends a wait before the caller's own timeout, so this is only for a router that hangs.
_LONGEST_CALL = 86_400.0
_QUOTED = 2000


class CallError(_session.SessionError):
    """The function failed, or could not be called. `body` is its answer, if it gave one."""

    def __init__(self, message: str, status: int | None = None, body: bytes = b"") -> None:
        super().__init__(message, status)
        self.body = body


class CallCancelled(CallError):
    """The stored call was cancelled, and never ran."""


def value_of(response: _session.Response) -> Any:
    """JSON is parsed, text is decoded, and an empty answer is None. Anything else stays bytes."""
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if response.status == 204 or not (response.body or media_type):
        return None
    try:
        if media_type.endswith(("/json", "+json")):
            return json.loads(response.body)
        return response.body.decode() if media_type.startswith("text/") else response.body
    except ValueError:
        return response.body


class Handle(Generic[T]):
    """A stored call. `Handle(id)` gives it again in a later call.

    With `function`, the id may also be the one that `submit` was given.
    """

    def __init__(
        self,
        id: str,  # noqa: A002
        read: Callable[[_session.Response], T] = value_of,
        *,
        function: str | None = None,
    ) -> None:
        self.id = id
        self._read = read
        self._fields = {"Fissile-Function": function} if function else {}

    def __repr__(self) -> str:
        return f"Handle({self.id!r})"

    def result(self, timeout: Duration | None = None) -> T:
        """Waits for its answer. Raises CallError, or TimeoutError while it is still pending."""
        patience = _LONGEST_CALL if timeout is None else _durations.seconds(timeout, "timeout")
        deadline = time.monotonic() + patience
        while True:
            wait = min(max(deadline - time.monotonic(), 0), _LONGEST_POLL)
            path = f"{self._path}?wait={_durations.text(wait)}"
            what = f"read the result of call {self.id}"
            response = _send(what, "GET", path, fields=self._fields, wait=wait)
            if response.status == 200:
                return self._outcome(json.loads(response.body))
            if time.monotonic() >= deadline:
                raise TimeoutError(f"call {self.id} is still pending after {patience:g} s")

    async def result_async(self, timeout: Duration | None = None) -> T:
        return await in_thread(self.result, timeout)

    def cancel(self) -> bool:
        """True if it will never run. Only a call that waits for its delay can be cancelled."""
        response = _send(f"cancel call {self.id}", "DELETE", self._path, fields=self._fields)
        return bool(json.loads(response.body)["cancelled"])

    @property
    def _path(self) -> str:
        return f"/-/calls/{quote(str(self.id), safe='')}"

    def _outcome(self, found: dict[str, Any]) -> T:
        if found["state"] == "cancelled":
            raise CallCancelled(f"call {self.id} was cancelled")
        body = base64.b64decode(found["body_base64"]) if "body_base64" in found else None
        headers = {name.lower(): value for name, value in found["headers"].items()}
        answer = _session.Response(found["status"], headers, body or found.get("body", "").encode())
        if found["state"] == "failed":
            raise CallError(
                f"call {self.id} failed ({found['reason']}): {answer.text[-_QUOTED:]}",
                answer.status or None,
                answer.body,
            )
        return self._read(answer)


def call(
    function: str,
    data: object = None,
    *,
    headers: Mapping[str, str] | None = None,
    timeout: Duration | None = None,
    cause: str | None = None,
) -> Any:
    """Runs a function once, and returns its answer. Raises CallError unless that is a success.

    `data` is text, bytes or any JSON value. `function` may name an alias, as `name:alias`.
    """
    return value_of(answer_of(function, data, headers=headers, timeout=timeout, cause=cause))


def answer_of(
    function: str,
    data: object = None,
    *,
    headers: Mapping[str, str] | None = None,
    timeout: Duration | None = None,
    cause: str | None = None,
) -> _session.Response:
    """`call`, with the answer as it came."""
    limit = None if timeout is None else _durations.text(timeout, "timeout")
    what = f"call {function!r}"
    body, fields = _encode(what, data, headers, {"Fissile-Timeout": limit, "Fissile-Cause": cause})
    path = f"/-/call/{quote(function, safe='')}"
    response = _send(what, "POST", path, body, fields, _LONGEST_CALL)
    if response.status >= 300:
        message = f"function {function!r} answered {response.status}: {response.text[-_QUOTED:]}"
        raise CallError(message, response.status, response.body)
    return response


def submit(
    function: str,
    data: object = None,
    *,
    delay: Duration | None = None,
    id: str | None = None,  # noqa: A002
    headers: Mapping[str, str] | None = None,
    cause: str | None = None,
) -> Handle[Any]:
    """Stores a call, which runs with retries after `delay`. One `id` makes one call."""
    wait = None if delay is None else _durations.text(delay, "delay")
    what, own = f"submit {function!r}", {"Fissile-Delay": wait, "Fissile-Id": id}
    body, fields = _encode(what, data, headers, own | {"Fissile-Cause": cause})
    response = _send(what, "POST", f"/-/submit/{quote(function, safe='')}", body, fields)
    return Handle(json.loads(response.body)["id"])


async def call_async(
    function: str,
    data: object = None,
    *,
    headers: Mapping[str, str] | None = None,
    timeout: Duration | None = None,
    cause: str | None = None,
) -> Any:
    """`call`, while the event loop goes on."""
    return await in_thread(call, function, data, headers=headers, timeout=timeout, cause=cause)


async def submit_async(
    function: str,
    data: object = None,
    *,
    delay: Duration | None = None,
    id: str | None = None,  # noqa: A002
    headers: Mapping[str, str] | None = None,
    cause: str | None = None,
) -> Handle[Any]:
    """`submit`, while the event loop goes on."""
    work = functools.partial(
        submit, function, data, delay=delay, id=id, headers=headers, cause=cause
    )
    # One thread keeps the order, by which the repeat of an event knows what it has submitted.
    return await _run(_threads(1), work)


async def in_thread(work: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    # The loop's own pool has as few as five threads, and these only wait.
    return await _run(_threads(256), functools.partial(work, *args, **kwargs))


async def _run(threads: Executor, work: Callable[[], T]) -> T:
    import asyncio

    context = contextvars.copy_context()
    return await asyncio.get_running_loop().run_in_executor(threads, context.run, work)


@functools.cache
def _threads(count: int) -> Executor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count, "fissile-call")


def _encode(
    what: str, data: object, headers: Mapping[str, str] | None, own: Mapping[str, str | None]
) -> tuple[bytes, dict[str, str]]:
    if data is None:
        body, fields = b"", {}
    elif isinstance(data, str):
        body, fields = data.encode(), {"Content-Type": "text/plain; charset=utf-8"}
    elif isinstance(data, bytes | bytearray | memoryview):
        body, fields = bytes(data), {"Content-Type": "application/octet-stream"}
    else:
        try:
            body, fields = _types.dump(data), {"Content-Type": "application/json"}
        except (TypeError, ValueError) as error:
            message = f"cannot {what}: data must be text, bytes or a JSON value: {error}"
            raise CallError(message) from error
    for name, value in (headers or {}).items():
        fields["Content-Type" if name.lower() == "content-type" else name] = value
    return body, fields | {name: value for name, value in own.items() if value is not None}


def _send(
    what: str,
    method: str,
    path: str,
    body: bytes = b"",
    fields: Mapping[str, str] | None = None,
    wait: float = 0,
) -> _session.Response:
    """Raises what Fissile itself refuses, and returns anything else."""
    try:
        response = _session.request(method, path, body, fields, timeout=wait + 60)
    except _session.SessionError as error:
        raise CallError(f"cannot {what}: {error}") from error
    from_function = path.startswith("/-/call/") and "x-fission-component" not in response.headers
    if response.status >= 300 and not from_function:
        raise CallError(f"cannot {what}: {response.text[-_QUOTED:]}", response.status)
    return response
