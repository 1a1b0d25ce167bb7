"""Finds a nats-server that is new enough, and installs one if there is none."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from fissile.home import cache
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.supervisor.nats_sources import SOURCES, Source

Version = tuple[int, ...]

OLDEST: Version = (2, 9, 10)
PINNED: Version = (2, 15, 3)


@dataclass(frozen=True)
class NatsProgram:
    path: str
    version: Version


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def find(setting: str | None = None) -> NatsProgram:
    """From the setting, PATH, the cache, or else the first source that delivers."""
    return find_installed(setting) or _install(PINNED, SOURCES, exactly=False)


def find_installed(setting: str | None = None) -> NatsProgram | None:
    if chosen := setting or os.environ.get("FISSILE_NATS_SERVER"):
        try:
            return _examine(chosen)
        except Invalid as error:
            raise Invalid(f"{error}; check --nats-server or FISSILE_NATS_SERVER") from None
    for candidate in _candidates():
        try:
            return _examine(candidate)
        except Invalid as error:
            _say(f"Passing over a nats-server: {error}")
    return None


def find_version(version: Version) -> NatsProgram:
    """That very release, from the cache or a source."""
    path = _cached(version)
    # An old release is what Debian has, and its package needs no compiling.
    sources = (SOURCES[-1], *SOURCES[:-1]) if version == OLDEST else SOURCES
    return _examine(str(path)) if path.exists() else _install(version, sources, exactly=True)


def _candidates() -> Iterator[str]:
    if on_path := shutil.which("nats-server"):
        yield on_path
    if _cached(PINNED).exists():
        yield str(_cached(PINNED))
    # What Debian had, when the pinned release could not be got.
    if _cached(None).exists():
        yield str(_cached(None))


def _cached(version: Version | None) -> Path:
    return cache() / f"nats-server-{dotted(version) if version else 'other'}" / "nats-server"


def _examine(program: str) -> NatsProgram:
    path = shutil.which(program)
    if path is None:
        raise Invalid(f"{program} is not a program that can be run")
    try:
        said = subprocess.run(
            [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Invalid(f"{program} does not run: {error}") from None
    found = re.match(rb"nats-server: v(\d+)\.(\d+)\.(\d+)", said)
    if found is None:
        raise Invalid(f"{program} is not nats-server")
    version = tuple(map(int, found.groups()))
    if version < OLDEST:
        raise Invalid(
            f"{program} is version {dotted(version)}, and Fissile needs {dotted(OLDEST)} or later"
        )
    return NatsProgram(str(Path(path).absolute()), version)


def _install(version: Version, sources: Sequence[Source], exactly: bool) -> NatsProgram:
    cache().mkdir(parents=True, exist_ok=True)
    failures = []
    for source in sources:
        _say(f"Getting nats-server from {source.name}; this happens once")
        with tempfile.TemporaryDirectory(dir=cache()) as scratch:
            try:
                got = _examine(str(source.fetch(dotted(version), Path(scratch))))
                if exactly and got.version != version:
                    raise NotFound(f"it has version {dotted(got.version)}")
            except (FissileError, OSError, HTTPException, tarfile.TarError, EOFError) as error:
                failures.append(f"\n  {source.name}: {error}")
                continue
            # The cache only ever holds a whole program, whoever else is installing one.
            target = _cached(version if got.version == version else None)
            target.parent.mkdir(exist_ok=True)
            return NatsProgram(str(Path(got.path).replace(target)), got.version)
    raise NotFound(
        f"cannot get nats-server; install version {dotted(OLDEST)} or later on PATH, or name it "
        f"with FISSILE_NATS_SERVER{''.join(failures)}"
    )


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        print((find_version(OLDEST) if sys.argv[1:] == ["oldest"] else find()).path)
    except FissileError as failure:
        sys.exit(f"Error: {failure}")
