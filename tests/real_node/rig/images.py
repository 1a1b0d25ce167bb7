"""Builds the guest's root, the stand-ins for base images, and Fissile's images."""

import os
import platform
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

import yaml

from fissile.home import cache
from fissile.supervisor.nats_program import find
from tests.real_node.rig import registry
from tests.real_node.rig.containerfile import Builder
from tests.support.kubernetes.installation import CHART

CACHE = cache() / "node"
PARTS, SERVED = CACHE / "parts", CACHE / "served"
REPOSITORY = Path(__file__).parents[3]
RELEASE = "1909506"
RELEASED = CACHE / RELEASE
VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
NAMES = sorted(it.stem for it in REPOSITORY.glob("deploy/images/*.Containerfile"))
NAMES.remove("standalone")
# The stage of our container file that stands in for each.
BASES = {
    "debian:trixie-slim": "debian",
    "python:3.13-slim": "python-slim",
    "python:3.13": "python",
    "node:22-slim": "node-slim",
    "node:22": "node",
    "golang:1.26-trixie": "golang",
    "nats:2.15.3": "nats",
    "pause:1": "pause",
}
# Programs, and their packages.
_NEEDED = {name: name for name in ("debootstrap", "micromamba")}
_NEEDED |= {"mke2fs": "e2fsprogs", "ssh": "openssh-client", "go": "golang"}


def build_bases():
    """Returns a builder that knows them, and the stages `guest` and `qemu`."""
    _check_machine()
    builder = Builder(CACHE / "layers")
    for folder in PARTS, builder.folder:
        folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([Path(__file__).with_name("fetch"), PARTS], check=True)
    shutil.copy(find().path, PARTS / "nats-server")
    shutil.copy(ssl.get_default_verify_paths().cafile, PARTS / "authorities")
    stages = builder.build(Path(__file__).with_name("Containerfile"), PARTS)
    builder.images |= {name: stages[name] for name in ("guest", "qemu")}
    for name, stage in BASES.items():
        builder.images[name] = stages[stage]
        registry.publish(SERVED, f"library/{name}", stages[stage])
    return builder


def build_current(builder, names=NAMES):
    """Returns their names, as does the next."""
    with tempfile.TemporaryDirectory() as context:
        # Like .dockerignore, it leaves out what no image needs.
        left_out = "':!:.*' :!benchmarks :!docs :!examples :!tests ':!:[A-Q]*.md' :!Makefile"
        files = f"git ls-files -z --cached --others --exclude-standard -- {left_out}"
        _shell(f"{files} | tar -c --null -T - | tar -x -C {context}")
        return [_build(builder, Path(context), name, VERSION) for name in names]


def build_released(builder):
    RELEASED.mkdir(exist_ok=True)
    _shell(f"git archive {RELEASE} | tar -x -C {RELEASED}")
    # Its Azure extra needs a compiler, which its container file lacks.
    return [
        _build(builder, RELEASED, it, "released", EXTRAS="kafka")
        for it in ("fissile", "python-env")
    ]


def _check_machine():
    assert os.geteuid() == 0, "Run this as root: it builds in a chroot."
    assert platform.machine() == "x86_64", "This needs an x86-64 machine."
    missing = [package for program, package in _NEEDED.items() if not shutil.which(program)]
    assert not missing, f"Install these first: {' '.join(missing)}"


def _build(builder, context, name, tag, **arguments):
    stages = builder.build(context / f"deploy/images/{name}.Containerfile", context, **arguments)
    name, image = f"fissile/{name}:{tag}", [*stages.values()][-1]
    registry.publish(SERVED, name, image)
    builder.images[f"localhost/{name}"] = image
    return f"localhost/{name}"


def _shell(command):
    subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=REPOSITORY, check=True)
