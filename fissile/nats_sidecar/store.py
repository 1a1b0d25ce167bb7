"""The sidecar's half of a backup and of a restore. `fissile.backup.remote` has the other."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

import psutil

from fissile.backup.snapshot import Listing, copy_changes, settled_files
from fissile.backup.transfer import Peer, inside
from fissile.model.errors import Conflict, Invalid, Unavailable
from fissile.nats_sidecar.server import server_on

# All that nats-server keeps on its volume.
_STORE = "jetstream"
_STAGING = "restoring"
# Seconds for which a paused server waits for the others of its cluster.
_LONGEST_WAIT = 30


def running_server(volume: Path) -> psutil.Process:
    if server := server_on(volume):
        return server
    raise Unavailable("nats-server is not running; see its pod")


def check_empty(volume: Path) -> None:
    if server_on(volume) or (volume / _STORE).exists():
        raise Conflict(
            "the volume is in use, and a restore overwrites nothing; install on new volumes, with "
            "restore.enabled=true"
        )


async def send(peer: Peer, volume: Path) -> None:
    """Only what changes during the first copy needs room in this pod."""
    store, loop = volume / _STORE, asyncio.get_running_loop()

    async def await_the_others() -> None:
        await peer.say("paused")
        async with asyncio.timeout(_LONGEST_WAIT):
            await peer.expect("resume")

    def hold() -> None:
        asyncio.run_coroutine_threadsafe(await_the_others(), loop).result()

    await peer.expect("copy")
    first = await asyncio.to_thread(settled_files, store)
    await peer.send_files(store, _files(first))
    await peer.say("copied")
    await peer.expect("pause")
    with tempfile.TemporaryDirectory() as scratch:
        changes, server = Path(scratch), running_server(volume)
        final, pause = await asyncio.to_thread(copy_changes, store, server, changes, first, hold)
        await peer.send_files(changes, _files(final))
    folders = [str(path) for path, stamp in final.items() if not stamp and path.parts]
    await peer.say("done", folders=folders, files=list(map(str, _files(final))), pause=pause)


async def receive(peer: Peer, volume: Path) -> None:
    staging = volume / _STAGING
    await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)
    try:
        sent = await peer.expect("sent", staging)
        await asyncio.to_thread(_finish, staging, sent["folders"])
        await peer.say("stored")
        await peer.expect("commit")
        staging.rename(volume / _STORE)
        await asyncio.to_thread(_sync, volume)
        await peer.say("done")
    finally:
        await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)


def _finish(staging: Path, folders: list[str]) -> None:
    if not staging.exists():
        raise Invalid("the backup holds no file for this server; nothing was restored")
    for name in folders:
        inside(staging, name).mkdir(parents=True, exist_ok=True)
    for path in (*staging.rglob("*"), staging):
        _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _files(listing: Listing) -> list[Path]:
    return [path for path, stamp in listing.items() if stamp]
