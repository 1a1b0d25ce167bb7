"""The running call's session: a URL at its router, under which the SDK makes every request."""

import os
import sys
from collections.abc import Mapping
from contextvars import ContextVar

from . import _http
from ._http import Response as Response

TIMEOUT = 60.0

# Set for each call by the runtimes that have no Flask request to read it from.
publish_url: ContextVar[str | None] = ContextVar("publish_url", default=None)


class SessionError(Exception):
    """A request to Fissile failed. `status` is the refusal's HTTP status, if one came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class NoSession(SessionError):
    """No call is running here, or its function needs no session."""


def request(
    method: str,
    path: str,
    body: bytes = b"",
    headers: Mapping[str, str] | None = None,
    timeout: float | None = TIMEOUT,
) -> Response:
    """`path` is quoted already, and starts with a slash. `timeout` limits each silence."""
    return send(method, url() + path, body, headers, timeout)


def send(
    method: str,
    url: str,
    body: bytes,
    headers: Mapping[str, str] | None,
    timeout: float | None = TIMEOUT,
) -> Response:
    try:
        return _http.send(method, url, body, headers, timeout)
    except (OSError, ValueError) as error:
        raise SessionError(str(error)) from error


def url() -> str:
    if (found := publish_url.get()) is None:
        # Whichever the runtime has loaded: the function may have brought its own.
        flask = sys.modules.get("flask")
        if flask is None or not flask.has_request_context():
            raise NoSession(
                "it works only during a call; to use it in a thread of your own, "
                "wrap the thread's target in flask.copy_current_request_context; "
                "in a unit test, use fissile_sdk.testing.FakeFissile"
            )
        current = flask.request._get_current_object()
        # The runtime's own request has its call, which is quicker to ask than `headers`.
        if call := getattr(current, "call", None):
            found = os.fsdecode(call.header(b"x-fissile-publish-url"))
        else:
            found = current.headers.get("X-Fissile-Publish-Url")
    if not found:
        raise NoSession(
            "this call may not publish or call: do so from the handler, and declare on the "
            "function the topics that it publishes to (--publishes) and what it calls (--calls)"
        )
    return found
