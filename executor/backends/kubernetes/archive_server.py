"""Hands archives to fetchers, which prove their right with a URL that expires."""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager
from typing import Self

from aiohttp import web

from fissile.model.errors import FissileError
from fissile.model.plans import File
from fissile.model.signer import Signer
from fissile.storage.archives import Archives


class ArchiveServer:
    def __init__(self, archives: Archives, signer: Signer) -> None:
        self._archives = archives
        self._signer = signer
        self._origin = ""

    @asynccontextmanager
    async def listen(self, host: str, port: int) -> AsyncIterator[Self]:
        application = web.Application()
        application.router.add_get("/archives/{digest}", self._send, allow_head=False)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                raise FissileError(
                    f"cannot serve archives at {host}:{port}: {error.strerror}; "
                    "check FISSILE_PODS_ARCHIVE_HOST and FISSILE_PODS_ARCHIVE_PORT"
                ) from None
            shown = f"[{host}]" if ":" in host else host
            self._origin = f"http://{shown}:{runner.addresses[0][1]}"
            yield self
        finally:
            await runner.cleanup()

    def url(self, digest: str, lifetime: float) -> str:
        ticket = self._signer.ticket(f"archive {digest}", lifetime)
        return f"{self._origin}/archives/{digest}?ticket={ticket}"

    async def prepare(self, files: Iterable[File]) -> None:
        """A large file comes from its URL once, and from the store for each pod."""
        for file in files:
            if file.url:
                await self._archives.mirror(file.url, file.digest)

    async def _send(self, request: web.Request) -> web.StreamResponse:
        digest = request.match_info["digest"]
        if not self._signer.admits(f"archive {digest}", request.query.get("ticket", "")):
            return web.Response(status=403, text="the link is not valid, or has expired")
        if "layer" in request.query:
            digest = await self._archives.layer_of(digest) or digest
        async with aclosing(self._archives.read(digest)) as chunks:
            try:
                first = await anext(chunks, b"")
            except FissileError as error:
                return web.Response(status=error.status, text=str(error))
            response = web.StreamResponse()
            await response.prepare(request)
            await response.write(first)
            async for chunk in chunks:
                await response.write(chunk)
            return response
