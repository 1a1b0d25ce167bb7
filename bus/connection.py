"""Where nats-server is, and how the connection to it is opened."""

import asyncio
import logging
import os
import re
import socket
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

import nats.errors
from faststream.nats import NatsBroker
from faststream.security import BaseSecurity
from nats.aio.client import Client
from pydantic import BaseModel, Field

from fissile.model.errors import Unavailable
from fissile.service import tls
from fissile.service.tasks import stop

log = logging.getLogger(__name__)

# Seconds of failed attempts after which the log says why.
_QUIET_FOR = 5


def _unique_name() -> str:
    return re.sub(r"[^-\w]", "-", f"{socket.gethostname()}-{os.getpid()}", flags=re.ASCII)


class BusSettings(BaseModel):
    # One URL, or several joined by commas. It may hold credentials.
    nats_url: str = Field("nats://127.0.0.1:4222", repr=False)
    # For a `tls://` URL: the authorities to trust in place of the system's.
    nats_ca_file: Path | None = None
    # Trust exactly this certificate of the server's, whatever its names and dates.
    nats_pinned_cert: Path | None = None
    # A client certificate, if the server asks for one.
    nats_cert_file: Path | None = None
    # Its private key.
    nats_key_file: Path | None = None
    # Seconds between pings, and for a handshake. After two missed pings it connects anew.
    nats_ping_interval: int = Field(3, ge=1)
    # How many servers keep each stream. By default three on a cluster of three, else one.
    replicas: int | None = Field(None, ge=1, le=5)
    # A restarted process keeps its name; two live ones with the same role never share one.
    name: str = Field(default_factory=_unique_name, pattern=r"^[-_a-zA-Z0-9]+$")
    # How long to wait for the bus at the start.
    connect_timeout: float = 60


class Connector:
    """Opens the connection, and says when it comes and goes."""

    def __init__(self, settings: BusSettings) -> None:
        self.on_lost: Callable[[], None] = lambda: None
        self.on_back: Callable[[], None] = lambda: None
        self._settings = settings
        self._tls = _tls_context(settings)
        self._warn_at = time.monotonic() + _QUIET_FOR
        self._last_error: Exception | None = None
        self.broker = NatsBroker(
            settings.nats_url.split(","),
            name=f"fissile-{settings.name}",
            logger=None,
            # Its dependency injection would take each message through a thread.
            apply_types=False,
            security=BaseSecurity(self._tls) if self._tls else None,
            max_reconnect_attempts=-1,
            reconnect_time_wait=cast(int, 0.1),
            # Notices a frozen server, which closes no socket.
            ping_interval=settings.nats_ping_interval,
            connect_timeout=settings.nats_ping_interval,
            max_outstanding_pings=2,
            graceful_timeout=0.2,
            error_cb=self._failed,
            disconnected_cb=self._disconnected,
            reconnected_cb=self._reconnected,
        )

    async def open(self) -> Client:
        # nats-py may swallow a cancellation that meets a failed attempt, and then tries for ever.
        connecting = asyncio.create_task(self.broker.connect(), name="bus.connect")
        try:
            async with asyncio.timeout(self._settings.connect_timeout):
                connection: Client = await asyncio.shield(connecting)
        except (nats.errors.Error, OSError) as error:
            cause = self._last_error or error
            fix = "check the address and credentials in --nats-url or FISSILE_NATS_URL"
            raise Unavailable(f"cannot connect to nats-server: {cause}; {fix}") from error
        finally:
            await stop(connecting)
        self._warn_at = float("inf")
        await self.broker.start()
        return connection

    async def _failed(self, error: Exception) -> None:
        self._last_error = error
        log.debug("bus connection: %r", error)
        if time.monotonic() > self._warn_at:
            self._warn_at = time.monotonic() + 60
            log.warning("cannot connect to nats-server yet: %s", str(error) or "no answer")
        if isinstance(error, ssl.SSLError) and self._tls and self._settings.nats_ca_file:
            tls.trust_renewed(self._tls, self._settings.nats_ca_file)

    async def _disconnected(self) -> None:
        self._warn_at = time.monotonic() + _QUIET_FOR
        self.on_lost()

    async def _reconnected(self) -> None:
        self._warn_at = float("inf")
        self.on_back()


def _tls_context(settings: BusSettings) -> ssl.SSLContext | None:
    if settings.nats_pinned_cert:
        return tls.pinned_context(settings.nats_pinned_cert)
    if not settings.nats_ca_file and not settings.nats_cert_file:
        return None
    context = tls.client_context(settings.nats_ca_file)
    if certificate := settings.nats_cert_file:
        tls.present(context, certificate, settings.nats_key_file or certificate)
    return context
