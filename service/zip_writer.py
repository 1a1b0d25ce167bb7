"""Writes zips in which the same files always give the same bytes."""

import stat
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

CHUNK = 1 << 20
_UNIX = 3


class ZipEntry(NamedTuple):
    name: str
    # Such as `stat.S_IFREG`.
    file_type: int
    # The only permission that is kept: the others follow each machine's umask.
    executable: bool
    # A file's bytes, or a link's target.
    content: Iterable[bytes] = ()
    # Needed for a file of about 2 GiB or more, whose header has another form.
    size: int = 0


def write_zip(
    destination: Path | IO[bytes], entries: Iterable[ZipEntry], *, deflate_all: bool = False
) -> None:
    """Entries keep their order and get no times. Files are deflated, and the rest if asked."""
    with zipfile.ZipFile(destination, "w") as archive:
        for entry in entries:
            is_folder = entry.file_type == stat.S_IFDIR
            info = zipfile.ZipInfo(entry.name.rstrip("/") + "/" if is_folder else entry.name)
            info.create_system, info.file_size = _UNIX, entry.size
            info.external_attr = (entry.file_type | (0o755 if entry.executable else 0o644)) << 16
            if deflate_all or entry.file_type == stat.S_IFREG:
                info.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(info, "w") as member:
                member.writelines(entry.content)


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            yield chunk
