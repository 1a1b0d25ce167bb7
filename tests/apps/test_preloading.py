"""What an instance has loaded before it gets its function."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

RUNTIME = Path(__file__).parents[2] / "environments/python"
INSTANCE = """
import sys
from fissile_runtime import loader, startup
startup.preload()
warm = sys.modules.get("pydantic")
loader.prefer_packages_of(loader.Source(sys.argv[1], True, ""), is_layer=True)
import pydantic
sys.exit(10 if pydantic is warm else 11 if warm else 12)
"""
OUTCOMES = {10: "kept", 11: "replaced", 12: "never loaded"}


@pytest.mark.parametrize(
    ("preload", "release", "outcome"),
    [("app", version("pydantic"), "kept"), ("app", "2.0", "replaced"), ("", "2.0", "never loaded")],
    ids=["the same release", "another release", "no app"],
)
def test_pydantic_is_warm_for_apps_that_bring_no_other_release(preload, release, outcome, tmp_path):
    (tmp_path / "pydantic.py").touch()
    (tmp_path / f"pydantic-{release}.dist-info").mkdir()
    variables = os.environ | {"RUNTIME_PRELOAD": preload}
    done = subprocess.run([sys.executable, "-c", INSTANCE, tmp_path], cwd=RUNTIME, env=variables)
    assert OUTCOMES.get(done.returncode) == outcome
