"""The sockets on which components take HTTP."""

import socket

from fissile.model.errors import Conflict

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int, inherited: int | None = None) -> socket.socket:
    if inherited is not None:
        return socket.socket(fileno=inherited)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        raise Conflict(f"cannot listen on {host}:{port}: {error.strerror}") from error


def url_of(listener: socket.socket, tls: bool = False) -> str:
    """How to reach it from this machine."""
    host, port = listener.getsockname()[:2]
    host = _ANY_ADDRESS.get(host, host)
    return f"{'https' if tls else 'http'}://{join_address(host, port)}"


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
