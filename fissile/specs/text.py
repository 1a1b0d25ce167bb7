"""Reads a text file however an editor saved it."""

import codecs
from collections.abc import Callable
from pathlib import Path

from fissile.model.errors import Invalid, TooLarge

LARGEST_FILE = 16 * 1024 * 1024

# UTF-32's mark starts like UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_text(path: Path, warn: Callable[[str], None]) -> str:
    with path.open("rb") as file:
        return decode(file.read(LARGEST_FILE + 1), str(path), warn)


def encoding_of(content: bytes) -> str | None:
    """The encoding that the first bytes show, if they show one."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    if content[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if content[:1] == b"\0" else None


def decode(content: bytes, name: str, warn: Callable[[str], None]) -> str:
    """The text, with every line ending in a line feed."""
    if len(content) > LARGEST_FILE:
        raise TooLarge(f"{name}: is over {LARGEST_FILE >> 20} MiB; split it")
    shown = encoding_of(content)
    try:
        text = content.decode(shown or "utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        if shown:
            raise Invalid(f"{name}:{line}: is not valid {shown}; save it as UTF-8") from None
        text = content.decode("cp1252", errors="replace")
        warn(f"{name}:{line}: is not UTF-8, and was read as Windows-1252; save it as UTF-8")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined keep a mark where each began.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
