"""A broker: a topic is a folder under the trigger's `root`, and a message is a file in it.

Write a file under a name that starts with a dot, and rename it once it is whole.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import quote

from fissile.plugins import BrokerError, Message, Options, Subscription

_LOOK_AGAIN = 0.2


class Folder:
    """Both a source and a sink."""

    def __init__(self, path: Path) -> None:
        self._path = path

    async def receive(self, most: int) -> list[Message]:
        if not (files := self.files()):
            await asyncio.sleep(_LOOK_AGAIN)
        return [_message(file) for file in files[:most]]

    async def settle(self, messages: list[Message]) -> None:
        for message in messages:
            message.handle.unlink(missing_ok=True)

    async def lag(self) -> int:
        return len(self.files())

    async def send(self, messages: list[Message]) -> None:
        for message in messages:
            name = str(time.time_ns())
            (draft := self._path / f".{name}").write_bytes(message.body or b"")
            draft.rename(self._path / name)

    def files(self) -> list[Path]:
        return sorted(file for file in self._path.glob("[!.]*") if file.is_file())


class Folders:
    def __init__(self, options: Options) -> None:
        self._root = Path(options.require("root"))

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return False

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator[Folder]:
        yield self._folder(subscription.topic)

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator[Folder]:
        yield self._folder(topic)

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        folder = self._folder(topic)
        seen = set() if from_start else set(folder.files())
        while True:
            for file in folder.files():
                if file not in seen:
                    seen.add(file)
                    yield _message(file)
            yield None
            await asyncio.sleep(_LOOK_AGAIN)

    async def unsubscribe(self, subscription: Subscription) -> None:
        """A source leaves nothing behind."""

    def _folder(self, topic: str) -> Folder:
        path = self._root / quote(topic, safe="")
        if topic.startswith(".") or not path.is_dir():
            raise BrokerError("TopicNotFound", f"{self._root} has no folder {topic!r}; make it")
        return Folder(path)


def _message(file: Path) -> Message:
    # With the time in its id, a later file of the same name is no duplicate.
    return Message(file.read_bytes(), f"{file.name}@{file.stat().st_mtime_ns}", handle=file)
