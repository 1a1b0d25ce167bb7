"""What an app compiles to, and the line of the user's code that each part comes from."""

import contextlib
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]

_SDK = str(Path(__file__).parents[1])
_LONGEST_NAME = 63


class Where(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class AppError(Exception):
    """The app declares something that cannot work."""

    def __init__(self, where: Where, problem: str) -> None:
        super().__init__(f"{where}: {problem}")
        self.where = where
        self.problem = problem


class Resource(NamedTuple):
    kind: str
    name: str
    spec: Json
    where: Where


def here() -> Where:
    """The line that called into the SDK."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_SDK):
        frame = frame.f_back
    return Where(frame.f_code.co_filename, frame.f_lineno)


@contextlib.contextmanager
def blaming(where: Where, subject: str) -> Iterator[None]:
    """Reports a bad value or type as a fault of that line."""
    try:
        yield
    except (TypeError, ValueError, NameError, AttributeError) as error:
        raise AppError(where, f"{subject}: {error}") from None


def merged(base: Mapping[str, Any], patch: Mapping[str, Any]) -> Json:
    """Mappings are merged, and anything else is replaced."""
    result = dict(base)
    for key, value in patch.items():
        both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both else value
    return result


def derived_name(owner: str, text: str) -> str:
    """A resource's name that starts with `owner`, and differs for each `text`."""
    words = "-".join(re.findall("[a-z0-9]+", text.lower()))
    name = f"{owner}-{words}"
    if words.replace("-", ".") == text and len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9].rstrip('-')}-{zlib.crc32(text.encode()):08x}"
