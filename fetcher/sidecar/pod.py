"""The pod as its fetcher sees it: the volumes, and the container beside it."""

import http.client
import socket
import time
from dataclasses import dataclass
from pathlib import Path

from fissile.kube.pods import contract
from fissile.model.errors import Conflict, FissileError

_LONGEST_ANSWER = 16 << 20


class HungUp(FissileError):
    status = 502


@dataclass(frozen=True)
class Pod:
    root: Path
    ip: str
    uid: str
    mode: str
    token_hash: str

    @property
    def builds(self) -> bool:
        return self.mode == "builder"

    @property
    def volume(self) -> Path:
        return self.root / ("packages" if self.builds else "userfunc")

    @property
    def scratch(self) -> Path:
        """Exists once the pod is used. It is on the volume, so it outlasts this process."""
        return self.volume / ".fetcher"

    @property
    def port(self) -> int:
        return contract.BUILDER_PORT if self.builds else contract.RUNTIME_PORT

    def use(self) -> None:
        try:
            self.scratch.mkdir(exist_ok=self.mode == "shared")
        except FileExistsError:
            raise Conflict("this pod is used already") from None

    def key(self) -> str:
        """Empty unless the other container is one of ours. It is there before its port opens."""
        path = self.root / (contract.BUILDER_KEY if self.builds else contract.RUNTIME_KEY)
        return path.read_text() if path.exists() else ""

    def listens(self) -> bool:
        try:
            socket.create_connection((self.ip, self.port), timeout=1).close()
        except OSError:
            return False
        return True

    def connect(self, timeout: float) -> http.client.HTTPConnection:
        deadline = time.monotonic() + timeout
        connection = http.client.HTTPConnection(self.ip, self.port)
        while True:
            try:
                connection.connect()
            except OSError as error:
                if time.monotonic() > deadline:
                    raise FissileError(
                        f"the image does not listen on port {self.port}: {error}"
                    ) from None
                time.sleep(0.02)
            else:
                return connection


def post(connection: http.client.HTTPConnection, path: str, body: bytes) -> tuple[int, str]:
    try:
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read(_LONGEST_ANSWER).decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        raise HungUp(f"the container hung up: {error}") from None
    finally:
        connection.close()
