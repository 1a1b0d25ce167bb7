"""The peers are no dependencies of the project, so they are installed into the user's cache."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from benchmarks.rig import require
from fissile.home import cache

DBOS = "3.9.0"
RESTATE = "1.8.1"
WORKFLOWS = (f"dbos=={DBOS}", "restate-sdk==1.5.5", "granian==2.8.10", "uvloop==0.24.0")


def python(*libraries: str) -> Path:
    folder, uv = cache() / f"peers/{sys.implementation.cache_tag}", find_uv_bin()
    if not (folder / "bin/python").exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder]
    subprocess.run([*install, *libraries], check=True)
    return folder / "bin/python"


def node_modules(package: str, version: str) -> Path:
    folder = cache() / f"peers/{package.rpartition('/')[2]}-{version}"
    if not (folder / "node_modules" / package).exists():
        # A script of one of Restate's dependencies would report the installation.
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--silent"]
        command = [require("npm"), "install", *flags, "--prefix", folder, f"{package}@{version}"]
        subprocess.run(command, check=True)
    return folder / "node_modules"


def restate_server() -> Path:
    modules = node_modules("@restatedev/restate-server", RESTATE)
    return next(modules.glob("@restatedev/restate-server-*/bin/restate-server"))
