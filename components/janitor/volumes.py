"""Measures the bus's disk: on this machine, or through the sidecars of NATS's pods."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp

from fissile.model.errors import Unavailable
from fissile.service import tls

log = logging.getLogger(__name__)

# A server on a lost node delays each measurement by this many seconds.
_TIMEOUT = 2


class Disk(NamedTuple):
    free: int
    total: int
    place: str


Measure = Callable[[], Awaitable[Disk]]


@asynccontextmanager
async def measuring(
    folder: Path | None, sidecars: list[str], authorities: Path | None
) -> AsyncIterator[Measure | None]:
    async def here() -> Disk:
        assert folder
        usage = shutil.disk_usage(folder)
        return Disk(usage.free, usage.total, str(folder))

    if not sidecars:
        yield here if folder else None
        return
    # A pod that is made anew has another address.
    connector = aiohttp.TCPConnector(use_dns_cache=False)
    timeout = aiohttp.ClientTimeout(total=_TIMEOUT)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        yield _Sidecars(session, sidecars, authorities).fullest


class _Sidecars:
    def __init__(
        self, session: aiohttp.ClientSession, urls: list[str], authorities: Path | None
    ) -> None:
        self._session = session
        self._urls = urls
        self._authorities = authorities
        self._tls = tls.client_context(authorities)
        self._silent: set[str] = set()

    async def fullest(self) -> Disk:
        """Of those that answer, since a cluster works without one of its servers."""
        disks = [disk for disk in await asyncio.gather(*map(self._ask, self._urls)) if disk]
        if not disks:
            raise Unavailable("no sidecar of NATS answers")
        return min(disks)

    async def _ask(self, url: str) -> Disk | None:
        try:
            asking = self._session.get(f"{url}/disk", ssl=self._tls, raise_for_status=True)
            async with asking as response:
                usage = await response.json()
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error, aiohttp.ClientSSLError) and self._authorities:
                tls.trust_renewed(self._tls, self._authorities)
            if url not in self._silent:
                self._silent.add(url)
                log.warning("cannot measure the volume at %s: %s", url, str(error) or "no answer")
            return None
        self._silent.discard(url)
        return Disk(usage["free"], usage["total"], url)
