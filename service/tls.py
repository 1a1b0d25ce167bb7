"""TLS for Fissile's own ports, and for those who connect to them."""

import logging
import re
import ssl
from contextlib import suppress
from pathlib import Path

from fissile.model.errors import Invalid

log = logging.getLogger(__name__)

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
# OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which `ssl` has no name for.
_NO_CHECK_TIME = 0x200000


def server_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """None if neither is given. New connections get a renewed pair as soon as both files are."""
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise Invalid("TLS needs both a certificate and its key; give --tls-cert and --tls-key")
    loaded = stamps(certificate, key)
    first = current = _serving(certificate, key)

    def choose(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        nonlocal loaded, current
        if (found := stamps(certificate, key)) != loaded:
            loaded = found
            try:
                current = _serving(certificate, key)
            except (Invalid, OSError) as error:
                log.warning("keeping the earlier certificate: %s", error)
        connection.context = current

    # OpenSSL calls it in every handshake, whether or not the client names a host.
    first.sni_callback = choose
    return first


def stamps(*files: Path) -> list[tuple[int, int]]:
    """Differs after a file was changed or replaced."""
    with suppress(OSError):
        return [(stat.st_ino, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    return []


def _serving(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["http/1.1"])
    present(context, certificate, key)
    return context


def client_context(authorities: Path | None) -> ssl.SSLContext:
    """Trusts the authorities in this file, or else the system's."""
    return trusting("\n".join(_certificates(authorities)) if authorities else None)


def trust_renewed(context: ssl.SSLContext, authorities: Path) -> None:
    """Adds what the file holds now. OpenSSL cannot forget an authority."""
    with suppress(Invalid):
        context.load_verify_locations(cadata="\n".join(_certificates(authorities)))


def trusting(authorities: str | None) -> ssl.SSLContext:
    """A client's context that trusts these PEM certificates, or else the system's."""
    return with_uniform_checks(ssl.create_default_context(cadata=authorities))


def with_uniform_checks(context: ssl.SSLContext) -> ssl.SSLContext:
    """Makes a client's context accept the same certificates on every Python."""
    # Python 3.13 changed both defaults. Strict checks refuse a CA from plain `openssl req -x509`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def pinned_context(certificate: Path) -> ssl.SSLContext:
    """Trusts only the holder of this certificate, which seldom names the address 127.0.0.1."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    # Its dates are for others to judge: one that expires must not cut components off their bus.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _NO_CHECK_TIME
    context.load_verify_locations(cadata=_certificates(certificate)[0])
    return context


def present(context: ssl.SSLContext, certificate: Path, key: Path) -> None:
    """Makes the context show this certificate to the other side."""

    def refuse_passphrase() -> str:
        raise Invalid(f"the key {key} is encrypted; decrypt it with `openssl pkey`")

    _certificates(certificate)
    if "PRIVATE KEY-----" not in _read(key):
        raise Invalid(f"{key} holds no private key; give one in PEM form")
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError as error:
        raise Invalid(
            f"{key} does not work as the key of {certificate} ({error.reason or 'it is damaged'}); "
            "give a matching pair, with the server's own certificate first in its file"
        ) from None


def _certificates(path: Path) -> list[str]:
    found = _CERTIFICATE.findall(_read(path))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata="\n".join(found))
    except (ssl.SSLError, ValueError, TypeError):
        raise Invalid(f"{path} holds no usable certificate; give one in PEM form") from None
    return found


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="ascii", errors="replace")
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
