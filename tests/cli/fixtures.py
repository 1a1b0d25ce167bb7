import itertools
import json
import os
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from fissile.cli import run
from fissile.testing import Platform

_numbers = itertools.count()

ECHO = """\
from flask import request

def main():
    return request.get_data()
"""


class Done(NamedTuple):
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()


class Cli:
    """Runs command lines in this process, which is many times quicker than starting one."""

    def __init__(self, capture):
        self._capture = capture

    def run(self, line, *more):
        self._capture.readouterr()
        status = run([*shlex.split(line), *more])
        captured = self._capture.readouterr()
        return Done(status, captured.out, captured.err.decode())

    def __call__(self, line, *more):
        done = self.run(line, *more)
        assert done.status == 0, done.err
        return done

    def error(self, line, *more):
        done = self.run(line, *more)
        assert done.status == 1, done
        assert "Error: " in done.err
        assert "Error: unexpected" not in done.err
        return done.err

    def json(self, line):
        return json.loads(self(f"{line} -o json").out)

    def save(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def function(self, name, code=ECHO, flags=""):
        Path(f"{name}.py").write_text(code)
        return self(f"fn create --name {name} --env python --code {name}.py {flags}")


@pytest.fixture
def offline(capsysbinary, monkeypatch, tmp_path):
    """The CLI in an empty folder, with no server."""
    for name in [name for name in os.environ if name.startswith(("FISSION_", "FISSILE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FISSILE_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return Cli(capsysbinary)


@pytest.fixture(scope="package")
def cli_platform(nats_program, tmp_path_factory):
    with Platform(tmp_path_factory.mktemp("cli"), "--nats-server", nats_program) as platform:
        yield platform


@pytest.fixture
def namespace():
    return f"n{next(_numbers)}"


@pytest.fixture
def cli(cli_platform, offline, namespace, monkeypatch):
    """The CLI in a namespace of its own on a real Fissile, with an environment named `python`."""
    monkeypatch.setenv("FISSILE_HOME", str(cli_platform.home))
    monkeypatch.setenv("FISSION_DEFAULT_NAMESPACE", namespace)
    offline("env create --name python --image fission/python-env --poolsize 0")
    return offline
