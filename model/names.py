"""Which names are legal, so that they are safe as subject tokens, keys and paths."""

import hashlib
import re

from fissile.model.errors import Invalid

# On each resource that `fissile deploy` makes.
APP_LABEL = "fissile.io/app"
STAGE_LABEL = "fissile.io/stage"
# On a Function: the JSON Schema of what it takes, which its delayed calls must fit.
ARGUMENTS_ANNOTATION = "fissile.io/arguments"
# On an app's Function: which of `spec.publishes` its code uses, if not all. Commas separate them.
PUBLISHES_ANNOTATION = "fissile.io/publishes"

_NAME = re.compile(r"[a-z0-9]([-_a-z0-9]{0,61}[a-z0-9])?")
_TOPIC_PART = re.compile(r"[-_a-zA-Z0-9]+")
_LONGEST_TOPIC = 249


def check_name(text: str, what: str = "name") -> str:
    if not _NAME.fullmatch(text):
        raise Invalid(
            f"invalid {what} {text[:80]!r}: use at most 63 lower-case letters, digits, '-' and "
            "'_', starting and ending with a letter or digit"
        )
    return text


def version_name(function: str, sequence: int) -> str:
    return f"{function}-v{sequence}"


def tool_name(namespace: str, function: str, given: str | None) -> str:
    return given or f"{namespace}-{function}"


def function_of(version: str) -> str:
    return version.rpartition("-v")[0]


def is_version_of(function: str, name: str) -> bool:
    """Whether the name has that form, which no alias of the function may have."""
    stem, mark, sequence = name.rpartition("-v")
    return bool(mark) and stem == function and sequence.isascii() and sequence.isdigit()


def check_topic(text: str, wildcards: bool = False) -> str:
    parts = text.split(".")
    if len(text) > _LONGEST_TOPIC:
        raise Invalid(f"invalid topic {text[:40]!r}...: use at most {_LONGEST_TOPIC} characters")
    for position, part in enumerate(parts, 1):
        if part in ("*", ">"):
            if not wildcards:
                raise Invalid(f"invalid topic {text!r}: name one topic here, without {part!r}")
            if part == ">" and position != len(parts):
                raise Invalid(f"invalid topic {text!r}: '>' must come last")
        elif not _TOPIC_PART.fullmatch(part):
            raise Invalid(
                f"invalid topic {text!r}: use letters, digits, '-' and '_', in parts joined by "
                "single dots, such as orders.created"
            )
    return text


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern or ">" in pattern


def topic_matches(pattern: str, topic: str) -> bool:
    """`*` stands for one part of the name, and `>` for all the remaining ones."""
    wanted, parts = pattern.split("."), topic.split(".")
    if wanted[-1] == ">" and len(parts) >= len(wanted):
        wanted = wanted[:-1]
        parts = parts[: len(wanted)]
    return len(wanted) == len(parts) and all(
        want in ("*", part) for want, part in zip(wanted, parts, strict=True)
    )


def token(*parts: str, size: int = 8) -> str:
    """Any text as one subject token: `size` bytes of its hash, in hex."""
    text = "\0".join(parts).encode(errors="backslashreplace")
    return hashlib.blake2b(text, digest_size=size).hexdigest()
