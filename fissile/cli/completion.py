"""Answers a shell that asks how a word may go on."""

from collections.abc import Iterable
from contextlib import suppress

import click
from click.shell_completion import CompletionItem, shell_complete

from fissile.cli.call import Call
from fissile.cli.flags import PATH, Flag
from fissile.cli.names import kind_named_by, live_names
from fissile.model.errors import FissileError


def answer(root: click.Command, variable: str, instruction: str) -> int:
    # A command that Fissile lacks refuses even to be parsed.
    with suppress(FissileError):
        return shell_complete(root, {}, "fissile", variable, instruction)
    return 0


def values_for(flag: Flag, context: click.Context, call: Call, start: str) -> list[CompletionItem]:
    if flag.value is PATH:
        return [CompletionItem(start, type="file")]
    words: Iterable[str] = ()
    if "|" in flag.value.metavar:
        words = flag.value.metavar.split("|")
    elif kind := kind_named_by(flag, context):
        words = live_names(call, kind)
    return [CompletionItem(word) for word in sorted(words) if word.startswith(start)]
