"""Recognises zips and tarballs by content, and reads their members as they are written."""

import bz2
import gzip
import lzma
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import IO, Any, Literal, cast

from fissile.model.errors import Invalid, TooLarge

Kind = Literal["file", "folder", "link", "hard link", "special"]

_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSIONS: dict[bytes, Callable[[Path], BufferedIOBase]] = {
    b"\x1f\x8b\x08": gzip.GzipFile,
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\x00": lzma.LZMAFile,
}
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, struct.error)
_UTF8_FLAG = 0x800
_LONGEST_LINK = 4096
# Both libraries read an index or a header in one piece, however large it says that it is.
_LARGEST_ZIP_INDEX = 64 << 20
_LARGEST_TAR_READ = 16 << 20
_MOST_HELD = 32 << 20


@dataclass(frozen=True)
class Member:
    name: str
    kind: Kind
    executable: bool = False
    target: str = ""
    # Valid until the next member is asked for.
    read: Callable[[int], bytes] = BytesIO().read


def is_plain(content: bytes) -> bool:
    """Whether it starts like neither an archive nor compressed data."""
    head = content[: tarfile.BLOCKSIZE]
    return not (head.startswith((*_ZIP_STARTS, *_COMPRESSIONS)) or _is_tar(head))


def is_archive(path: Path) -> bool:
    head = _head(path)
    if head.startswith(_ZIP_STARTS) or _is_tar(head):
        return True
    if not head.startswith(tuple(_COMPRESSIONS)):
        return False
    try:
        with _decompressed(path) as stream:
            return _is_tar(stream.read(tarfile.BLOCKSIZE))
    except (*_DAMAGE, OSError, EOFError):
        # Reading it will say that it is damaged, unless it is text that starts with these letters.
        return not head.startswith(b"BZh") or head[4:10] == b"1AY&SY"


def members(path: Path) -> Generator[Member]:
    with _reporting_damage():
        yield from _zip_members(path) if _head(path).startswith(_ZIP_STARTS) else _tar_members(path)


@contextmanager
def file_readers(
    path: Path, wanted: Callable[[str], bool], largest: int
) -> Iterator[dict[str, Callable[[], bytes] | None]]:
    """Every file by name, with a way to read it if it is wanted and has at most `largest` bytes."""
    readers: dict[str, Callable[[], bytes] | None] = {}
    if not _head(path).startswith(_ZIP_STARTS):
        # A tarball can be read only from its start.
        room = _MOST_HELD
        for member in members(path):
            if member.kind != "folder":
                text = member.read(largest + 1) if wanted(member.name) and room > 0 else b""
                room -= len(text)
                readers[member.name] = partial(bytes, text) if len(text) <= largest else None
        yield readers
        return

    def read(info: zipfile.ZipInfo) -> bytes:
        _check_readable(info)
        with _reporting_damage(), archive.open(info) as content:
            return content.read(largest)

    with path.open("rb") as file:
        with _reporting_damage():
            archive = zipfile.ZipFile(cast(IO[bytes], _Guard(file, _LARGEST_ZIP_INDEX)))
        for info in archive.infolist():
            if not (name := _zip_name(info)).endswith(("/", "\\")):
                fits = info.file_size <= largest and not stat.S_ISLNK(info.external_attr >> 16)
                readers[name] = partial(read, info) if fits and wanted(name) else None
        yield readers


def _zip_members(path: Path) -> Iterator[Member]:
    with (
        path.open("rb") as file,
        zipfile.ZipFile(cast(IO[bytes], _Guard(file, _LARGEST_ZIP_INDEX))) as archive,
    ):
        for info in archive.infolist():
            name, mode = _zip_name(info), info.external_attr >> 16
            if name.endswith(("/", "\\")) or stat.S_ISDIR(mode):
                yield Member(name, "folder")
                continue
            _check_readable(info)
            with archive.open(info) as content:
                if stat.S_ISLNK(mode):
                    target = content.read(_LONGEST_LINK).decode(errors="surrogateescape")
                    yield Member(name, "link", target=target)
                elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
                    yield Member(name, "file", bool(mode & 0o111), read=_reader(content))
                else:
                    yield Member(name, "special")


def _zip_name(info: zipfile.ZipInfo) -> str:
    if not info.flag_bits & _UTF8_FLAG:
        # macOS writes UTF-8 without saying so. Text in a DOS code page is hardly ever valid UTF-8.
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _check_readable(info: zipfile.ZipInfo) -> None:
    if info.flag_bits & 1:
        raise Invalid("the zip is encrypted; make it again without a password")
    # zipfile expands the other methods with no bound on memory.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Invalid("the zip uses an unusual compression method; make it again with deflate")


def _tar_members(path: Path) -> Iterator[Member]:
    with _decompressed(path) as stream:
        guard = _Guard(stream, _LARGEST_TAR_READ)
        with tarfile.TarFile(fileobj=cast(IO[bytes], guard), encoding="utf-8") as archive:
            while info := archive.next():
                cast(Any, archive).members.clear()
                if info.isreg():
                    content = cast(IO[bytes], archive.extractfile(info))
                    yield Member(info.name, "file", bool(info.mode & 0o111), read=_reader(content))
                elif info.size and not info.isdir():
                    yield Member(info.name, "special")
                else:
                    yield Member(info.name, _tar_kind(info), target=info.linkname)
        # tarfile takes a broken header for the end. Reading on makes gzip check its checksum.
        if guard.last_read != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it ends too early")
        stream.read(_LARGEST_TAR_READ)


def _tar_kind(info: tarfile.TarInfo) -> Kind:
    if info.isdir():
        return "folder"
    return "link" if info.issym() else "hard link" if info.islnk() else "special"


def _is_tar(head: bytes) -> bool:
    return head[257:263] == b"ustar\0" or head[257:265] == b"ustar  \0"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(tarfile.BLOCKSIZE)


def _decompressed(path: Path) -> BufferedIOBase:
    head = _head(path)
    for start, opener in _COMPRESSIONS.items():
        if head.startswith(start) and not _is_tar(head):
            return opener(path)
    return path.open("rb")


def _reader(content: IO[bytes]) -> Callable[[int], bytes]:
    def read(size: int) -> bytes:
        with _reporting_damage():
            return content.read(size)

    return read


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except Invalid:
        raise
    except (*_DAMAGE, OSError, EOFError, ValueError, RuntimeError, OverflowError) as error:
        raise Invalid(f"the archive is damaged ({error}); make it again") from error


class _Guard:
    """A file that refuses to be read in pieces over a size."""

    def __init__(self, file: BufferedIOBase, largest: int) -> None:
        self._file = file
        self._largest = largest
        self.last_read = b""

    def read(self, size: int = -1) -> bytes:
        if size > self._largest:
            raise TooLarge(f"the archive's list of files is larger than {self._largest >> 20} MiB")
        self.last_read = self._file.read(size)
        return self.last_read

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
