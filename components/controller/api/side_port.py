"""Serves a few routes on a port of their own, beside the API's."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from fissile.service.listening import listen


@asynccontextmanager
async def serving_on(host: str, port: int, application: web.Application) -> AsyncIterator[None]:
    runner = web.AppRunner(application, handle_signals=False, access_log=None, shutdown_timeout=0.5)
    with listen(host, port) as listener:
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield
        finally:
            await runner.cleanup()
