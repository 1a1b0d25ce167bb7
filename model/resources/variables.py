"""A function's own environment variables, in the shape that Kubernetes gives them."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from fissile.model.errors import Invalid
from fissile.model.resources.fields import Name, Text, checked_by, shaped_like
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField

_RESERVED_PREFIXES = ("FISSION_", "FISSILE_")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_RESERVED = {"RESOURCE_VERSION_COUNT", "LD_PRELOAD", "NODE_OPTIONS"}
# A runtime reads these as it starts, which is before it has a function.
_READ_AT_START = re.compile(
    "LD_(PRELOAD|LIBRARY_PATH)|NODE_(OPTIONS|PATH|EXTRA_CA_CERTS)|UV_THREADPOOL_SIZE"
    "|GO(GC|MAXPROCS|MEMLIMIT|DEBUG|TRACEBACK)|PYTHON(?!PATH|UNBUFFERED|BREAKPOINT|UTF8)[A-Z]+"
)
_NAME = r"[-._A-Za-z][-._A-Za-z0-9]*"


def is_reserved_variable(name: str) -> bool:
    """Whether the platform keeps this name. Apply it to names that `envFrom` brings in, too."""
    if name == "FISSILE_STAGE":
        # A manifest sets it, for the SDK to put before the names of topics.
        return False
    return name in _RESERVED or name.upper() in _PROXIES or name.startswith(_RESERVED_PREFIXES)


def why_too_late(name: str) -> str:
    """Why the variable has no effect as a function's own, if it has none."""
    if not _READ_AT_START.fullmatch(name):
        return ""
    return (
        f"{name} is read as the runtime starts, before it has a function; set it on the "
        "environment, with `fissile env update --runtime-env`"
    )


def _refuse_reserved(name: str) -> None:
    if name in _RESERVED and (reason := why_too_late(name)):
        raise Invalid(reason)
    if is_reserved_variable(name):
        raise Invalid(f"{name!r} is reserved for the platform; choose another name")


class KeyRef(Model):
    name: Name
    key: str
    optional: bool = False


class ValueSource(Model):
    secret_key_ref: KeyRef | None = None
    config_map_key_ref: KeyRef | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.secret_key_ref is None) == (self.config_map_key_ref is None):
            raise Invalid("give exactly one of secretKeyRef and configMapKeyRef")
        return self


class EnvVar(Model):
    name: Annotated[str, shaped_like(_NAME, "a variable's name"), checked_by(_refuse_reserved)]
    value: Text = Field(default="", repr=False)
    value_from: ValueSource | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.value and self.value_from:
            raise InvalidField("valueFrom", "give value or valueFrom, not both")
        if "\0" in self.value:
            raise InvalidField("value", "a variable cannot hold a NUL character")
        return self


class SourceRef(Model):
    name: Name
    optional: bool = False


class EnvFrom(Model):
    prefix: Annotated[str, shaped_like(_NAME, "the start of a variable's name", optional=True)] = ""
    secret_ref: SourceRef | None = None
    config_map_ref: SourceRef | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.secret_ref is None) == (self.config_map_ref is None):
            raise Invalid("give exactly one of secretRef and configMapRef")
        if self.prefix.startswith(_RESERVED_PREFIXES):
            raise InvalidField("prefix", "is reserved for the platform; choose another")
        return self
