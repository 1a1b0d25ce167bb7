"""Makes click commands out of declared flags."""

import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from fissile.cli.call import Call
from fissile.cli.flags import GLOBAL, OLD_NAMESPACES, SWITCH, Flag, Parsed
from fissile.model.errors import Invalid, NotFound

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Action = Callable[[Call], None]


class _Option(click.Option):
    def __init__(self, flag: Flag, name: str) -> None:
        shape: dict[str, Any] = {"is_flag": True, "default": None}
        if flag.value is not SWITCH:
            shape = {"type": Parsed(flag), "multiple": flag.repeat}
        hidden = flag.hidden or bool(flag.ignored or flag.refused)
        super().__init__([*flag.names.split(), name], hidden=hidden, **shape)
        if self.is_flag:
            # What `--flag=false` becomes, so that an update can tell it from no flag at all.
            self.secondary_opts = [f"--no-{flag.key}"]
        self.flag = flag

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        return _complete(self.flag, ctx, incomplete)

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        flag = self.flag
        if self.hidden:
            return None
        alternative = f", or --{flag.instead}" if flag.instead else ""
        notes = [
            *([f"required{alternative}"] if flag.required else []),
            *(["repeatable"] if flag.repeat else []),
            *([f"default: {_shown(flag.default)}"] if flag.default is not None else []),
        ]
        return (
            f"{', '.join(self.opts)} {flag.value.metavar}".strip(),
            f"{flag.help} [{'; '.join(notes)}]" if notes else flag.help,
        )


class _Argument(click.Argument):
    def __init__(self, flag: Flag) -> None:
        super().__init__(["argument"], False, type=Parsed(flag), metavar=f"[{flag.value.metavar}]")
        self.flag = flag

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        return _complete(self.flag, ctx, incomplete)


def _complete(flag: Flag, ctx: click.Context, start: str) -> list["CompletionItem"]:
    from fissile.cli.completion import values_for

    return values_for(flag, ctx, Call(_flags_of(ctx), _given(ctx)), start)


def _flags_of(ctx: click.Context) -> list[Flag]:
    return [option.flag for option in ctx.command.params if isinstance(option, _Option)]


def _given(ctx: click.Context) -> dict[str, Any]:
    return {
        option.flag.key: value
        for option in ctx.command.params
        if isinstance(option, _Option)
        and (value := ctx.params.get(str(option.name))) not in (None, ())
    }


def _shown(default: Any) -> str:
    return ", ".join(default) if isinstance(default, tuple) else str(default)


class Command(click.Command):
    def __init__(self, names: str, action: Action, flags: Iterable[Flag], example: str) -> None:
        name, *self.aliases = names.split()
        super().__init__(name, help=inspect.getdoc(action))
        self.action = action
        self.example = example
        self.flags = tuple(flags)

    @property
    def positional(self) -> Flag | None:
        return next((flag for flag in self.flags if flag.positional), None)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        # Made on demand: a group holds hundreds of flags, and one command runs.
        if not self.params:
            flags = (*self.flags, *GLOBAL, *OLD_NAMESPACES)
            self.params = [_Option(flag, f"flag_{index}") for index, flag in enumerate(flags)]
            if flag := self.positional:
                self.params.append(_Argument(flag))
        return super().get_params(ctx)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        # Without the `--no-` forms, which exist only to carry `--flag=false`.
        inner = {name for option in self.params for name in option.secondary_opts}
        return [item for item in super().shell_complete(ctx, incomplete) if item.value not in inner]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_example(formatter, self.example)

    def invoke(self, ctx: click.Context) -> None:
        flags, given = _flags_of(ctx), _given(ctx)
        flag, argument = self.positional, ctx.params.get("argument")
        if flag and argument is not None and given.setdefault(flag.key, argument) != argument:
            raise Invalid(f"{flag.name} and the argument {argument!r} differ; give only one")
        call = Call(flags, given)
        for flag in flags:
            if flag.instead:
                call.at_most_one(flag.key, flag.instead)
            if flag.required and given.get(flag.key, "") == "" and flag.instead not in given:
                raise click.UsageError(f"need {flag.name} argument", ctx)
            if flag.refused and given.get(flag.key):
                raise Invalid(f"{flag.name} is not supported: {flag.refused}")
            if flag.ignored and flag.key in given:
                call.warn(f"{flag.name} is ignored: {flag.ignored}")
        try:
            self.action(call)
        except (Invalid, NotFound) as error:
            from fissile.cli.names import suggestion

            error.args = (str(error) + suggestion(call, flags, ctx, str(error)),)
            raise


class Group(click.Group):
    def __init__(self, name: str, summary: str, *, example: str) -> None:
        super().__init__(name, help=summary, subcommand_metavar="COMMAND")
        self.example = example
        # Each alias, and the name that it stands for.
        self.aliases: dict[str, str] = {}

    def add(self, command: click.Command) -> None:
        self.add_command(command)
        self.aliases |= dict.fromkeys(getattr(command, "aliases", ()), str(command.name))

    def action(self, names: str, *flags: Flag, example: str) -> Callable[[Action], Action]:
        """Adds a command. The function's docstring is its help."""

        def declare(action: Action) -> Action:
            self.add(Command(names, action, flags, example))
            return action

        return declare

    def lacks(self, names: str, reason: str) -> None:
        self.add(Unsupported(names, reason))

    def find(self, name: str) -> click.Command | None:
        return self.commands.get(name)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.find(self.aliases.get(cmd_name, cmd_name))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name, command in self.commands.items() if not command.hidden]

    def spellings(self, name: str) -> list[str]:
        return [name, *(alias for alias, meant in self.aliases.items() if meant == name)]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(
                [
                    (", ".join(self.spellings(name)), command.get_short_help_str(80))
                    for name in self.list_commands(ctx)
                    if (command := self.find(name))
                ]
            )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_example(formatter, self.example)


class Unsupported(click.Command):
    """A command of Fission's that Fissile refuses by name, whatever flags it is given."""

    def __init__(self, names: str, reason: str) -> None:
        name, *self.aliases = names.split()
        super().__init__(name, hidden=True)
        self.reason = reason

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        raise Invalid(f"`{ctx.command_path}` is not supported: {self.reason}")


def command(names: str, *flags: Flag, example: str) -> Callable[[Action], Command]:
    """Declares a top-level command."""
    return lambda action: Command(names, action, flags, example)


def _write_example(formatter: click.HelpFormatter, example: str) -> None:
    with formatter.section("Example"):
        formatter.write(f"  fissile {example}\n")
