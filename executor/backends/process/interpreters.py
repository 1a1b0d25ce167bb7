"""The Python runtime under another interpreter than Fissile's own."""

import asyncio
import os
import sys
from pathlib import Path

import fissile.environments.python
from fissile.executor.backends.protocol import Template
from fissile.fetcher.cache import Parts
from fissile.fetcher.pythons import OWN, Python, need_python, python_for_image
from fissile.model.resources.languages import python_of_image

from .installs import Install, Installer

_RUNTIME = Path(fissile.environments.python.__file__).parent
# pip, since it follows this machine's settings for an index.
_INSTALL = (
    '"$1" -I -m venv --without-pip . && ours=$2 && shift 2 && '
    '"$ours" -I -m pip --python bin/python install --quiet --requirement requirements.txt "$@"'
)

_installer = Installer()


def python_of(template: Template) -> Python:
    return python_for_image(python_of_image(template.image))


def runtime_install(python: Python, language: str) -> Install:
    """A virtual environment with what the runtime's image holds."""
    more = ("fastapi",) if language == "python-fastapi" else ()
    command = ("/bin/sh", "-c", _INSTALL, "sh", python.path, sys.executable, *more)
    return Install.of(_RUNTIME, command, os.environ.get("PATH", os.defpath))


async def other_python(template: Template, code: Parts) -> str:
    """The interpreter that the code needs, ready to run, unless the instance has it already."""
    named = python_of_image(template.image)
    if not named and code.python in ("", OWN.series):
        return ""
    current = await asyncio.to_thread(python_of, template)
    series = code.python or _unrecorded(code.project, current)
    if series == current.series:
        return ""
    because = "the package was built for Python"
    python = await asyncio.to_thread(need_python, f"=={series}.*", because)
    if python == OWN:
        return python.path
    await _installer.ensure(install := runtime_install(python, template.language))
    return str(install.folder / "bin/python")


def _unrecorded(project: Path, current: Python) -> str:
    """Packages beside the source were installed for our own Python, unless their tags differ."""
    wheels = [path.read_bytes() for path in project.glob("*.dist-info/WHEEL")]
    fits = not wheels or any(b"-cp3%d-" % current.minor in wheel for wheel in wheels)
    return current.series if fits else OWN.series
