"""The test node lends containers every package of the test run, so it hides what an image lacks."""

import ast
import re
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / "environments" / "python"


def installed_with(names):
    found = set(map(canonicalize_name, names))
    for name in names:
        needs = map(Requirement, requires(name) or ())
        found |= installed_with([it.name for it in needs if not it.marker])
    return found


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


def runtime_requirements():
    lines = (PYTHON / "requirements.txt").read_text().splitlines()
    return [Requirement(line).name for line in lines if not line.startswith("#")]


def installed_by(image):
    text = (ROOT / "deploy" / "images" / f"{image}.Containerfile").read_text()
    return re.search(r"pins\.txt ([\w ]+)\n", text)[1].split()


@pytest.mark.parametrize(
    ("names", "starts"),
    [
        (runtime_requirements(), ("server", "fissile_sdk")),
        (installed_by("python-fastapi-env"), ("fastapi_server", "fissile_sdk")),
        (installed_by("python-builder"), ("build",)),
    ],
)
def test_an_image_installs_what_its_code_imports(names, starts):
    distributions = packages_distributions()
    needed = {canonicalize_name(distributions[module][0]) for module in imported_by(*starts)}
    assert needed
    assert needed - installed_with(names) == set()
