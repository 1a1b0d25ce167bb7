"""JSON values under keys, which all of a function's instances share and which outlast them.

A change that is made while an event is handled is applied once, however often the event runs.
"""

from __future__ import annotations

import builtins
import itertools
import json
import math
import os
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, overload
from urllib.parse import quote, urlencode

from . import _durations, _session, _types
from ._durations import Duration

__all__ = ["StateError", "add", "cause", "delete", "each", "get", "list", "scope", "set", "update"]

T = TypeVar("T")

_REPEAT = "fissile-state-repeat"
_TTL = "X-Fission-State-TTL"
# Seconds for which `update` tries again while others change the key first.
_UPDATE_FOR = 30.0


class _Owner(NamedTuple):
    """The headers that say whose changes these are, and the only call that they hold for."""

    headers: dict[str, str]
    call: str = ""


_NOBODY = _Owner({})
_owner: ContextVar[_Owner] = ContextVar("state_owner", default=_NOBODY)
_entries = itertools.count(1)


class StateError(_session.SessionError):
    """`code` is the API's, such as `quota_keys`. With status 503 or none, a change may be made."""

    def __init__(self, message: str, status: int | None = None, code: str = "") -> None:
        super().__init__(message, status)
        self.code = code


def get(key: str, default: Any = None) -> Any:
    """The key's value, or `default` if it has none."""
    response = _request("GET", key, allowed="not_found")
    return default if response.status == 404 else _load(key, response.body)


def set(key: str, value: object, ttl: Duration | None = None) -> None:  # noqa: A001
    """After `ttl`, or else the keyspace's default, the key is gone. A `ttl` of 0 is for ever."""
    body = _types.dump(value)
    response = _request("PUT", key, body, None if ttl is None else _ttl(ttl))
    if _REPEAT in response.headers and response.status == 200 and response.body != body:
        print(
            f"state.set({key!r}) changed nothing: an earlier run of this event has replaced the "
            "value that it read",
            file=sys.stderr,
        )


@overload
def add(key: str, n: int = 1, ttl: Duration | None = None) -> int: ...
@overload
def add(key: str, n: float, ttl: Duration | None = None) -> float: ...
def add(key: str, n: float = 1, ttl: Duration | None = None) -> float:
    """Adds to a number, which starts at 0, in one step. Returns the sum."""
    if type(n) is not int and not (isinstance(n, float) and math.isfinite(n)):
        raise TypeError(f"state.add takes an int or a finite float, not {n!r:.80}")
    amount = b"%d" % n if type(n) is int else float.__repr__(n).encode()
    total = _request("POST", key, amount, None if ttl is None else _ttl(ttl), "/add").body
    return int(total) if total.isdigit() else json.loads(total)


def update(
    key: str, fn: Callable[[Any], object], default: Any = None, ttl: Duration | None = None
) -> Any:
    """Replaces the value, or `default`, with what `fn` makes of it, in one step. Returns that.

    If another call changes the key first, `fn` is called again, so it should do nothing else.
    """
    headers = {_TTL: "keep"} if ttl is None else _ttl(ttl)
    absent = _types.dump(default)
    deadline = time.monotonic() + _UPDATE_FOR
    conflicts = 0
    while True:
        old = _request("GET", key, b"", {"Fissile-State-Update": "1"}, allowed="not_found")
        if _REPEAT in old.headers:
            return _load(key, old.body)
        body = _types.dump(fn(_load(key, absent if old.status == 404 else old.body)))
        headers["If-Match"] = old.headers.get("x-fission-state-version", "0")
        allowed = "version_conflict" if time.monotonic() < deadline else ""
        stored = _request("PUT", key, body, headers, allowed=allowed)
        if stored.status != 412:
            return _load(key, stored.body if stored.status == 200 else body)
        conflicts += 1
        time.sleep(random.random() * min(0.001 * conflicts, 0.02))


def delete(key: str) -> None:
    """It is no error if the key is absent."""
    _request("DELETE", key)


def list(prefix: str = "") -> builtins.list[str]:  # noqa: A001
    """The keys that start with `prefix`, in the order of their UTF-8 bytes."""
    keys: builtins.list[str] = []
    query = {"prefix": prefix, "limit": "1000", "cursor": ""}
    while True:
        response = _send("GET", f"?{urlencode(query, quote_via=quote)}", b"", None)
        if response.status != 200:
            raise _error("cannot list the keys", response)
        page = json.loads(response.body)
        keys += page["keys"]
        if not page["cursor"]:
            return keys
        query["cursor"] = page["cursor"]


