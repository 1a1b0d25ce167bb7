"""Packs and unpacks off the event loop. Large archives go to a process, for the GIL."""

import asyncio
import os
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fissile.fetcher.archives import Limits, check_archive, unpack
from fissile.fetcher.packing import pack
from fissile.model.errors import FissileError, Full, Invalid, TooLarge

# By the exit status that stands for each.
_ERRORS: dict[int, type[FissileError]] = {10: Invalid, 11: TooLarge, 12: Full}
_NICENESS = 5
# What a thread handles so quickly that starting a process would cost more.
SMALL_ARCHIVE = 512 << 10
SMALL = Limits(size=4 << 20, entries=200)


async def unpack_async(archive: Path, destination: Path) -> int:
    if await asyncio.to_thread(_is_small, archive):
        with suppress(TooLarge):
            return await asyncio.to_thread(unpack, archive, destination, SMALL)
    return int(await _run("unpack", archive, destination))


async def pack_async(folder: Path, destination: Path, top: str = "") -> None:
    if await asyncio.to_thread(_is_small, folder):
        await asyncio.to_thread(pack, folder, destination, top)
    else:
        await _run("pack", folder, destination, top)


async def check_async(archive: Path) -> None:
    if await asyncio.to_thread(_is_small, archive):
        with suppress(TooLarge):
            await asyncio.to_thread(check_archive, archive, SMALL)
            return
    await _run("check", archive)


def _is_small(path: Path) -> bool:
    paths = list(islice(path.rglob("*"), SMALL.entries)) if path.is_dir() else [path]
    return len(paths) < SMALL.entries and sum(p.lstat().st_size for p in paths) <= SMALL_ARCHIVE


async def _run(*arguments: str | Path) -> str:
    # -P keeps the working folder's files from being imported.
    command = (sys.executable, "-P", "-m", "fissile.fetcher.worker", *map(str, arguments))
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
    try:
        output, errors = await process.communicate()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if status := process.returncode:
        if status in _ERRORS:
            raise _ERRORS[status](output.decode(errors="replace").strip())
        detail = errors.decode(errors="replace").strip().rpartition("\n")[2] or f"status {status}"
        raise FissileError(f"could not {arguments[0]} the archive: {detail}")
    return output.decode()


def _main(action: str, source: str, destination: str = "", top: str = "") -> int:
    os.nice(_NICENESS)
    try:
        if action == "unpack":
            print(unpack(Path(source), Path(destination)))
        elif action == "pack":
            pack(Path(source), Path(destination), top)
        else:
            check_archive(Path(source))
    except (Invalid, TooLarge, Full) as error:
        sys.stdout.buffer.write(str(error).encode(errors="backslashreplace"))
        return next(status for status, kind in _ERRORS.items() if isinstance(error, kind))
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
