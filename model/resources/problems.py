"""What is wrong with a document, field by field. Input values are never repeated from here."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import ValidationError

from fissile.model.errors import Invalid

Path = tuple[str | int, ...]

_MOST_LISTED = 20
_PLAIN_WORDS = {
    "missing": "is required",
    "model_type": "must be a mapping of fields",
    "dict_type": "must be a mapping",
    "tuple_type": "must be a list",
    "list_type": "must be a list",
    "int_type": "must be a whole number, without quotes",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "string_type": "must be text; in YAML, put it in quotes",
    "recursion_loop": "is nested too deeply",
}


class Problem(NamedTuple):
    path: Path
    message: str

    def __str__(self) -> str:
        return f"{format_path(self.path)}: {self.message}" if self.path else self.message


class InvalidField(Invalid):
    """Raised by a rule that spans several fields, to blame one. `field` is a dotted wire path."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.path: Path = tuple(
            int(step) if step.isdecimal() and len(step) < 10 else step for step in field.split(".")
        )


class InvalidResource(Invalid):
    """Keeps each problem's path, so that a reader of files can add the line."""

    def __init__(self, subject: str, problems: Sequence[Problem]) -> None:
        lines = [str(problem) for problem in problems[:_MOST_LISTED]]
        if len(problems) > _MOST_LISTED:
            lines.append(f"and {len(problems) - _MOST_LISTED} more")
        listing = f" {lines[0]}" if len(lines) == 1 else "".join(f"\n* {line}" for line in lines)
        super().__init__(f"{subject} is invalid:{listing}")
        self.problems = tuple(problems)


def format_path(path: Path) -> str:
    text = ""
    for step in path:
        if isinstance(step, str) and step.isidentifier() and len(step) <= 64:
            text += f".{step}"
        else:
            text += f"[{step[:64] if isinstance(step, str) else step!r}]"
    return text.removeprefix(".")


def problems_of(error: ValidationError) -> list[Problem]:
    problems = []
    for detail in error.errors(include_url=False, include_input=False):
        path = tuple(step for step in detail["loc"] if step != "[key]")
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, InvalidField):
            path += cause.path
        if isinstance(cause, ValueError):
            message = str(cause)
        else:
            message = _PLAIN_WORDS.get(detail["type"], detail["msg"])
            message = message.replace("Input should", "must", 1)
        problems.append(Problem(path, message))
    return problems
