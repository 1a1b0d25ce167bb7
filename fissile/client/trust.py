"""Whose certificate a client accepts."""

import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from fissile.home import home, read_server
from fissile.model.errors import Invalid
from fissile.service.tls import client_context, pinned_context


def context_for(host: str, port: int) -> ssl.SSLContext:
    """The local server is known by its very certificate, and others by an authority."""
    local = read_server(home())
    if local and local.certificate and Path(local.certificate).exists():
        own = [urlsplit(url) for url in (local.api, local.router)]
        if any((url.hostname, url.port) == (host, port) for url in own):
            return pinned_context(Path(local.certificate))
    named = os.environ.get("FISSILE_CA_FILE")
    try:
        return client_context(Path(named).expanduser() if named else None)
    except Invalid as error:
        raise Invalid(f"FISSILE_CA_FILE: {error}") from None
