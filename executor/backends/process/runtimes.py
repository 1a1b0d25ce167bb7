"""What runs each language on this machine, and what has to be installed for it."""

import importlib.util
import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import fissile
from fissile.executor.backends.protocol import Template
from fissile.fetcher.pythons import OWN
from fissile.model.errors import Invalid
from fissile.model.resources.languages import LANGUAGES

from . import launcher
from .installs import Install
from .interpreters import python_of, runtime_install

_ENVIRONMENTS = Path(fissile.__file__).parent / "environments"
_LAUNCHER = Path(launcher.__file__)

# These are forked from a preloaded parent: the file, and the extra and module that it needs.
_FORKED = {
    "python": ("python/server.py", ""),
    "python-fastapi": ("python/fastapi_server.py", "fastapi"),
    "binary": ("binary/server.py", ""),
    "wasm": ("wasm/server.py", "wasmtime"),
}
_EXTRAS = {"fastapi": "fastapi", "wasmtime": "wasm"}


@dataclass(frozen=True)
class Runtime:
    # The file that the zygote loads.
    server: Path
    variables: dict[str, str] = field(default_factory=dict)
    install: Install | None = None


def runtime_for(template: Template) -> Runtime:
    """Raises Invalid, with the name of whatever this machine lacks."""
    path = dict(template.variables).get("PATH") or os.environ.get("PATH", os.defpath)
    if template.command:
        name, *arguments = template.command
        advice = "give --runtime-command a program on PATH, or an absolute path"
        return _launched([_program(name, path, advice), *arguments], launcher.ON_PORT)
    if template.language in _FORKED:
        server, module = _FORKED[template.language]
        if template.is_python and (python := python_of(template)) != OWN:
            install = runtime_install(python, template.language)
            command = [str(install.folder / "bin/python"), str(_ENVIRONMENTS / server)]
            return _launched(command, launcher.ON_SOCKET, install)
        if module and importlib.util.find_spec(module) is None:
            raise Invalid(
                f"{template.language} functions need {module}; "
                f"run `pip install 'fissile[{_EXTRAS[module]}]'`"
            )
        return Runtime(_ENVIRONMENTS / server)
    if template.language == "node":
        advice = "install Node.js 20.19 or later, with npm"
        node, npm = _program("node", path, advice), _program("npm", path, advice)
        install = Install.of(_ENVIRONMENTS / "node", (npm, "ci", "--ignore-scripts"), path)
        return _launched([node, str(install.folder / "server.js")], launcher.ON_SOCKET, install)
    if template.language == "go":
        go = _program("go", path, "install Go 1.21 or later")
        install = Install.of(_ENVIRONMENTS / "go", (go, "build", "-o", "server", "./host"), path)
        return _launched([str(install.folder / "server")], launcher.ON_SOCKET, install)
    raise Invalid(
        f"the image {template.image!r} does not tell which language it runs; give the environment "
        f"a --runtime-command, or a --runtime, one of: {', '.join(LANGUAGES)}"
    )


def _launched(command: list[str], listens: str, install: Install | None = None) -> Runtime:
    return Runtime(_LAUNCHER, {launcher.ORDER: json.dumps([listens, *command])}, install)


def _program(name: str, path: str, advice: str) -> str:
    found = shutil.which(name, path=path)
    if found is None or not Path(found).is_absolute():
        raise Invalid(f"the program {name!r} is not on this machine; {advice}")
    return found
