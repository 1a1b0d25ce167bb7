"""Tables and documents, laid out as Fission lays them out."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from fissile.cli import terminal
from fissile.client.documents import Json, dig

# Each heading, with the dotted path of its field or a function of the whole object.
Columns = Mapping[str, str | Callable[[Json], Any]]

WIDTH = 120
_NARROWEST = 8


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else terminal.one_line(str(value))


def print_rows(rows: Iterable[Sequence[Any]]) -> None:
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (" ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    terminal.say("\n".join(lines))


def print_table(columns: Columns, objects: Iterable[Json]) -> None:
    print_rows([list(columns), *_cells(columns, objects)])


def is_for_a_person(form: str | None) -> bool:
    """Whether no script reads a list, so that its columns may differ from Fission's."""
    return not form and sys.stdout.isatty()


def print_list(form: str | None, columns: Columns, objects: Iterable[Json]) -> None:
    """A table. For a person it has no empty columns, and long cells are cut to fit WIDTH."""
    if not is_for_a_person(form):
        print_table(columns, objects)
        return
    rows = _cells(columns, objects)
    shown = {it[0]: it for it in zip(columns, *rows, strict=True) if any(it[1:]) or not rows}
    widths = {title: max(map(len, cells)) for title, cells in shown.items()}
    # What names a row is copied into other commands, so it is never cut short.
    whole = ("NAMESPACE", "NAME" if "NAME" in widths else "ID")
    while sum(widths.values()) + len(widths) - 1 > WIDTH:
        others = [title for title in widths if title not in whole]
        if roomy := [it for it in others if widths[it] > max(len(it), _NARROWEST)]:
            widths[max(roomy, key=widths.__getitem__)] -= 1
        elif others:
            del widths[others[-1]]
        else:
            break
    fitted = ([_cut(it, width) for it in shown[title]] for title, width in widths.items())
    print_rows(zip(*fitted, strict=True))


def _cells(columns: Columns, objects: Iterable[Json]) -> list[list[str]]:
    return [
        [cell(read(one) if callable(read) else dig(one, read)) for read in columns.values()]
        for one in objects
    ]


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def print_details(details: Mapping[str, Any]) -> None:
    """Aligned `Label: value` lines, without those that have no value."""
    print_rows((f"{label}:", value) for label, value in details.items() if value not in (None, ""))


def print_conditions(resource: Json) -> None:
    if conditions := dig(resource, "status.conditions"):
        terminal.say("\nCONDITIONS:")
        columns = {name.upper(): name for name in ("type", "status", "reason", "message")}
        print_table(columns | {"LASTTRANSITION": "lastTransitionTime"}, conditions)


def print_document(form: str | None, document: Any) -> bool:
    """Prints JSON or YAML if that is the form that was asked for, and says whether it was."""
    if form == "json":
        terminal.say(to_json(document, indent=2))
    elif form == "yaml":
        from fissile.specs.writing import to_yaml

        terminal.say(to_yaml(document).removesuffix("\n"))
    return form in ("json", "yaml")


def to_json(document: Any, indent: int | None = None) -> str:
    # In ASCII, it means the same on any terminal and in any encoding. JSON alone lets DEL pass.
    return json.dumps(document, indent=indent).replace("\x7f", "\\u007f")


def moment(when: str | float) -> datetime:
    if isinstance(when, str):
        return datetime.fromisoformat(when).astimezone(UTC)
    return datetime.fromtimestamp(when, UTC)


def timestamp(when: str | float | None) -> str:
    return moment(when).strftime("%Y-%m-%dT%H:%M:%SZ") if when else ""


def age(when: str | float | None) -> str:
    if not when:
        return ""
    seconds = max(0, int(time.time() - moment(when).timestamp()))
    for unit, length in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def size(count: int) -> str:
    for unit, length in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= length:
            return f"{count / length:.1f}".removesuffix(".0") + unit
    return f"{count}B"
