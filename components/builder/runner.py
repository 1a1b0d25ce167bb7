"""What it means to run a build command, wherever that happens."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fissile.components.builder.build_log import BuildLog
from fissile.environments.python.fissile_manifests import Manifest, ManifestError, read_manifest
from fissile.model.errors import Invalid
from fissile.model.resources.environment import Environment

DEFAULT_COMMAND = "build"
LAYER_COMMAND = (DEFAULT_COMMAND, "--dependencies")

_SHELL_SYNTAX = re.compile(r"[;&$()<>|`\n\0]")


@dataclass(frozen=True)
class Order:
    # An archive that is still packed, or a single file.
    source: Path
    command: tuple[str, ...]
    environment: Environment
    # For the runner's own use. It is removed afterwards.
    folder: Path

    @property
    def keeps_top_folder(self) -> bool:
        """Whether the source's top folder goes back on the result. Entry points may name it."""
        return not self.environment.spec.keep_archive and self.command != LAYER_COMMAND


class Runner(Protocol):
    # Results are reused only while this stays the same.
    identity: str

    async def run(self, order: Order, build_log: BuildLog) -> Path:
        """Returns the result as one checked file, or raises FissileError with the cause.

        When it is cancelled, nothing that it started is left running.
        """


def split_command(command: str) -> tuple[str, ...]:
    if found := _SHELL_SYNTAX.search(command.strip()):
        raise Invalid(
            f"the build command holds {found[0]!r}, but no shell runs it; put the commands in a "
            "script, and use `--buildcmd ./build.sh`"
        )
    program, *arguments = command.split() or [DEFAULT_COMMAND]
    return (DEFAULT_COMMAND if program == "/build" else program, *arguments)


def manifest_of(project: Path) -> Manifest:
    try:
        return read_manifest(project)
    except ManifestError as error:
        raise Invalid(str(error)) from None
