"""The test node lends containers every package of the test run, so it hides what an image lacks."""

import ast
import json
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fissile.kube.pods.images import INIT

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / "environments" / "python"
LOCKS = ROOT / "requirements" / "images"
# The standalone image adds only nats-server to the `fissile` image.
IMAGES = sorted(it for it in ROOT.glob("deploy/images/*.Containerfile") if it.stem != "standalone")


def imported_by(*starts):
    """The outside modules that these and their own imports name, also inside functions."""
    outside, seen, left = set(), set(), list(starts)
    while left:
        name = left.pop()
        if name in seen or name in sys.stdlib_module_names:
            continue
        seen.add(name)
        files = [*PYTHON.glob(f"{name}.py"), *(PYTHON / name).rglob("*.py")]
        if not files:
            outside.add(name)
        for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
            if isinstance(node, ast.Import):
                left += [alias.name.partition(".")[0] for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                left.append(node.module.partition(".")[0])
    return outside


def pins(path):
    found = re.findall(r"^([-\w.]+)==([\w.]+)", path.read_text(), re.MULTILINE)
    return {(canonicalize_name(name), version) for name, version in found}


def locked(image):
    return dict(pins(LOCKS / f"{image}.txt"))


@pytest.mark.parametrize(
    ("image", "starts"),
    [
        ("python-env", ("server", "fissile_sdk")),
        ("python-fastapi-env", ("fastapi_server", "fissile_sdk")),
        ("python-builder", ("build",)),
    ],
)
def test_an_image_installs_what_its_code_imports(image, starts):
    distributions = packages_distributions()
    needed = {canonicalize_name(distributions[module][0]) for module in imported_by(*starts)}
    assert needed
    assert needed - locked(image).keys() == set()


def wanted_by(path):
    for line in path.read_text().splitlines():
        if line.startswith("-r "):
            yield from wanted_by(path.parent / line[3:])
        elif not line.startswith("#"):
            yield line


@pytest.mark.parametrize("lock", sorted(LOCKS.glob("*.txt")), ids=lambda path: path.stem)
def test_a_lock_file_has_the_tested_versions_with_hashes(lock):
    for entry in lock.read_text().replace("\\\n", "").splitlines():
        assert re.fullmatch(r"[-\w.]+==[\w.]+( +--hash=sha256:\w{64})+", entry), entry
    assert pins(lock) <= pins(LOCKS.parent / "dev.txt"), "run `make lock`"
    if lock.stem == "fissile":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        extras = project["optional-dependencies"] | {"dev": [], "testing": []}
        wanted = chain(project["dependencies"], *extras.values())
    else:
        wanted = wanted_by(lock.with_suffix(".in"))
    names = {canonicalize_name(Requirement(line).name) for line in wanted}
    assert names <= locked(lock.stem).keys(), "run `make lock`"


@pytest.mark.parametrize("file", IMAGES, ids=lambda path: path.stem)
def test_an_image_is_pinned_and_compiled_and_starts_with_tini(file):
    text = file.read_text().replace("\\\n", "")
    for command in re.findall(r"\bpip (?:--python \S+ )?(?:install|download) .*", text):
        assert "--require-hashes" in command or "--no-index" in command
    base, last_stage = text.rpartition("\nFROM ")[2].split("\n", 1)
    assert re.search(r"apt-get install .* tini ", last_stage)
    assert json.loads(re.search(r"ENTRYPOINT (.*)", last_stage)[1])[: len(INIT)] == INIT
    if series := re.match(r"python:(3\.\d+)", base):
        assert re.search(rf"compileall .* /usr/local/lib/python{series[1]}\n", last_stage)
