"""Fission's storage service, as far as its CLI needs one for code that is too large for a package.

The CLI brings no token. It comes through a port-forward, so this listens only on loopback.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from fissile.components.controller.api.archives import form_file
from fissile.components.controller.api.side_port import serving_on
from fissile.fetcher.archives import check_archive
from fissile.model.errors import FissileError, NotFound
from fissile.storage.archives import Archives


@asynccontextmanager
async def serving_fission_storage(archives: Archives, port: int) -> AsyncIterator[None]:
    async def upload(request: web.Request) -> web.Response:
        digest = await archives.receive(form_file(request), check=check_archive)
        return web.json_response({"id": digest})

    async def download(request: web.Request) -> web.StreamResponse:
        digest = request.query.get("id", "")
        if not (digest and (stored := await archives.info(digest))):
            raise NotFound("no such archive; see `fissile archive list`")
        # With "local", the CLI puts the Service's name in the package's URL.
        headers = {"X-Fission-StorageType": "local", "Content-Length": str(stored.size)}
        await (response := web.StreamResponse(headers=headers)).prepare(request)
        if request.method == "GET":
            async with aclosing(archives.read(digest)) as chunks:
                async for chunk in chunks:
                    await response.write(chunk)
        return response

    application = web.Application(middlewares=[_errors])
    application.add_routes([web.post("/v1/archive", upload), web.get("/v1/archive", download)])
    async with serving_on("127.0.0.1", port, application):
        yield


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method == "POST" and request.content_type != "multipart/form-data":
        return web.Response(status=400, text="send the archive as a multipart form")
    try:
        return await handler(request)
    except FissileError as error:
        # The CLI shows only the status line.
        reason = ascii(str(error))[1:-1][:300]
        return web.Response(status=error.status, reason=reason, text=str(error))
