"""What a build command is given, and what becomes of what it does."""

import io
import json
import os
import sys
import zipfile
from importlib.util import cache_from_source, find_spec

import pytest

from tests.builder.projects import COPY, literal, returning, scripted
from tests.support.archives import tar_of, zip_of

GREETS = "import greeting\ndef main():\n    return greeting.TEXT\n"
PROJECT = {"main.py": GREETS, "requirements.txt": "greeting\n"}
FISSION_SCRIPT = (
    "pip3 install -r ${SRC_PKG}/requirements.txt -t ${SRC_PKG} && cp -r ${SRC_PKG} ${DEPLOY_PKG}"
)


def built(projects, **spec):
    projects.wait(name := projects.package(**spec))
    return projects.request("GET", f"/v2/packages/{name}/deployment")


def test_requirements_build_with_no_builder_and_come_precompiled(projects):
    projects.wait(name := projects.package(source=literal(PROJECT)))
    assert projects.call(projects.function(name)) == "from a wheel"
    result = zipfile.ZipFile(io.BytesIO(projects.request("GET", f"/v2/packages/{name}/deployment")))
    assert result.read("main.py").decode() == GREETS
    checked_by_hash = 0b11
    assert result.read(cache_from_source("greeting/__init__.py"))[4] == checked_by_hash


@pytest.mark.parametrize("command", ["build", "/build"])
def test_the_default_build_has_both_of_its_names(projects, command):
    assert projects.result(source=literal(returning(command)), buildcmd=command) == command


def test_a_project_zipped_on_windows_builds_like_a_clean_one(projects):
    files = {
        "My Shop\\main.py": GREETS.encode("utf-16"),
        "My Shop\\requirements.txt": "greeting\r\n".encode("utf-16"),
        "My Shop\\build.sh": f"#!/bin/sh\r\n{FISSION_SCRIPT}\r\n",
        "__MACOSX/._main.py": "",
    }
    assert projects.result(source=literal(files), buildcmd="./build.sh") == "from a wheel"


@pytest.mark.parametrize("command", ["", "./build.sh", "./hello/build.sh", "sh hello/build.sh"])
def test_a_top_folder_may_be_named_or_not(projects, command):
    source = tar_of({"hello/hello.py": returning("hi"), "hello/build.sh": COPY})
    projects.wait(name := projects.package(source=literal(source), buildcmd=command))
    for entrypoint in ("hello.main", "hello.hello.main"):
        assert projects.call(projects.function(name, entrypoint)) == "hi"


def test_requirements_in_a_top_folder_serve_both_spellings(projects):
    source = {"shop/api.py": GREETS, "shop/requirements.txt": "greeting"}
    projects.wait(name := projects.package(source=literal(source)))
    for entrypoint in ("shop.api.main", "api.main"):
        assert projects.call(projects.function(name, entrypoint)) == "from a wheel"


def test_a_build_gets_the_contract_and_nothing_of_the_platform(projects):
    variables = [{"name": "FLAVOUR", "value": "mint"}]
    builder = {
        "image": "python-builder",
        "command": "python3 probe.py",
        "container": {"env": variables},
    }
    projects.environment("with-builder", builder=builder)
    probe = """
import json, os, sys
facts = {
    "variables": dict(os.environ), "folder": os.getcwd(), "files": os.listdir(),
    "existed": os.path.exists(os.environ["DEPLOY_PKG"]), "input": sys.stdin.read(),
    "python": os.path.realpath(sys.executable), "niceness": os.nice(0),
    "group": os.getpgrp(), "session": os.getsid(0),
}
json.dump(facts, open(os.environ["DEPLOY_PKG"], "w"))
"""
    source = literal({"probe.py": probe})
    facts = json.loads(built(projects, environment="with-builder", source=source))
    variables, builder_pid = facts["variables"], projects.platform.pids()["builder"]
    assert (facts["folder"], facts["files"]) == (variables["SRC_PKG"], ["probe.py"])
    assert (facts["existed"], facts["input"]) == (False, "")
    assert facts["python"] == os.path.realpath(sys.executable)
    assert facts["niceness"] >= 10
    assert facts["group"] != os.getpgid(builder_pid)
    assert facts["session"] == os.getsid(builder_pid)
    assert (variables["FLAVOUR"], variables["no_proxy"]) == ("mint", "127.0.0.1")
    assert [name for name in variables if name.startswith(("FISSILE_", "AWS_"))] == []
    assert not os.path.lexists(variables["SRC_PKG"])


def test_pip_in_a_script_cannot_change_fissile(projects):
    script = 'pip3 install greeting && python3 -c "import greeting, flask" && ' + COPY
    projects.wait(projects.package(**scripted(script)))
    assert find_spec("greeting") is None


def test_a_failed_build_keeps_all_it_printed_in_order(projects):
    python = "import sys; print('three'); print('four', file=sys.stderr); print('five')"
    script = f'echo one; echo two > /dev/stderr; python3 -c "{python}"; printf "s\\377x"; exit 1'
    assert projects.failure(**scripted(script)).splitlines() == [
        "Running ./build.sh",
        *["one", "two", "three", "four", "five", "s\ufffdx"],
        "The build failed: ./build.sh exited with status 1",
    ]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("true", "nothing was written to DEPLOY_PKG"),
        ('mkdir -p "$DEPLOY_PKG/lib"', "nothing was written to DEPLOY_PKG"),
        (f"ln -s .. up; {COPY}", "the link 'up' points out"),
        (f"mkfifo pipe; {COPY}", "'pipe' is a device, pipe or socket"),
        ('head -c 9000000 /dev/urandom > "$DEPLOY_PKG"', "larger than the limit of 8 MiB"),
        ("kill -KILL $$", "was ended by a signal"),
    ],
)
def test_a_build_without_a_usable_result_fails(projects, script, message):
    assert message in projects.failure(**scripted(script))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("./build.sh; true", "holds ';', but no shell runs it"),
        ("./biuld.sh", "there is no ./biuld.sh (the source holds: build.sh, odd.sh)"),
        ("build.sh", "write ./build.sh"),
        ("./odd.sh", "the interpreter on the first line of ./odd.sh"),
    ],
)
def test_a_command_that_cannot_run_says_why(projects, command, message):
    source = literal({"build.sh": COPY, "odd.sh": "#!/no/such/shell\n"})
    assert message in projects.failure(source=source, buildcmd=command)


def test_a_missing_requirement_is_named(projects):
    source = literal(PROJECT | {"requirements.txt": "not-a-wheel-here"})
    assert "not-a-wheel-here was not found" in projects.failure(source=source)


def test_a_language_with_no_default_build_asks_for_a_command(projects):
    projects.environment("custom", runtime={"image": "example/elixir"})
    assert "has no default build" in projects.failure(environment="custom", source=literal("x"))


def test_an_uploaded_source_builds(projects):
    content = zip_of({"main.py": returning("large"), "model.bin": os.urandom(1 << 20)})
    url = json.loads(projects.request("POST", "/v2/archives", content))["url"]
    assert projects.result(source={"type": "url", "url": url}) == "large"
