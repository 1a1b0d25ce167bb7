"""The peers are no dependencies of the project, so they are installed into the user's cache."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from benchmarks.rig import require
from fissile.home import cache

DBOS = "3.9.0"
RESTATE = "1.8.1"
_LIBRARIES = (f"dbos=={DBOS}", "restate-sdk==1.5.5", "granian==2.8.10", "uvloop==0.24.0")


def python() -> Path:
    """One that has DBOS and Restate's SDK."""
    folder, uv = cache() / f"peers/{sys.implementation.cache_tag}", find_uv_bin()
    if not (folder / "bin/python").exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder]
    subprocess.run([*install, *_LIBRARIES], check=True)
    return folder / "bin/python"


def restate_server() -> Path:
    folder = cache() / f"peers/restate-{RESTATE}"
    program = "node_modules/@restatedev/restate-server-*/bin/restate-server"
    if not any(folder.glob(program)):
        # A script of one of its dependencies would report the installation.
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--silent"]
        package = f"@restatedev/restate-server@{RESTATE}"
        subprocess.run([require("npm"), "install", *flags, "--prefix", folder, package], check=True)
    return next(folder.glob(program))
