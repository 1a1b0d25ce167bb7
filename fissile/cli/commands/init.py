"""`fissile init`"""

import os
import shlex
from pathlib import Path

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import PATH, SWITCH, Flag, one_of
from fissile.cli.groups import command
from fissile.model.errors import Invalid
from fissile.specs.scaffold import APP, LANGUAGES, project_name, write_project


@command(
    "init",
    Flag("--folder", "Where to write it.", PATH, default=".", positional=True),
    Flag("--language --lang", "The functions' language.", one_of(*LANGUAGES), default="python"),
    Flag("--app", "Write a Python app in one file, with no specs.", SWITCH),
    Flag("--name", "What its resources' names start with: the folder's name unless given."),
    example="init shop --app",
)
def init(call: Call) -> None:
    """Write a small working project, with a route and a topic trigger."""
    folder = Path(call["folder"])
    if call["app"] and call["language"] != "python":
        raise Invalid("an app is written in Python; leave out --app or --language")
    kind = APP if call["app"] else call["language"]
    name = call["name"] or project_name(folder.resolve().name, kind)
    files = write_project(folder, name, kind)
    terminal.say(f"project '{name}' created")
    for path in files:
        terminal.say(f"  {folder / path}")
    enter = "" if folder.samefile(os.curdir) else f"cd {shlex.quote(str(folder))} && "
    terminal.say(f"Run it with: {enter}fissile dev")
