"""Signals the pod's nats-server: after a renewed certificate, and after a full disk."""

import asyncio
import logging
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from fissile.service.tls import stamps
from fissile.supervisor.children import NO_ROOM, ROOM_TO_RESTART

log = logging.getLogger(__name__)

_INTERVAL = 0.25
# So that no other nats-server is ever signalled.
_MARK = "NATS_SIDECAR_STORE"


def server_on(store: Path) -> psutil.Process | None:
    """The nats-server that was started for this folder."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if "nats" in process.name() and process.environ().get(_MARK) == str(store):
                return process
    return None


async def watch(store: Path, certificates: list[Path]) -> None:
    # An earlier run may have been killed during a backup, or have missed a renewal.
    _send(store, signal.SIGCONT)
    loaded = None if certificates else stamps()
    was_full = False
    while True:
        await asyncio.sleep(_INTERVAL)
        if (found := stamps(*certificates)) != loaded and _send(store, signal.SIGHUP):
            loaded = found
        free = shutil.disk_usage(store).free
        if free < NO_ROOM and not was_full:
            log.error("the volume is full, so nothing can be stored; enlarge it")
            was_full = True
        # After a failed write, nats-server stores nothing more until it is restarted.
        elif was_full and free >= ROOM_TO_RESTART:
            log.warning("the volume has room again; restarting nats-server")
            _send(store, signal.SIGKILL)
            was_full = False


def _send(store: Path, number: signal.Signals) -> bool:
    with suppress(psutil.Error, OSError):
        if (server := server_on(store)) and (number != signal.SIGHUP or _reloads(server)):
            server.send_signal(number)
            return True
    return False


def _reloads(server: psutil.Process) -> bool:
    """SIGHUP would end a server that has not set up its signals, which it does before listening."""
    return any(it.status == psutil.CONN_LISTEN for it in server.net_connections("tcp"))
