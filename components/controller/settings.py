"""The controller's settings."""

from pathlib import Path

from pydantic import Field

from fissile.components.controller.kubernetes.settings import ClusterSyncSettings
from fissile.components.controller.releases.measures import ReleaseSettings
from fissile.components.controller.telemetry.settings import TelemetrySettings
from fissile.storage.archives import StorageSettings
from fissile.storage.logs.influxdb import InfluxSettings


class Settings(
    StorageSettings, ClusterSyncSettings, InfluxSettings, TelemetrySettings, ReleaseSettings
):
    # Where the API listens.
    api_host: str = "127.0.0.1"
    api_port: int = Field(default=8880, ge=0, le=65535)
    # Where others reach the API, if not at the address that it listens on.
    api_url: str = ""
    # Public names by which browsers may reach the console, with commas between.
    console_hosts: str = ""
    # A listening socket to use instead, which is closed at the end.
    api_fd: int | None = None
    # The server's own API token, which may do everything.
    token: str = Field(min_length=1, repr=False)
    # An entry point in `fissile.authorizers`, to decide in place of the built-in tokens.
    authorizer: str = ""
    # PEM files. With them the API speaks HTTPS only.
    tls_cert: Path | None = None
    tls_key: Path | None = None
    # The bus's URL for publishers, with their credentials.
    publishers_url: str = Field(default="", repr=False)
