"""Imports an app in a child process, with its dependencies, and returns what it declares."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import fissile.environments.python
from fissile.client.documents import Json
from fissile.components.builder.toolchain import default_build, make_toolchain
from fissile.environments.python.fissile_layers import LOCAL_FILE
from fissile.environments.python.fissile_manifests import Manifest
from fissile.executor.backends.process.interpreters import runtime_install
from fissile.fetcher.pythons import OWN, Python, choose_python
from fissile.home import cache
from fissile.model.errors import Invalid

IMPORT_TIME_LIMIT = 120

_SCRIPT = Path(fissile.environments.python.__file__).with_name("fissile_describe.py")
_OUTPUT_SHOWN = 4000


def describe(
    code: Path, module: str, manifest: Manifest, stage: str, note: Callable[[str], None]
) -> Json:
    """`code` is a copy of what is deployed, in a scratch folder. The answer may be an `error`."""
    python = choose_python(manifest.requires_python, "")
    program, options = python.path, {}
    if python != OWN:
        (runtime := runtime_install(python, "python")).run()
        program = str(runtime.folder / "bin/python")
    if manifest.name:
        options = {"dependencies": str(_layer(code, manifest, python, note)), "project": str(code)}
    order, answer, output = (code.with_name(name) for name in ("order", "answer", "output"))
    order.write_text(json.dumps({"code": str(code), "module": module, "options": options}))
    try:
        # Into a file, since a process that the import starts would hold a pipe open.
        with output.open("wb") as log:
            status = subprocess.call(
                [program, _SCRIPT, order, answer],
                env=os.environ | {"FISSILE_STAGE": stage},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=IMPORT_TIME_LIMIT,
            )
    except subprocess.TimeoutExpired:
        cause = f"took over {IMPORT_TIME_LIMIT} s; move slow work to an @app.startup function"
        return {"error": f"the import {cause}"}
    if not answer.exists():
        return {"error": f"the import ended Python with status {status}{_end(output.read_bytes())}"}
    return dict(json.loads(answer.read_bytes()))


def _layer(code: Path, manifest: Manifest, python: Python, note: Callable[[str], None]) -> Path:
    """Installs as the server's build does, once for each list of dependencies."""
    identity = repr((python, manifest.name, manifest.identity))
    kept = cache() / "apps" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    if kept.exists():
        return kept
    note(f"Installing the dependencies, to import the app with them ({manifest.name})")
    kept.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        programs = make_toolchain(Path(scratch, "tools"), default_build("python"), python)
        layer = Path(scratch, "layer")
        variables = {"SRC_PKG": str(code), "DEPLOY_PKG": str(layer)}
        variables["PATH"] = os.pathsep.join((str(programs), *os.get_exec_path()))
        done = subprocess.run(
            [programs / "build", "--dependencies"],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if done.returncode:
            raise Invalid(f"the app's dependencies do not install{_end(done.stdout)}")
        # A copy of a local library would go stale.
        if not all(json.loads((layer / LOCAL_FILE).read_bytes()).values()):
            return Path(shutil.move(layer, code.with_name("layer")))
        # Fails only if another deploy was quicker.
        with suppress(OSError):
            layer.rename(kept)
    return kept


def _end(output: bytes) -> str:
    text = output.decode(errors="replace").strip()[-_OUTPUT_SHOWN:]
    return f":\n{text}" if text else ""
