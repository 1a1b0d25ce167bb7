"""Finds the function, and keeps it under the debugger while `fissile dev` runs."""

import asyncio
import json
import os
import secrets
import socket
import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from fissile.cli.call import Call
from fissile.cli.dev.debugging.relay import LOOPBACK, Relay
from fissile.cli.dev.journal import tell
from fissile.client.documents import dig
from fissile.model.errors import FissileError, Invalid, NotFound, Unavailable
from fissile.specs.manifests import Manifests

_RETRY_INTERVAL = 1.0


class Debugger:
    def __init__(self, call: Call, stopping: threading.Event) -> None:
        """Fails at once for what it can, and starts nothing yet."""
        found = find_spec("debugpy")
        if found is None or found.origin is None:
            raise NotFound("--debug needs debugpy; run pip install 'fissile[debug]'")
        try:
            self._editors = socket.create_server((LOOPBACK, call["debug-port"]))
        except OSError as error:
            raise Invalid(
                f"cannot listen for a debugger on port {call['debug-port']}: "
                f"{os.strerror(error.errno or 0)}; choose another with --debug-port"
            ) from None
        self._instances = socket.create_server((LOOPBACK, 0))
        self._call = call
        self._stopping = stopping
        self._key = secrets.token_hex(16)
        self._library = str(Path(found.origin).parents[1])
        self._started = False

    def start(self, manifests: Manifests) -> None:
        """Once they are applied. Raises `NotFound` if the function is not among them."""
        if self._started:
            return
        namespace, name = _find(self._call["debug"], manifests)
        self._started = True
        project = Path(self._call["app"] or self._call["specdir"]).absolute()
        project = project if self._call["app"] and project.is_dir() else project.parent
        relay = Relay(self._key, project, partial(tell, "debug"))
        _in_thread("relay", lambda: asyncio.run(relay.serve(self._editors, self._instances)))
        tell("debug", f"attach to {name} at {LOOPBACK}:{self._editors.getsockname()[1]}")
        _in_thread("session", lambda: self._hold(namespace, name))

    def _hold(self, namespace: str, name: str) -> None:
        """The function is debugged while this request is open, so even a kill leaves no trace."""
        port = self._instances.getsockname()[1]
        body = json.dumps({"port": port, "key": self._key, "library": self._library}).encode()
        path, query, said = f"/v2/functions/{name}/debug", {"namespace": namespace}, ""
        while not self._stopping.is_set():
            try:
                transport = self._call.client.transport
                with transport.open("POST", path, query, body, timeout=None) as answer:
                    for _ in answer.objects():
                        tell("debug", f"{name} runs under the debugger, with no timeout")
                        said = ""
            except Unavailable:
                self._call.reconnect()
            except FissileError as error:
                if str(error) != said:
                    tell("error", f"cannot debug: {error}")
                said = str(error)
            self._stopping.wait(_RETRY_INTERVAL)


def _find(wanted: str, manifests: Manifests) -> tuple[str, str]:
    """By its name, or by that of an app's handler."""
    names = []
    for key, (_, resource) in manifests.resources.items():
        if key.kind == "Function":
            app = dig(resource, "metadata.labels", {}).get("fissile.io/app")
            if key.name in (wanted, f"{app}-{wanted.replace('_', '-').lower()}"):
                return key.namespace, key.name
            names.append(key.name)
    raise NotFound(f"--debug: no function {wanted[:80]!r} here; use one of {', '.join(names)}")


def _in_thread(name: str, work: Callable[[], None]) -> None:
    threading.Thread(target=work, name=f"dev.debug.{name}", daemon=True).start()
