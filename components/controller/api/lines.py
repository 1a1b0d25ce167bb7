"""Splits an uploaded text into events, one for each line."""

import codecs
import re

from fissile.model.errors import Invalid

# A byte order mark, or the zero bytes around ASCII. UTF-32 starts like UTF-16, so it comes first.
_WIDE = {
    "UTF-32": re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff|[^\0]\0\0\0([^\0]\0|\n)|\0\0\0[^\0]\0\0\0"),
    "UTF-16": re.compile(rb"\xff\xfe|\xfe\xff|[^\0]\0([^\0]\0|\n)|\0[^\0]\0[^\0]"),
}


class LineSplitter:
    def __init__(self) -> None:
        self._count = 0

    def split(self, text: bytes) -> list[tuple[int, bytes]]:
        """The lines that are not empty, with their numbers. Each text ends where a line does."""
        if not self._count:
            for encoding, start in _WIDE.items():
                if start.match(text):
                    raise Invalid(f"the lines are in {encoding}; save them as UTF-8")
        # Files that were joined keep a mark where each began.
        lines = [line.removeprefix(codecs.BOM_UTF8) for line in text.splitlines()]
        first, self._count = self._count + 1, self._count + len(lines)
        return [(number, line) for number, line in enumerate(lines, first) if line]
