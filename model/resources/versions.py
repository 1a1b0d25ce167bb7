"""FunctionVersion and FunctionAlias: a function frozen at one moment, and a name that moves."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from fissile.model.errors import Invalid
from fissile.model.names import is_version_of, version_name
from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.fields import BigCount, Name, OptionalDigest, OptionalName, Percent
from fissile.model.resources.function import Function, FunctionSpec
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField

DIGEST_PREFIX = "sha256:"
# Annotations of a version: why it was published, and what a single file of code was called.
DESCRIPTION = "fission.io/description"
CODE_FILENAME = "fissile.io/code-filename"
# On a version that Fission published: the package of which its snapshot names a copy.
SOURCE_PACKAGE = "fission.io/source-package"

_FromOne = Annotated[int, Field(strict=True, ge=1, le=2**63 - 1)]


class FunctionVersionSpec(Model):
    function_name: Name
    function_uid: str = Field(alias="functionUID")
    function_generation: _FromOne
    sequence: _FromOne
    snapshot: FunctionSpec
    package_digest: str
    published_at: AwareDatetime
    env_observed_generation: BigCount = 0
    env_runtime_image: str = ""


class FunctionVersion(FissionResource):
    plural = "functionversions"
    noun = "function version"

    kind: Literal["FunctionVersion"] = "FunctionVersion"
    spec: FunctionVersionSpec

    @model_validator(mode="after")
    def _check(self) -> Self:
        expected = version_name(self.spec.function_name, self.spec.sequence)
        if self.name != expected:
            raise InvalidField("metadata.name", f"must be {expected!r}")
        if self.spec.snapshot.versioning is not None:
            raise InvalidField("spec.snapshot.versioning", "has no place in a version; remove it")
        return self

    @property
    def own_package(self) -> str:
        """The copy that holds its code, if Fission published it. Its digest may be a source's."""
        copied = SOURCE_PACKAGE in self.metadata.annotations
        return self.spec.snapshot.package.package_ref.name if copied else ""

    def as_function(self) -> Function:
        """The function as it was. Its code is the archive that `packageDigest` names."""
        identity = {"name": self.spec.function_name, "uid": self.spec.function_uid}
        return Function(metadata=self.metadata.model_copy(update=identity), spec=self.spec.snapshot)

    def check_update(self, previous: Self) -> None:
        if self.spec != previous.spec:
            raise Invalid(f"function version {self.name!r} cannot change; publish a new one")


class FunctionAliasSpec(Model):
    function_name: Name
    version: OptionalName = ""
    package_digest: OptionalDigest = ""
    weight: Percent | None = None  # The share of `version`; the secondary gets the rest.
    secondary_version: OptionalName = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.version) == bool(self.package_digest):
            raise Invalid("give exactly one of version and packageDigest")
        if self.weight is not None and not self.secondary_version:
            raise InvalidField("weight", "needs a secondaryVersion to take the rest")
        if self.version and self.secondary_version == self.version:
            raise InvalidField("secondaryVersion", "must differ from version")
        return self


class AliasSwitch(Model):
    version: str
    package_digest: str = ""
    switched_at: AwareDatetime


class FunctionAliasStatus(Status):
    resolved_version: str = ""
    history: tuple[AliasSwitch, ...] = ()


class FunctionAlias(FissionResource):
    plural = "functionaliases"
    noun = "function alias"

    kind: Literal["FunctionAlias"] = "FunctionAlias"
    spec: FunctionAliasSpec
    status: FunctionAliasStatus = Field(default_factory=FunctionAliasStatus)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if is_version_of(self.spec.function_name, self.name):
            raise InvalidField("metadata.name", "looks like a version's name; choose another")
        return self
