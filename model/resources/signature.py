"""How a route checks that a webhook comes from the holder of a key."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fissile.model import defaults
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.fields import (
    WEEK,
    Name,
    OptionalHeaderName,
    duration_within,
    shaped_like,
)
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField
from fissile.model.webhooks import MOST_KEYS


class Signature(Model):
    type: Literal["stripe", "github", "standard-webhooks", "hmac"]
    secret: Name
    # The entries of the secret that hold a key: any one may have signed. See `keys_of`.
    keys: Annotated[tuple[str, ...], Field(max_length=MOST_KEYS)] = ()
    # How far a signed timestamp may be from now.
    tolerance: Annotated[str, duration_within(most=WEEK)] | None = None
    header: OptionalHeaderName = ""
    algorithm: Literal["", "sha256", "sha1", "sha512"] = ""
    encoding: Literal["", "hex", "base64"] = ""
    prefix: Annotated[str, shaped_like("[ -~]{0,64}", "up to 64 characters of ASCII")] = ""

    @classmethod
    def expand(cls, written: Any) -> Any:
        """`TYPE:SECRET`, or `TYPE:SECRET/ENTRY,ENTRY`."""
        if not isinstance(written, str):
            return written
        kind, _, source = written.partition(":")
        secret, _, entries = source.partition("/")
        return {"type": kind, "secret": secret, "keys": entries.split(",") if entries else []}

    @property
    def tolerance_seconds(self) -> float:
        return parse_duration(self.tolerance or defaults.SIGNATURE_TOLERANCE)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "hmac" and not self.header:
            raise InvalidField("header", "is required for hmac: name the one with the signature")
        for field in ("header", "algorithm", "encoding", "prefix"):
            if self.type != "hmac" and getattr(self, field):
                raise InvalidField(field, f"is only for hmac; {self.type} has its own")
        if self.tolerance and self.type in ("github", "hmac"):
            raise InvalidField("tolerance", f"has no use, because {self.type} signs no timestamp")
        return self
