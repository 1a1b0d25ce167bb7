"""Gets an archive's bytes into a file, from wherever its package says that they are."""

import asyncio
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fissile.components.builder.build_log import BuildLog
from fissile.components.builder.git import Repository
from fissile.model.errors import Invalid
from fissile.model.resources.archive import Archive
from fissile.service.tasks import persist
from fissile.storage.archives import Archives
from fissile.storage.archives.downloads import download, shown_url
from fissile.storage.archives.files import check_checksum

# How long a build waits for the bus or for S3 before it fails.
BUS_TIMEOUT = 30


@dataclass(frozen=True)
class Source:
    path: Path
    # The same for the same content.
    identity: str
    commit: str = ""


class Sources:
    def __init__(self, archives: Archives, machine: Mapping[str, str]) -> None:
        self._archives = archives
        self._machine = machine

    async def get(self, archive: Archive, folder: Path, build_log: BuildLog) -> Source:
        path = folder / "archive"
        if archive.type == "git":
            return await self._export(archive, path, build_log)
        expected = archive.checksum.sum if archive.checksum else None
        if digest := archive.stored_digest:
            await persist(partial(self._archives.download, digest, path), BUS_TIMEOUT)
        elif archive.url:
            build_log.say(f"Downloading {shown_url(archive.url)}")
            digest = await download(
                archive.url, path, self._archives.size_limit, checked=bool(expected)
            )
        else:
            await asyncio.to_thread(path.write_bytes, archive.literal_bytes)
            digest = hashlib.sha256(archive.literal_bytes).hexdigest()
        check_checksum(digest, expected)
        return Source(path, digest)

    async def _export(self, archive: Archive, path: Path, build_log: BuildLog) -> Source:
        if archive.checksum:
            raise Invalid("a checksum does not apply to Git; set ref to a commit instead")
        build_log.say(f"Fetching {archive.ref or 'HEAD'} from {shown_url(archive.url)}")
        repository = Repository(archive.url, path.with_name("git"), self._machine)
        commit = await repository.fetch(archive.ref or "HEAD")
        build_log.say(f"Commit {commit}")
        subpath = "/".join(Path(archive.subpath.lstrip("/")).parts)
        await repository.export(commit, subpath, path)
        if await repository.kind_of(commit, ".gitmodules"):
            build_log.say("Warning: submodules are not fetched")
        return Source(path, f"{commit}:{subpath}", commit)
