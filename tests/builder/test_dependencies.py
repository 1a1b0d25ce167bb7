"""Dependencies: where they come from, how they are stored, and that they act as in a venv."""

import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.builder.projects import LIKE_A_VENV, PROBED, literal, returning, scripted, wheel

GREETS = "import greeting\ndef main():\n    return greeting.TEXT\n"
PYPROJECT = '[project]\nname = "shop"\nversion = "1"\ndependencies = ["greeting"]\n'
HEADER = '# /// script\n# dependencies = [\n#   "greeting",\n# ]\n# ///\n'
SETUPTOOLS = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'


def layer_of(status):
    return re.search(r"layer ([0-9a-f]{64})", status["buildlog"])[1]


def test_a_function_and_its_children_have_a_virtual_environment(projects):
    source = literal(PROBED | {"requirements.txt": "tool"})
    projects.wait(package := projects.package(source=source))
    assert json.loads(projects.call(projects.function(package))) == LIKE_A_VENV

    whole = projects.request("GET", f"/v2/packages/{package}/deployment")
    copy = projects.package(deployment=literal(whole))
    assert json.loads(projects.call(projects.function(copy))) == LIKE_A_VENV


def test_so_has_one_that_fissions_script_built(projects):
    script = 'pip3 install tool -t "$DEPLOY_PKG" && cp -r "$SRC_PKG"/* "$DEPLOY_PKG"'
    assert json.loads(projects.result(**scripted(script, **PROBED))) == LIKE_A_VENV


def test_a_child_imports_the_code_of_a_function_with_no_dependencies(projects):
    main = (
        "import subprocess, sys\nmain = lambda: subprocess.check_output([sys.executable, '-mjob'])"
    )
    package = projects.package(deployment=literal({"main.py": main, "job.py": "print(7)"}))
    assert projects.call(projects.function(package)) == "7\n"


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PYPROJECT, "requirements.txt": "# Nothing yet\n"},
        {"pyproject.toml": PYPROJECT.replace("\n", "\r\n").encode("utf-16")},
        {"requirements.txt": "-r deps/base.txt", "deps/base.txt": "greeting"},
        {"main.py": HEADER + GREETS},
    ],
)
def test_each_manifest_is_installed(projects, files):
    status = projects.wait(package := projects.package(source=literal({"main.py": GREETS} | files)))
    assert "Warning" not in status["buildlog"]
    assert projects.call(projects.function(package)) == "from a wheel"


@pytest.mark.parametrize("lock", ["uv.lock", "pylock.toml"])
def test_a_lock_file_pins_the_release(projects, wheels, tmp_path, lock):
    name = "locked_" + lock.replace(".", "_")
    wheel(wheels, name, "1.0", "TEXT = 'locked'")
    pyproject = PYPROJECT.replace("greeting", name) + 'requires-python = ">=3.11"\n'
    (tmp_path / "pyproject.toml").write_text(pyproject)
    command = [find_uv_bin(), "export", "-qo", "pylock.toml", "--no-index", "-f", wheels]
    subprocess.run(command, cwd=tmp_path, check=True)
    wheel(wheels, name, "2.0", "TEXT = 'newer'")
    # Both name the wheel by a relative path, which starts elsewhere in a build.
    text = (tmp_path / lock).read_text().replace(os.path.relpath(wheels, tmp_path), str(wheels))
    files = {"main.py": GREETS.replace("greeting", name), "pyproject.toml": pyproject, lock: text}
    assert projects.result(source=literal(files)) == "locked"


@pytest.mark.parametrize("field", ["source", "deployment"])
def test_a_single_file_names_its_own(projects, field):
    script = literal((HEADER + GREETS).replace("\n", "\r\n"))
    projects.wait(package := projects.package(**{field: script}))
    assert projects.call(projects.function(package, "any.main")) == "from a wheel"
    stored = projects.request("GET", f"/v2/packages/{package}")
    projects.package(package, **{field: script})
    assert projects.request("GET", f"/v2/packages/{package}") == stored


def test_code_and_comments_change_without_an_install(projects):
    first = {"main.py": GREETS, "requirements.txt": "greeting>=0.9"}
    second = {"main.py": GREETS + "# New", "requirements.txt": "# Why\r\ngreeting>=0.9  # Pin\r\n"}
    before, after = (projects.wait(projects.package(source=literal(it))) for it in (first, second))
    assert layer_of(before) == layer_of(after)
    assert ("Installed" in before["buildlog"], "Installed" in after["buildlog"]) == (True, False)
    assert b"greeting/" not in projects.request("GET", f"/v2/archives/{after['archive']}")

    other = projects.wait(
        projects.package(source=literal(first | {"requirements.txt": "greeting<9"}))
    )
    assert "Installed" in other["buildlog"]
    assert layer_of(other) == layer_of(before), "the same packages are stored once"
    with pytest.raises(AssertionError, match=r"409.*holds the dependencies of"):
        projects.request("DELETE", f"/v2/archives/{layer_of(before)}")


@pytest.mark.parametrize(
    ("manifests", "module", "installs_again"),
    [
        ({"requirements.txt": "-e ./libs/greeter"}, "libs/greeter/greeter/__init__.py", False),
        ({"requirements.txt": "./libs/greeter"}, "libs/greeter/greeter/__init__.py", True),
        ({"pyproject.toml": PYPROJECT + SETUPTOOLS}, "src/greeter/__init__.py", False),
    ],
)
def test_a_local_project_runs_as_it_is_now(projects, manifests, module, installs_again):
    main = """
import greeter, subprocess, sys
def main():
    child = subprocess.check_output([sys.executable, "-Ic", "import greeter; print(greeter.TEXT)"])
    return greeter.TEXT + child.decode()
"""
    library = {"libs/greeter/pyproject.toml": PYPROJECT.replace("shop", "greeter") + SETUPTOOLS}
    for word in ("old", "new"):
        files = manifests | library | {"main.py": main, module: f"TEXT = {word!r}"}
        status = projects.wait(package := projects.package(source=literal(files)))
        assert projects.call(projects.function(package)) == f"{word}{word}\n"
    assert ("Installed" in status["buildlog"]) == installs_again


