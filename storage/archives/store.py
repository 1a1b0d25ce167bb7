"""Where archives are kept, and what each such place must be able to do."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from pydantic import BaseModel, Field


class StorageSettings(BaseModel):
    # The largest archive. It also limits downloads and the results of builds.
    max_archive_bytes: int = Field(default=512 << 20, gt=0)
    # Keep archives in this bucket instead of NATS. Those already in NATS are not moved.
    s3_bucket: str = ""
    # Give each installation its own, or one will delete the other's archives.
    s3_prefix: str = "archives/"
    # For a server other than AWS. Empty S3 settings come from AWS's variables, files and roles.
    s3_endpoint: str = ""
    s3_region: str = ""
    s3_access_key_id: str = Field(default="", repr=False)
    s3_secret_access_key: str = Field(default="", repr=False)


@dataclass(frozen=True)
class StoredArchive:
    digest: str
    size: int
    # When it was last stored or touched, in seconds since the epoch.
    time: float


class Store(Protocol):
    async def put(self, digest: str, content: BinaryIO, size: int) -> None:
        """The archive appears whole or not at all."""

    def read(self, digest: str) -> AsyncGenerator[bytes]: ...

    async def info(self, digest: str) -> StoredArchive | None: ...

    async def touch(self, digest: str) -> bool: ...

    async def delete(self, digest: str) -> None: ...

    async def sweep(self, before: float) -> None:
        """Removes what uploads that were cut off before then left behind."""

    async def list(self) -> list[StoredArchive]: ...
