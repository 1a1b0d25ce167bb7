"""The wheel, in an environment that has what it requires and nothing else."""

import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

import pytest
from packaging.requirements import Requirement

from fissile.testing import Platform
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
OPTIONAL = ("aiokafka", "azure", "boto3", "fastapi", "wasmtime")
READER = """
import os
from pathlib import Path

def main():
    return Path(__file__).with_name("大.txt").read_text() + os.environ["V"]
"""


class Installed(Platform):
    def __init__(self, prefix, *arguments, **options):
        super().__init__(*arguments, **options)
        self.env.pop("PYTHONPATH", None)
        self._program = str(prefix / "bin/fissile")

    def command(self, *args):
        return [self._program, *map(str, args)]


def required(requirements, extras=()):
    """The installed distributions that these lead to."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield (found := distribution(requirement.name))
            yield from required(found.requires or (), requirement.extras)


@pytest.fixture(scope="module")
def prefix(request, tmp_path_factory):
    """FISSILE_TEST_INSTALL names an environment of your own making, to be tested instead."""
    if given := os.environ.get("FISSILE_TEST_INSTALL"):
        return Path(given)
    prefix = tmp_path_factory.mktemp("clean") / "an environment"
    venv.create(prefix, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    # Links to the locked packages stand in for a download. pip still checks that none is missing.
    for found in required(project["dependencies"]):
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(found.locate_file(top))
    pip = (sys.executable, "-m", "pip", "--isolated", "--python", prefix / "bin/python")
    install = ("install", "--quiet", "--no-index", "--no-compile", request.getfixturevalue("wheel"))
    subprocess.run([*pip, *install], cwd=prefix, check=True)
    return prefix


@pytest.fixture(scope="module")
def installed(prefix, nats_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "shop"
    flags = ("--nats-server", nats_program, "--kubeconfig", folder / "kubeconfig")
    # Neither the locale nor Python's own fallback gives UTF-8.
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    platform = Installed(prefix, folder, *map(str, flags), env=ascii_only)
    (folder / "kubeconfig").write_text("{}")
    with platform:
        platform.cli("init", "shop")
        platform.cli("spec", "apply", "--wait", "--specdir", "shop/specs")
        yield platform


def fetch(url):
    with urlopen(url, timeout=60) as answer:
        return answer.read().decode()


def test_it_is_the_installed_copy_and_has_no_optional_library(prefix):
    script = (
        "import fissile, importlib.util as util\n"
        f"print(fissile.__file__, *filter(util.find_spec, {OPTIONAL}), sep='\\n')"
    )
    said = subprocess.check_output([prefix / "bin/python", "-Ic", script], text=True)
    file, *optional = said.splitlines()
    assert Path(file).is_relative_to(prefix)
    assert optional == []


def test_a_new_project_serves_a_route_and_a_topic(installed):
    assert fetch(f"{installed.router}/shop/hello?name=Zo%C3%AB") == "Hello, Zoë!\n"
    installed.cli("topic", "publish", "shop.in", "--data", "größe")
    read = installed.cli("topic", "read", "shop.out", "--from-start", "--count", 1)
    assert read.stdout == "GRÖSSE\n"


def test_names_and_text_may_be_in_any_script_whatever_the_locale(installed):
    (code := installed.folder / "größe").mkdir()
    (code / "大.txt").write_text("größe ", encoding="utf-8")
    (code / "app.py").write_text(READER, encoding="utf-8")
    flags = ("--env", "shop-python", "--src", code, "--entrypoint", "app.main", "--env-var", "V=大")
    installed.cli("fn", "create", "--name", "reader", *flags)
    assert installed.cli("fn", "test", "--name", "reader").stdout == "größe 大"


def test_the_console_is_served_with_its_scripts(installed):
    page = f"{installed.api}/console/"
    scripts = re.findall(r'<script[^>]* src="([^"]+)"', fetch(page))
    assert scripts
    assert all(fetch(urljoin(page, script)) for script in scripts)


@pytest.mark.parametrize("extra", ["wasm", "fastapi"])
def test_a_runtime_without_its_library_names_the_extra(installed, extra):
    (installed.folder / "code").write_text("any")
    installed.cli("env", "create", "--name", extra, "--image", f"fission/{extra}-env")
    installed.cli("fn", "create", "--name", extra, "--env", extra, "--code", "code")
    called = installed.cli("fn", "test", "--name", extra, check=False)
    assert called.returncode
    assert f"pip install 'fissile[{extra}]'" in called.stdout + called.stderr


@pytest.mark.parametrize(
    "kind", ["kafka", "azure-servicebus", "azure-storage-queue", "rabbitmq", "mqtt"]
)
def test_a_broker_without_its_library_is_stored_and_names_the_extra(installed, kind):
    advice = f"pip install 'fissile[{kind.partition('-')[0]}]'"
    flags = ("--name", kind, "--function", "shop-shout", "--mqtype", kind, "--topic", "abc")
    (installed.folder / "t.yaml").write_text(installed.cli("mqt", "create", *flags, "--dry").stdout)
    for command in (("mqt", "create", *flags), ("apply", "-f", "t.yaml")):
        assert installed.cli(*command).stderr.count(advice) == 1
        eventually(lambda: advice in installed.cli("mqt", "get", "--name", kind).stdout)
        installed.cli("mqt", "delete", "--name", kind)


def test_a_plain_install_can_watch_a_cluster(installed):
    installed.cli("watch", "create", "--name", "pods", "--function", "shop-shout", "--type", "pod")
    eventually(lambda: "kubeconfig" in installed.cli("watch", "list", "-o", "json").stdout)
