"""Where nats-server can be got. Each source leaves the program in a scratch folder."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fissile.model.errors import Invalid, NotFound

_MODULE = "github.com/nats-io/nats-server/v2"
_RELEASES = "https://github.com/nats-io/nats-server/releases/download"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm7", "i686": "386"}


class Source(NamedTuple):
    name: str
    fetch: Callable[[str, Path], Path]


def release_name(version: str) -> str:
    machine = platform.machine()
    return f"nats-server-v{version}-{sys.platform}-{_ARCHITECTURES.get(machine, machine)}"


def _build_with_go(version: str, scratch: Path) -> Path:
    _run("go", "install", f"{_MODULE}@v{version}", cwd=scratch, GOBIN=str(scratch), CGO_ENABLED="0")
    return scratch / "nats-server"


def _download_release(version: str, scratch: Path) -> Path:
    base = f"{os.environ.get('FISSILE_NATS_RELEASES') or _RELEASES}/v{version}"
    name = release_name(version)
    sums = _download(base, "SHA256SUMS", scratch).read_text(errors="replace")
    archive = _download(base, f"{name}.tar.gz", scratch)
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    if [digest, archive.name] not in (line.split() for line in sums.splitlines()):
        raise Invalid(f"{archive.name} does not match its published SHA-256")
    program = scratch / "nats-server"
    with tarfile.open(archive) as files:
        inside = f"{name}/nats-server"
        content = files.extractfile(inside) if inside in files.getnames() else None
        if content is None:
            raise Invalid(f"{archive.name} holds no nats-server")
        program.write_bytes(content.read())
    program.chmod(0o755)
    return program


def _unpack_debian_package(_: str, scratch: Path) -> Path:
    _run("apt-get", "download", "nats-server", cwd=scratch)
    for package in scratch.glob("*.deb"):
        _run("dpkg-deb", "--extract", str(package), "files", cwd=scratch)
    for program in scratch.glob("files/usr/*bin/nats-server"):
        return program
    raise NotFound("the package holds no nats-server")


def _download(base: str, name: str, scratch: Path) -> Path:
    path = scratch / name
    with urllib.request.urlopen(f"{base}/{name}", timeout=20) as reply, path.open("wb") as file:
        shutil.copyfileobj(reply, file)
    return path


def _run(*command: str, cwd: Path, **variables: str) -> None:
    if shutil.which(command[0]) is None:
        raise NotFound(f"{command[0]} is not installed")
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise NotFound(said.rpartition("\n")[2] or f"{command[0]} failed")


SOURCES = (
    Source("its source, with `go install`", _build_with_go),
    Source("its makers' release", _download_release),
    Source("Debian's package", _unpack_debian_package),
)
