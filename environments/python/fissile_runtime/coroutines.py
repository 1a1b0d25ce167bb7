"""The one event loop that an instance's `async def` handlers share."""

import asyncio
import sys
import threading
import warnings
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import suppress
from typing import Any

_END = object()


def offer_loop() -> None:
    """Functions call `asyncio.get_event_loop()` at import, which from Python 3.14 makes none."""
    if sys.version_info >= (3, 14):
        asyncio.set_event_loop(asyncio.new_event_loop())


class EventLoop:
    """Starts on first use, so plain handlers never have a loop around them.

    With one call at a time, the serving thread runs the loop itself, during calls and between
    them. With several, the loop has a thread of its own.
    """

    def __init__(self) -> None:
        self.own_thread = False
        self.loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()

    def prepare(self) -> None:
        """Take over the loop that the function's import used, if it used one."""
        with self._starting:
            if self.loop is not None:
                return
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", DeprecationWarning)
                    loop = asyncio.get_event_loop()
            except RuntimeError:
                loop = None
            if loop is None or loop.is_closed():
                loop = asyncio.new_event_loop()
                asyncio.set_event_loop(loop)
            if self.own_thread:
                threading.Thread(target=_run_always, args=(loop,), name="loop", daemon=True).start()
            self.loop = loop

    def run(self, awaitable: Awaitable[Any]) -> Any:
        if self.loop is None:
            self.prepare()
        assert self.loop is not None
        if self.own_thread:
            result, error = asyncio.run_coroutine_threadsafe(
                _outcome(awaitable), self.loop
            ).result()
        else:
            result, error = self.loop.run_until_complete(_outcome(awaitable))
        if error is not None:
            raise error
        return result

    def iterate(self, items: AsyncIterator[Any]) -> Iterator[Any]:
        try:
            while (item := self.run(anext(items, _END))) is not _END:
                yield item
        finally:
            if close := getattr(items, "aclose", None):
                self.run(close())

    def run_until_readable(self, descriptor: int) -> None:
        """Let background tasks go on while no call runs."""
        assert self.loop is not None
        self.loop.add_reader(descriptor, self.loop.stop)
        try:
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        finally:
            self.loop.remove_reader(descriptor)


async def _outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    # Caught here, because asyncio lets SystemExit stop the loop under every other call.
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error


def _run_always(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
