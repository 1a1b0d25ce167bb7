"""Instances of a user's own command, which listen on a loopback port as they would in a pod."""

import asyncio
import time
from contextlib import suppress

import psutil

from fissile.model.errors import FissileError
from fissile.service.backoff import Backoff

from .launcher import HOST, PORT_FILE
from .layout import Layout
from .link import Child

_TIME_LIMIT = 60


def address_on_port(layout: Layout, workload: str) -> str | None:
    try:
        return f"{HOST}:{int((layout.folder(workload) / PORT_FILE).read_text())}"
    except (OSError, ValueError):
        return None


async def wait_for_port(layout: Layout, workload: str, child: Child) -> None:
    deadline = time.monotonic() + _TIME_LIMIT
    backoff = Backoff(0.002, 0.1)
    while not await asyncio.to_thread(_listens, layout, workload):
        advice = f"it must listen on RUNTIME_HOST and RUNTIME_PORT; see {layout.log(workload)}"
        if child.ended.is_set():
            raise FissileError(f"the runtime's command {child.cause}; {advice}")
        if time.monotonic() > deadline:
            raise FissileError(f"the runtime's command is silent after {_TIME_LIMIT} s; {advice}")
        await backoff.sleep()


def _listens(layout: Layout, workload: str) -> bool:
    """Connecting would not do: a stranger may have taken the port since it was chosen."""
    with suppress(OSError, ValueError, psutil.Error):
        port = int((layout.folder(workload) / PORT_FILE).read_text())
        leader = psutil.Process(int(layout.pid_file(workload).read_text()))
        return any(
            connection.status == psutil.CONN_LISTEN and connection.laddr.port == port
            for process in (leader, *leader.children(recursive=True))
            for connection in process.net_connections("tcp")
        )
    return False
