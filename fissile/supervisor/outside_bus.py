"""A NATS server or cluster that the user runs, given as URLs joined by commas."""

import re
import socket
from urllib.parse import urlsplit

from fissile.model.errors import Invalid, Unavailable


def without_credentials(urls: str) -> str:
    return ",".join(re.sub(r"^(\w+://)?.*@", r"\1", url) for url in urls.split(","))


def check_reachable(urls: str) -> None:
    """One server that answers is enough: the rest of a cluster may come later."""
    failures = []
    for host, port in [_address(url) for url in urls.split(",")]:
        try:
            socket.create_connection((host, port), timeout=3).close()
        except (OSError, UnicodeError) as error:
            failures.append(f"{host}:{port} ({getattr(error, 'strerror', None) or error})")
        else:
            return
    raise Unavailable(f"no nats-server at {', '.join(failures)}; start it, or check --nats-url")


def _address(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("nats", "tls") and parts.hostname:
            return parts.hostname, parts.port or 4222
    except ValueError:
        pass
    raise Invalid(
        "--nats-url takes nats://[USER:PASSWORD@]HOST[:PORT], or several joined by commas"
    )
