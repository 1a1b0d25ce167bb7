import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A copy of what a release is built from."""
    source = tmp_path_factory.mktemp("source")
    linked = [path.name for path in (ROOT / "fissile").iterdir() if path.is_symlink()]
    junk = shutil.ignore_patterns("__pycache__", ".*_cache", "node_modules", "*.so")
    for folder in ("fissile", *linked):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=junk)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    return source


@pytest.fixture(scope="session")
def wheel(source):
    """Built from the sdist."""
    build = [sys.executable, "-m", "build", "--no-isolation"]
    subprocess.run(build, cwd=source, env=os.environ | {"FISSILE_COMPILED": ""}, check=True)
    return next(source.glob("dist/*.whl"))
