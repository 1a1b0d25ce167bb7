"""Makes a function's dependencies act as a virtual environment, for it and for its children."""

import os
import shlex
import site
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .loader import Source, prefer_packages_of

# Where a build leaves the hooks of editable installs, and what stands for the project in them.
EDITABLE = ".fissile-editable"
PROJECT = "/@fissile-project@"

_SITE_PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)
_RUNTIME = str(Path(__file__).parents[1])


def switch_python(options: Mapping[str, Any], listener: int) -> None:
    """Starts again under the interpreter that the order names, if it names one.

    The order's connection closes with no answer, and the executor sends it again.
    """
    if python := options.get("python"):
        os.set_inheritable(listener, True)
        os.execve(python, [python, sys.argv[0]], os.environ | {"RUNTIME_FD": str(listener)})


def activate(source: Source, options: Mapping[str, Any]) -> None:
    """Sets up imports for the function's code, its dependencies and its own PYTHONPATH."""
    names = os.listdir(source.path) if source.is_folder else []  # noqa: PTH208 - quicker
    own_path = _own_python_path(source, options)
    if layer := options.get("dependencies"):
        packages = Path(layer, _SITE_PACKAGES)
        if not packages.is_dir():
            built_for = ", ".join(path.name for path in Path(layer).glob("lib/python*"))
            raise ImportError(
                f"the dependencies are for {built_for}, and this is {_SITE_PACKAGES.split('/')[1]}"
                "; give the environment a runtime and a builder with the same Python"
            )
        prefer_packages_of(Source(str(packages), True, ""), is_layer=True)
        _enter(source, Path(layer), packages, Path(options["project"]))
    elif record := next((name for name in names if name.endswith(".dist-info")), ""):
        # Installed beside the source, as by `pip install -t`.
        project = Path(source.path, record).resolve().parent
        _enter(source, project, Path(source.path), project)
    else:
        prefer_packages_of(source)
        # PYTHONPATH comes before the standard library, which a child must keep.
        if names and sys.stdlib_module_names.isdisjoint(name.partition(".")[0] for name in names):
            inherited = os.environ.get("PYTHONPATH")
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (inherited, source.path)))
    sys.path[:0] = own_path


def _own_python_path(source: Source, options: Mapping[str, Any]) -> list[str]:
    """Python read the variable before this instance had a function. Paths start at the code."""
    if not (given := (options.get("variables") or {}).get("PYTHONPATH")):
        return []
    base = Path(source.path) if source.is_folder else Path(source.path).parent
    entries = [str(base / entry) for entry in given.split(os.pathsep)]
    os.environ["PYTHONPATH"] = os.pathsep.join(entries)
    return entries


def _enter(source: Source, prefix: Path, packages: Path, project: Path) -> None:
    installed = [entry for entry in sys.path if entry.endswith("-packages")]
    installed = [entry for entry in installed if entry != str(packages)]
    prefer_packages_of(source)
    volume = Path(source.path).parent
    venv = Path(
        tempfile.mkdtemp(prefix=".venv-", dir=volume if os.access(volume, os.W_OK) else None)
    )
    own = venv / _SITE_PACKAGES
    own.mkdir(parents=True)
    for hook in ((packages if prefix != project else project) / EDITABLE).glob("*.p[yt]*"):
        (own / hook.name).write_bytes(hook.read_bytes().replace(PROJECT.encode(), bytes(project)))
    python = _write_programs(venv, prefix / "bin")
    if prefix != project:
        for entry in prefix.iterdir():
            if entry.name not in ("bin", "lib"):
                (venv / entry.name).symlink_to(entry)

    sys.executable, sys.prefix, sys.exec_prefix = str(python), str(venv), str(venv)
    if sysconfig := sys.modules.get("sysconfig"):
        sysconfig.get_config_vars().update(base=str(venv), platbase=str(venv))
    os.environ["VIRTUAL_ENV"] = str(venv)
    os.environ["PATH"] = os.pathsep.join((str(python.parent), os.environ.get("PATH", os.defpath)))

    before = len(sys.path)
    site.addsitedir(str(packages))
    site.addsitedir(str(own))
    # What .pth files add comes before the runtime's own packages too.
    added, sys.path[before:] = sys.path[before:], []
    last = sys.path.index(str(packages)) + 1
    sys.path[last:last] = added

    # A child reads this after the editable hooks, as its name comes last.
    steps = [f"sys.path.append({source.path!a})"] if source.is_folder else []
    steps += [f"site.addsitedir({str(packages)!a})", f"sys.path.extend({[*installed, _RUNTIME]!a})"]
    (own / "~fissile.pth").write_text(f"import site, sys; {'; '.join(steps)}\n")


def _write_programs(venv: Path, scripts: Path) -> Path:
    """Returns the interpreter. A script's first line names the one that installed it."""
    base = Path(sys.executable).resolve()
    (venv / "pyvenv.cfg").write_bytes(
        b"home = %b\ninclude-system-site-packages = false\n" % bytes(base.parent)
    )
    programs = venv / "bin"
    programs.mkdir()
    python = programs / "python"
    for name in ("python", "python3", f"python3.{sys.version_info.minor}"):
        (programs / name).symlink_to(base)
    for script in scripts.glob("*"):
        program = programs / script.name
        if not script.is_file() or program.exists():
            continue
        with script.open("rb") as file:
            first, second = file.readline(4096), file.readline(4096)
        if first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'")):
            command = shlex.join((str(python), str(script)))
            program.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
            program.chmod(0o755)
        else:
            program.symlink_to(script)
    return python
