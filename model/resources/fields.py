"""Field types that several kinds share. Optional text is `""` when unset."""

import base64
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from fissile.model.errors import Invalid
from fissile.model.names import check_name, check_topic
from fissile.model.resources.durations import format_duration, parse_duration

WEEK = 7 * 86_400.0
_INT32 = 2**31 - 1


def checked_by(check: Callable[[str], object], *, optional: bool = False) -> AfterValidator:
    """Keep the text as written, once `check` has accepted it."""

    def validate(text: str) -> str:
        if text or not optional:
            check(text)
        return text

    return AfterValidator(validate)


def shaped_like(pattern: str, description: str, *, optional: bool = False) -> AfterValidator:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text):
            raise Invalid(f"{text[:80]!r} is not {description}")

    return checked_by(check, optional=optional)


def duration_within(*, zero: bool = False, most: float | None = None) -> WrapValidator:
    def check(given: object, as_text: Callable[[object], str]) -> str:
        # A bare number needs a unit, and not quotes.
        if type(given) in (int, float) and given:
            parse_duration(str(given))
        text = as_text(given)
        seconds = parse_duration(text)
        if seconds < 0 or (seconds == 0 and not zero):
            raise Invalid(f"{text!r} must be {'zero or more' if zero else 'more than zero'}")
        if most is not None and seconds > most:
            raise Invalid(f"{text!r} is too long; the most is {format_duration(most)}")
        return text

    return WrapValidator(check)


def zero_means(default: int) -> AfterValidator:
    """Go writes 0 for a number that was never set."""
    return AfterValidator(lambda number: number or default)


def decode_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text.replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        raise Invalid("must be base64") from None


def check_inner_path(path: str) -> None:
    """Refuse a path that could leave the folder that it is joined to."""
    if path.startswith("/") or ".." in path.split("/") or "\\" in path or not path.isprintable():
        raise Invalid(
            f"{path[:80]!r} must be a relative path with no '..', backslash or control character"
        )


def _scalar_as_text(value: Any) -> Any:
    # YAML reads `replicas: 3` as a number. A float is refused, as 1.10 has already become 1.1.
    return str(value).lower() if isinstance(value, int) else value


def _upper_case(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


def _check_name(text: str) -> None:
    check_name(text, "name")


Name = Annotated[str, checked_by(_check_name)]
OptionalName = Annotated[str, checked_by(_check_name, optional=True)]
NameOrAny = Annotated[str, checked_by(lambda text: text == "*" or check_name(text, "name"))]
TopicPattern = Annotated[str, checked_by(lambda text: check_topic(text, wildcards=True))]

Count = Annotated[int, Field(strict=True, ge=0, le=_INT32)]
Positive = Annotated[int, Field(strict=True, ge=1, le=_INT32)]
BigCount = Annotated[int, Field(strict=True, ge=0, le=2**63 - 1)]
Percent = Annotated[int, Field(strict=True, ge=0, le=100)]

Text = Annotated[str, BeforeValidator(_scalar_as_text)]
Base64 = Annotated[str, checked_by(decode_base64)]
InnerPath = Annotated[str, checked_by(check_inner_path)]
OptionalDigest = Annotated[
    str, shaped_like("sha256:[0-9a-f]{64}", "'sha256:' and 64 hex digits", optional=True)
]

Duration = Annotated[str, duration_within()]
DurationOrZero = Annotated[str, duration_within(zero=True)]

_HEADER_NAME = r"[-!#$%&'*+.^_`|~0-9A-Za-z]{1,256}"
HeaderName = Annotated[str, shaped_like(_HEADER_NAME, "a header name")]
OptionalHeaderName = Annotated[str, shaped_like(_HEADER_NAME, "a header name", optional=True)]
Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"],
    BeforeValidator(_upper_case),
]
