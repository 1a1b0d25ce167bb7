"""Which interpreter builds and runs a function."""

import json

import pytest

from fissile.executor.backends.process.interpreters import runtime_install
from fissile.fetcher.pythons import OLDEST, OWN, find_python
from fissile.model.resources.environment import Environment
from fissile.model.resources.languages import python_of_image
from fissile.model.resources.package import Package
from fissile.storage.builds import is_outdated
from tests.builder.projects import LIKE_A_VENV, PROBED, literal, scripted
from tests.support.waiting import eventually

# As the first release computed it.
RELEASED_HASH = "e3fb9a92478bf4c5a124a534ce0c74d5dfab3727e79ad8a92739b2ad29dfc593"
OTHER = f"3.{OLDEST}"
VERSION = "import sys\nmain = lambda: '%d.%d' % sys.version_info[:2]\n"


def needing(python, *dependencies):
    lines = f"requires-python = {python!r}\ndependencies = {list(dependencies)}"
    return {"pyproject.toml": f"[project]\nname = 'shop'\nversion = '1'\n{lines}\n"}


@pytest.fixture(scope="module")
def other(projects):
    """An environment whose image names the oldest Python that the runtime supports."""
    if not (python := find_python(f"=={OTHER}.*")):
        pytest.skip(f"install Python {OTHER} on the PATH, or with uv or pyenv")
    # The Fissile of these tests reaches no index.
    runtime_install(python, "python").run()
    projects.environment("other", runtime={"image": f"fission/python-env-{OTHER}"})
    assert projects.warnings == ""
    return "other"


@pytest.mark.parametrize(
    ("image", "version"),
    [
        ("fission/python-env-3.9", "3.9"),
        ("ghcr.io/fission/python-env-3.12:1.35.1", "3.12"),
        ("python:3.13-slim", "3.13"),
        ("acme/python312-env", "3.12"),
        ("fission/python-fastapi-env-3.13", "3.13"),
        ("fission/python-env:1.31.1", ""),
        ("fission/python3-env", ""),
        ("python3.9.example:5000/python-env", ""),
    ],
)
def test_an_images_name_may_hold_a_version(image, version):
    assert python_of_image(image) == version


def test_requires_python_picks_the_interpreter(projects, other):
    files = PROBED | needing(f"=={OTHER}.*", "tool") | {"version.py": VERSION}
    projects.wait(package := projects.package(source=literal(files)))
    assert projects.call(projects.function(package, "version.main")) == OTHER
    assert json.loads(projects.call(projects.function(package))) == LIKE_A_VENV
    broken = projects.function(package, "missing.main")
    with pytest.raises(Exception, match="has no module 'missing'"):
        projects.platform.cli("fn", "test", "--name", broken)


def test_it_does_so_for_a_build_script_too(projects, other):
    script = 'python3 -V && pip3 install greeting -t . && cp -r "$SRC_PKG" "$DEPLOY_PKG"'
    spec = scripted(script, **needing(f"<=3.{OLDEST}.99"), **{"main.py": VERSION})
    assert f"Python {OTHER}." in projects.wait(package := projects.package(**spec))["buildlog"]
    assert projects.call(projects.function(package)) == OTHER


def test_an_image_picks_it_unless_the_packages_were_installed_for_our_own(projects, other):
    earlier = {"main.py": VERSION, "six-1.0.dist-info/WHEEL": "Tag: py3-none-any"}
    for code, version in ((VERSION, OTHER), (earlier, OWN.series)):
        package = projects.package(environment=other, deployment=literal(code))
        assert projects.call(projects.function(package, environment=other)) == version


def test_an_image_that_changes_its_python_builds_again(projects, other):
    projects.environment("changing")
    source = literal({"main.py": "import greeting\n" + VERSION, "requirements.txt": "greeting"})
    projects.wait(package := projects.package(environment="changing", source=source))
    function = projects.function(package, environment="changing")
    assert projects.call(function) == OWN.series
    projects.environment("changing", runtime={"image": f"fission/python-env-{OTHER}"})
    projects.wait(package)
    eventually(lambda: projects.call(function) == OTHER, timeout=60)


def test_a_python_that_the_machine_lacks_is_named_with_our_own(projects, other):
    source = literal({"main.py": VERSION} | needing(">=3.99"))
    assert f">=3.99, and Fissile runs on Python {OWN.version}" in projects.failure(source=source)
    conflict = projects.failure(environment=other, source=source)
    assert f">=3.99, and the environment's image names Python {OTHER}" in conflict


def test_an_image_of_such_a_python_runs_on_our_own_with_a_warning(projects):
    projects.environment("lacking", runtime={"image": "fission/python-env-3.99"})
    assert f"3.99, and its functions will run on Python {OWN.version}" in projects.warnings
    package = projects.package(environment="lacking", deployment=literal(VERSION))
    assert projects.call(projects.function(package, environment="lacking")) == OWN.series


def test_what_the_first_release_built_is_not_built_again():
    spec = {"environment": {"name": "e"}, "source": literal("pass")}
    status = {"buildstatus": "succeeded", "contentHash": RELEASED_HASH}
    package = Package.model_validate({"metadata": {"name": "p"}, "spec": spec, "status": status})

    def outdated(**more):
        spec = {"runtime": {"image": "fission/python-env-3.12"}} | more
        environment = Environment.model_validate({"metadata": {"name": "e"}, "spec": spec})
        return is_outdated(package, environment)

    assert (outdated(), outdated(builder={"command": "./other.sh"})) == (False, True)
