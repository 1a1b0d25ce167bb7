"""Writes the part of docs/reference/cli.md that lists every command."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from fissile.cli.flags import GLOBAL
from fissile.cli.groups import Command, Group, Unsupported
from fissile.cli.parsing import context_for
from fissile.cli.root import root

MARKER = "<!-- The rest is written by `python -m fissile.cli.reference docs/reference/cli.md`. -->"

_COMMON = {"--help", *(flag.name for flag in GLOBAL)}


def walk(
    group: Group = root, path: str = "fissile"
) -> Iterator[tuple[str, list[str], click.Command]]:
    """Each command under a group, hidden ones too, with its full name and its aliases."""
    for name in dict.fromkeys([*group.list_commands(click.Context(group)), *group.commands]):
        if command := group.find(name):
            yield f"{path} {name}", group.spellings(name)[1:], command
            if isinstance(command, Group):
                yield from walk(command, f"{path} {name}")


def rewritten(page: str) -> str:
    names = [
        path.split()[1]
        for path, _, it in walk()
        if path.count(" ") == 1 and not isinstance(it, Unsupported)
    ]
    contents = ", ".join(f"[{name}](#fissile-{name})" for name in names)
    lines = [page.partition(MARKER)[0] + MARKER, "", "## Commands", "", contents, ""]
    refused = []
    creates: dict[str, click.Command] = {}
    for path, aliases, command in walk():
        group, _, verb = path.rpartition(" ")
        if verb == "create":
            creates[group] = command
        if isinstance(command, Unsupported):
            refused.append(f"| `{path}` | {command.reason} |")
        else:
            lines += _section(
                path, aliases, command, creates.get(group) if verb == "update" else None
            )
    lines += ["## Commands of Fission that are refused", "", "| Command | Why |", "|-|-|", *refused]
    return "\n".join(lines) + "\n"


def _section(
    path: str, aliases: list[str], command: click.Command, create: click.Command | None
) -> Iterator[str]:
    """Flags that the command shares with `create` are named, and not described again."""
    yield from (f"{'##' if path.count(' ') == 1 else '###'} {path}", "")
    also = f" Also {_listed(aliases)}." if aliases else ""
    yield from (inspect.cleandoc(command.help or "") + also, "")
    if isinstance(command, Group):
        return
    if isinstance(command, Command):
        yield from ("```sh", f"fissile {command.example}", "```", "")
    context = context_for(command, path, None)
    described = {_meaning(option) for option in create.params} if create else set()
    rows, shared = [], []
    for option in command.get_params(context):
        record = option.get_help_record(context)
        if _COMMON & set(option.opts) or not record or not record[1]:
            continue
        if _meaning(option) in described and "required]" not in record[1]:
            shared.append(option.opts[0])
        else:
            rows.append("| `{}` | {} |".format(*(part.replace("|", "\\|") for part in record)))
    if rows:
        yield from ("| Flag | Meaning |", "|-|-|", *rows, "")
    if shared:
        yield from (f"It takes these flags of `create`, with no defaults: {_listed(shared)}.", "")
    flags = command.flags if isinstance(command, Command) else ()
    for label, names in (
        ("Also taken, as in Fission", [flag.name for flag in flags if flag.hidden]),
        ("Ignored with a warning", [flag.name for flag in flags if flag.ignored]),
        ("Refused", [flag.name for flag in flags if flag.refused]),
    ):
        if names:
            yield from (f"{label}: {_listed(names)}.", "")


def _meaning(option: click.Parameter) -> tuple[str | None, ...]:
    return (*option.opts, getattr(option, "help", None))


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    _page = Path(sys.argv[1])
    _page.write_text(rewritten(_page.read_text(encoding="utf-8")), encoding="utf-8")
