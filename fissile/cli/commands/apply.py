"""`fissile apply`"""

import sys
from pathlib import Path

from fissile.cli import terminal
from fissile.cli.applying import DRY_RUN, WAIT, finish, report, send
from fissile.cli.call import Call
from fissile.cli.flags import NO_CHECK, PATH, Flag
from fissile.cli.groups import command
from fissile.model.errors import Invalid
from fissile.specs.folder import read_files, yaml_files
from fissile.specs.manifests import Manifests
from fissile.specs.text import LARGEST_FILE, decode
from fissile.specs.writing import root_of


@command(
    "apply",
    Flag(
        "--filename --file -f",
        "A YAML or JSON file, a folder of YAML, or - for standard input.",
        PATH,
        repeat=True,
        required=True,
    ),
    WAIT,
    NO_CHECK,
    DRY_RUN,
    example="apply -f function.yaml",
)
def apply(call: Call) -> None:
    """Create or replace the objects in manifests: all of them, or none."""
    manifests = Manifests(call.namespace)
    for name in call["filename"]:
        path = Path(name)
        if name == "-":
            text = decode(sys.stdin.buffer.read(LARGEST_FILE + 1), "<stdin>", call.warn)
            manifests.read(text, "<stdin>", Path())
        elif name and path.is_dir():
            read_files(manifests, yaml_files(path), root_of(path))
        else:
            read_files(manifests, [path], root_of(path.parent))
    report(call, manifests)
    if not manifests.resources:
        raise Invalid(f"there is nothing to apply in {', '.join(call['filename'])}")
    outcomes = send(call, manifests, dry_run=call["dry-run"])
    for key, result in outcomes:
        terminal.say(f"{key.kind.lower()} '{key.name}' {result}")
    finish(call, manifests, outcomes)
