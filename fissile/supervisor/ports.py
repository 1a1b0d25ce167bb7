"""The ports. They are bound once, so that callers wait through a restart instead of failing."""

import errno
import socket
import sys
from dataclasses import dataclass

from fissile.model import defaults
from fissile.model.errors import Conflict, Invalid
from fissile.service.listening import join_address
from fissile.supervisor.options import Options

LOOPBACK = "127.0.0.1"
USUAL_INTERNAL_PORT = defaults.INTERNAL_PORT

_BACKLOG = 4096
_REACHED_AT = {"0.0.0.0": LOOPBACK, "::": "::1"}


@dataclass(frozen=True)
class Port:
    listener: socket.socket
    host: str
    number: int

    @property
    def address(self) -> str:
        """How to reach it from this machine."""
        return join_address(_REACHED_AT.get(self.host, self.host), self.number)

    @property
    def url(self) -> str:
        return f"http://{self.address}"


@dataclass(frozen=True)
class Ports:
    router: Port
    api: Port
    internal: Port
    nats: Port | None

    @classmethod
    def bind(cls, options: Options) -> "Ports":
        router = _listen(options.router_host, options.router_port, "router")
        api = _listen(options.api_host, options.api_port, "api")
        nats_host = options.nats_host or LOOPBACK
        nats = None if options.nats_url else _listen(nats_host, options.nats_port, "nats")
        internal = _listen_internal(options.internal_port)
        return cls(router, api, internal, nats and _reserve(nats))


def _listen_internal(number: int | None) -> Port:
    try:
        return _listen(LOOPBACK, USUAL_INTERNAL_PORT if number is None else number, "internal")
    except Conflict:
        if number is not None:
            raise
        return _listen(LOOPBACK, 0, "internal")


def _listen(host: str, number: int, purpose: str) -> Port:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host.strip("[]"), number), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except (OSError, TypeError, ValueError) as error:
        code = getattr(error, "errno", None)
        fix = f"choose another with --{purpose}-port"
        if code == errno.EADDRINUSE:
            raise Conflict(f"port {number} is in use; stop what uses it, or {fix}") from None
        if code == errno.EACCES:
            raise Invalid(f"this user may not listen on port {number}; {fix}") from None
        raise Invalid(
            f"cannot listen on {host!r}; give --{purpose}-host an address of this machine"
        ) from None
    return Port(listener, *listener.getsockname()[:2])


def _reserve(port: Port) -> Port:
    """nats-server cannot inherit a socket, so it binds this port itself."""
    family = port.listener.family
    port.listener.close()
    if sys.platform != "linux":
        return port
    # Linux lets it bind beside a socket that does not listen, and gives the port to no one else.
    holder = socket.socket(family)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((port.host, port.number))
    return Port(holder, port.host, port.number)
