"""What the small languages share: errors that point at the wrong part, and safe regexes."""

from typing import Any

from fissile.model.errors import Invalid

_CONTEXT = 40


def syntax_error(what: str, text: str, position: int, cause: str) -> Invalid:
    """An error that quotes the text around `position`, with a caret below it."""
    start = max(0, position - _CONTEXT)
    excerpt = "".join(c if c.isprintable() else " " for c in text[start : position + _CONTEXT])
    caret = " " * (position - start) + "^"
    return Invalid(f"bad {what} at column {position + 1}: {cause}\n    {excerpt}\n    {caret}")


def compile_regex(expression: str) -> Any:
    """Compile with RE2, whose running time is linear whatever a user wrote."""
    import re2  # Most routes and filters never need it.

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(expression, options)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        raise Invalid(f"not an RE2 regular expression ({cause[:120]})") from None
    except UnicodeEncodeError:
        raise Invalid("the regular expression holds broken Unicode") from None
