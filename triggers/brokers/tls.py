"""TLS settings, under the names that KEDA and Fission give them."""

import ssl
import tempfile
from pathlib import Path

from fissile.model.errors import Invalid
from fissile.service.tls import trusting
from fissile.triggers.brokers.options import Options


def tls_context(options: Options, default: bool = False) -> ssl.SSLContext | None:
    authority, certificate = options.get("ca", "caCert"), options.get("cert", "userCert")
    if not options.switch("tls", default or bool(authority or certificate)):
        return None
    try:
        context = trusting(authority or None)
    except (ssl.SSLError, TypeError, ValueError):
        raise Invalid("ca is not a certificate; give the text of a PEM file") from None
    if options.switch("unsafeSsl"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        # OpenSSL takes a key only from a file.
        with tempfile.TemporaryDirectory() as folder:
            chain = Path(folder, "chain.pem")
            chain.write_text(f"{certificate}\n{options.require('key', 'userKey')}\n")
            try:
                context.load_cert_chain(chain, password=lambda: options.get("keyPassword"))
            except ssl.SSLError:
                raise Invalid(
                    "cert and key are not a pair in PEM, or keyPassword is wrong"
                ) from None
    return context
