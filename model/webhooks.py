"""Webhooks' signatures: which keys a secret holds, and whether a request was signed with one."""

import base64
import hmac
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from fissile.model.errors import Forbidden, Invalid
from fissile.model.plans import Signature

MOST_KEYS = 8
# The most that GitHub sends.
LARGEST_SIGNED = 25 << 20

# Stripe and Standard Webhooks start their keys with it.
_MARK = b"whsec_"
_MARKED = ("stripe", "standard-webhooks")
_BOM = b"\xef\xbb\xbf"

# A request's header, by its name in lower case. Empty if it is absent.
Header = Callable[[bytes], bytes]


class Claim(NamedTuple):
    """What a request's headers say: the HMAC of `preamble` and the body is one of `digests`."""

    algorithm: str
    preamble: bytes
    digests: list[bytes]

    def holds(self, keys: Sequence[bytes], body: bytes) -> bool:
        found = False
        for key in keys:
            mac = hmac.new(key, self.preamble, self.algorithm)
            mac.update(body)
            expected = mac.digest()
            for digest in self.digests:
                found |= hmac.compare_digest(expected, digest)
        return found


def claim_of(signature: Signature, header: Header, now: float) -> Claim:
    """Raises `Forbidden` for headers that no body could make good."""
    match signature.type:
        case "stripe":
            name, algorithm, encoding = "Stripe-Signature", "sha256", "hex"
            pairs = [part.strip().partition(b"=") for part in _required(header, name).split(b",")]
            sent = next((value for key, _, value in pairs if key == b"t"), b"")
            preamble = _recent(sent, signature.tolerance, now) + b"."
            written = [value for key, _, value in pairs if key == b"v1"]
        case "standard-webhooks":
            # Svix signs the same way, under its own names.
            maker = "Svix" if header(b"svix-id") and not header(b"webhook-id") else "Webhook"
            name, algorithm, encoding = f"{maker}-Signature", "sha256", "base64"
            written = [it[3:] for it in _required(header, name).split() if it.startswith(b"v1,")]
            sent = _recent(_required(header, f"{maker}-Timestamp"), signature.tolerance, now)
            preamble = b"%b.%b." % (_required(header, f"{maker}-Id"), sent)
        case _:
            name, prefix = signature.header, signature.prefix.encode()
            algorithm, encoding, preamble = signature.algorithm, signature.encoding, b""
            if signature.type == "github":
                name, prefix = "X-Hub-Signature-256", b"sha256="
            value = _required(header, name)
            written = [value.removeprefix(prefix)] if value.startswith(prefix) else []
    digests = []
    for text in written:
        with suppress(ValueError):
            digests.append(bytes.fromhex(text.decode()) if encoding == "hex" else _base64(text))
    if not digests:
        raise Forbidden(f"the header {name} holds no signature in the form that this route takes")
    return Claim(algorithm, preamble, digests)


def keys_of(signature: Signature, entries: Mapping[str, bytes] | None) -> list[bytes]:
    """`entries` are the secret's, if it exists. Raises `Invalid`, and never shows a value."""
    secret = f"secret {signature.secret!r}"
    if entries is None:
        raise Invalid(f"{secret} does not exist; make it with `fissile secret create`")
    values = {name: _trimmed(value) for name, value in entries.items()}
    names = [name for name in signature.keys if name in values]
    if not signature.keys:
        marked = [name for name, value in values.items() if value.startswith(_MARK)]
        # Another entry may be public, as a user's name is, and must not be able to sign.
        if marked and signature.type in _MARKED:
            names = marked
        elif len(names := list(values)) > 1:
            raise Invalid(
                f"{secret} has several entries; name those that hold a key, as in "
                f"{signature.type}:{signature.secret}/{names[0]}"
            )
    if not names:
        raise Invalid(f"{secret} has no entry {' or '.join(signature.keys) or 'at all'}; add one")
    if len(names) > MOST_KEYS:
        raise Invalid(f"{secret} holds over {MOST_KEYS} keys; remove the old ones")
    return [_key(signature, values[name], f"entry {name!r} of {secret}") for name in names]


def _key(signature: Signature, value: bytes, where: str) -> bytes:
    if value.startswith((b"\xff\xfe", b"\xfe\xff")) and b"\0" in value:
        raise Invalid(f"{where} is UTF-16; save the key as UTF-8")
    if signature.type == "standard-webhooks":
        try:
            value = _base64(value.removeprefix(_MARK))
        except ValueError:
            raise Invalid(f"{where} is no key of Standard Webhooks: whsec_, then base64") from None
    if not value:
        raise Invalid(f"{where} is empty, so anyone could sign; put the key in it")
    return value


def _trimmed(value: bytes) -> bytes:
    """Without what an editor adds to a line of text. A binary key stays whole."""
    text = value.removeprefix(_BOM).strip(b"\r\n")
    with suppress(UnicodeDecodeError):
        if text.decode().isprintable():
            return text
    return value


def _base64(text: bytes) -> bytes:
    bare = text.rstrip(b"=")
    return base64.b64decode(bare + b"=" * (-len(bare) % 4), validate=True)


def _required(header: Header, name: str) -> bytes:
    if value := header(name.lower().encode()):
        return value
    raise Forbidden(f"this route takes only signed requests, and the header {name} is missing")


def _recent(timestamp: bytes, tolerance: float, now: float) -> bytes:
    if not (timestamp.isdigit() and len(timestamp) < 20):
        raise Forbidden("the signature's timestamp is missing, or is not in whole seconds")
    if abs(now - int(timestamp)) > tolerance:
        raise Forbidden(
            f"the signature's timestamp is over {tolerance:g} s from now; sign the request anew, "
            "and check both clocks"
        )
    return timestamp
