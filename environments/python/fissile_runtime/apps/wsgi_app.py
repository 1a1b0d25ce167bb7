"""Serves a WSGI app, such as Flask's or Django's."""

import contextvars
import shutil
import socket
import sys
import tempfile
import threading
from typing import Any
from urllib.parse import unquote_to_bytes

from ..connection import Call
from ..coroutines import EventLoop
from ..failures import Failures
from ..loader import Source, log_traceback
from ..statuses import allow_any_status
from ..wsgi import Environ, environ_of, run_wsgi, start_wsgi
from . import Respond
from .forwarding import client_address, prefix_of

_SPOOLED_IN_MEMORY = 1 << 20


def adapt(app: Any, source: Source, loop: EventLoop) -> Respond:
    return WsgiApp(app, source).respond


class WsgiApp:
    def __init__(self, app: Any, source: Source) -> None:
        self._app = app
        self._failures = Failures(source)
        # Django takes a body with no Content-Length to be empty.
        self._needs_length = "django" in sys.modules
        allow_any_status(app)

    def respond(self, call: Call) -> bytes:
        environ = self.environ_of(call)
        if call.after_offer is not None and call.header(b"upgrade").lower() == b"websocket":
            self._hand_over(call, environ)
            return b""
        if self._needs_length and "HTTP_TRANSFER_ENCODING" in environ:
            with tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as body:
                shutil.copyfileobj(environ["wsgi.input"], body)
                environ |= {"wsgi.input": body, "CONTENT_LENGTH": str(body.tell())}
                body.seek(0)
                return self.run(call, environ)
        return self.run(call, environ)

    def environ_of(self, call: Call) -> Environ:
        environ = environ_of(call)
        environ["SCRIPT_NAME"] = unquote_to_bytes(prefix_of(call)).decode("latin-1")
        environ["REMOTE_ADDR"] = client_address(call)
        return environ

    def run(self, call: Call, environ: Environ) -> bytes:
        if not call.debug:
            return run_wsgi(self._app, environ, call)
        with start_wsgi(self._app, environ) as response:
            if response.status.startswith("500") and call.raised:
                return self._failures.explain(call, call.raised)
            return response.send(call)

    def _hand_over(self, call: Call, environ: Environ) -> None:
        """WSGI has no WebSockets, so libraries such as Flask-Sock take the connection itself."""
        sock = _WatchedSocket(fileno=call.connection.socket.dup().detach())
        sock.setblocking(True)
        environ["werkzeug.socket"] = sock

        def serve() -> None:
            try:
                with sock, start_wsgi(self._app, environ) as response:
                    if not sock.written:
                        call.connection = type(call.connection)(sock, lambda: False)
                        call.connection.send(response.send(call))
            except ConnectionError:
                # Which is also how those libraries say that they are done.
                pass
            except BaseException as error:
                log_traceback(error)

        context = contextvars.copy_context()
        call.sequel = threading.Thread(target=context.run, args=(serve,), daemon=True)
        call.sequel.start()


class _WatchedSocket(socket.socket):
    written = False

    def send(self, *arguments: Any) -> int:
        self.written = True
        return super().send(*arguments)

    def sendall(self, *arguments: Any) -> None:
        self.written = True
        super().sendall(*arguments)
