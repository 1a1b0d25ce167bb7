"""The server's store of archives, by SHA-256."""

from collections.abc import Callable, Iterator
from typing import IO

from fissile.client.documents import Json
from fissile.client.transport import Transport, segment
from fissile.model.errors import NotFound

STORE_PREFIX = "fissile://archives/"

# Takes the bytes sent so far, and the size.
Progress = Callable[[int, int], None]


class Archives:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def all(self) -> list[Json]:
        return list(self._transport.call("GET", "/v2/archives"))

    def has(self, sha256: str) -> bool:
        try:
            with self._transport.open("HEAD", _path(sha256)):
                return True
        except NotFound:
            return False

    def upload(self, file: IO[bytes], sha256: str, progress: Progress | None = None) -> None:
        size = file.seek(0, 2)

        def chunks() -> Iterator[bytes]:
            file.seek(0)
            while chunk := file.read(256 * 1024):
                yield chunk
                if progress:
                    progress(file.tell(), size)

        headers = [("Content-Type", "application/octet-stream"), ("Content-Length", str(size))]
        query = {"checksum": sha256}
        with self._transport.open("POST", "/v2/archives", query, chunks(), headers, timeout=600):
            pass

    def download(self, sha256: str) -> Iterator[bytes]:
        with self._transport.open("GET", _path(sha256)) as answer:
            yield from answer.chunks()

    def delete(self, sha256: str) -> None:
        self._transport.call("DELETE", _path(sha256))


def _path(sha256: str) -> str:
    return f"/v2/archives/{segment(sha256)}"
