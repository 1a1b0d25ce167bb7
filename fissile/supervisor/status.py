"""`fissile status`: what the controller says, and what the local supervisor adds."""

from collections.abc import Callable

from fissile.client.discovery import is_supervised
from fissile.client.documents import Json
from fissile.client.transport import Address, Transport
from fissile.home import home, read_server
from fissile.model.errors import FissileError
from fissile.supervisor.outside_bus import without_credentials

_TIMEOUT = 10
UNSUPERVISED = (
    "the supervisor is gone, so nothing that dies is restarted",
    "run `fissile up` again",
)


def read_status(find: Callable[[], tuple[Address, str]]) -> Json:
    """`find` gives the API and its token. When Fissile is not ready, `reason` says why."""
    status: Json = {"ready": False, "router": None, "api": None, "nats": None}
    try:
        api, token = find()
        status |= Transport(api, token).call("GET", "/v2/status", timeout=_TIMEOUT)
    except FissileError as error:
        return status | {"reason": str(error)}
    # Behind a Service or a proxy, the controller knows only the address that it listens on.
    status["api"] = str(api)
    local = read_server(home())
    if local and Address.parse(local.api, api.source) == api:
        status |= {"router": local.router, "api": local.api, "internal": local.internal}
        status |= {"ready": status["ready"] and local.ready, "pids": local.pids}
        if not is_supervised(local):
            return status | {"ready": False, "reason": "; ".join(UNSUPERVISED)}
    if not status["ready"]:
        cause = status.get("problem") or "a component or the bus is down or hangs"
        status["reason"] = f"Fissile is not ready: {cause}; see its log"
    return status


def describe(status: Json) -> str:
    rows = [("ready", "yes" if status["ready"] else "no")]
    rows += [(name, status[name]) for name in ("router", "api", "internal") if status.get(name)]
    if status["nats"]:
        rows.append(("nats", without_credentials(status["nats"])))
    processes = ", ".join(f"{name} {pid}" for name, pid in status.get("pids", {}).items())
    if processes:
        rows.append(("processes", processes))
    return "\n".join(f"{name:<11}{value}" for name, value in rows)
