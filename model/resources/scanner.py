"""Reads the words, strings and paths that filters are made of."""

import re

from fissile.model.errors import Invalid
from fissile.model.resources.syntax import syntax_error

MAX_LENGTH = 4096

Step = str | int

KEY = re.compile(r"[-\w$@]+")
_INDEX = re.compile(r"-?[0-9]{1,9}(?![0-9])")
_SPACE = re.compile(r"\s*")
_STRING = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""", re.DOTALL)
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'"}


def _unescape(escape: re.Match[str]) -> str:
    if len(escape[0]) > 2:
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", errors="replace")
    # Other escapes stay as they are, so "\d" reaches a regular expression whole.
    return _ESCAPED.get(escape[0][1], escape[0])


class Scanner:
    """A position in `text`. Each `take` moves past what it finds, or else stays."""

    def __init__(self, what: str, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise Invalid(f"a {what} has at most {MAX_LENGTH} characters")
        self.what = what
        self.text = text
        self.position = 0

    def error(self, cause: str, position: int | None = None) -> Invalid:
        position = self.position if position is None else position
        return syntax_error(self.what, self.text, position, cause)

    def skip_space(self) -> int:
        self.take_adjacent(_SPACE)
        return self.position

    def at_end(self) -> bool:
        return self.skip_space() == len(self.text)

    def take_adjacent(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.text, self.position)
        if found is None:
            return None
        self.position = found.end()
        return found[0]

    def take(self, pattern: re.Pattern[str]) -> str | None:
        self.skip_space()
        return self.take_adjacent(pattern)

    def take_symbol(self, symbol: str) -> bool:
        found = self.text.startswith(symbol, self.skip_space())
        if found:
            self.position += len(symbol)
        return found

    def expect(self, symbol: str) -> None:
        if not self.take_symbol(symbol):
            raise self.error(f"expected {symbol}")

    def take_string(self) -> str | None:
        quoted = self.take(_STRING)
        if quoted is not None:
            return _ESCAPE.sub(_unescape, quoted[1:-1])
        if self.text.startswith(('"', "'"), self.position):
            raise self.error("this quote is never closed")
        if self.text.startswith(("\u201c", "\u201d", "\u2018", "\u2019"), self.position):
            raise self.error('this is a curly quote; use a straight one, such as "')
        return None

    def take_steps(self) -> list[Step]:
        """Any run of `.key`, `[0]` and `["key"]`. It stops before `.method(`."""
        steps: list[Step] = []
        while self.text.startswith((".", "["), self.position):
            start = self.position
            self.position += 1
            if self.text[start] == "[":
                steps.append(self._subscript())
                continue
            key = self.take_adjacent(KEY)
            if key is None:
                raise self.error('expected a name after the dot; write an unusual one as ["a b"]')
            if self.text.startswith("(", self.position):
                self.position = start
                break
            steps.append(key)
        return steps

    def _subscript(self) -> Step:
        step: Step | None = self.take_string()
        if step is None:
            index = self.take(_INDEX)
            if index is None:
                raise self.error("expected an index, or a name in quotes")
            step = int(index)
        self.expect("]")
        return step
