"""What depends on the kubelet, the container runtime and the kernel."""

import json

import pytest

from tests.controller.harness import environment
from tests.real_node.installation import patiently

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


def test_out_of_memory_is_in_the_call_the_log_and_the_status(fissile):
    said = "ran out of memory (its limit is 200 MiB; raise --maxmemory)"
    fissile.add_environment("python", "--maxmemory=200")
    fissile.deploy("hog", "def main(): return b'x' * (250 << 20)")
    assert said in fissile.cli("fn", "test", "hog", "--timeout=10m", check=False).stderr
    patiently(lambda: said in fissile.cli("fn", "logs", "hog", check=False).stdout)
    path = '{.status.conditions[?(@.type=="WithinMemory")].message}'
    status = "get", "functions.fission.io/hog", f"--output=jsonpath={path}"
    patiently(lambda: said in fissile.cluster.kubectl(*status))
