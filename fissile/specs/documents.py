"""Reads YAML into JSON values, within bounds, and remembers the line of every field.

The values are built here from the parser's events. PyYAML's own composer recurses in C without a
limit, and knows no bound on what aliases expand to.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from fissile.model.errors import Invalid

DEEPEST = 64
MOST_VALUES = 1_000_000
MOST_CHARACTERS = 64 * 1024 * 1024

FieldPath = tuple[str | int, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONSTANTS: dict[str, Any] = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")
_OCTAL = re.compile(r"0o?[0-7]{1,11}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,18})\.[0-9]+")
# Fission ends a document at any line that starts with three dashes.
_RULE = re.compile(r"^---[^\s].*", re.MULTILINE)
# JSON writes an emoji as two escapes, which YAML does not take.
_JSON_ESCAPE = re.compile(r"\\(?:\\|u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2}))", re.IGNORECASE)
_PASTED_SPACES = re.compile("^ *(?:-|[- ]*\\w+:)?[\u00a0\u2000-\u200b\u202f\u3000]", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    file: str
    line: int
    content: Any
    # By path, with keys in lower case.
    lines: Mapping[FieldPath, int] = field(repr=False)

    def where(self, path: Sequence[str | int] = ()) -> str:
        """`file:line` of a field, or of the nearest one above it that the file has."""
        folded = tuple(step.lower() if isinstance(step, str) else step for step in path)
        while folded and folded not in self.lines:
            folded = folded[:-1]
        return f"{self.file}:{self.lines.get(folded, self.line)}"

    def part(self, path: FieldPath, content: Any) -> "Document":
        size = len(path)
        lines = {key[size:]: line for key, line in self.lines.items() if key[:size] == path}
        return Document(self.file, lines.get((), self.line), content, lines)


def parse_documents(text: str, file: str, warn: Callable[[str], None]) -> list[Document]:
    """Every document in the text that is not empty."""
    text = _RULE.sub("---", text)
    if text.lstrip().startswith(("{", "[")):
        text = _JSON_ESCAPE.sub(_join_surrogates, text)
    builder = _Builder(yaml.parse(text, _LOADER), file, warn)
    try:
        return list(builder.documents())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        cause = str(error.problem)
        if error.context_mark and error.context_mark.line + 1 != line:
            cause += f", {error.context} from line {error.context_mark.line + 1}"
        written = "".join(text.split("\n")[line - 1 : line])
        if re.match(r" *\t", written):
            cause = "it is indented with a tab; use spaces"
        elif written.startswith("```"):
            cause = "it has a Markdown fence; remove the lines with backticks"
        elif pasted := _PASTED_SPACES.search(text):
            line = text.count("\n", 0, pasted.end()) + 1
            cause = "it has a no-break space; use plain spaces"
        raise Invalid(f"{file}:{line}: is not valid YAML: {cause}") from None
    except yaml.reader.ReaderError:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise Invalid(f"{file}:{line}: holds a control character; remove it") from None


def _join_surrogates(escape: re.Match[str]) -> str:
    return bytes.fromhex(escape[1] + escape[2]).decode("utf-16-be") if escape[1] else escape[0]


class _Anchor(NamedTuple):
    value: Any
    values: int
    characters: int
    height: int


class _Builder:
    def __init__(self, events: Iterator[Any], file: str, warn: Callable[[str], None]) -> None:
        self._events = events
        self._file = file
        self._warn = warn
        self._anchors: dict[str, _Anchor] = {}
        self._lines: dict[FieldPath, int] = {}
        # These three count as if every alias were written out.
        self._values = 0
        self._characters = 0
        self._deepest = 0

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors, self._lines = {}, {}
                first = next(self._events)
                if (content := self._value(first, ())) not in (None, {}):
                    yield Document(self._file, first.start_mark.line + 1, content, self._lines)

    def _value(self, event: Any, path: FieldPath) -> Any:
        if isinstance(event, yaml.AliasEvent):
            anchor = self._anchors.get(str(event.anchor))
            if anchor is None:
                raise self._refusal(event, f"*{event.anchor} names no anchor that ends above it")
            self._count(event, anchor.values, anchor.characters, len(path) + anchor.height)
            return anchor.value
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), len(path))
        if event.tag not in (None, "!") and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._refusal(event, f"the tag {event.tag} is not known; put the text in quotes")
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(path)
        else:
            value = _scalar(event, path)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(
                value,
                self._values - values,
                self._characters - characters,
                self._deepest - len(path),
            )
        self._deepest = max(self._deepest, deepest)
        return value

    def _sequence(self, path: FieldPath) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            here = (*path, len(items))
            self._lines[here] = event.start_mark.line + 1
            items.append(self._value(event, here))
        return items

    def _mapping(self, path: FieldPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refusal(event, "a key must be plain text; is a template left unfilled?")
            key, line = event.value, event.start_mark.line + 1  # type: ignore[union-attr]
            if event.implicit[0] and _PASTED_SPACES.match(key):
                raise self._refusal(event, "is indented with a no-break space; use plain spaces")
            self._count(event, 1, len(key), len(path))
            here = (*path, key.lower())
            self._lines[here] = line
            value = self._value(next(self._events), here)
            if key == "<<" and event.implicit[0]:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._refusal(event, "<< merges only mappings")
                    inherited = source | inherited
                continue
            if key in own:
                if not path and key == "kind":
                    raise self._refusal(event, "kind is given twice; put --- between documents")
                self._warn(f"{self._file}:{line}: {key[:64]} is given twice; the last one counts")
            own[key] = value
        return inherited | own

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > DEEPEST:
            raise self._refusal(event, f"is nested more than {DEEPEST} levels deep")
        if self._values > MOST_VALUES or self._characters > MOST_CHARACTERS:
            raise self._refusal(
                event,
                f"with its aliases written out, the file is over {MOST_VALUES:,} values or "
                f"{MOST_CHARACTERS >> 20} MiB; split it",
            )

    def _refusal(self, event: Any, cause: str) -> Invalid:
        return Invalid(f"{self._file}:{event.start_mark.line + 1}: {cause}")


def _scalar(event: Any, path: FieldPath) -> Any:
    """Only plain spellings are typed, so that `no`, `007` and `12:30` stay as they were written."""
    text: str = event.value
    is_typed = event.tag.endswith((":int", ":float", ":bool")) if event.tag else event.implicit[0]
    if not is_typed:
        return text
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _WHOLE.fullmatch(text):
        return int(text)
    if path[-1:] in (("mode",), ("defaultmode",)) and _OCTAL.fullmatch(text):
        return int(text, 8)
    return float(text) if _DECIMAL.fullmatch(text) else text
