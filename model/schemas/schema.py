"""A user's JSON Schema, compiled. It fetches nothing, and a check takes bounded time."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import orjson

from fissile.model.errors import Invalid
from fissile.model.schemas.metering import METER, Meter, metered

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

LARGEST_SCHEMA = 128 << 10
LARGEST_CHECKED = 4 << 20
DEEPEST_VALUE = 64
MOST_STEPS = 250_000

# To say what is wrong costs far more than to find out that something is.
_STEPS_TO_EXPLAIN = 2_000
_BACKTRACKS = 10_000
_LONGEST_MESSAGE = 300
# These have no `if`, which metering needs. Draft 7 reads them, or says what it cannot.
_OLD_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[46]/)?schema#?")
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_PLAIN_NAME = re.compile(r"[-\w]+")


class Schema:
    def __init__(self, document: dict[str, Any]) -> None:
        """Raises `Invalid`."""
        # Only those who have a schema pay for the import.
        import jsonschema_rs

        self.document = document
        self._meter = Meter()
        try:
            if len(orjson.dumps(document)) > LARGEST_SCHEMA:
                raise Invalid(f"a schema holds at most {LARGEST_SCHEMA >> 10} KiB")
            draft = {key: value for key, value in document.items() if key == "$schema"}
            if _OLD_DRAFT.fullmatch(str(draft.get("$schema"))):
                draft = {"$schema": _DRAFT_7}
            rewritten = metered(document) | draft
            patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACKS)
            # As it was written first, so that a mistake is named by its own place.
            jsonschema_rs.validator_for(document | draft, offline=True, pattern_options=patterns)
            self._validator = jsonschema_rs.validator_for(
                rewritten,
                offline=True,
                validate_formats=False,
                pattern_options=patterns,
                keywords={METER: self._meter.keyword()},
                mask="it",
            )
        except Invalid:
            raise
        except jsonschema_rs.ValidationError as error:
            raise Invalid(f"not a valid JSON Schema: {_describe(error, 'its top')}") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise Invalid(f"not a valid JSON Schema: {error}") from None

    def problem(self, value: Any, whole: str = "the body") -> str:
        """Empty if the value fits. It names the field, and never quotes what the field holds."""
        meter = self._meter
        meter.left = MOST_STEPS
        try:
            fits = self._validator.is_valid(value)
        except ValueError as error:
            return f"{whole} cannot be checked: {error}"
        if meter.left < 0:
            return f"{whole} takes over {MOST_STEPS:,} steps to check; split it"
        if fits:
            return ""
        meter.left = MOST_STEPS - meter.left + _STEPS_TO_EXPLAIN
        try:
            self._validator.validate(value)
        except ValueError as error:
            if meter.left >= 0:
                return _describe(error, whole)  # type: ignore[arg-type]
        return f"{whole} is not valid under any of the schema's alternatives"


def read_json(body: bytes) -> Any:
    """Raises `Invalid` unless it is JSON that a schema can be given."""
    if len(body) > LARGEST_CHECKED:
        raise Invalid(f"the body is over {LARGEST_CHECKED >> 20} MiB, the most that is checked")
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        hint = """; text needs quotes, as in '"hi"'""" if body[:1].isalpha() else ""
        raise Invalid(f"the body is not JSON: {error}{hint}") from None
    if body.count(b"[") + body.count(b"{") > DEEPEST_VALUE:
        check_depth(value)
    return value


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST_VALUE):
        level = [
            inner
            for it in level
            for inner in (it.values() if type(it) is dict else it if type(it) is list else ())
            if type(inner) is dict or type(inner) is list
        ]
        if not level:
            return
    raise Invalid(f"the body is nested over {DEEPEST_VALUE} levels deep")


def _describe(error: "ValidationError", whole: str) -> str:
    # Of a union's alternatives, the one that got furthest is likely the one that was meant.
    while branches := [it for branch in getattr(error.kind, "context", ()) for it in branch]:
        furthest = max(branches, key=lambda it: (len(it.instance_path), it.kind.name != "type"))
        if furthest.kind.name == "type" and furthest.instance_path == error.instance_path:
            kinds = dict.fromkeys(kind for it in branches for kind in getattr(it.kind, "types", ()))
            return f"{_field(error.instance_path) or whole}: it is not of type {' or '.join(kinds)}"
        error = furthest
    if error.kind.name == "required":
        return f"{_field([*error.instance_path, error.kind.value])} is required"
    return f"{_field(error.instance_path) or whole}: {error.message[:_LONGEST_MESSAGE]}"


def _field(path: Sequence[str | int]) -> str:
    steps = (
        f".{step}" if isinstance(step, str) and _PLAIN_NAME.fullmatch(step) else f"[{step!r}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")[:_LONGEST_MESSAGE]
