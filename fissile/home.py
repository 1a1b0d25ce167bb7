"""The data folder, and how a client finds the server that runs in it."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

SERVER_FILE = "server.json"
TOKEN_FILE = "token"
# In the run folder, which functions cannot see: the bus's URL, with the platform's own password.
BUS_URL_FILE = "bus_url"


@dataclass(frozen=True)
class ServerInfo:
    api: str
    router: str
    internal: str
    # With the publishers' user and password.
    nats: str = field(repr=False)
    token: str = field(repr=False)
    # Process ids by component.
    pids: dict[str, int] = field(default_factory=dict)
    # False while a process is being restarted.
    ready: bool = True
    # The file of the certificate that it shows, if it speaks TLS.
    certificate: str = ""
    # The folder of its sockets.
    run_dir: str = ""
    # Why its router runs as plain Python, if it does.
    not_compiled: str = ""
    # The Unix times at which each process last ended by itself.
    crashes: dict[str, list[float]] = field(default_factory=dict)


def home() -> Path:
    if chosen := os.environ.get("FISSILE_HOME"):
        return Path(chosen).expanduser().absolute()
    return _user_folder("XDG_DATA_HOME", ".local/share")


def cache() -> Path:
    """Holds what can be fetched again, for every data folder of this user."""
    return _user_folder("XDG_CACHE_HOME", ".cache")


def read_server(home: Path) -> ServerInfo | None:
    """What `fissile up` last wrote here. It removes that when it stops."""
    try:
        server = json.loads((home / SERVER_FILE).read_text())
        return ServerInfo(
            api=server["api"],
            router=server["router"],
            internal=server["internal"],
            nats=server["nats"],
            token=(home / TOKEN_FILE).read_text().strip(),
            pids=server["pids"],
            ready=server["ready"],
            certificate=server.get("certificate", ""),
            run_dir=server.get("run_dir", ""),
            not_compiled=server.get("not_compiled", ""),
            crashes=server.get("crashes", {}),
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _user_folder(variable: str, fallback: str) -> Path:
    base = Path(os.environ.get(variable, ""))
    # The XDG specification says to ignore a relative path.
    return (base if base.is_absolute() else Path.home() / fallback) / "fissile"
