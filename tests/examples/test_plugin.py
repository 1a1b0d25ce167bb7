"""The plug-ins of examples/plugin, as they are and as released, installed by pip."""

import ast
import importlib
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fissile import plugins
from fissile.client import Client
from fissile.model.errors import Invalid
from fissile.service import entry_points
from fissile.testing import Platform
from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"
# Made by `git archive --format=zip 1909506:examples/plugin`, so that it needs no history.
RELEASED_EXAMPLE = Path(__file__).parents[1] / "compatibility/releases/1909506-plugin.zip"
CHOICES = {
    "FISSILE_STRATEGY": "spare",
    "FISSILE_BACKEND": "journal",
    "FISSILE_BUILDER": "budget",
    "FISSILE_AUTHORIZER": "guest",
}


@pytest.fixture(scope="module", params=["current", "released"])
def plugged(request, nats_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugged")
    source = folder / "source"
    if request.param == "current":
        shutil.copytree(EXAMPLE, source)
    else:
        shutil.unpack_archive(RELEASED_EXAMPLE, source, "zip")
    install = ("install", "--quiet", "--no-index", "--no-build-isolation", "--target")
    subprocess.run([sys.executable, "-m", "pip", *install, folder / "site", source], check=True)
    env = CHOICES | {
        "PYTHONPATH": str(folder / "site"),
        "EXAMPLE_JOURNAL": str(folder / "journal"),
        "EXAMPLE_BUDGET": "1000",
        "EXAMPLE_GUEST_TOKEN": "be-our-guest",
    }
    (folder / "shout.sh").write_text("tr a-z A-Z\n")
    with Platform(folder, "--nats-server", nats_program, env=env) as platform:
        platform.cli("env", "create", "--name", "sh", "--runtime", "binary", "--poolsize", 1)
        platform.cli("fn", "create", "--name", "shout", "--env", "sh", "--code", "shout.sh")
        yield platform


def test_the_strategy_adds_an_instance_and_the_back_end_sees_each_start_and_end(plugged):
    client = Client(plugged.api, plugged.token)
    plugged.cli("fn", "create", "--name", "kept", "--env", "sh", "--code", "shout.sh")
    # With the built-in strategy, a single call never has more than one instance.
    with client.invoke("kept", method="POST", body=b"a") as answer:
        assert answer.read() == b"A"
    eventually(lambda: len(plugged.instance_pids("kept")) == 2)
    instances = [pod["id"] for pod in client.pods("Function", "kept")]
    client.delete("Function", "kept")
    journal = plugged.folder / "journal"
    eventually(lambda: [journal.read_text().count(each) for each in instances] == [2, 2])


def test_the_builder_passes_a_small_result_and_fails_a_large_one(plugged):
    (plugged.folder / "large.sh").write_text(random.Random(1).randbytes(2000).hex())
    client = Client(plugged.api, plugged.token)
    for name in ("shout", "large"):
        flags = ("--name", name, "--env", "sh", "--src", f"{name}.sh")
        plugged.cli("pkg", "create", *flags, check=False)

    def outcome(name):
        status = client.get("Package", name)["status"]
        return status["buildstatus"] in ("succeeded", "failed") and status

    small, large = (eventually(lambda name=name: outcome(name)) for name in ("shout", "large"))
    assert (small["buildstatus"], large["buildstatus"]) == ("succeeded", "failed")
    assert "bytes are within the budget" in small["buildlog"]
    assert "bytes are over the budget of 1000" in large["buildlog"]


def test_the_broker_turns_a_file_into_a_call_and_its_answer_into_a_file(plugged, tmp_path):
    inbox, outbox = tmp_path / "in", tmp_path / "out"
    inbox.mkdir()
    outbox.mkdir()
    (inbox / "first").write_text("hello")
    flags = ("--mqtype", "folder", "--metadata", f"root={tmp_path}", "--function", "shout")
    plugged.cli("mqt", "create", "--name", "files", *flags, "--topic", "in", "--resptopic", "out")
    eventually(lambda: [file.read_text() for file in outbox.glob("[!.]*")] == ["HELLO"])
    eventually(lambda: not any(inbox.iterdir()))


def test_the_authorizer_lets_its_guest_read_and_no_more(plugged):
    def as_holder_of(token, *arguments):
        env = plugged.env | {"FISSILE_TOKEN": token}
        return subprocess.run(plugged.command(*arguments), env=env, capture_output=True, text=True)

    assert "shout" in as_holder_of("be-our-guest", "fn", "list").stdout
    assert as_holder_of("be-our-guest", "fn", "delete", "--name", "shout").returncode
    assert as_holder_of("another", "fn", "list").returncode
    assert "shout" in plugged.cli("fn", "list").stdout


def test_a_name_that_nothing_offers_stops_the_start(start_platform):
    with pytest.raises(RuntimeError, match=r"FISSILE_BACKEND is 'moon', but no installed package"):
        start_platform(env={"FISSILE_BACKEND": "moon"})


def test_a_plug_in_that_does_not_load_is_named_with_its_error(tmp_path, monkeypatch):
    (metadata := tmp_path / "broken-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: broken\n")
    (metadata / "entry_points.txt").write_text("[fissile.builders]\nbent = no_such_module:Bent\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(Invalid, match="no_such_module:Bent does not load: ModuleNotFoundError"):
        entry_points.load("fissile.builders", "bent", "FISSILE_BUILDER")
    with pytest.raises(Invalid, match=r"\(on offer: bent\)"):
        entry_points.load("fissile.builders", "bend", "FISSILE_BUILDER")


def test_the_docs_type_checkers_and_python_see_the_same_names():
    page = (EXAMPLE.parents[1] / "docs/guides/plugins.md").read_text()
    table = re.search(r"\| For \| Names \|\n(.+\n)+", page)[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(plugins.__all__)
    declared = {
        name.name: getattr(importlib.import_module(node.module), name.name)
        for node in ast.walk(ast.parse(Path(plugins.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fissile.")
        for name in node.names
    }
    assert declared == {name: getattr(plugins, name) for name in plugins.__all__}
    assert not hasattr(plugins, "Nothing")


def modules_after_importing(names):
    code = f"import sys; from fissile.plugins import {names}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_a_broker_loads_no_other_component_and_no_name_needs_an_extra():
    extras = {"aiokafka", "azure", "boto3", "fastapi", "kubernetes", "wasmtime"}
    others = {"fissile.components", "fissile.executor", "fissile.router", "aiohttp", "nats"}
    broker = modules_after_importing("Broker, BrokerError, Invalid, Message, Options, Source")
    assert "fissile.triggers.brokers.protocol" in broker
    assert not broker & (extras | others)
    assert not modules_after_importing("*") & extras
