"""How `fissile up` shows itself to other machines: its name and its certificate."""

import ipaddress
import logging
import re
from dataclasses import dataclass
from pathlib import Path

from fissile.model.errors import Invalid
from fissile.service.listening import join_address
from fissile.supervisor.folder import write_private
from fissile.supervisor.options import Options
from fissile.supervisor.ports import LOOPBACK, Port, Ports

log = logging.getLogger(__name__)

_HOST = re.compile(r"[-.\w]+|([\da-fA-F]*:){2,7}[\da-fA-F]*", re.ASCII)


@dataclass(frozen=True)
class Tls:
    cert: Path
    key: Path


def check_exposure(options: Options) -> None:
    if options.nats_url and options.nats_host:
        raise Invalid("--nats-host is for the server that Fissile starts; leave out --nats-url")
    if options.public_host and not _HOST.fullmatch(options.public_host):
        raise Invalid("--public-host takes a name or an address, with no scheme and no port")
    if options.tls_cert or options.tls_key:
        from fissile.service.tls import server_context

        server_context(_path(options.tls_cert), _path(options.tls_key))


def warn_of_plain_text(options: Options, ports: Ports) -> None:
    for secret, port in (("the API's tokens", ports.api), ("the bus's passwords", ports.nats)):
        if port and not options.tls_cert and not ipaddress.ip_address(port.host).is_loopback:
            log.warning("%s cross the network unencrypted; give --tls-cert and --tls-key", secret)


def copy_tls(options: Options, run_dir: Path) -> Tls | None:
    """A process that restarts must use the same pair as the others, even after a renewal."""
    cert, key = _path(options.tls_cert), _path(options.tls_key)
    if not cert or not key:
        return None
    copies = Tls(run_dir / "tls.crt", run_dir / "tls.key")
    for given, copy in ((cert, copies.cert), (key, copies.key)):
        write_private(copy, given.read_text("utf-8", "surrogateescape"))
    return copies


def public_address(options: Options, asked_host: str | None, port: Port) -> str:
    """A port that was left on its default address has no public name."""
    if options.public_host and asked_host not in (None, LOOPBACK):
        return join_address(options.public_host, port.number)
    return port.address


def _path(text: str | None) -> Path | None:
    return Path(text).expanduser() if text else None
