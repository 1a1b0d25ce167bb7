"""Saves a stream of chunks to a file, in bounded memory and off the event loop."""

import asyncio
import hashlib
from collections.abc import AsyncIterable
from pathlib import Path

from fissile.model.errors import Full, Invalid, TooLarge

_BLOCK = 1 << 20


async def save_chunks(chunks: AsyncIterable[bytes], path: Path, limit: int | None = None) -> str:
    """Returns the SHA-256 of what was written."""
    sha256 = hashlib.sha256()
    size = written = 0
    block: list[bytes] = []

    def write(parts: list[bytes]) -> None:
        data = b"".join(parts)
        sha256.update(data)
        try:
            with path.open("ab" if written else "wb") as file:
                file.write(data)
        except OSError as error:
            raise Full(f"cannot write an archive to {path.parent}: {error.strerror}") from error

    async for chunk in chunks:
        size += len(chunk)
        if limit is not None:
            check_size(size, limit)
        block.append(chunk)
        if size - written >= _BLOCK:
            await asyncio.to_thread(write, block)
            block, written = [], size
    await asyncio.to_thread(write, block)
    return sha256.hexdigest()


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(
            f"the archive is larger than the limit of {limit / (1 << 20):g} MiB; "
            "leave files out, or raise FISSILE_MAX_ARCHIVE_BYTES"
        )


def check_checksum(digest: str, expected: str | None) -> None:
    if expected and expected.lower() != digest:
        raise Invalid(
            f"the archive's SHA-256 is {digest}, but its checksum says {expected[:80]}; "
            "correct the checksum, or get the archive again"
        )
