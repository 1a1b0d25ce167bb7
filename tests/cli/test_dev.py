"""`fissile dev`. The quick start's test has it start Fissile and stop at Ctrl-C."""

import socket
from pathlib import Path

import psutil
import pytest

from fissile.api import Fissile
from fissile.home import home, read_server
from fissile.supervisor.sweep import alive
from tests.support.dev import running_dev
from tests.support.waiting import eventually

FREE_PORTS = ("--router-port=0", "--api-port=0", "--nats-port=0")


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("language", "suffix", "broken", "importing"),
    [
        ("python", "py", "import os\ndef (\n", "import helper\n"),
        ("node", "js", 'import "os";\nconst = (\n', 'import "./helper.js";\n'),
    ],
    ids=["python", "node"],
)
def test_a_save_is_served_unless_it_is_broken(cli, namespace, language, suffix, broken, importing):
    cli(f"init --name {namespace} --language {language}")
    client, hello = Fissile(namespace=namespace), f"{namespace}-hello"
    with running_dev(".") as dev:
        dev.expect(rf"try +curl http://\S+/{namespace}/hello$")
        assert client.invoke(hello, query={"name": "\x1b[2J"}).text == "Hello, \x1b[2J!\n"
        dev.expect(rf"log +{hello}: greeting \\x1b\[2J$", rf"call +{hello} GET \S+ -> 200 in")
        client.publish(f"{namespace}.in", "quiet")
        assert client.read(f"{namespace}.out", count=1)[0].text == "QUIET"

        helper, entry = Path(f"functions/helper.{suffix}"), Path(f"functions/hello.{suffix}")
        entry.write_text(entry.read_text().replace("Hello", "Howdy") + importing)
        dev.expect(r"(?s)cannot load its new revision.*helper.*The last good code keeps running")
        assert client.invoke(hello).text == "Hello, world!\n"

        helper.write_text(broken)
        dev.expect(rf"error .*helper.{suffix}, line 2: the code does not compile")
        assert client.invoke(hello).text == "Hello, world!\n"

        helper.write_text("\n")
        dev.expect(f"applied package {namespace}-code updated")
        assert client.invoke(hello).text == "Howdy, world!\n"

        if language == "python":
            Path("functions/Pipfile").write_text("[packages]")
            dev.expect(f"Warning: package '{namespace}-code': .*Pipfile", "applied package")
        assert "Build Logs" not in dev.text

        edit("specs/hello.yaml", "[GET]", "[GOT]")
        dev.expect(r"error +specs/hello.yaml:\d+: HTTPTrigger")
        assert dev.interrupt() == 0
    assert client.invoke(hello).ok


def test_it_outlasts_an_outage_and_leaves_nothing_when_killed(offline, nats_program, monkeypatch):
    monkeypatch.setenv("FISSILE_NATS_SERVER", nats_program)
    offline("init --name shop")
    with running_dev(".", *FREE_PORTS) as dev:
        dev.expect("try +curl")
        psutil.Process(read_server(home()).pids["controller"]).kill()
        edit("functions/hello.py", "name = request", "name = 1 / 0 or request")
        dev.expect("applied (package shop-code updated|nothing changed)")
        client = Fissile()
        # The feeds come back by themselves, a moment later.
        eventually(lambda: client.invoke("shop-hello") and "-> 500" in dev.text)
        eventually(lambda: client.invoke("shop-hello") and "ZeroDivisionError" in dev.text)
        processes = psutil.Process(dev.process.pid).children(recursive=True)
    assert len(processes) > 4
    eventually(lambda: not any(map(alive, processes)))


def test_what_keeps_it_from_starting_is_named(offline, nats_program, monkeypatch):
    monkeypatch.setenv("FISSILE_NATS_SERVER", nats_program)
    assert "fissile init" in offline.error("dev")
    offline("init")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = taken.getsockname()
        with running_dev(".", *FREE_PORTS, f"--api-port={address[1]}") as dev:
            dev.expect("Error: port .* is in use.*--api-port")
            assert dev.process.wait(60) == 1
    refusal = offline.error("dev --server 127.0.0.1:1")
    assert all(it in refusal for it in ("cannot reach", "check --server", "port-forward"))
    assert not home().exists()
