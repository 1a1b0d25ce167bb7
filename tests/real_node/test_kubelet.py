"""What depends on the kubelet, the container runtime and the kernel."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.controller.harness import environment, manifest, route
from tests.kubernetes.installed.support import component, logged, names
from tests.kubernetes.installed.test_operation import PRINTER
from tests.kubernetes.pods.rig import strategy
from tests.real_node.installation import patiently
from tests.real_node.rig.images import REPOSITORY

ORPHAN = """
import os, subprocess, time
def main():
    orphan = int(subprocess.check_output("true & echo $!", shell=True))
    while os.path.exists(f"/proc/{orphan}"):
        time.sleep(0.1)
    return open("/proc/1/comm").read()
"""


def apply(fissile, *manifests):
    (fissile.folder / "specs").mkdir(exist_ok=True)
    (fissile.folder / "specs/all.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
    fissile.cli("apply", "--filename", "specs/all.yaml")


@pytest.mark.parametrize(("shared", "reaper"), [(True, "pause"), (False, "tini")])
def test_orphans_are_reaped(fissile, shared, reaper):
    runtime = {"image": "fission/python-env", "podspec": {"shareProcessNamespace": shared}}
    apply(fissile, environment(runtime=runtime, poolsize=0))
    fissile.deploy("orphan", ORPHAN)
    assert fissile.call("/orphan") == (200, f"{reaper}\n")


@pytest.mark.parametrize("executor", ["poolmgr", "newdeploy"])
def test_out_of_memory_is_in_the_call_the_log_and_the_status(fissile, executor):
    said = "ran out of memory (its limit is 200 MiB; raise --maxmemory)"
    fissile.add_environment("python", "--maxmemory=200")
    fissile.deploy("hog", "def main(): return b'x' * (250 << 20)", f"--executortype={executor}")
    assert said in fissile.cli("fn", "test", "hog", "--timeout=10m", check=False).stderr
    patiently(lambda: said in fissile.cli("fn", "logs", "hog", check=False).stdout)
    path = '{.status.conditions[?(@.type=="WithinMemory")].message}'
    status = "get", "functions.fission.io/hog", f"--output=jsonpath={path}"
    patiently(lambda: said in fissile.cluster.kubectl(*status))


def test_logs_are_whole_through_rotation_and_a_new_logger(fissile, node):
    """Each call fills a log file."""
    fissile.add_environment("python")
    fissile.deploy("printer", PRINTER, "--idletimeout=3600")
    expected = []

    def rotated():
        files = node.run("ls /var/log/pods/fission-function_*/python").split()
        return {name.removesuffix(".gz") for name in files if ".log." in name}

    def say(word):
        before = rotated() if expected else set()
        assert fissile.call(f"/printer?word={word}") == (200, "printed")
        expected.extend(f"{word} {n} {'x' * 200}" for n in range(400))
        patiently(lambda: rotated() - before)

    say("first")
    (logger,) = names(component(fissile, "logger"))
    node.kubectl("delete", "--namespace=fission", f"pod/{logger}", "--force")
    say("second")
    say("third")
    patiently(lambda: len(logged(fissile, "printer")) >= len(expected))
    assert [line["text"] for line in logged(fissile, "printer")] == expected


@pytest.mark.parametrize("executor", ["newdeploy", "container"])
def test_a_deleted_replica_finishes_its_call_and_goes_long_before_its_grace_ends(
    fissile, node, executor
):
    server = (REPOSITORY / "tests/kubernetes/pods/foreign_image.py").read_text()
    image = {"image": "python:3.13-slim"}
    container = {"command": ["python", "-c", server], "env": [{"name": "PORT", "value": "8888"}]}
    pod = {"terminationGracePeriodSeconds": 3600}
    if executor == "container":
        pod["containers"] = [{"name": "web", **image, **container}]
        served = manifest("Function", "leaving", podspec=pod, **strategy(executor, 0, 1))
        apply(fissile, served, route("leaving", "/leaving", functionref="leaving"))
    else:
        runtime = image | {"container": container, "podspec": pod}
        apply(fissile, environment(runtime=runtime, poolsize=0, version=3))
        fissile.deploy("leaving", "pass", "--executortype=newdeploy")

    def host(query=""):
        status, text = fissile.call(f"/leaving{query}")
        assert status == 200, text
        return json.loads(text)["variables"]["HOSTNAME"]

    name = host()
    where = "--namespace=fission-function", f"pod/{name}"
    with ThreadPoolExecutor() as threads:
        # It outlasts the pause that every pod gets, and SIGTERM would end the image at once.
        call = threads.submit(host, "?nap=30")
        patiently(lambda: "napping" in node.kubectl("logs", *where))
        node.kubectl("delete", *where, "--wait=false")
        assert call.result() == name
    node.kubectl("wait", *where, "--for=delete", "--timeout=2m")
