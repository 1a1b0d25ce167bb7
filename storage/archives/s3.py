"""Archives in an S3 bucket. boto3 blocks, so every call runs in a thread."""

import asyncio
import re
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import closing
from typing import Any, BinaryIO, TypeVar

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from fissile.model.errors import NotFound, Unavailable
from fissile.storage.archives.store import StorageSettings, StoredArchive

T = TypeVar("T")

_CHUNK_SIZE = 1 << 20
_CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Many S3 servers do not know the newer checksums, and readers check the SHA-256 anyway.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
# One part at a time bounds the memory that an upload takes.
_UPLOADS = TransferConfig(use_threads=False)


class S3Store:
    def __init__(self, settings: StorageSettings) -> None:
        self._settings = settings
        self._bucket = settings.s3_bucket
        self._prefix = settings.s3_prefix
        self._client: Any = None
        self._connecting = threading.Lock()

    async def put(self, digest: str, content: BinaryIO, size: int) -> None:
        key = self._prefix + digest
        await self._call(lambda s3: s3.upload_fileobj(content, self._bucket, key, Config=_UPLOADS))

    async def read(self, digest: str) -> AsyncGenerator[bytes]:
        try:
            answer = await self._call(lambda s3: s3.get_object(**self._object(digest)))
        except NotFound:
            raise NotFound(f"no archive {digest} is stored; upload it again") from None
        with closing(answer["Body"]) as body:
            while chunk := await self._call(lambda _: body.read(_CHUNK_SIZE)):
                yield chunk

    async def info(self, digest: str) -> StoredArchive | None:
        try:
            head = await self._call(lambda s3: s3.head_object(**self._object(digest)))
        except NotFound:
            return None
        return StoredArchive(digest, head["ContentLength"], head["LastModified"].timestamp())

    async def touch(self, digest: str) -> bool:
        if await self.info(digest) is None:
            return False
        # S3 has no other way to renew an object's time than to copy it onto itself.
        same = self._object(digest)
        try:
            await self._call(
                lambda s3: s3.copy_object(**same, CopySource=same, MetadataDirective="REPLACE")
            )
        except NotFound:
            return False
        return True

    async def delete(self, digest: str) -> None:
        await self._call(lambda s3: s3.delete_object(**self._object(digest)))

    async def sweep(self, before: float) -> None:
        def abort_stale(s3: Any) -> None:
            for upload in self._pages(s3, "list_multipart_uploads", "Uploads"):
                if "Initiated" in upload and upload["Initiated"].timestamp() < before:
                    s3.abort_multipart_upload(
                        Bucket=self._bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                    )

        await self._call(abort_stale)

    def _pages(self, s3: Any, operation: str, field: str) -> list[Any]:
        """Only our own keys: the bucket may hold other things."""
        ours = re.compile(re.escape(self._prefix) + "[0-9a-f]{64}")
        pages = s3.get_paginator(operation).paginate(Bucket=self._bucket, Prefix=self._prefix)
        return [
            item for page in pages for item in page.get(field, ()) if ours.fullmatch(item["Key"])
        ]

    async def list(self) -> list[StoredArchive]:
        return [
            StoredArchive(item["Key"][-64:], item["Size"], item["LastModified"].timestamp())
            for item in await self._call(lambda s3: self._pages(s3, "list_objects_v2", "Contents"))
        ]

    def _object(self, digest: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + digest}

    async def _call(self, action: Callable[[Any], T]) -> T:
        try:
            return await asyncio.to_thread(lambda: action(self._connect()))
        except (ClientError, BotoCoreError, Boto3Error) as error:
            if isinstance(error, ClientError) and _code(error) in ("404", "NoSuchKey"):
                raise NotFound(str(error)) from error
            raise Unavailable(
                f"cannot use the S3 bucket {self._bucket!r}: {error}; check FISSILE_S3_*"
            ) from error

    def _connect(self) -> Any:
        with self._connecting:
            self._client = self._client or boto3.Session().client(
                "s3",
                endpoint_url=self._settings.s3_endpoint or None,
                region_name=self._settings.s3_region or None,
                aws_access_key_id=self._settings.s3_access_key_id or None,
                aws_secret_access_key=self._settings.s3_secret_access_key or None,
                config=_CONFIG,
            )
            return self._client


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))
