"""An ASGI app's start-up and shutdown."""

import asyncio
from typing import Any

from ..loader import LoadError, log_traceback
from .asgi_http import App, Message


class Lifespan:
    _task: "asyncio.Task[BaseException | None]"

    def __init__(self, app: App) -> None:
        self.state: dict[str, Any] = {}
        self._app = app
        self._orders: asyncio.Queue[Message] = asyncio.Queue()
        self._replies: asyncio.Queue[Message] = asyncio.Queue()

    async def start(self) -> None:
        self._task = asyncio.create_task(self._run())
        await self._order("startup")

    async def stop(self) -> None:
        try:
            await self._order("shutdown")
        except BaseException as error:
            log_traceback(error)

    async def _run(self) -> BaseException | None:
        asgi = {"version": "3.0", "spec_version": "2.0"}
        scope = {"type": "lifespan", "asgi": asgi, "state": self.state}
        try:
            await self._app(scope, self._orders.get, self._send)
        except BaseException as error:
            return error
        finally:
            self._replies.put_nowait({"type": "ended"})
        return None

    async def _send(self, message: Message) -> None:
        if not message["type"].startswith("lifespan."):
            raise RuntimeError(f"{message['type']!r} is not a lifespan message")
        self._replies.put_nowait(message)

    async def _order(self, step: str) -> None:
        """An app that ends with no reply has no lifespan, which ASGI allows. Django's is one."""
        if self._task.done():
            return
        self._orders.put_nowait({"type": f"lifespan.{step}"})
        reply = await self._replies.get()
        if reply["type"].endswith(".failed"):
            # The exception says more than the message, and most frameworks raise it next.
            await asyncio.wait([self._task], timeout=1)
            if self._task.done() and (error := self._task.result()):
                raise error
            raise LoadError(f"the app's {step} failed: {reply.get('message', '')}")
