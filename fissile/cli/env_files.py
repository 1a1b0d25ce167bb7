"""Reads files of variables, in kubectl's dialect or python-dotenv's. No message shows a value."""

from collections.abc import Callable, Iterator
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from fissile.model.errors import Invalid
from fissile.specs.text import read_text

_USE_DOTENV = "--from-dotenv reads the file as python-dotenv does"


def read_env_file(name: str, warn: Callable[[str], None]) -> Iterator[tuple[str, str]]:
    """As kubectl does: all that follows the first `=` is the value."""
    for number, line in enumerate(read_text(Path(name), warn).split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        key, equals, value = line.partition("=")
        if not equals or len(key.split()) != 1:
            raise Invalid(f"{name}:{number}: write it as KEY=VALUE; {_USE_DOTENV}")
        if "${" in value or next(parse_stream(StringIO(line))).value != value:
            warn(
                f"{name}:{number}: quotes, comments, spaces and ${{...}} stay in the value of "
                f"{key.strip()}; {_USE_DOTENV}"
            )
        yield key.strip(), value


def read_dotenv(name: str, warn: Callable[[str], None]) -> Iterator[tuple[str, str]]:
    text = read_text(Path(name), warn)
    # The library would skip these lines, and a secret would lack an entry.
    for binding in parse_stream(StringIO(text)):
        source, number = binding.original
        number += source[: -len(source.lstrip()) or None].count("\n")
        if binding.error:
            raise Invalid(f"{name}:{number}: write it as KEY=VALUE, and close any quotes")
        if binding.key and binding.value is None:
            warn(f"{name}:{number}: has no `=`, and is left out")
    for key, value in dotenv_values(stream=StringIO(text)).items():
        if value is not None:
            yield key, value
