"""Filters on an event's headers and JSON body, in a small language that looks like CEL.

    headers.X-Kind == "order" && (data.total >= 100 || data.items[0].sku in ["a", "b"])

A missing value equals nothing and has no order, so of the comparisons only `!=` and `not in`
hold for it. In a body that is not JSON, everything is missing. A header is text, but compares
as a number or a truth value when the other side is one.
"""

import hashlib
import json
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import orjson

from fissile.model.errors import Invalid
from fissile.model.resources.scanner import KEY, Scanner, Step
from fissile.model.resources.syntax import compile_regex

MAX_DEPTH = 32
LONGEST_KEY = 256

_MISSING: Any = object()
_UNREAD: Any = object()

_OR = re.compile(r"\|\||or\b", re.IGNORECASE)
_AND = re.compile(r"&&|and\b", re.IGNORECASE)
_NOT = re.compile(r"!|not\b", re.IGNORECASE)
_HAS = re.compile(r"has\s*\(")
_COMPARISON = re.compile(r"==|!=|<=|>=|=|<|>|in\b|not\s+in\b", re.IGNORECASE)
_METHOD = re.compile(r"\.\w+\(")
_HEADERS = re.compile(r"headers?(?=[.\[])")
_BODY = re.compile(r"(?:data|body|json)(?=[.\[])")
_WHOLE_BODY = re.compile(r"(?:data|body|json)(?![-\w])")
_WORD = re.compile(r"[-+\w./:@]+")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,39})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_CONSTANTS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True, slots=True)
class FieldPath:
    """A place in a JSON document, such as `order.items[0].sku`."""

    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        scanner = Scanner("field path", text)
        first = scanner.take(KEY)
        steps = [] if first in (None, "$") else [str(first)]
        path = cls((*steps, *scanner.take_steps()))
        if not path.steps or not scanner.at_end():
            raise scanner.error("expected a path such as order.items[0].sku")
        return path

    def find(self, document: Any, default: Any = None) -> Any:
        """The value at this place in parsed JSON, or `default` if there is no such place."""
        for step in self.steps:
            if isinstance(document, dict) and step in document:
                document = document[step]
            elif isinstance(document, list) and (index := _index(step, len(document))) is not None:
                document = document[index]
            else:
                return default
        return document


def _index(step: Step, length: int) -> int | None:
    if isinstance(step, str):  # `items.0` means `items[0]`.
        if not (step.isdecimal() and len(step) < 10):
            return None
        step = int(step)
    return step if -length <= step < length else None


class _HeaderText(str):
    """Marks text that had no way to be a number or a truth value."""


class _Event:
    __slots__ = ("_body", "_document", "_headers")

    def __init__(self, headers: Mapping[str, str], body: bytes) -> None:
        self._headers = headers
        self._body = body
        self._document = _UNREAD

    def header(self, lower_name: str) -> Any:
        for name, value in self._headers.items():
            if name.lower() == lower_name:
                return _HeaderText(value)
        return _MISSING

    def keep_numbers_as_written(self) -> None:
        self._document = json.loads(self._body, parse_int=str, parse_float=str)

    def document(self) -> Any:
        if self._document is _UNREAD:
            has_bom = self._body[:3] == b"\xef\xbb\xbf"
            try:
                self._document = orjson.loads(self._body[3:] if has_bom else self._body)
            except orjson.JSONDecodeError:
                self._document = _MISSING
        return self._document


_Value = Callable[[_Event], Any]
_Test = Callable[[_Event], bool]


@dataclass(frozen=True, slots=True)
class Filter:
    text: str
    reads_body: bool  # When false, a caller need not fetch a body that is stored apart.
    _test: _Test = field(repr=False, compare=False)

    def matches(self, headers: Mapping[str, str], body: bytes) -> bool:
        return self._test(_Event(headers, body))


def parse_filter(text: str) -> Filter:
    parser = _Parser(Scanner("filter", text))
    test = parser.whole()
    return Filter(text, parser.reads_body, test)


