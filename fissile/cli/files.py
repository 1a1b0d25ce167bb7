"""Writes a download into a file."""

import os
from collections.abc import Iterable
from pathlib import Path

from fissile.cli import terminal
from fissile.model.errors import Invalid


def write_download(chunks: Iterable[bytes], destination: str | None) -> None:
    """Into standard output if there is no destination. A failure leaves an old file as it was."""
    if destination in (None, "", "-"):
        terminal.emit(chunks)
        return
    path = Path(str(destination))
    if path.is_dir() or not path.parent.is_dir():
        raise Invalid(f"cannot write {path}: name a file in a folder that exists")
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            device.writelines(chunks)
        return
    path = path.resolve()
    partial = path.with_name(f".fissile-{os.urandom(6).hex()}")
    try:
        with partial.open("xb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
