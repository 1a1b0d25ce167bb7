"""Fission's own CLI on the installed chart. pytest runs this file only if it is named.

Build cmd/fission-cli of github.com/fission/fission, and put it on the PATH as `fission`.
"""

import asyncio
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.controller.harness import zipped
from tests.kubernetes.installed.support import component, names
from tests.support.kubernetes.node import namespaces
from tests.support.kubernetes.node.services import relay
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(900)

BUILD = '#!/bin/sh\ncp -r "$SRC_PKG" "$DEPLOY_PKG"\n'


def network_of(pod):
    for process in psutil.Process().children(recursive=True):
        if process.name() != "bwrap" and process.environ().get("HOSTNAME") == pod:
            return process.pid
    raise AssertionError(f"{pod} has no process")


async def test_fissions_cli_deploys_updates_and_deletes(fissile):
    values = "fissionCli.enabled=true", "router.publicFunctionUrls=true"
    await asyncio.to_thread(fissile.upgrade, *values)
    # The test node forwards no ports, so this does.
    (controller,) = names(fissile.pods("fission", "application=fission-storage"))
    assert fissile.pods("fission", "application=fission-router") == component(fissile, "router")
    inside = ThreadPoolExecutor(
        1, initializer=namespaces.enter_network_of, initargs=[network_of(controller)]
    )

    async def connect():
        made = inside.submit(socket.create_connection, ("127.0.0.1", 8000))
        return await asyncio.open_connection(sock=await asyncio.wrap_future(made))

    async with await relay("127.0.0.1", 0, connect) as server:
        await asyncio.to_thread(use, fissile, server.sockets[0].getsockname()[1])


def use(fissile, storage_port):
    folder = fissile.folder
    variables = {
        "PATH": fissile.env["PATH"],
        "HOME": str(folder),
        "KUBECONFIG": str(fissile.cluster.kubeconfig),
        "FISSION_ROUTER_URL": fissile.router,
        "FISSION_STORAGESVC_URL": f"http://127.0.0.1:{storage_port}",
    }

    def fission(line):
        done = subprocess.run(
            ["fission", *line.split()], cwd=folder, env=variables, capture_output=True, text=True
        )
        print(f"$ fission {line}\n{done.stdout}{done.stderr}")
        # It does not retry if a status is written between its read and its write.
        if "the object has been modified" in done.stderr:
            return fission(line)
        assert done.returncode == 0
        return done.stdout

    def answers(path, text):
        eventually(lambda: fissile.call(path) == (200, text), 120)

    def write(name, text):
        (folder / name).write_text(f"def main():\n    return {text!r}\n")

    (folder / "src").mkdir()
    write("src/main.py", "built")
    (folder / "src/build.sh").write_text(BUILD)
    (folder / "src/build.sh").chmod(0o755)
    fission("spec init")
    images = "--image ghcr.io/fission/python-env --builder ghcr.io/fission/python-builder"
    fission(f"env create --spec --name py {images} --poolsize 1")
    fission("fn create --spec --name built --env py --src src/* --buildcmd ./build.sh")
    fission("route create --spec --name built --function built --url /built --createingress")
    fission("tt create --spec --name nightly --function built --cron @daily")
    assert "succeeded" in fission("spec apply --wait")
    answers("/built", "built")
    # Its zips are not reproducible, so a package and its function may count as changed.
    assert "created" not in fission("spec apply --wait")
    for kind, name in (("fn", "built"), ("route", "built"), ("tt", "nightly")):
        fission(f"{kind} wait --name {name} --for condition=Ready")
    assert "built" in fission("fn test --name built")
    assert "poolmgr" in fission("fn pods --name built")
    assert "poolmgr" in fission("env pods --name py")
    fission("fn describe --name built")
    for text in ("second", "third", "fourth"):
        write("src/main.py", text)
        fission("spec apply --wait")
        answers("/built", text)

    write("hello.py", "hello")
    fission("fn create --name hello --env py --code hello.py --url /hello --executortype newdeploy")
    answers("/hello", "hello")
    write("hello.py", "changed")
    fission("fn update --name hello --code hello.py")
    answers("/hello", "changed")
    assert "changed" in fission("fn get --name hello")

    large = {"main.py": "def main(): return 'large'", "data": random.Random(0).randbytes(400_000)}
    (folder / "large.zip").write_bytes(zipped(large))
    fission("pkg create --name large --env py --deploy large.zip")
    fission("fn create --name large --pkg large --env py --url /large")
    answers("/large", "large")
    fission("pkg getdeploy --name large --output back.zip")
    assert (folder / "back.zip").read_bytes() == (folder / "large.zip").read_bytes()

    def build_of(name):
        return fissile.cluster.get(f"packages.fission.io/{name}")["status"]

    fission("pkg create --name failing --env py --src hello.py --buildcmd false")
    failed = eventually(lambda: (it := build_of("failing"))["buildstatus"] == "failed" and it, 120)
    fission("pkg rebuild --name failing")
    eventually(lambda: build_of("failing").get("buildlog") not in (None, failed["buildlog"]), 120)

    for kind in ("env", "pkg", "fn", "route", "tt", "mqt", "watch", "canary", "spec"):
        fission(f"{kind} list")
    fission("fn delete --name hello")
    fission("spec destroy")
    eventually(lambda: fissile.call("/built")[0] == 404)