def each(batch: Iterable[T]) -> Iterator[T]:
    """Goes through a batch as it came. The changes of each turn are that event's."""
    ids, call = getattr(batch, "ids", None), _call()
    for position, item in enumerate(batch):
        name = ids[position] if ids else item.get("id") if isinstance(item, dict) else None
        outer = _current_owner()
        headers = {"Fissile-Cause": name if isinstance(name, str) else ""}
        _owner.set(own := _Owner(outer.headers | headers, call))
        try:
            yield item
        finally:
            # After an exception, a traceback may keep this generator until some later call.
            if _owner.get() is own:
                _owner.set(outer)


@contextmanager
def cause(event: str) -> Iterator[None]:
    """The changes inside are those of the batch's item with this id."""
    with _owned({"Fissile-Cause": event}):
        yield


@contextmanager
def scope(name: str) -> Iterator[None]:
    """The changes inside are applied once for this name, in whichever call they are made."""
    if not name:
        raise ValueError("a scope needs a name")
    entry = f"{os.getpid()}.{next(_entries)}"
    with _owned({"Fissile-State-Scope": quote(name), "Fissile-State-Entry": entry}):
        yield


@contextmanager
def _owned(headers: dict[str, str]) -> Iterator[None]:
    outer = _current_owner()
    _owner.set(_Owner(outer.headers | headers, outer.call))
    try:
        yield
    finally:
        # Not by its token: a generator may be closed in another context.
        _owner.set(outer)


def _current_owner() -> _Owner:
    owner = _owner.get()
    return _NOBODY if owner.call and owner.call != _call() else owner


def _call() -> str:
    with suppress(_session.NoSession):
        return _session.url()
    return ""


def _request(
    method: str,
    key: str,
    body: bytes = b"",
    headers: dict[str, str] | None = None,
    action: str = "",
    allowed: str = "",
) -> _session.Response:
    """Raises StateError for any refusal but that with the code `allowed`."""
    response = _send(method, _path(key) + action, body, headers)
    if response.status >= 300:
        error = _error(f"cannot {'read' if method == 'GET' else 'change'} {key!r:.80}", response)
        if not allowed or error.code != allowed:
            raise error
    return response


@lru_cache(maxsize=4096)
def _path(key: str) -> str:
    if not isinstance(key, str) or not key:
        raise TypeError(f"a key is text that is not empty, not {key!r:.80}")
    return "/" + quote(key[:1024], safe="", errors="surrogatepass")


def _send(method: str, path: str, body: bytes, headers: dict[str, str] | None) -> _session.Response:
    if owner := _current_owner().headers:
        headers = owner | (headers or {})
    try:
        try:
            return _session.request(method, f"/-/state{path}", body, headers)
        except _session.NoSession:
            url, credentials = _outside_a_call()
            return _session.send(method, url + path, body, credentials | (headers or {}))
    except StateError:
        raise
    except _session.SessionError as error:
        raise StateError(f"cannot reach the state: {error}") from error


@lru_cache(maxsize=1)
def _outside_a_call() -> tuple[str, dict[str, str]]:
    try:
        url = os.environ["FISSION_STATE_URL"]
        given = json.loads(Path(os.environ["FISSION_STATE_TOKEN_PATH"]).read_bytes())
    except KeyError:
        raise StateError(
            "state works in a function that Fissile runs; in a test, use "
            "fissile_sdk.testing.FakeFissile"
        ) from None
    except FileNotFoundError:
        raise StateError(
            "this function keeps no state; turn that on with `fissile fn update --state`",
            403,
            "forbidden",
        ) from None
    return f"{url}/v1/state", {
        "Authorization": f"Bearer {given['token']}",
        "X-Fission-State-Namespace": given["namespace"],
        "X-Fission-State-Keyspace": given["keyspace"],
    }


def _error(what: str, response: _session.Response) -> StateError:
    try:
        answer = json.loads(response.body)
        return StateError(f"{what}: {answer['error']}", response.status, answer["code"])
    except (ValueError, KeyError):
        return StateError(f"{what}: {response.text}", response.status)


def _load(key: str, body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        raise StateError(
            f"the value of {key!r} is not JSON; set it anew, with text in double quotes"
        ) from None


def _ttl(ttl: Duration) -> dict[str, str]:
    return {_TTL: _durations.text(ttl, "ttl")}
