"""Runs a build as a process on this machine, under Fission's builder contract."""

import asyncio
import signal
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fissile import __version__
from fissile.components.builder.build_log import BuildLog
from fissile.components.builder.processes import inherited_variables, run_process
from fissile.components.builder.runner import DEFAULT_COMMAND, Order
from fissile.components.builder.toolchain import default_build, make_toolchain
from fissile.environments.python.fissile_layers import PYTHON_FILE
from fissile.environments.python.fissile_manifests import ManifestError, read_manifest
from fissile.fetcher.pythons import OWN, Python, choose_python, python_for_image
from fissile.fetcher.roots import innermost, root_for_command
from fissile.fetcher.worker import check_async, pack_async, unpack_async
from fissile.model.errors import Invalid
from fissile.model.resources.environment import Environment

_FIXED_VARIABLES = {
    # Keeps standard output in order with standard error.
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
    "PIP_NO_INPUT": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_PROGRESS_BAR": "off",
    "PIP_USER": "0",
    # With it, compiled modules are checked by hash, and so stay valid after unpacking.
    "SOURCE_DATE_EPOCH": "315532800",
}


class ProcessRunner:
    identity = f"{__version__} {sys.implementation.cache_tag} {sysconfig.get_platform()}"

    def __init__(self, machine: Mapping[str, str], hidden: Sequence[str] = ()) -> None:
        self._hidden = hidden
        self._variables = inherited_variables(machine) | _FIXED_VARIABLES

    async def run(self, order: Order, build_log: BuildLog) -> Path:
        folder, environment = order.folder, order.environment
        script = default_build(environment.spec.language)
        if script is None and order.command[0] == DEFAULT_COMMAND:
            raise Invalid(
                f"environment {environment.name!r} has no default build on this machine; give the "
                "package a --buildcmd, or the environment a --runtime"
            )
        source, output, temporary = folder / "src", folder / "deploy", folder / "tmp"
        top = await _unpack_source(order, source)
        python = await asyncio.to_thread(_python_for, source, environment)
        programs = await asyncio.to_thread(make_toolchain, folder / "tools", script, python)
        temporary.mkdir()
        variables = self._variables | _own_variables(environment, build_log)
        variables |= {
            "PATH": f"{programs}:{variables['PATH']}",
            "TMPDIR": str(temporary),
            "SRC_PKG": str(source),
            "DEPLOY_PKG": str(output),
        }
        build_log.say(f"Running {' '.join(order.command)}")
        working = source if source.is_dir() else source.parent
        view = {"hidden": self._hidden, "kept": [str(folder.resolve())]}
        if status := await run_process(order.command, working, variables, build_log.write, view):
            ending = f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else ""
            raise Invalid(f"{order.command[0]} {ending or f'exited with status {status}'}")
        if await asyncio.to_thread(_is_empty, output):
            raise Invalid(
                f"{order.command[0]} succeeded, but nothing was written to DEPLOY_PKG; end it "
                'with `cp -r "$SRC_PKG" "$DEPLOY_PKG"`'
            )
        if output.is_file():
            await check_async(output)
            return output
        if python != OWN:
            (innermost(output) / PYTHON_FILE).write_text(python.series)
        await pack_async(output, folder / "deployment", top if order.keeps_top_folder else "")
        return folder / "deployment"


def _python_for(source: Path, environment: Environment) -> Python:
    spec = environment.spec
    if not spec.is_python or spec.runtime.command:
        return OWN
    # The default build reports a faulty manifest, and a script of the user's may not need it.
    with suppress(ManifestError):
        return choose_python(read_manifest(source).requires_python, spec.python)
    return python_for_image(spec.python)


async def _unpack_source(order: Order, source: Path) -> str:
    """Returns the top folder that it took off. Its name may hold spaces, and SRC_PKG must not."""
    tree = order.folder / "unpacked"
    await unpack_async(order.source, tree)
    root = root_for_command(tree, order.command)
    root.rename(source)
    return "/".join(root.relative_to(tree).parts)


def _own_variables(environment: Environment, build_log: BuildLog) -> dict[str, str]:
    builder = environment.spec.builder
    in_pod = (builder.pod_spec or {}).get("containers") or ()
    variables = {}
    for container in (builder.container or {}, *(c for c in in_pod if c.get("name") == "builder")):
        if container.get("envFrom"):
            build_log.say("Warning: the builder's envFrom works only on Kubernetes")
        for variable in container.get("env") or ():
            name = str(variable.get("name"))
            if variable.get("valueFrom"):
                build_log.say(f"Warning: {name} is not set; valueFrom works only on Kubernetes")
            else:
                variables[name] = str(variable.get("value", ""))
    return variables


def _is_empty(output: Path) -> bool:
    if output.is_file():
        return not output.stat().st_size
    return not output.is_dir() or all(path.is_dir() for path in output.rglob("*"))
