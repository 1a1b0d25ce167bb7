"""Takes in the start of an upload before its call, so that a slow client holds no instance."""

import io
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile
from typing import BinaryIO

# Past either of these, the call starts and the rest of its body is streamed.
LARGEST_SPOOLED = 32 << 20
MOST_SPOOLED = 2 << 30

_IN_MEMORY = 128 << 10
_CHUNK = 256 << 10


class SpoolSpace:
    def __init__(self) -> None:
        self.free = MOST_SPOOLED


class Spool:
    """It is written first, and then read once."""

    def __init__(self, space: SpoolSpace) -> None:
        self._space = space
        self._file: BinaryIO = io.BytesIO()
        self._size = 0
        self._position = 0
        # The last piece, if it did not fit.
        self._tail = b""

    def add(self, data: bytes) -> bool:
        """Whether there is room for more. The data is kept either way."""
        written = 0
        if self._size + len(data) <= LARGEST_SPOOLED and len(data) <= self._space.free:
            with suppress(OSError):
                if isinstance(self._file, io.BytesIO) and self._size + len(data) > _IN_MEMORY:
                    self._file = _on_disk(self._file.getvalue())
                written = self._file.write(data)
        self._size += written
        self._space.free -= written
        self._tail = data[written:]
        return not self._tail

    def read(self) -> bytes:
        """The next piece, or nothing at the end."""
        if self._position == self._size:
            tail, self._tail = self._tail, b""
            return tail
        self._file.seek(self._position)
        data = self._file.read(min(_CHUNK, self._size - self._position))
        self._position += len(data)
        return data

    def close(self) -> None:
        self._space.free += self._size
        self._size = self._position = 0
        self._file.close()


def _on_disk(data: bytes) -> BinaryIO:
    """`SpooledTemporaryFile` loses what it holds when the disk is full."""
    with ExitStack() as stack:
        file = stack.enter_context(TemporaryFile(buffering=0))
        if file.write(data) < len(data):
            raise OSError("the disk is full")
        stack.pop_all()
        return file
