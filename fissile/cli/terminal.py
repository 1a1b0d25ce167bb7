"""Writes to standard output and error, with no escape codes from a name or a payload."""

import codecs
import re
import sys
from collections.abc import Iterable
from typing import TextIO

_CONTROL = re.compile(
    "\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_SPACING = {ord("\t"): "\\t", ord("\n"): "\\n", ord("\r"): "\\r"}


def inert(text: str) -> str:
    """`text` with its control characters spelled out, but for tabs and line breaks."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return inert(text.translate(_SPACING))


def say(text: str = "") -> None:
    """A line of the command's result."""
    _write(sys.stdout, inert(text) + "\n")


def note(text: str) -> None:
    """A line that is not part of the result, and that scripts do not capture."""
    _write(sys.stderr, inert(text) + "\n")


def warn(text: str) -> None:
    note(f"Warning: {text}")


def emit(chunks: Iterable[bytes]) -> None:
    """Users' bytes as they come: exact into a pipe or file, and as plain text on a terminal."""
    if not sys.stdout.isatty():
        for chunk in chunks:
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
        return
    text = "\n"
    for text in codecs.iterdecode(chunks, "utf-8", "backslashreplace"):
        _write(sys.stdout, inert(text))
    if not text.endswith("\n"):
        # Keeps the shell's prompt off the last line.
        _write(sys.stdout, "\n")


class ProgressBar:
    """Draws an upload on standard error, if that is a terminal."""

    _WIDTH = 30

    def __init__(self) -> None:
        self._percent = -1

    def __call__(self, sent: int, size: int) -> None:
        percent = 100 * sent // size
        if percent == self._percent or not sys.stderr.isatty():
            return
        self._percent = percent
        bar = ("#" * (self._WIDTH * sent // size)).ljust(self._WIDTH, "-")
        # The cursor goes back after the text, so that an error starts at the margin.
        end = "\n" if sent == size else "\r"
        _write(sys.stderr, f"Uploading [{bar}] {percent:3}% of {size / 2**20:.1f} MiB{end}")


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()
