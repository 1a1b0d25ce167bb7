"""The ways in which the platform fails a call, with Fission's status, component and reason."""

from fissile.model.plans import Revision
from fissile.router.instances.call import Failure


def function_error(message: str) -> Failure:
    return Failure(500, "function", "function_error", message, started=True)


BROKEN = function_error("the instance exited or dropped the connection during the call")
CLOSED = function_error("the connection to the instance was closed")
GARBLED = function_error("the instance's answer is not valid HTTP, or its headers are too large")

UNREACHABLE = Failure(
    500, "function", "connection_refused", "instances of the function end before they take a call"
)
NO_INSTANCE = Failure(
    500, "executor", "executor_unavailable", "no instance came in time; see `fissile check`"
)
NO_BUS = Failure(
    500, "executor", "executor_unavailable", "no instance came in time: the bus is not available"
)
NOT_WANTED = Failure(499, "router", "client_disconnect", "")
CALLER_LEFT = Failure(499, "router", "client_disconnect", "the caller left before the answer")
AT_CAPACITY = Failure(
    429,
    "executor",
    "capacity_exceeded",
    "too many calls wait for the function; raise its --concurrency or --maxscale, "
    "unless the machine's processors or memory are used up",
    retry_after=1.0,
)


def timeout(revision: Revision) -> Failure:
    message = f"no answer within {revision.timeout:g} s; the instance was ended"
    return Failure(504, "timeout", "function_timeout", message, started=True)


def cannot_start(message: str, detail: str = "") -> Failure:
    return Failure(500, "executor", "specialization_failed", message, detail)
