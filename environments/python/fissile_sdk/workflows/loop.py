"""The event loop of an `async def` workflow. With no clock and no I/O, replays are the same."""

from __future__ import annotations

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn


def _refuse(what: str, fix: str) -> Any:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise RuntimeError(f"a workflow cannot use {what} outside a step; {fix}")

    return refuse


_no_clock = _refuse("asyncio's timers", "use step.sleep, or timeout= in step.wait_for")
_no_io = _refuse("threads or the network", "wrap that in step.run")


class ReplayLoop(asyncio.AbstractEventLoop):
    call_later = call_at = time = _no_clock
    run_in_executor = call_soon_threadsafe = getaddrinfo = _no_io
    create_connection = sock_connect = subprocess_exec = subprocess_shell = _no_io

    def __init__(self) -> None:
        self._ready: deque[tuple[asyncio.Handle, Callable[..., Any], Any, Any]] = deque()
        self._tasks: dict[asyncio.Task[Any], None] = {}

    def run_ready(self) -> None:
        """Runs the workflow's tasks until each waits for a step."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            while self._ready:
                handle, callback, args, context = self._ready.popleft()
                if not handle.cancelled():
                    context.run(callback, *args)
        finally:
            asyncio._set_running_loop(outer)

    def close(self) -> None:
        """Their `finally` blocks run now, and not whenever they are collected."""
        # A task may catch its cancellation, but not for ever.
        for _ in range(100):
            if not self._tasks:
                break
            for task in list(self._tasks):
                task.cancel()
            self.run_ready()

    def call_soon(self, callback: Callable[..., Any], *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        context = contextvars.copy_context() if context is None else context
        handle = asyncio.Handle(callback, args, self, context)
        self._ready.append((handle, callback, args, context))
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        given = {name: value for name, value in options.items() if value is not None}
        task: asyncio.Task[Any] = asyncio.Task(coro, loop=self, **given)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """A failure that nobody awaited is in the journal."""

    def get_debug(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True
