"""Backs up and restores the chart's NATS servers, through the sidecar of each."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path, PurePosixPath

import aiohttp

from fissile.backup import restoring, saving
from fissile.backup.contents import Label, store_of
from fissile.backup.transfer import LARGEST_MESSAGE, Peer, inside
from fissile.client.trust import context_for
from fissile.model.errors import Invalid, Unavailable
from fissile.supervisor.folder import FORMAT

# Seconds for a sidecar to accept the connection, and then for which it may be silent.
_CONNECT_TIMEOUT = 30
_SILENCE = 600


def save(urls: Sequence[str], file: Path) -> float:
    """Returns the seconds of the longest pause. `file` appears only when whole."""
    with saving.scratch_beside(file) as scratch:
        label = saving.new_label(FORMAT, len(urls))
        stores = {store_of(number): scratch / store_of(number) for number in range(len(urls))}
        pause = asyncio.run(_copy(urls, list(stores.values())))
        saving.write(file, scratch, label, stores)
    return pause


def restore(urls: Sequence[str], file: Path) -> Label:
    """No volume changes until every server has all of its files."""
    with restoring.reading(file) as (label, entries):
        if not label.servers:
            raise Invalid(f"{file} is a data folder's; restore it to one, without --nats-sidecar")
        if label.servers != len(urls):
            raise Invalid(
                f"{file} is from {label.servers} NATS servers, not {len(urls)}; set nats.replicas "
                "to that, and give --nats-sidecar for each"
            )
        asyncio.run(_fill(urls, entries, file))
    return label


async def _copy(urls: Sequence[str], stores: list[Path]) -> float:
    async with _sidecars(urls, "backup") as peers:
        both = list(zip(peers, stores, strict=True))
        for peer in peers:
            await peer.say("copy")
        await asyncio.gather(*(peer.expect("copied", store) for peer, store in both))
        # None resumes until all are paused, so the copies are what a kill of all would leave.
        for peer in peers:
            await peer.say("pause")
        await asyncio.gather(*(peer.expect("paused") for peer in peers))
        for peer in peers:
            await peer.say("resume")
        ends = await asyncio.gather(*(peer.expect("done", store) for peer, store in both))
    for store, end in zip(stores, ends, strict=True):
        _keep_only(store, end["folders"], end["files"])
    return float(max(end["pause"] for end in ends))


def _keep_only(store: Path, folders: list[str], files: list[str]) -> None:
    """The first copy has what was deleted before the pause, and lacks empty folders."""
    store.mkdir(exist_ok=True)
    kept = {inside(store, name) for name in (*folders, *files)}
    for path in sorted(set(store.rglob("*")) - kept, reverse=True):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name in folders:
        inside(store, name).mkdir(parents=True, exist_ok=True)
    if not all(inside(store, name).is_file() for name in files):
        raise Unavailable("a file moved during the backup; try again")


async def _fill(urls: Sequence[str], entries: Iterator[restoring.Entry], file: Path) -> None:
    async with _sidecars(urls, "restore") as peers:
        by_store = {store_of(number): peer for number, peer in enumerate(peers)}
        folders: dict[str, list[str]] = {}
        for entry, content in entries:
            store, _, name = PurePosixPath(entry.name).as_posix().partition("/")
            if store not in by_store or ".." in name.split("/"):
                raise restoring.foreign(entry, file)
            if entry.isdir():
                folders.setdefault(store, []).extend(filter(None, [name]))
            elif content and name:
                await by_store[store].send_file(name, content)
            else:
                raise restoring.foreign(entry, file)
        if len(folders) < len(peers):
            raise EOFError("it lacks a server's store")
        for store, peer in by_store.items():
            await peer.say("sent", folders=folders[store])
        await asyncio.gather(*(peer.expect("stored") for peer in peers))
        for peer in peers:
            await peer.say("commit")
        await asyncio.gather(*(peer.expect("done") for peer in peers))


@asynccontextmanager
async def _sidecars(urls: Sequence[str], task: str) -> AsyncIterator[list[Peer]]:
    token = os.environ.get("FISSILE_TOKEN", "").strip()
    if not token or not token.isprintable():
        raise Invalid("--nats-sidecar needs the installation's own token in FISSILE_TOKEN")
    session = aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {token}"},
        timeout=aiohttp.ClientTimeout(total=_CONNECT_TIMEOUT),
    )
    async with session, AsyncExitStack() as stack:
        peers = []
        for number, url in enumerate(urls):
            peers.append(
                peer := Peer(await stack.enter_async_context(_open(session, url, task)), url)
            )
            # A backup of some of the servers, or of one of them twice, would restore nothing.
            hello = await peer.expect("hello")
            if (hello["number"], hello["servers"]) != (number, len(urls)):
                raise Invalid(
                    f"{url} is server {hello['number']} of {hello['servers']}, counted from 0; "
                    "give --nats-sidecar once for each, in their order"
                )
        yield peers


@asynccontextmanager
async def _open(
    session: aiohttp.ClientSession, url: str, task: str
) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    try:
        socket = await session.ws_connect(
            f"{url.rstrip('/')}/{task}",
            ssl=context_for("", 0),
            timeout=aiohttp.ClientWSTimeout(ws_receive=_SILENCE, ws_close=1),
            max_msg_size=LARGEST_MESSAGE,
        )
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise Invalid(f"--nats-sidecar takes http://HOST:PORT or https://, not {url!r}") from None
    except aiohttp.WSServerHandshakeError as error:
        if error.status == 401:
            raise Invalid(f"{url} refuses FISSILE_TOKEN; give the installation's own") from None
        raise Invalid(f"{url} is not the sidecar of a NATS server; its port is 8223") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(
            f"cannot reach {url}: {str(error) or 'no answer'}; check that its pod runs, and with "
            "TLS, that the URL has https:// and FISSILE_CA_FILE the authority"
        ) from None
    async with socket:
        yield socket
