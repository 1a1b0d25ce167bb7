"""Chooses among the Python interpreters that this machine has. None is ever downloaded."""

import os
import platform
import subprocess
import sys
import time
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from fissile.model.errors import Invalid

# The oldest that the runtime runs on.
OLDEST = 10
_SEARCH_AGAIN_AFTER = 30
_QUESTION = "import sys; print(sys.version.split()[0], sys.executable)"


class Python(NamedTuple):
    version: str
    path: str

    @property
    def minor(self) -> int:
        return int(self.version.split(".")[1])

    @property
    def series(self) -> str:
        return f"3.{self.minor}"


OWN = Python(platform.python_version(), sys.executable)


def python_for_image(series: str) -> Python:
    """`series` is what an image's name says, if anything. Without that Python, it is our own."""
    return (series and find_python(f"=={series}.*")) or OWN


def choose_python(required: str, series: str) -> Python:
    """For a project's `requires-python`, in an environment whose image names `series`."""
    default = python_for_image(series)
    if _fits(default, required):
        return default
    if series == default.series:
        raise Invalid(
            f"requires-python is {required}, and the environment's image names Python {series}; "
            "change one of them"
        )
    return need_python(required, "requires-python is")


def need_python(required: str, because: str) -> Python:
    if found := find_python(required):
        return found
    others = sorted({it.version for it in _installed()} - {OWN.version})
    also = f" (it also finds {', '.join(others)})" if others else ""
    raise Invalid(
        f"{because} {required}, and Fissile runs on Python {OWN.version}{also}; install such a "
        f"Python, 3.{OLDEST} or later, on the PATH or with uv or pyenv"
    )


def find_python(required: str) -> Python | None:
    """Of those that fit, the nearest to our own."""
    if _fits(OWN, required):
        return OWN
    fitting = [python for python in _installed() if _fits(python, required)]
    return min(fitting, key=lambda python: abs(python.minor - OWN.minor), default=None)


def _fits(python: Python, required: str) -> bool:
    return SpecifierSet(required).contains(python.version, prereleases=True)


def _installed() -> list[Python]:
    return _search(int(time.monotonic() / _SEARCH_AGAIN_AFTER))


@lru_cache(maxsize=1)
def _search(period: int) -> list[Python]:
    home = Path.home()
    pyenv = Path(os.environ.get("PYENV_ROOT") or home / ".pyenv")
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or home / ".local/share/uv/python")
    # pyenv's shims are slow, and run only the version that is selected.
    folders = [Path(it) for it in os.get_exec_path() if Path(it) != pyenv / "shims"]
    folders += sorted([*uv.glob("cpython-*/bin"), *pyenv.glob("versions/3.*/bin")])
    paths = [path.resolve() for folder in folders for path in folder.glob("python3.[1-9][0-9]")]
    found = (_inspect(path, path.stat().st_mtime) for path in paths if path.exists())
    return [python for python in found if python and python.minor >= OLDEST]


@cache
def _inspect(path: Path, modified: float) -> Python | None:
    try:
        answer = subprocess.check_output([path, "-ISc", _QUESTION], timeout=30)
        return Python(*os.fsdecode(answer).strip().split(" ", 1))
    except (OSError, subprocess.SubprocessError):
        return None
