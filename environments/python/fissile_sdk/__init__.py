"""What a function can ask of Fissile while it runs."""

import importlib
from typing import TYPE_CHECKING

from ._errors import Reject, RetryAfter
from ._publishing import PublishError, cancel_delayed, publish
from ._session import SessionError
from ._session import publish_url as publish_url

if TYPE_CHECKING:
    from . import state
    from ._app.app import App
    from ._app.functions import Function
    from ._app.http import Body, Event, Header, HTTPError, Query, Request, Response
    from ._app.topics import Topic
    from ._calling import CallCancelled, CallError, Handle, call, call_async, submit, submit_async
    from .workflows.errors import Cancelled, ResultError, RunFailed
    from .workflows.steps import AsyncSteps, Steps
    from .workflows.workflow import Run, Workflow, WorkflowError

__all__ = [
    "App",
    "AsyncSteps",
    "Body",
    "CallCancelled",
    "CallError",
    "Cancelled",
    "Event",
    "Function",
    "HTTPError",
    "Handle",
    "Header",
    "PublishError",
    "Query",
    "Reject",
    "Request",
    "Response",
    "ResultError",
    "RetryAfter",
    "Run",
    "RunFailed",
    "SessionError",
    "Steps",
    "Topic",
    "Workflow",
    "WorkflowError",
    "call",
    "call_async",
    "cancel_delayed",
    "publish",
    "state",
    "submit",
    "submit_async",
]

# These are imported on first use, so that a function with no app does not import pydantic.
_LAZY = {
    "AsyncSteps": ".workflows.steps",
    "Cancelled": ".workflows.errors",
    "Run": ".workflows.workflow",
    "ResultError": ".workflows.errors",
    "RunFailed": ".workflows.errors",
    "Steps": ".workflows.steps",
    "Workflow": ".workflows.workflow",
    "WorkflowError": ".workflows.workflow",
    "App": "._app.app",
    "Body": "._app.http",
    "Event": "._app.http",
    "Function": "._app.functions",
    "HTTPError": "._app.http",
    "Header": "._app.http",
    "Query": "._app.http",
    "Request": "._app.http",
    "Response": "._app.http",
    "Topic": "._app.topics",
    "CallCancelled": "._calling",
    "CallError": "._calling",
    "Handle": "._calling",
    "call": "._calling",
    "call_async": "._calling",
    "submit": "._calling",
    "submit_async": "._calling",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "state":
            return importlib.import_module(".state", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(_LAZY[name], __name__), name)
        return value
