"""The `fissile` command."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import click

from fissile.cli import terminal
from fissile.cli.parsing import invoke
from fissile.cli.root import root
from fissile.model.errors import FissileError

COMPLETION_VARIABLE = "_FISSILE_COMPLETE"


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None and sys.getfilesystemencoding() == "ascii":
        # Or no argument or file could have a name beyond ASCII.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # A closed one's descriptor would go to the next file that is opened. This one takes it.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from fissile.cli.completion import answer

        sys.exit(answer(root, COMPLETION_VARIABLE, instruction))
    sys.exit(run(sys.argv[1:] if arguments is None else arguments))


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit status."""
    try:
        status = invoke(root, list(arguments))
        sys.stdout.flush()
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("FISSILE_TRACEBACK"):
            raise
        if isinstance(error, BrokenPipeError):
            # Python flushes once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        with suppress(OSError):
            terminal.note(f"Error: {_explain(error)}")
        return 1
    return status


def _explain(error: BaseException) -> str:
    match error:
        case click.UsageError(ctx=click.Context(command_path=path)):
            return f"{error.format_message()}\nSee `{path} --help`."
        case click.ClickException():
            return error.format_message()
        case FissileError():
            return str(error)
        case KeyboardInterrupt() | click.Abort():
            return "interrupted"
        case BrokenPipeError():
            return "the output was closed before everything was written"
        case OSError(filename=str(path), strerror=str(cause)):
            return f"{path}: {cause.lower()}"
        case OSError(strerror=str(cause)):
            return cause.lower()
    return (
        f"unexpected {type(error).__name__}: {error}\n"
        "This is a fault in Fissile. Set FISSILE_TRACEBACK=1 to see where."
    )
