"""The token with which a function reaches its keyspace when it has no call."""

import orjson

from fissile.model.plans import Revision
from fissile.model.signer import Signer

_PURPOSE = "state"


def token_file(signer: Signer, revision: Revision) -> bytes:
    """It names the function, so that it ends with the function's right to the keyspace."""
    assert revision.keyspace is not None
    keyspace = revision.keyspace.name
    token = signer.signed(_PURPOSE, f"{revision.key}/{revision.uid}/{keyspace}".encode().hex())
    return orjson.dumps({"namespace": revision.namespace, "keyspace": keyspace, "token": token})


def bearer_of(signer: Signer, token: str) -> list[str] | None:
    """The key of its function's plan, that function's uid, and the keyspace."""
    text = signer.verified(_PURPOSE, token)
    return bytes.fromhex(text).decode().split("/") if text else None
