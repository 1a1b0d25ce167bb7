"""Answers Fission's runtimes, which report their WebSockets to the fetcher on loopback."""

import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from fissile.kube.pods import contract


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        # Routers carry the sockets, and keep their instance alive, so there is nothing to note.
        self.send_response_only(200 if self.path in ("/wsevent/start", "/wsevent/end") else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()


def answer_socket_events() -> None:
    # The port is left to a container that has it already.
    with suppress(OSError):
        server = socketserver.ThreadingTCPServer(("127.0.0.1", contract.FETCHER_PORT), _Handler)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()
