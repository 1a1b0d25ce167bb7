"""The fetcher's endpoints. Those that act need the token that the pod has the hash of."""

import hmac
import json
import shutil
import socket
import socketserver
import traceback
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from fissile.fetcher.sidecar.building import Build
from fissile.fetcher.sidecar.draining import Drain
from fissile.fetcher.sidecar.loading import Loader
from fissile.fetcher.sidecar.measuring import report
from fissile.fetcher.sidecar.pod import Pod
from fissile.kube.pods import contract
from fissile.model.errors import Conflict, FissileError, Forbidden, Invalid, NotFound, Unavailable


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, pod: Pod) -> None:
        self.address_family = socket.AF_INET6 if ":" in pod.ip else socket.AF_INET
        port = contract.DRAIN_PORT if pod.mode == "drain" else contract.FETCHER_PORT
        super().__init__((pod.ip, port), _Handler)
        self.pod = pod
        self.loader = Loader(pod)
        self.build = Build(pod)
        self.drain = Drain()
        self._ready = False
        # Loads the codec for host names now, and not during the cold start.
        "".encode("idna")

    def is_ready(self) -> bool:
        if not self._ready:
            self._ready = self.loader.loaded if self.pod.mode == "replica" else self.pod.listens()
        return self._ready


class _Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True
    timeout = 60

    def do_GET(self) -> None:
        try:
            self._route()
        except FissileError as error:
            self._answer(error.status, str(error))
        except Exception as error:
            traceback.print_exc()
            self._answer(500, f"the fetcher failed: {type(error).__name__}; see its log")

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_: object) -> None:
        """Probes would fill the log."""

    def _route(self) -> None:
        server, pod = self.server, self.server.pod
        path, _, query = self.path.partition("?")
        if path == "/readiness-healthz":
            if not server.is_ready():
                raise Unavailable("the pod is not ready")
            self._answer(200)
            return
        # Addresses are reused, so the caller may mean a pod that is gone.
        if self.headers.get("Fissile-Pod", pod.uid) != pod.uid:
            raise Conflict("this is another pod")
        if path == "/usage":
            self._answer(200, json.dumps(report()))
            return
        # Neither the kubelet has the token, nor may a pod that runs a function be sent it.
        if path == contract.DRAINED:
            (server.drain.finish if self.command == "POST" else server.drain.wait)()
            self._answer(200)
            return
        self._authorize()
        match self.command, path, pod.builds:
            case "GET", "/unused", _:
                self._answer(409 if pod.scratch.exists() and pod.mode != "shared" else 200)
            case "POST", "/specialize", False:
                server.loader.specialize(json.loads(b"".join(self._body())))
                self._answer(200)
            case "POST", "/build", True:
                options = dict(parse_qsl(query))
                server.build.receive(self._body())
                self._begin(200, None)
                server.build.run(options["command"], options["top"] == "keep", self.wfile.write)
            case "GET", "/result", True:
                result = server.build.result()
                with result.open("rb") as file:
                    self._begin(200, result.stat().st_size)
                    shutil.copyfileobj(file, self.wfile)
            case _:
                raise NotFound("the fetcher has no such endpoint")

    def _authorize(self) -> None:
        pod = self.server.pod
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(contract.hash_of(token), pod.token_hash):
            raise Forbidden("the fetcher takes orders only from the Fissile that made its pod")

    def _body(self) -> Iterator[bytes]:
        left = int(self.headers.get("Content-Length", 0))
        while left > 0:
            if not (block := self.rfile.read(min(left, 1 << 20))):
                raise Invalid("the request was cut short")
            left -= len(block)
            yield block

    def _begin(self, status: int, length: int | None) -> None:
        self.send_response_only(status)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()

    def _answer(self, status: int, text: str = "") -> None:
        body = text.encode(errors="replace")
        self._begin(status, len(body))
        self.wfile.write(body)
