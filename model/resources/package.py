"""Package: a function's source, and what was built from it."""

from typing import Literal

from pydantic import AwareDatetime, Field

from fissile.model.resources.archive import OptionalArchive, SourceArchive
from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.model import Model
from fissile.model.resources.references import Reference

BuildStatus = Literal["pending", "running", "succeeded", "failed", "none"]


class PackageSpec(Model):
    environment: Reference
    source: SourceArchive = None
    deployment: OptionalArchive = None
    build_command: str = Field(default="", alias="buildcmd")


class PackageStatus(Status):
    build_status: BuildStatus = Field(default="pending", alias="buildstatus")
    build_log: str = Field(default="", alias="buildlog", repr=False)
    last_update_timestamp: AwareDatetime | None = None
    # The SHA-256 of the stored archive that runs: the last good one, while a build runs or fails.
    archive: str = ""
    # What the user calls that archive, if it is a single file. Tracebacks show it.
    filename: str = ""
    # The `build_inputs` that the build status is about. Empty when there is nothing to build.
    content_hash: str = ""
    commit: str = ""

    @property
    def runnable(self) -> bool:
        return self.build_status in ("succeeded", "none")


class Package(FissionResource):
    plural = "packages"
    noun = "package"

    kind: Literal["Package"] = "Package"
    spec: PackageSpec
    status: PackageStatus = Field(default_factory=PackageStatus)
