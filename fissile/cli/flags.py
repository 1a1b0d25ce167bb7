"""How a flag is declared, and the flags that many commands share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import click

from fissile.model.errors import Invalid
from fissile.model.names import check_name
from fissile.model.resources.durations import parse_duration, parse_size
from fissile.model.resources.methods import METHODS, expand_methods

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")


@dataclass(frozen=True)
class Value:
    """What a flag takes. `parse` raises `Invalid`."""

    metavar: str
    parse: Callable[[str], Any] = str


@dataclass(frozen=True)
class Flag:
    # With its aliases, as in "--fntimeout --ft". A command reads it by the first, without dashes.
    names: str
    help: str
    value: Value = Value("TEXT")
    # The dotted path of the resource's field that it sets. An empty value clears the field.
    field: str = ""
    # Turns the value, or the list of them, into the field's.
    convert: Callable[[Any], Any] | None = None
    default: Any = None
    repeat: bool = False
    required: bool = False
    # The key of a flag that may be given in its place, but not beside it.
    instead: str = ""
    # It may also be given as the command's argument.
    positional: bool = False
    hidden: bool = False
    # Why Fissile does without this flag of Fission's: a warning, or an error.
    ignored: str = ""
    refused: str = ""

    @property
    def name(self) -> str:
        return self.names.split()[0]

    @property
    def key(self) -> str:
        return self.name.removeprefix("--")


def for_update(flags: Iterable[Flag]) -> tuple[Flag, ...]:
    """A create command's flags without defaults or demands, so that only what is given changes."""
    return tuple(replace(flag, default=None, required=False) for flag in flags)


def whole_number(least: int = 0, most: int = 2**31 - 1) -> Value:
    def parse(text: str) -> int:
        try:
            number = int(text)
        except ValueError:
            raise Invalid(f"{text[:40]!r} is not a whole number") from None
        if number < least:
            raise Invalid(f"must be greater than {least - 1}" if least else "must not be negative")
        if number > most:
            raise Invalid(f"must be at most {most}")
        return number

    return Value("N", parse)


def one_of(*choices: str) -> Value:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise Invalid(f"{text[:40]!r} is not one of {', '.join(filter(None, choices))}")
        return text.lower()

    return Value("|".join(filter(None, choices)), parse)


def _seconds(text: str) -> float:
    if (seconds := parse_duration(text)) < 0:
        raise Invalid("must not be negative")
    return seconds


def _duration(text: str) -> str:
    if text:
        _seconds(text)
    return text


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        # The text is not repeated, as it may be a secret.
        raise Invalid("write it as KEY=VALUE")
    return key, value


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise Invalid("write it as NAME:VALUE")
    if not _HEADER_NAME.fullmatch(name.strip()):
        raise Invalid(f"{name[:40]!r} is not a header's name")
    if re.search("[\0-\x08\n-\x1f\x7f]", value):
        raise Invalid(f"the value of {name} holds a line break or another control character")
    return name.strip(), value.strip(" \t")


def _method(text: str) -> str:
    if text.upper() not in METHODS:
        raise Invalid(f"invalid or unsupported HTTP Method '{text[:40]}'")
    return text.upper()


def _methods(text: str) -> str:
    return ",".join(map(_method, expand_methods([text])))


def _pairs(text: str) -> dict[str, str | None]:
    return edits(part.strip() for part in text.split(",") if part.strip())


def edits(texts: Iterable[str]) -> dict[str, str | None]:
    """`KEY=VALUE` sets a key of a map, and `KEY-` removes it."""
    return dict(
        (text[:-1], None) if text.endswith("-") and "=" not in text else _pair(text)
        for text in texts
    )


SWITCH = Value("")
COUNT = whole_number()
POSITIVE = whole_number(1)
SEQUENCE = whole_number(1, 2**63 - 1)
PATH = Value("PATH")
TOPIC = Value("TOPIC")
OBJECT_NAME = Value("NAME", check_name)
OPTIONAL_NAME = Value("NAME", lambda text: text and check_name(text))
DURATION = Value("DURATION", _duration)
SECONDS = Value("DURATION", _seconds)
SIZE = Value("SIZE", parse_size)
PAIR = Value("KEY=VALUE", _pair)
METHOD = Value("METHOD", _method)
METHOD_LIST = Value("METHODS", _methods)
URL_PATH = Value("PATH", lambda text: text and "/" + text.removeprefix("/"))
EDIT = Value("KEY=VALUE")
HEADER = Value("NAME:VALUE", _header)

NAME = Flag("--name", "Its name.", OBJECT_NAME, required=True, positional=True)
OUTPUT = Flag("--output -o", "The form of the output.", one_of("json", "yaml", "wide"))
ALL_NAMESPACES = Flag("--all-namespaces -A", "Look in every namespace.", SWITCH)
NO_CHECK = Flag(
    "--no-check", "Apply the change without checking that it compiles or loads.", SWITCH
)
STAGE = Flag(
    "--stage", "A whole copy of the app, with its own namespace, topics and paths.", OBJECT_NAME
)
IGNORE_NOT_FOUND = Flag("--ignorenotfound", "Succeed silently if it does not exist.", SWITCH)
META = (
    Flag(
        "--labels",
        "Labels, as a=b,c=d. KEY- removes one.",
        Value("PAIRS", _pairs),
        "metadata.labels",
    ),
    Flag(
        "--annotation",
        "An annotation. KEY- removes one.",
        EDIT,
        "metadata.annotations",
        convert=edits,
        repeat=True,
    ),
)

_NAMESPACE = Value("NAME", lambda text: text and check_name(text, "namespace"))
GLOBAL = (
    Flag("--namespace -n", "The namespace.", _NAMESPACE),
    Flag("--server", "The API's address.", Value("URL")),
    Flag("--verbosity -v", "0 hides warnings, and 2 shows each request.", COUNT, default=1),
    Flag(
        "--kube-context",
        "Use the Fissile in the cluster of this kubeconfig context.",
        Value("NAME"),
    ),
)
# Fission had one for each kind. References never cross namespaces, so all mean --namespace.
OLD_NAMESPACES = tuple(
    Flag(f"--{kind}Namespace --{short}ns", "", _NAMESPACE, hidden=True)
    for kind, short in (
        ("fn", "f"),
        ("env", "env"),
        ("pkg", "pkg"),
        ("trigger", "trigger"),
        ("canary", "canary"),
    )
)


class Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, flag: Flag) -> None:
        self.name = flag.value.metavar
        self._flag = flag

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._flag.value.parse(value)
        except Invalid as error:
            joint = " " if str(error).startswith("must") else ": "
            raise Invalid(f"{self._flag.name}{joint}{error}") from None
