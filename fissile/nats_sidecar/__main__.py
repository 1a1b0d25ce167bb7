"""`python -m fissile.nats_sidecar`, with settings from `FISSILE_*` variables."""

import asyncio
import hmac
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web
from pydantic import BaseModel, Field

from fissile.backup.transfer import LARGEST_MESSAGE, Peer
from fissile.model.errors import Conflict, FissileError
from fissile.nats_sidecar import store
from fissile.nats_sidecar.server import watch
from fissile.service.listening import listen
from fissile.service.tls import server_context
from fissile.supervisor import logs
from fissile.supervisor.settings import read_settings

# Seconds for which a command may be silent. It waits for the slowest server of a cluster.
_SILENCE = 3600


class Settings(BaseModel):
    bus_dir: Path
    token: str = Field(min_length=1, repr=False)
    # Which server this is, from 0, and of how many.
    server_number: int = 0
    replicas: int = 1
    sidecar_host: str = "127.0.0.1"
    sidecar_port: int = 8223
    # nats-server's own files.
    tls_cert: Path | None = None
    tls_key: Path | None = None
    nats_ca_file: Path | None = None


@asynccontextmanager
async def _alone(busy: asyncio.Lock) -> AsyncIterator[None]:
    """Waits a little, since one that has just failed may still be cleaning up."""
    try:
        await asyncio.wait_for(busy.acquire(), 10)
    except TimeoutError:
        raise Conflict("another backup or restore is under way; wait for it") from None
    try:
        yield
    finally:
        busy.release()


def application(settings: Settings) -> web.Application:
    busy = asyncio.Lock()

    async def disk(_: web.Request) -> web.Response:
        usage = shutil.disk_usage(settings.bus_dir)
        return web.json_response({"free": usage.free, "total": usage.total})

    def session(
        work: Callable[[Peer, Path], Awaitable[None]], check: Callable[[Path], object]
    ) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {settings.token.strip()}".encode()):
                raise web.HTTPUnauthorized
            socket = web.WebSocketResponse(receive_timeout=_SILENCE, max_msg_size=LARGEST_MESSAGE)
            await socket.prepare(request)
            peer = Peer(socket, "the command")
            try:
                async with _alone(busy):
                    check(settings.bus_dir)
                    await peer.say(
                        "hello", number=settings.server_number, servers=settings.replicas
                    )
                    await work(peer, settings.bus_dir)
            except (FissileError, OSError) as error:
                with suppress(FissileError):
                    await peer.say("failed", error=str(error) or "the command was silent too long")
            await socket.close()
            return socket

        return handle

    routes = web.Application()
    routes.router.add_get("/disk", disk)
    routes.router.add_get("/backup", session(store.send, store.running_server))
    routes.router.add_get("/restore", session(store.receive, store.check_empty))
    return routes


async def serve(settings: Settings) -> None:
    runner = web.AppRunner(application(settings), access_log=None, shutdown_timeout=1)
    await runner.setup()
    tls = server_context(settings.tls_cert, settings.tls_key)
    listener = listen(settings.sidecar_host, settings.sidecar_port)
    await web.SockSite(runner, listener, ssl_context=tls).start()
    files = filter(None, (settings.tls_cert, settings.tls_key, settings.nats_ca_file))
    watching = asyncio.create_task(watch(settings.bus_dir, list(files)))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, watching.cancel)
    with suppress(asyncio.CancelledError):
        await watching
    await runner.cleanup()


if __name__ == "__main__":
    try:
        logs.configure()
        asyncio.run(serve(read_settings(Settings, os.environ)))
    except FissileError as error:
        sys.exit(str(error))
