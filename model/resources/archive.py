"""Archive: where a package's bytes are."""

import hashlib
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from fissile.model.errors import Invalid
from fissile.model.resources.fields import (
    InnerPath,
    OptionalDigest,
    check_inner_path,
    checked_by,
    decode_base64,
    shaped_like,
)
from fissile.model.resources.model import Model
from fissile.model.resources.pods import JsonObject
from fissile.model.resources.problems import InvalidField

INLINE_LIMIT = 256 * 1024
STORE_PREFIX = "fissile://archives/"
_FISSIONS_STORAGE = re.compile(r"https?://storagesvc(?:[.:][^/]*)?/v1/archive\?id=(.*)")
SPEC_PREFIX = "archive://"

_SHA256 = re.compile("[0-9a-f]{64}")
# Neither an option nor a remote helper such as `ext::`, which would make git run a command.
_GIT_URL = re.compile(r"(https?|ssh|git)://[^-\s]\S*|(file://)?/.*|\w[-\w.]*@\w[-\w.]*:[^-:\s]\S*")


def _check_literal(text: str) -> None:
    size = len(decode_base64(text))
    if size > INLINE_LIMIT:
        raise Invalid(f"holds {size} bytes, over the limit of {INLINE_LIMIT}; upload an archive")


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class Checksum(Model):
    type: Literal["sha256"] = "sha256"
    sum: Annotated[
        str, shaped_like("[0-9a-fA-F]{64}", "a SHA-256 of 64 hex digits"), AfterValidator(str.lower)
    ]


class OciArchive(Model):
    image: str
    digest: OptionalDigest = ""
    sub_path: InnerPath = ""
    image_pull_secrets: tuple[JsonObject, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.digest and "@" in self.image:
            raise InvalidField("digest", "the image already names a digest; give only one")
        return self


class Archive(Model):
    """Holds one of `literal`, `url` and `oci`. Go by that: only `git` makes `type` matter."""

    type: Literal["", "literal", "url", "oci", "git"] = ""
    literal: Annotated[str, checked_by(_check_literal)] = Field(default="", repr=False)
    url: str = Field(default="", repr=False)  # It may hold a password.
    oci: OciArchive | None = None
    checksum: Checksum | None = None
    ref: Annotated[
        str, shaped_like(r"(?!.*\.\.)\w[-\w./+@]{0,254}", "a branch, tag or commit", optional=True)
    ] = ""
    # From the repository's root, so `/` and `/src` are fine.
    subpath: Annotated[str, checked_by(lambda path: check_inner_path(path.lstrip("/")))] = ""

    @property
    def is_empty(self) -> bool:
        return not (self.literal or self.url or self.oci)

    @property
    def literal_bytes(self) -> bytes:
        return decode_base64(self.literal)

    @property
    def stored_digest(self) -> str | None:
        """The SHA-256 under which Fissile's own store keeps this archive, if it is there."""
        if self.url.startswith(STORE_PREFIX):
            return self.url.removeprefix(STORE_PREFIX)
        # Fission's CLI has uploaded it to us. The ids of Fission's own storage are no digests.
        found = _FISSIONS_STORAGE.fullmatch(self.url)
        return found[1] if found and _SHA256.fullmatch(found[1]) else None

    @property
    def is_in_fissions_storage(self) -> bool:
        return bool(_FISSIONS_STORAGE.fullmatch(self.url)) and not self.stored_digest

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if sum(map(bool, (self.literal, self.url, self.oci))) > 1:
            raise Invalid("give only one of literal, url and oci")
        if not self.url.isprintable():
            raise InvalidField("url", "must not hold control characters")
        if self.type == "git":
            if not _GIT_URL.fullmatch(self.url):
                raise InvalidField(
                    "url", "must be a Git repository: https://..., ssh://..., git@host:path, /path"
                )
        elif self.ref or self.subpath:
            raise InvalidField("ref" if self.ref else "subpath", "needs type git")
        elif self.url:
            self._check_url(info.context or {})
        return self

    def _check_url(self, context: Mapping[str, Any]) -> None:
        if (digest := self.stored_digest) is not None:
            if not _SHA256.fullmatch(digest):
                raise InvalidField("url", f"must be {STORE_PREFIX} and 64 hex digits")
            if self.checksum and self.checksum.sum != digest:
                raise InvalidField("checksum.sum", "differs from the SHA-256 in the url")
        elif self.url.startswith(SPEC_PREFIX):
            if not context.get("in_specs"):
                raise InvalidField(
                    "url", f"{SPEC_PREFIX} works only in a spec folder; use `fissile spec apply`"
                )
        elif not _is_http_url(self.url):
            raise InvalidField("url", "must be an http or https URL; for Git, set type to git")


class FunctionFile(Archive):
    """A large file that a function reads, such as a model. It is no part of the code."""

    name: Annotated[str, shaped_like(r"\w[-\w.+ ]{0,62}", "a file's name, such as model.onnx")]
    # A zip or tarball becomes a folder.
    unpack: bool = False

    @property
    def digest(self) -> str:
        if self.literal:
            return hashlib.sha256(self.literal_bytes).hexdigest()
        return self.stored_digest or (self.checksum.sum if self.checksum else "")

    @property
    def remote_url(self) -> str:
        return "" if self.stored_digest else self.url

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if self.type == "git" or not (self.literal or self.url):
            raise InvalidField("url", "must be an http or https URL, or name an archive")
        if not self.digest and not self.url.startswith(SPEC_PREFIX):
            raise InvalidField("checksum.sum", "is required with a URL; `sha256sum` prints it")
        return self


def _unset_if_empty(archive: Archive | None) -> Archive | None:
    return None if archive is None or archive.is_empty else archive


def _refuse_oci(archive: Archive | None) -> Archive | None:
    if archive is not None and archive.oci is not None:
        raise InvalidField("oci", "an image can be a deployment, but not the source of a build")
    return archive


OptionalArchive = Annotated[Archive | None, AfterValidator(_unset_if_empty)]
SourceArchive = Annotated[OptionalArchive, AfterValidator(_refuse_oci)]