@dataclass(frozen=True, slots=True)
class KeyPath:
    """Where in an event its key is."""

    reads_body: bool
    _place: _Value

    def find(self, headers: Mapping[str, str], body: bytes) -> str:
        """Empty if there is none. It is fit for a header, and differs when the values do."""
        event = _Event(headers, body)
        value = self._place(event)
        if value is _MISSING or value is None:
            return ""
        try:
            if isinstance(value, float):
                # As floats, two long ids would be one.
                event.keep_numbers_as_written()
                value = self._place(event)
            text = str(value) if isinstance(value, str) else json.dumps(value, sort_keys=True)
        except RecursionError:
            return ""
        if len(text) <= LONGEST_KEY and text.isprintable() and text == text.strip():
            return text
        return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def parse_key(text: str) -> KeyPath:
    parser = _Parser(Scanner("key", text))
    place = parser.path()
    return KeyPath(parser.reads_body, place)


def _scalar(word: str) -> Any:
    if number := _NUMBER.fullmatch(word):
        return float(word) if number[1] or number[2] else int(word)
    return _CONSTANTS.get(word, word)


def _alike(left: Any, right: Any) -> tuple[Any, Any]:
    if isinstance(left, _HeaderText) and isinstance(right, int | float):
        return _scalar(left.lower()), right
    if isinstance(right, _HeaderText) and isinstance(left, int | float):
        return left, _scalar(right.lower())
    return left, right


def _equal(left: Any, right: Any) -> bool:
    left, right = _alike(left, right)
    if left is _MISSING or isinstance(left, bool) != isinstance(right, bool):
        return False
    try:
        return bool(left == right)
    except RecursionError:
        return False


def _member(item: Any, collection: Any) -> bool:
    return isinstance(collection, list | dict) and any(_equal(item, one) for one in collection)


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def test(left: Any, right: Any) -> bool:
        left, right = _alike(left, right)
        texts = isinstance(left, str) and isinstance(right, str)
        numbers = type(left) in (int, float) and type(right) in (int, float)
        return (texts or numbers) and compare(left, right)

    return test


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": _equal,
    "=": _equal,
    "!=": lambda left, right: not _equal(left, right),
    "<": _ordered(operator.lt),
    "<=": _ordered(operator.le),
    ">": _ordered(operator.gt),
    ">=": _ordered(operator.ge),
    "in": _member,
    "not in": lambda item, collection: not _member(item, collection),
}


def _searching(expression: str) -> Callable[[str], bool]:
    regex = compile_regex(expression)
    # A header may hold bytes that were not UTF-8, which RE2 would refuse.
    return lambda text: regex.search(text.encode(errors="replace").decode()) is not None


_METHODS: dict[str, Callable[[str], Callable[[str], bool]]] = {
    "startsWith": lambda start: lambda text: text.startswith(start),
    "endsWith": lambda end: lambda text: text.endswith(end),
    "contains": lambda part: lambda text: part in text,
    "matches": _searching,
}


