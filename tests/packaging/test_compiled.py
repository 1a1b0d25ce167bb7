"""The router runs as machine code where that was built from its source, and else as Python."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from fissile.compiled import MODULES

REPORT = """
import importlib
from fissile import compiled
from fissile.cli.checks.machine import check_compiled

print(*{importlib.import_module(name).__file__.rpartition(".")[2] for name in compiled.MODULES})
print(*next(check_compiled()), sep="; ")
"""


@pytest.fixture
def site(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def report(site, **variables):
    env = os.environ | {"FISSILE_COMPILED": ""} | variables
    return subprocess.check_output([sys.executable, "-c", REPORT], cwd=site, env=env, text=True)


def test_a_wheel_is_compiled_unless_the_user_says_no(site):
    assert report(site) == "so\nfine; the router is compiled; \n"
    said = report(site, FISSILE_COMPILED="false")
    assert said.startswith("py\nnotice; the router runs as plain Python")
    assert "FISSILE_COMPILED" in said


@pytest.mark.parametrize("file", [MODULES[0].replace(".", "/"), "fissile/model/envelope"])
def test_an_edit_of_a_module_or_of_what_it_imports_never_runs_stale_code(site, file):
    with (site / f"{file}.py").open("a") as source:
        source.write("\n")
    said = report(site)
    assert said.startswith("py\n")
    assert "make compile" in said


def test_half_a_build_is_not_used(site):
    next(site.glob("fissile/compiled/build_*/router/proxy/site.*")).unlink()
    assert report(site).startswith("py\n")


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_working_compiler_it_installs_as_plain_python(source, tmp_path, compiler):
    copy = shutil.copytree(source, tmp_path / "source", True, shutil.ignore_patterns("dist"))
    build = [sys.executable, "-m", "build", "--no-isolation", "--wheel"]
    subprocess.run(build, cwd=copy, env=os.environ | {"CC": compiler}, check=True)
    with zipfile.ZipFile(next(copy.glob("dist/*.whl"))) as archive:
        archive.extractall(tmp_path / "site")
    said = report(tmp_path / "site")
    assert said.startswith("py\n")
    assert "install a C compiler" in said


@pytest.mark.parametrize("module", MODULES)
def test_compiled_code_never_waits_while_it_handles_an_exception(module):
    """mypyc keeps that exception in the thread's state, where other tasks take it for theirs."""
    tree = ast.parse(
        Path(__file__).parents[2].joinpath(f"{module.replace('.', '/')}.py").read_text()
    )
    statements = [it for it in ast.walk(tree) if isinstance(it, ast.Try)]
    handling = [part for it in statements for part in (*it.handlers, *it.finalbody)]
    waits = ast.Await | ast.AsyncWith | ast.AsyncFor | ast.Yield
    assert [it.lineno for part in handling for it in ast.walk(part) if isinstance(it, waits)] == []
