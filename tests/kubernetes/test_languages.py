"""Each language's example, in the chart."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from fissile.executor.backends.process.runtimes import runtime_for
from fissile.executor.backends.protocol import Template
from tests.support.kubernetes.installation import Installation
from tests.support.kubernetes.node.images import ROOT

pytestmark = pytest.mark.timeout(400)

EXAMPLES = ROOT / "examples/languages"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """What the images' RUN lines and Go's builders would make. The test node has no route out."""
    made = {}
    for language in ("node", "go"):
        install = runtime_for(Template("", language)).install
        install.run()
        made[f"{language}-env"] = install.folder
    for language in ("go", "wasm"):
        folder = tmp_path_factory.mktemp(language)
        source = shutil.copy(EXAMPLES / language / "words.go", folder / "source")
        made[language] = folder / "built"
        variables = os.environ | {"SRC_PKG": str(source), "DEPLOY_PKG": str(made[language])}
        build = [sys.executable, "-P", ROOT / "environments" / language / "build.py"]
        subprocess.run(build, env=variables, cwd=folder, check=True)
    return made


@pytest.fixture(scope="module")
def fissile(prepared, node, control_plane, tmp_path_factory):
    listening = {"RUNTIME_HOST": "0.0.0.0", "HOME": "/tmp"}
    program = Path(shutil.which("node")).resolve()
    files = {"/app": prepared["node-env"], "/opt/node": program.parents[1]}
    command = [f"/opt/node/bin/{program.name}", "/app/server.js"]
    node.add_image("localhost/fissile/node-env", command, files, listening)
    files = {"/app/server": prepared["go-env"] / "server"}
    node.add_image("localhost/fissile/go-env", ["/app/server"], files, listening)

    installation = Installation(control_plane, tmp_path_factory.mktemp("project"))
    unused = ("timer", "bridge", "workflows", "janitor", "kubewatcher")
    try:
        yield installation.install("router.replicas=1", *(f"{n}.replicas=0" for n in unused))
    finally:
        installation.uninstall()
        kinds = "httptriggers.fission.io,functions.fission.io,packages.fission.io"
        kinds += ",environments.fission.io"
        control_plane.kubectl("delete", "--namespace=default", "--all", kinds, check=False)


@pytest.mark.parametrize("language", ["node", "go", "python-fastapi", "binary", "wasm"])
def test_the_example_counts_words(fissile, prepared, language):
    example = next((EXAMPLES / language.removeprefix("python-")).glob("words.*"))
    # Node's goes through its builder pod.
    code = ("--src", example) if language == "node" else ("--code", prepared.get(language, example))
    name = f"--name={language}"
    fissile.cli("env", "create", name, f"--image=fission/{language}-env", "--poolsize=0")
    route = (f"--url=/{language}", "--method=POST")
    fissile.cli("function", "create", name, f"--env={language}", *code, *route)
    with closing(fissile.connect()) as connection:
        connection.request("POST", f"/{language}", "one two three", {"Content-Type": "text/plain"})
        answer = connection.getresponse()
        assert (answer.status, json.load(answer)) == (200, {"words": 3})


APPS = {
    "python": (
        "main.py",
        "from starlette.applications import Starlette\n"
        "from starlette.responses import PlainTextResponse\n"
        "app = Starlette()\n"
        "app.add_route('/a', lambda request: PlainTextResponse(request.url.path))\n",
    ),
    "node": (
        "main.ts",
        "import express from 'express';\n"
        "export default express().get('/a', (req: any, res: any) => res.send(req.originalUrl));\n",
    ),
}


@pytest.mark.parametrize("language", APPS)
def test_an_existing_app_knows_its_prefix(fissile, tmp_path, language):
    filename, code = APPS[language]
    (tmp_path / filename).write_text(code)
    app = f"{language}-app"
    fissile.cli("env", "create", f"--name={app}", f"--image=fission/{language}-env", "--poolsize=0")
    fissile.cli("function", "create", app, f"--env={app}", "--code", tmp_path / filename)
    fissile.cli("route", "create", f"--function={app}", f"--prefix=/{app}")
    with closing(fissile.connect()) as connection:
        connection.request("GET", f"/{app}/a")
        answer = connection.getresponse()
        assert (answer.status, answer.read().decode()) == (200, f"/{app}/a")
