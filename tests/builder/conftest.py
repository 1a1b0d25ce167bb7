from importlib.metadata import distribution

import pytest

from tests.builder.projects import Gate, Projects, tool_wheel, wheel
from tests.support.archives import zip_of
from tests.support.forked_cli import ForkingPlatform


@pytest.fixture(scope="package")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    wheel(folder, "greeting", "1.0", "TEXT = 'from a wheel'")
    tool_wheel(folder)
    setuptools = distribution("setuptools")
    files = [it for it in setuptools.files if it.suffix != ".pyc"]
    content = zip_of({str(it): it.read_binary() for it in files})
    (folder / f"setuptools-{setuptools.version}-py3-none-any.whl").write_bytes(content)
    return folder


@pytest.fixture(scope="package")
def projects(nats_program, wheels, tmp_path_factory):
    """On a Fissile that installs only the wheels made here."""
    machine = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "UV_CACHE_DIR": str(tmp_path_factory.mktemp("uv")),
        "no_proxy": "127.0.0.1",
        "AWS_SECRET_ACCESS_KEY": "not for builds",
        "FISSILE_MAX_ARCHIVE_BYTES": str(8 << 20),
        "FISSILE_PARALLEL_BUILDS": "2",
    }
    folder = tmp_path_factory.mktemp("my projects é") / "a b"
    with ForkingPlatform(folder, "--nats-server", nats_program, env=machine) as platform:
        projects = Projects(platform)
        projects.environment("python")
        yield projects


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()
