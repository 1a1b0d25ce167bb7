"""What a pod's manifest and its fetcher agree on. The fetcher imports this, so it stays light."""

import hashlib
from typing import Literal

FETCHER_PORT = 8000
BUILDER_PORT = 8001
RUNTIME_PORT = 8888
# Beside a container function, which may well listen on 8000 itself.
DRAIN_PORT = 28000

# Seconds between a pod's deletion and its SIGTERM, in which routers stop sending it calls.
PRE_STOP_SECONDS = 3
# A GET returns once there has been a POST, which says that no router uses the pod any more.
DRAINED = "/drained"

# `single` takes one function, and `shared` many. `replica` is ready only once it has its one.
# `drain` takes none, and only answers `DRAINED`.
Mode = Literal["single", "shared", "replica", "builder", "drain"]

MODE = "FISSILE_FETCHER_MODE"
POD_IP = "FISSILE_POD_IP"
POD_UID = "FISSILE_POD_UID"
# The manifest holds only the hash, so reading a pod gives no power over it.
TOKEN_HASH = "FISSILE_FETCHER_TOKEN_HASH"

# Our runtimes and builder write a key there, and serve only whoever has read it.
RUNTIME_KEY = "userfunc/.key"
BUILDER_KEY = "packages/.key"


def hash_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
