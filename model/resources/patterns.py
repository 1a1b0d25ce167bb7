"""Route templates, such as `/users/{id}` and `/static/{path:.+}`.

Templates match the decoded path, except that an encoded slash never separates segments.
Parameters come back decoded, so they may hold any character, line breaks included.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self
from urllib.parse import unquote_to_bytes

from fissile.model.errors import Invalid
from fissile.model.resources.syntax import compile_regex, syntax_error

MAX_LENGTH = 2048

_NAME = re.compile(r"[-._A-Za-z0-9]+")  # It ends up in the name of a header.
# Stands in for an encoded slash. It is not printable, so no template holds it.
_MASK = "\uffff"


class _Variable(NamedTuple):
    name: str
    regex: str | None
    groups: int  # Of its own regex.


class Pattern:
    __slots__ = ("_exact", "_groups", "_prefix", "_segments", "literal_head", "names", "text")

    def __init__(self, text: str, parts: list[str | _Variable]) -> None:
        variables = [part for part in parts if isinstance(part, _Variable)]
        self.text = text
        self.names = tuple(variable.name for variable in variables)
        self.literal_head = text.partition("{")[0]
        # The usual template needs no regex: each segment is plain text, or one whole variable.
        self._segments = _plain_segments(text, variables)
        self._exact: Any = None
        self._prefix: Any = None
        self._groups: dict[str, int] = {}
        if self._segments is None:
            self._compile(parts)

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_LENGTH:
            raise Invalid(f"a route template has at most {MAX_LENGTH} characters")
        if not text.startswith("/"):
            raise _error(text, 0, "it must start with /")
        return cls(text, list(_parts(text)))

    @property
    def is_literal(self) -> bool:
        return not self.names

    def __repr__(self) -> str:
        return f"Pattern({self.text!r})"

    def match(self, raw_path: str) -> dict[str, str] | None:
        """The parameters, if the whole path fits. `raw_path` is still encoded, with no query."""
        if self._segments is not None:
            return _match_segments(self._segments, raw_path.split("/"))
        found = self._match_regex(self._exact, raw_path)
        return None if found is None else found[0]

    def match_prefix(self, raw_path: str) -> tuple[dict[str, str], str] | None:
        """The parameters and the rest of the path, if the template fits its leading segments.

        The rest is still encoded and starts with a slash. It is empty only when `/p` meets `/p`.
        """
        raw_segments = raw_path.split("/")
        ends_in_slash = self.text.endswith("/")
        if self._segments is None:
            found = self._match_regex(self._prefix, raw_path)
            if found is None:
                return None
            parameters, slashes = found
            taken = slashes if ends_in_slash else slashes + 1
        else:
            wanted = self._segments[:-1] if ends_in_slash else self._segments
            taken = len(wanted)
            matched = _match_segments(wanted, raw_segments[:taken])
            if matched is None:
                return None
            parameters = matched
        if len(raw_segments) == taken:
            return None if ends_in_slash else (parameters, "")
        rest = "/".join(raw_segments[taken:])
        return parameters, rest if ends_in_slash and rest.startswith("/") else f"/{rest}"

    def _compile(self, parts: list[str | _Variable]) -> None:
        expression, count = "", 0
        for part in parts:
            if isinstance(part, str):
                expression += "".join(f"\\x{{{ord(character):x}}}" for character in part)
            else:
                expression += f"({part.regex or '[^/]+'})"
                self._groups[part.name] = count + 1
                count += 1 + part.groups
        rest = "((?s:.*))" if self.text.endswith("/") else "((?s:/.*)?)"
        try:
            self._exact = compile_regex(f"{expression}()")
            self._prefix = compile_regex(expression + rest)
        except Invalid as error:
            raise _error(self.text, len(self.literal_head), f"together, {error}") from None

    def _match_regex(self, regex: Any, raw_path: str) -> tuple[dict[str, str], int] | None:
        """The parameters, and how many real slashes come before the regex's last group."""
        segments = [_decode(segment) for segment in raw_path.split("/")]
        decoded = "/".join(segments)
        masked = "/".join(segment.replace("/", _MASK) for segment in segments)
        # `[^/]+` takes an encoded slash only while it is masked, and `[a-z/]+` only while not.
        found = regex.fullmatch(masked)
        if found is None and masked != decoded:
            found = regex.fullmatch(decoded)
        if found is None:
            return None
        spans = [found.span(group) for group in self._groups.values()]
        end = found.start(regex.groups)
        if masked != decoded:
            edges = [0, *(edge for span in spans for edge in span), end]
            literals = zip(edges[::2], edges[1::2], strict=True)
            if any(_MASK in masked[start:stop] for start, stop in literals):
                return None
            if masked.startswith(_MASK, end) and not self.text.endswith("/"):
                return None
        values = (decoded[start:stop] for start, stop in spans)
        return dict(zip(self._groups, values, strict=True)), masked.count("/", 0, end)


