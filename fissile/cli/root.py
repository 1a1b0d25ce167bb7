"""The top-level commands. Each is imported only when it is named, which keeps start-up short."""

from importlib import import_module

import click

from fissile.cli.groups import Group

# Each command's name and aliases, and where it is in `commands/`.
_COMMANDS = {
    "init": "init:init",
    "dev": "dev:dev",
    "deploy": "deploy:deploy",
    "undeploy": "deploy:undeploy",
    "up": "server:up",
    "run": "server:run",
    "status": "server:status",
    "top": "top:top",
    "trace": "trace:trace",
    "events": "events:events",
    "console": "console:console",
    "environment env": "environment:group",
    "function fn": "function:group",
    "httptrigger route ht": "route:group",
    "mqtrigger mqt": "message_queue_trigger:group",
    "timetrigger tt timer": "time_trigger:group",
    "watch w": "watch:group",
    "workflow wf": "workflow:group",
    "alias": "alias:group",
    "canary canary-config": "canary:group",
    "topic": "topic:group",
    "delayed": "delayed:group",
    "token": "token:group",
    "package pkg": "package:group",
    "archive ar": "archive:group",
    "secret": "configuration:secret",
    "configmap cm": "configuration:configmap",
    "spec specs": "spec:group",
    "apply": "apply:apply",
    "version": "installation:version",
    "check": "check:check",
    "backup": "backup:backup",
    "restore": "backup:restore",
    "completion": "completion:completion",
}
# For the commands that are plain click ones, and so declare none.
_EXAMPLES = {"up": "up --router-port 9000", "run": "run router", "status": "status -o json"}


class _Root(Group):
    def __init__(self) -> None:
        super().__init__(
            "fissile",
            "Fissile runs functions when events arrive.",
            example="fn create --name hello --env python --code hello.py --url /hello",
        )
        self._places: dict[str, str] = {}
        for names, place in _COMMANDS.items():
            name, *aliases = names.split()
            self._places[name] = place
            self.aliases |= dict.fromkeys(aliases, name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._places)

    def find(self, name: str) -> click.Command | None:
        if name not in self._places:
            return super().find(name)
        module, _, attribute = self._places[name].partition(":")
        command: click.Command = getattr(import_module(f"fissile.cli.commands.{module}"), attribute)
        if name in _EXAMPLES and "Example:" not in (epilog := command.epilog or ""):
            command.epilog = f"{epilog}\n\n\b\nExample:\n  fissile {_EXAMPLES[name]}".lstrip("\n")
        return command


root = _Root()
root.lacks("tenant", "a namespace needs no enrolment; just name it with --namespace")
root.lacks("support", "`fissile status` and `fissile check` show the installation's state")
