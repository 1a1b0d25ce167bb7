"""Runtimes that are installed or compiled once, into the user's cache."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from fissile.model.errors import FissileError

_TIME_LIMIT = 600
_LONGEST_OUTPUT = 2000
_NOT_SOURCE = shutil.ignore_patterns("__pycache__", "node_modules", "*.py")


@dataclass(frozen=True)
class Install:
    source: Path
    # Runs in a copy of the source, which then becomes `folder` by one rename.
    command: tuple[str, ...]
    path: str
    folder: Path

    @classmethod
    def of(cls, source: Path, command: tuple[str, ...], path: str) -> Self:
        tool = Path(command[0]).resolve()
        identity = f"{_digest(source)} {tool} {tool.stat().st_mtime_ns} {command[1:]}"
        name = f"{source.name}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cls(source, command, path, home / "fissile" / "runtimes" / name)

    def run(self) -> None:
        if self.folder.exists():
            return
        failure = f"cannot install the {self.source.name} runtime into {self.folder.parent}"
        try:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
                draft = shutil.copytree(self.source, Path(scratch, "draft"), ignore=_NOT_SOURCE)
                self._run_command(draft)
                # Fails only if another process was quicker.
                with suppress(OSError):
                    draft.rename(self.folder)
        except subprocess.CalledProcessError as error:
            output = error.output.decode(errors="replace").strip()[-_LONGEST_OUTPUT:]
            raise FissileError(f"{failure}: `{' '.join(self.command)}` said: {output}") from error
        except (OSError, subprocess.TimeoutExpired) as error:
            raise FissileError(f"{failure}: {error}") from error

    def _run_command(self, folder: Path) -> None:
        machine = {k: v for k, v in os.environ.items() if not k.startswith("FISSILE_")}
        subprocess.run(
            self.command,
            cwd=folder,
            env=machine | {"PATH": self.path, "GOWORK": "off", "GOFLAGS": "-buildvcs=false"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIME_LIMIT,
            check=True,
        )


class Installer:
    """Instances that start together wait for one run."""

    def __init__(self) -> None:
        self._running: dict[Path, asyncio.Future[None]] = {}

    async def ensure(self, install: Install) -> None:
        if install.folder.exists():
            return
        run = self._running.get(install.folder)
        if run is None or run.done():
            run = asyncio.get_running_loop().run_in_executor(None, install.run)
            self._running[install.folder] = run
        await asyncio.shield(run)


@cache
def _digest(source: Path) -> str:
    digest = hashlib.sha256()
    for folder, folders, files in os.walk(source):
        folders[:] = sorted(set(folders) - _NOT_SOURCE(folder, folders))
        for name in sorted(set(files) - _NOT_SOURCE(folder, files)):
            digest.update(name.encode() + Path(folder, name).read_bytes())
    return digest.hexdigest()