class _Parser:
    """Recursive descent. Each rule returns the function that evaluates it."""

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.reads_body = False

    def whole(self) -> _Test:
        test = self._any_of(0)
        if not self.scanner.at_end():
            raise self.scanner.error("expected && or ||, or the end of the filter")
        return test

    def path(self) -> _Value:
        place = self._place(whole_body=True)
        if place is None or not self.scanner.at_end():
            raise self.scanner.error("expected a path such as data.user or headers.X-Tenant")
        return place

    def _any_of(self, depth: int) -> _Test:
        tests = [self._all_of(depth)]
        while self.scanner.take(_OR):
            tests.append(self._all_of(depth))
        return tests[0] if len(tests) == 1 else lambda event: any(test(event) for test in tests)

    def _all_of(self, depth: int) -> _Test:
        tests = [self._single(depth)]
        while self.scanner.take(_AND):
            tests.append(self._single(depth))
        return tests[0] if len(tests) == 1 else lambda event: all(test(event) for test in tests)

    def _single(self, depth: int) -> _Test:
        scanner = self.scanner
        if depth > MAX_DEPTH:
            raise scanner.error(f"it is nested more than {MAX_DEPTH} deep")
        if scanner.take(_NOT):
            negated = self._single(depth + 1)
            return lambda event: not negated(event)
        if scanner.take_symbol("("):
            inner = self._any_of(depth + 1)
            scanner.expect(")")
            return inner
        if scanner.take(_HAS):
            place = self._place(whole_body=True)
            if place is None:
                raise scanner.error("expected headers.NAME or data.FIELD")
            scanner.expect(")")
            return lambda event: place(event) is not _MISSING
        return self._comparison()

    def _comparison(self) -> _Test:
        scanner = self.scanner
        start = scanner.skip_space()
        place = self._place(whole_body=True)
        if place is not None and (method := scanner.take_adjacent(_METHOD)):
            return self._method(place, method)
        left = place or _constant(self._literal(bare_words=False))
        symbol = scanner.take(_COMPARISON)
        if symbol is None:
            if place is None:
                raise scanner.error("expected a comparison, such as == or in")
            return lambda event: _equal(left(event), True)
        symbol = " ".join(symbol.lower().split())
        right = self._place(whole_body=False)
        if right is None:
            if place is None:
                raise scanner.error("one side must be headers.NAME or data.FIELD", start)
            is_list = symbol.endswith("in")
            right = _constant(self._list() if is_list else self._literal(bare_words=True))
        compare = _COMPARISONS[symbol]
        return lambda event: compare(left(event), right(event))

    def _method(self, place: _Value, written: str) -> _Test:
        scanner = self.scanner
        name = written[1:-1]
        if name not in _METHODS:
            cause = f"unknown method; there are {', '.join(_METHODS)}"
            raise scanner.error(cause, scanner.position - len(written) + 1)
        start = scanner.skip_space()
        argument = scanner.take_string()
        if argument is None:
            raise scanner.error(f"{name} takes text in quotes")
        scanner.expect(")")
        try:
            test = _METHODS[name](argument)
        except Invalid as error:
            raise scanner.error(str(error), start) from None
        return lambda event: isinstance(value := place(event), str) and test(value)

    def _place(self, *, whole_body: bool) -> _Value | None:
        scanner = self.scanner
        start = scanner.skip_space()
        if scanner.take(_HEADERS):
            steps = scanner.take_steps()
            names = [step for step in steps if isinstance(step, str)]
            if not names or names != steps:
                raise scanner.error("expected a header's name, as in headers.X-Kind", start)
            name = ".".join(names).lower()
            return lambda event: event.header(name)
        if scanner.take(_WHOLE_BODY if whole_body else _BODY):
            self.reads_body = True
            path = FieldPath(tuple(scanner.take_steps()))
            return lambda event: path.find(event.document(), _MISSING)
        return None

    def _list(self) -> list[Any]:
        self.scanner.expect("[")
        items = []
        while not self.scanner.take_symbol("]"):
            start = self.scanner.skip_space()
            if self._place(whole_body=False):
                raise self.scanner.error("a list holds only text, numbers and constants", start)
            items.append(self._literal(bare_words=True))
            if not self.scanner.take_symbol(","):
                self.scanner.expect("]")
                break
        return items

    def _literal(self, *, bare_words: bool) -> Any:
        scanner = self.scanner
        start = scanner.skip_space()
        if (text := scanner.take_string()) is not None:
            return text
        value = _scalar(scanner.take(_WORD) or "")
        if isinstance(value, str) and not bare_words:
            raise scanner.error("expected headers.NAME or data.FIELD", start)
        if value == "":
            raise scanner.error('expected a value, such as "text", 5 or true')
        return value


def _constant(value: Any) -> _Value:
    return lambda event: value
