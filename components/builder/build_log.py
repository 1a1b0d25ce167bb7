"""Writes a build's log to the bus as it grows, within bounds and without credentials."""

import asyncio
import codecs
import logging
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fissile.bus.bus import Bus
from fissile.model.errors import FissileError
from fissile.model.resources.package import Package
from fissile.service.tasks import persist, stop
from fissile.storage.archives.downloads import without_credentials
from fissile.storage.builds import LOG_END, LOG_START, log_subject

log = logging.getLogger(__name__)

# The bus keeps the first of these and the tail, a package's status the head and the tail.
STREAMED = 4 << 20
HEAD = 16 << 10
TAIL = 48 << 10

_MESSAGE_SIZE = 64 << 10
_LONGEST_WORD = 4096
_LAST_WORD = re.compile(r"\S*")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]{0,32}[@-~]")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class BuildLog:
    """Made by `BuildLog.open`."""

    def __init__(self, bus: Bus, subject: str) -> None:
        self._bus = bus
        self._subject = subject
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._word = ""
        self._size = 0
        self._head = b""
        self._tail = b""
        self._streamed = 0
        self._unsent = bytearray()
        self._more = asyncio.Event()
        self._sent = asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def open(cls, bus: Bus, package: Package) -> AsyncIterator["BuildLog"]:
        """Replaces the log of the package's last build."""
        build_log = cls(bus, log_subject(package.namespace, package.name))
        await build_log._store({LOG_START: package.metadata.uid, "Nats-Rollup": "sub"}, b"")
        sender = asyncio.create_task(build_log._send(), name="builder.log")
        try:
            yield build_log
        finally:
            bus.writer.store(build_log._subject, {LOG_END: "1"}, b"", lambda _: None)
            await stop(sender)

    def write(self, output: bytes) -> None:
        text = self._word + self._decoder.decode(output)
        # An unfinished word waits, since it may turn out to be a URL with a password.
        word = _LAST_WORD.match(text[: -_LONGEST_WORD - 1 : -1])
        cut = len(text) - (word.end() if word else 0)
        self._word = text[cut:]
        self._append(text[:cut])

    def say(self, line: str) -> None:
        """Adds a line of the builder's own."""
        self._append(self._word + self._decoder.decode(b"", final=True))
        self._word = ""
        self._append(f"{line}\n" if self._tail[-1:] in (b"", b"\n") else f"\n{line}\n")

    def summary(self) -> str:
        return self._head.decode(errors="ignore") + self._ending(len(self._head))

    async def finish(self) -> None:
        """Returns once the bus has all that it will get."""
        self._queue(self._ending(self._streamed).encode())
        await self._sent.wait()

    def _append(self, text: str) -> None:
        text = _CONTROLS.sub("\ufffd", without_credentials(_TERMINAL_CODES.sub("", text)))
        data = text.encode(errors="replace")
        if self._streamed == self._size < STREAMED:
            self._streamed += len(data)
            self._queue(data)
        if len(self._head) == self._size < HEAD:
            self._head += _whole_characters(data, HEAD - self._size)
        self._size += len(data)
        self._tail = (self._tail + data)[-TAIL:]

    def _ending(self, shown: int) -> str:
        """What follows the first bytes of the log, as far as it was kept."""
        left_out = self._size - shown - len(self._tail)
        if left_out > 0:
            return f"\n[{left_out} bytes are left out]\n{self._tail.decode(errors='ignore')}"
        return self._tail[-left_out:].decode()

    def _queue(self, data: bytes) -> None:
        self._unsent += data
        self._sent.clear()
        self._more.set()

    async def _send(self) -> None:
        while True:
            await self._more.wait()
            self._more.clear()
            while self._unsent:
                data = _whole_characters(self._unsent, _MESSAGE_SIZE)
                del self._unsent[: len(data)]
                await self._store({}, data)
            self._sent.set()

    async def _store(self, headers: dict[str, str], data: bytes) -> None:
        headers = headers | {"Nats-Msg-Id": secrets.token_hex(8)}
        try:
            await persist(partial(self._bus.writer.stored, self._subject, headers, data))
        except FissileError as error:
            log.warning("cannot store a part of %s: %s", self._subject, error)


def _whole_characters(data: bytes | bytearray, most: int) -> bytes:
    return data[:most].decode(errors="ignore").encode()