def _decode(segment: str) -> str:
    if "%" not in segment and segment.isascii():
        return segment
    return unquote_to_bytes(segment.encode(errors="surrogateescape")).decode(errors="replace")


def _plain_segments(text: str, variables: list[_Variable]) -> list[tuple[str, bool]] | None:
    """Each segment's text or name, and whether it is a variable. None if that is not enough."""
    if any(variable.regex is not None for variable in variables):
        return None
    whole = {f"{{{variable.name}}}" for variable in variables}
    segments = text.split("/")
    if any("{" in segment and segment not in whole for segment in segments):
        return None
    return [(segment.strip("{}"), segment in whole) for segment in segments]


def _match_segments(wanted: list[tuple[str, bool]], raw: list[str]) -> dict[str, str] | None:
    if len(wanted) != len(raw):
        return None
    parameters = {}
    for (text, is_variable), segment in zip(wanted, raw, strict=True):
        if is_variable and segment:
            parameters[text] = _decode(segment)
        elif is_variable or _decode(segment) != text:
            return None
    return parameters


def _error(text: str, position: int, cause: str) -> Invalid:
    return syntax_error("route template", text, position, cause)


def _parts(text: str) -> Iterator[str | _Variable]:
    for position, character in enumerate(text):
        if not character.isprintable():
            raise _error(text, position, f"it must not hold {character!r}")
    taken: set[str] = set()
    position = 0
    while position < len(text):
        opening = text.find("{", position)
        literal = text[position:] if opening < 0 else text[position:opening]
        if "}" in literal:
            raise _error(text, position + literal.index("}"), "this } closes nothing")
        if "?" in literal:
            cause = "a route matches the path only; the function gets any query, so leave it out"
            raise _error(text, position + literal.index("?"), cause)
        yield literal
        if opening < 0:
            return
        closing = _closing_brace(text, opening)
        variable = _variable(text, opening + 1, closing)
        if variable.name.lower() in taken:
            cause = f"the name {variable.name!r} is used twice (case does not count)"
            raise _error(text, opening + 1, cause)
        taken.add(variable.name.lower())
        yield variable
        position = closing + 1


def _closing_brace(text: str, opening: int) -> int:
    depth = 0
    for token in re.finditer(r"\\.|[{}]", text[opening:]):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            return opening + token.start()
    raise _error(text, opening, "this { is never closed")


def _variable(text: str, start: int, stop: int) -> _Variable:
    name, colon, regex = text[start:stop].partition(":")
    if not _NAME.fullmatch(name):
        raise _error(text, start, "a variable needs a name of letters, digits, '_', '-' and '.'")
    if not colon:
        return _Variable(name, None, 0)
    position = start + len(name) + 1
    if not regex:
        raise _error(text, position, "give a regular expression, or remove the colon")
    if regex.startswith("^"):
        raise _error(text, position, "^ can never match inside a path; remove it")
    try:
        groups = compile_regex(regex).groups
        compile_regex(f"({regex})")  # An unclosed \Q would swallow the rest of the template.
    except Invalid as error:
        raise _error(text, position, str(error)) from None
    return _Variable(name, regex, groups)
