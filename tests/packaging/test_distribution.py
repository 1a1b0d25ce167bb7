"""What users install: the wheel, the lock files and the licence."""

import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_wheel_built_from_the_sdist_holds_every_file_and_runs(source, wheel, tmp_path):
    expected = {
        f"fissile/{path.relative_to(source)}".replace("fissile/fissile/", "fissile/")
        for path in source.glob("*/**/*")
        if path.is_file() and path.parent.name not in ("dist", "fissile.egg-info")
    }
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
        archive.extractall(tmp_path / "site")
    built = (".dist-info/", "/compiled/build_")
    assert {name for name in packed if not any(it in name for it in built)} == expected
    assert any(name.endswith("/licenses/LICENSE") for name in packed)
    script = (
        "import importlib, fissile.supervisor.catalog as catalog\n"
        "for name in catalog.MODULES.values(): print(importlib.import_module(name).__file__)"
    )
    files = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path / "site", text=True
    )
    assert {Path(file).is_relative_to(tmp_path / "site") for file in files.splitlines()} == {True}


@pytest.mark.parametrize(("lock", "extra"), [("run", None), ("dev", "dev")])
def test_a_lock_file_is_up_to_date_and_holds_only_names_versions_and_hashes(lock, extra):
    pinned = {}
    for entry in (ROOT / f"requirements/{lock}.txt").read_text().replace("\\\n", "").splitlines():
        found = re.fullmatch(r"([-\w.]+)==([\w.]+)( ;[^/]+?)?( +--hash=sha256:\w{64})+", entry)
        assert found, entry
        pinned[canonicalize_name(found[1])] = found[2]
    wanted = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"].get(extra, ())]
    for requirement in map(Requirement, wanted):
        version = pinned.get(canonicalize_name(requirement.name))
        assert version, f"{requirement} is not locked; run `make lock`"
        assert requirement.specifier.contains(version), f"{requirement} changed; run `make lock`"
