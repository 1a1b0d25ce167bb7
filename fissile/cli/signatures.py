"""The flags with which a route checks webhooks' signatures."""

from fissile.cli.call import Call
from fissile.cli.flags import DURATION, Flag, Value, one_of
from fissile.client.documents import Json, dig, put
from fissile.model import defaults
from fissile.model.errors import Invalid

_HMAC_ONLY = ("header", "algorithm", "encoding", "prefix")

SIGNATURE = (
    Flag(
        "--signature",
        "Take only requests that are signed with a key from this secret. TYPE is stripe, github, "
        'standard-webhooks or hmac. "" turns the check off.',
        Value("TYPE:SECRET[/ENTRY,...]"),
    ),
    Flag(
        "--signature-tolerance",
        f"How far a signed timestamp may be from now: {defaults.SIGNATURE_TOLERANCE} unless given.",
        DURATION,
        "spec.signature.tolerance",
    ),
    Flag(
        "--signature-header",
        "For hmac: the header with the signature.",
        Value("NAME"),
        "spec.signature.header",
    ),
    Flag(
        "--signature-algorithm",
        f"For hmac: {defaults.SIGNATURE_ALGORITHM} unless given.",
        one_of("sha256", "sha1", "sha512"),
        "spec.signature.algorithm",
    ),
    Flag(
        "--signature-encoding",
        "For hmac: hex unless given.",
        one_of("hex", "base64"),
        "spec.signature.encoding",
    ),
    Flag(
        "--signature-prefix",
        "For hmac: what stands before the signature, such as sha256=.",
        field="spec.signature.prefix",
    ),
)


def add_signature(call: Call, patch: Json, current: Json | None) -> None:
    was = dig(current, "spec.signature")
    details = call.given(*(flag.key for flag in SIGNATURE[1:]))
    if details and not (call["signature"] if call.given("signature") else was):
        raise Invalid(f"{details[0]} needs --signature")
    if call["signature"]:
        from fissile.model.resources.signature import Signature

        wanted = Signature.expand(call["signature"])
        if not wanted["secret"]:
            raise Invalid("--signature names a type and a secret, as in stripe:payments")
        if was and was["type"] != wanted["type"]:
            wanted |= dict.fromkeys(("tolerance", *_HMAC_ONLY))
        put(patch, "spec.signature", wanted | dig(patch, "spec.signature", {}))
    elif call.given("signature"):
        put(patch, "spec.signature", None)
