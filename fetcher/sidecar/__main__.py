"""`python -m fissile.fetcher.sidecar`"""

import os
import signal
from pathlib import Path

from fissile.fetcher.sidecar.measuring import hide_own_memory
from fissile.fetcher.sidecar.pod import Pod
from fissile.fetcher.sidecar.server import Server
from fissile.kube.pods import contract

if __name__ == "__main__":
    hide_own_memory()
    # The first process of a container ignores a signal that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    pod = Pod(
        root=Path("/"),
        ip=os.environ[contract.POD_IP],
        uid=os.environ[contract.POD_UID],
        mode=os.environ[contract.MODE],
        token_hash=os.environ[contract.TOKEN_HASH],
    )
    Server(pod).serve_forever(poll_interval=3600)
