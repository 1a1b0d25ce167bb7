"""Function code, stored by SHA-256 in the bus's object store or in S3."""

from fissile.storage.archives.archives import Archives, archive_url, digest_of
from fissile.storage.archives.store import StorageSettings, StoredArchive

__all__ = ["Archives", "StorageSettings", "StoredArchive", "archive_url", "digest_of"]
