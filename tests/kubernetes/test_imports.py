"""Only a process that uses a cluster loads the `kubernetes` package."""

import re
import subprocess
import sys

import pytest

TRACED = {"PYTHONPROFILEIMPORTTIME": "1"}
EVERY_MODULE = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
    __import__(module.name)
"""


def imported(trace):
    return set(re.findall(r"import time:.*\| +([\w.]+)", trace))


@pytest.mark.parametrize(
    ("package", "loads"),
    [("fissile.cli", False), ("fissile.fetcher", False), ("fissile.kube", True)],
)
def test_the_cli_and_the_fetcher_do_not_load_it(package, loads):
    command = [sys.executable, "-X", "importtime", "-c", EVERY_MODULE, package]
    modules = imported(subprocess.run(command, capture_output=True, text=True, check=True).stderr)
    assert any(name.startswith(f"{package}.") for name in modules)
    assert ("kubernetes" in modules) == loads
    # The generated classes take seconds to import.
    assert not [name for name in modules if re.match(r"kubernetes.*\.(api|models)\.", name)]


def test_a_platform_without_a_cluster_does_not_load_it(start_platform):
    platform = start_platform(env=TRACED)
    (platform.folder / "main.py").write_text("def main():\n    return 'hello'\n")
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    platform.cli("fn", "create", "--name", "hello", "--env", "python", "--code", "main.py")
    platform.cli("watch", "create", "--name", "pods", "--function", "hello", "--type", "pod")
    assert platform.cli("fn", "test", "--name", "hello").stdout == "hello"
    modules = imported(platform.log())
    assert {"fissile.triggers.kubewatcher.cluster", "fissile.executor.manager"} <= modules
    assert "kubernetes" not in modules
