"""The `python3`, `pip3`, `uv` and `build` that a build finds on its PATH."""

import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from uv import find_uv_bin

import fissile.environments
from fissile.fetcher.pythons import OWN, Python
from fissile.model.resources.languages import Language

_ENVIRONMENTS = Path(fissile.environments.__file__).parent


def default_build(language: Language | None) -> Path | None:
    if language is None:
        return None
    script = _ENVIRONMENTS / language.partition("-")[0] / "build.py"
    return script if script.exists() else None


def make_toolchain(folder: Path, build_script: Path | None, python: Python) -> Path:
    """Returns the folder of programs.

    It belongs to a throwaway virtual environment, so that a script's `pip3 install` without `-t`
    cannot change Fissile's own installation. With our own interpreter, it sees our packages.
    """
    programs = folder / "bin"
    if python == OWN:
        venv.create(folder, symlinks=True)
        own_packages = [*site.getsitepackages(), site.getusersitepackages()]
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        (packages / "runtime.pth").write_text("\n".join(p for p in sys.path if p in own_packages))
    else:
        subprocess.run([python.path, "-I", "-m", "venv", "--without-pip", folder], check=True)
        # pip is pure Python, so a script's `python3 -m pip` can use ours.
        pip = Path(str(distribution("pip").locate_file("pip")))
        (folder / f"lib/python{python.series}/site-packages/pip").symlink_to(pip)
    if (pip_settings := Path(sys.prefix, "pip.conf")).exists():
        shutil.copy(pip_settings, folder)
    for name in ("pip", "pip3", f"pip{python.series}"):
        _write_launcher(
            programs / name, str(programs / "python3"), "-I", "-u", "-Xutf8", "-m", "pip"
        )
    (programs / "uv").symlink_to(find_uv_bin())
    if build_script:
        _write_launcher(programs / "build", sys.executable, "-P", str(build_script))
    return programs


def _write_launcher(path: Path, *command: str) -> None:
    """Without -I or -P, a `random.py` in the user's source would replace the standard library's."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)
