"""Which server a client talks to, and which token it may show there."""

import os
import re

from fissile.client.transport import Address, Unreachable
from fissile.home import ServerInfo, home, read_server
from fissile.model.errors import Invalid


def find_api(server: str | None = None) -> tuple[Address, str]:
    """The API's address, and the token for it. The local token goes to the local server alone."""
    token = os.environ.get("FISSILE_TOKEN", "").strip()
    if not re.fullmatch("[ -~]*", token):
        raise Invalid("FISSILE_TOKEN holds a line break or another character that no token has")
    local = running_server()
    own = Address.parse(local.api, "FISSILE_HOME") if local else None
    if named := server or os.environ.get("FISSION_URL", "").strip():
        address = Address.parse(named, "--server" if server else "FISSION_URL")
        if own is None or not _is_same(address, own):
            return address, token
    if local is None or own is None:
        raise Unreachable(
            f"no Fissile server is running in {home()}; start one with `fissile up`, "
            "or set FISSION_URL and FISSILE_TOKEN"
        )
    return own, token or local.token


def find_router(advertised: str) -> Address:
    for variable in ("FISSION_ROUTER", "FISSION_ROUTER_URL"):
        if named := os.environ.get(variable, "").strip():
            return Address.parse(named, variable)
    return Address.parse(advertised, "FISSION_ROUTER")


def _is_same(named: Address, own: Address) -> bool:
    host = "127.0.0.1" if named.host == "localhost" else named.host
    return named._replace(host=host, source=own.source) == own


def running_server() -> ServerInfo | None:
    """A server that was killed leaves its file behind, and anyone may have its port by now."""
    server = read_server(home())
    if server is None or (server.pids and not any(map(_is_alive, server.pids.values()))):
        return None
    return server


def is_supervised(server: ServerInfo) -> bool:
    """If `up` and the supervisor are killed at once, the components go on alone."""
    return "supervisor" not in server.pids or _is_alive(server.pids["supervisor"])


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
