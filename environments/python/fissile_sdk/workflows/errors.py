"""What a workflow's code sees when things go wrong."""

from .._calling import CallError
from .._errors import Reject

CANCELLED = "Fissile.Cancelled"
TIMEOUT = "Fission.Timeout"


OUTSIDE_A_STEP = "a workflow may do this only inside a step; wrap it in step.run"


class Cancelled(BaseException):
    """A step raises it, once, when the run is cancelled or out of time. Let it escape."""


class RunFailed(Exception):
    """A run did not succeed. `error_type` is the name of its exception, or one of Fissile's."""

    def __init__(self, message: str, error_type: str = "", phase: str = "Failed") -> None:
        super().__init__(message)
        self.error_type = error_type
        self.phase = phase


class ResultError(TypeError, ValueError):
    """A step's function returned, but what it returned cannot be recorded."""


class CallRejected(CallError, Reject):  # type: ignore[misc]
    """The function that a step called has raised Reject, or could not take its arguments."""

    def __init__(self, reason: str) -> None:
        Reject.__init__(self, reason)


class Unwind(BaseException):
    """Leaves the workflow's code, because this call of it is over. The run is not."""


class ContinueAsNew(BaseException):
    def __init__(self, text: str) -> None:
        self.text = text
