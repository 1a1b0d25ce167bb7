"""The JSONPath of workflows: reading a part of a document, and placing a value in one."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from fissile.model.errors import Invalid
from fissile.model.resources.syntax import compile_regex, syntax_error

if TYPE_CHECKING:
    from jsonpath import JSONPath, JSONPathEnvironment

LONGEST = 512
ABSENT: Any = object()


class Path:
    def __init__(self, text: str) -> None:
        self.text = text
        self._query = query = _compile(text)
        # The names and indices that lead to its one place, unless it may match several.
        self._steps: list[str | int] | None = None
        if query.singular_query():
            selectors: list[Any] = [segment.selectors[0] for segment in query.segments]
            self._steps = [it.name if hasattr(it, "name") else it.index for it in selectors]

    @property
    def singular(self) -> bool:
        return self._steps is not None

    def read(self, document: Any) -> Any:
        """The first match, or `ABSENT`."""
        if self._steps is None:
            return self._search(document)
        for step in self._steps:
            if not _has(document, step):
                return ABSENT
            document = document[step]
        return document

    def place(self, document: Any, value: Any) -> Any:
        """A copy of `document` with `value` here. Missing objects on the way are made."""
        assert self._steps is not None
        holders = []
        for step in self._steps:
            document = {} if document is None and isinstance(step, str) else document
            if not (_has(document, step) or (isinstance(document, dict) and isinstance(step, str))):
                raise Invalid(f"cannot write {self.text}: {step!r} cannot go in {_kind(document)}")
            holders.append((document.copy(), step))
            document = document[step] if _has(document, step) else None
        for holder, step in reversed(holders):
            holder[step] = value
            value = holder
        return value

    def _search(self, document: Any) -> Any:
        from jsonpath import JSONPathError

        # The library would parse text as JSON.
        if not isinstance(document, dict | list):
            return ABSENT
        try:
            return next((match.obj for match in self._query.finditer(document)), ABSENT)
        except (JSONPathError, RecursionError) as error:
            raise Invalid(f"cannot read {self.text}: {error.args[0]}") from None


@lru_cache(maxsize=4096)
def path_of(text: str) -> Path:
    return Path(text)


def check_writable(text: str) -> None:
    if not path_of(text).singular:
        raise Invalid(f"{text!r} may match several places; name one, such as $.order.receipt")


def _has(holder: Any, step: str | int) -> bool:
    if isinstance(step, str):
        return isinstance(holder, dict) and step in holder
    return isinstance(holder, list) and -len(holder) <= step < len(holder)


def _kind(value: Any) -> str:
    if isinstance(value, list):
        return f"a list of {len(value)}"
    kinds = {dict: "an object", str: "text", bool: "true or false", type(None): "null"}
    return kinds.get(type(value), "a number")


def _compile(text: str) -> "JSONPath":
    import jsonpath  # Most processes never see a workflow.
    from jsonpath.token import TOKEN_RE

    if len(text) > LONGEST:
        raise Invalid(f"a JSONPath holds at most {LONGEST} characters")
    if not text.startswith("$"):
        raise syntax_error("JSONPath", text, 0, "it must start with $, as in $.order.id")
    try:
        for token in _environment().lexer.tokenize(text):
            if token.kind == TOKEN_RE:
                cause = "use match() or search() in place of =~"
                raise syntax_error("JSONPath", text, token.index, cause)
        query = _environment().compile(text)
    except jsonpath.JSONPathError as error:
        position = error.token.index if error.token else 0
        raise syntax_error("JSONPath", text, position % (len(text) + 1), error.args[0]) from None
    except RecursionError:
        raise syntax_error("JSONPath", text, 0, "it is nested too deeply") from None
    except Invalid:
        raise
    except (ValueError, ArithmeticError):
        raise syntax_error("JSONPath", text, 0, "it holds a bad number or escape") from None
    if not isinstance(query, jsonpath.JSONPath):
        raise syntax_error("JSONPath", text, 0, "give one path, without | or &")
    return query


@cache
def _environment() -> "JSONPathEnvironment":
    """Its regular expressions run on RE2, so that none can hold up other people's runs."""
    from jsonpath import JSONPathEnvironment
    from jsonpath.function_extensions import ExpressionType, FilterFunction

    class Matches(FilterFunction):
        arg_types = [ExpressionType.VALUE, ExpressionType.VALUE]
        return_type = ExpressionType.LOGICAL

        def __init__(self, method: str) -> None:
            self._method = method

        def __call__(self, text: object, pattern: object) -> bool:
            if not (isinstance(text, str) and isinstance(pattern, str)):
                return False
            return bool(getattr(compile_regex(pattern), self._method)(text))

    environment = JSONPathEnvironment()
    environment.function_extensions.update(match=Matches("fullmatch"), search=Matches("search"))
    return environment