def test_a_traceback_has_the_frames_of_an_editable_project(projects):
    files = {
        "pyproject.toml": PYPROJECT + SETUPTOOLS,
        "src/shop/__init__.py": "",
        "src/shop/web.py": "def main():\n    pass\nraise KeyError('at import')",
    }
    projects.wait(package := projects.package(source=literal(files)))
    name = projects.function(package, "shop.web.main")
    failed = projects.platform.cli("fn", "test", name, check=False)
    assert 'File "src/shop/web.py", line 3' in failed.stdout + failed.stderr


@pytest.mark.parametrize("packed", [str, lambda text: {"main.py": text}], ids=["file", "folder"])
def test_spawned_workers_have_the_dependencies(projects, packed):
    code = """
import greeting, multiprocessing
from concurrent.futures import ProcessPoolExecutor
def work():
    return greeting.TEXT
def main():
    for method in ("spawn", "forkserver"):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            yield pool.submit(work).result()
"""
    assert projects.result(source=literal(packed(HEADER + code))) == "from a wheel" * 2


def test_a_runtime_of_the_users_own_gets_one_folder(projects):
    server = Path(__file__).parents[2] / "environments/python/server.py"
    projects.environment(
        "own", runtime={"language": "python", "command": [sys.executable, str(server)]}
    )
    main = (
        "import greeting, os\nmain = lambda: os.path.relpath(greeting.__file__, __file__ + '/..')"
    )
    source = literal({"main.py": main, "requirements.txt": "greeting"})
    projects.wait(package := projects.package(environment="own", source=source))
    assert projects.call(projects.function(package, environment="own")) == "greeting/__init__.py"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Pipfile", "[packages]"),
        ("Requirements.txt", "greeting"),
        ("requirements.txt.txt", "greeting"),
        ("requirements/prod.txt", "greeting"),
        ("environment.yml", "dependencies: []"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ngreeting = "*"'),
    ],
)
def test_a_manifest_that_is_not_used_is_named(projects, name, text):
    source = literal({"main.py": returning(name), name: text})
    log = projects.wait(projects.package(source=source))["buildlog"]
    assert f"Warning: {name} is not used, and nothing is installed" in log


def test_so_is_that_of_a_deployment(projects):
    projects.package(deployment=literal({"main.py": GREETS, "requirements.txt": "greeting"}))
    assert "requirements.txt lists dependencies, and a deployment runs as it" in projects.warnings


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pyproject.toml": "[project\n"}, "pyproject.toml is not valid TOML"),
        ({"pyproject.toml": '[project]\nrequires-python = "3.12"'}, 'write it like ">=3.12"'),
        ({"job.py": "# /// script\n# dependencies = []\n"}, "the header of job.py has no end"),
    ],
)
def test_a_faulty_manifest_fails_the_build(projects, files, message):
    assert message in projects.failure(source=literal({"main.py": GREETS} | files))


def test_an_import_that_only_fissile_has_works_with_a_warning(projects):
    code = "import os, yaml\nfrom flask import g\ndef main():\n    return yaml.__name__\n"
    package = projects.package(deployment=literal(code))
    assert re.findall(r"imports (\w+)", projects.warnings) == ["yaml"]
    assert projects.call(projects.function(package)) == "yaml"
    log = projects.wait(projects.package(source=literal({"main.py": code})))["buildlog"]
    assert re.findall(r"Warning: main.py imports (\w+)", log) == ["yaml"]


def test_pythonpath_starts_at_the_code(projects):
    files = {"main.py": "from words import main", "lib/words.py": returning("found")}
    package = projects.package(deployment=literal(files))
    function = projects.function(package, env=[{"name": "PYTHONPATH", "value": "/nowhere:lib"}])
    assert projects.call(function) == "found"


def test_a_variable_that_comes_too_late_says_where_it_works(projects):
    code = "import sys\nmain = lambda: str(sys.flags.optimize)"
    package = projects.package(deployment=literal(code))
    variables = [{"name": "PYTHONOPTIMIZE", "value": "1"}]
    projects.function(package, env=variables)
    assert "fissile env update --runtime-env" in projects.warnings
    with pytest.raises(AssertionError, match="NODE_OPTIONS is read as the runtime starts"):
        projects.function(package, env=[{"name": "NODE_OPTIONS", "value": "--inspect"}])

    projects.environment("optimized")
    projects.platform.cli("env", "update", "--name=optimized", "--runtime-env=PYTHONOPTIMIZE=1")
    package = projects.package(environment="optimized", deployment=literal(code))
    assert projects.call(projects.function(package, environment="optimized")) == "1"


def test_a_scaffolded_project_gains_a_dependency_with_no_change_to_its_specs(projects):
    platform = projects.platform
    platform.cli("init", "gaining")
    project = platform.folder / "gaining"
    with (project / "functions/requirements.txt").open("a") as requirements:
        requirements.write("greeting\n")
    (project / "functions/hello.py").write_text(GREETS)
    # Its links lead out of the project, which an archive would refuse.
    venv.create(project / "functions/env", symlinks=True)
    platform.cli("spec", "apply", "--wait", "--specdir", project / "specs")
    assert projects.call("gaining-hello") == "from a wheel"
