"""`fissile dev --debug`, with a debugger that really attaches."""

import shlex
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fissile.api import Fissile
from fissile.bus.bus import Bus, BusSettings
from fissile.model.plans import Revision, revision_key
from tests.edges.editor import Editor
from tests.support.dev import running_dev
from tests.support.guide import Guide
from tests.support.waiting import until

MAIN = """\
from lib.prices import price

def main():
    cents = price(2)
    return f"first {cents}"
"""
PRICES = """\
def price(count):
    return count * 250
"""


@pytest.fixture
def calling():
    threads = ThreadPoolExecutor(1)
    yield threads.submit
    threads.shutdown(wait=False)


def port_of(dev):
    found = dev.expect("runs under the debugger", r"attach to \S+ at 127.0.0.1:(\d+)$")
    return int(found[1])


def write_specs(cli, *code):
    cli("spec init")
    cli("env create --spec --name own --image fission/python-env --poolsize 0")
    cli("fn create --spec --name total --env own --fntimeout 1", *code)


async def test_breakpoints_in_the_users_files_hold_through_a_save(
    cli, cli_platform, namespace, calling
):
    cli.save("my code/main.py", MAIN)
    cli.save("my code/lib/prices.py", PRICES)
    cli.save("other/main.py", "def main(): pass")
    write_specs(cli, "--deploy=my code/*", "--entrypoint=main.main")
    cli.function("clock", "import time\ndef main(): time.sleep(1.5)")
    client = Fissile(namespace=namespace)

    with running_dev(".", "--debug=total", "--debug-port=0") as dev, Editor(port_of(dev)) as editor:
        editor.attach("my code/main.py", 4)
        # A file of the same name, from another function, must not replace those breakpoints.
        elsewhere = {"path": str(Path.cwd() / "other/main.py")}
        editor.ask("setBreakpoints", source=elsewhere, breakpoints=[])
        call = calling(client.invoke, "total")
        assert editor.stop() == ("my code/main.py", 4)
        # It takes longer than the stopped function's own timeout.
        assert client.invoke("clock").status == 204
        editor.go("stepIn")
        assert (editor.stop(), editor.value("count")) == (("my code/lib/prices.py", 2), "2")
        editor.go()
        assert call.result(60).text == "first 500"

        call = calling(client.invoke, "total")
        editor.stop()
        cli.save("my code/main.py", MAIN.replace("first", "second"))
        dev.expect("applied .*updated")
        assert call.result(60).text == "first 500"
        call = calling(client.invoke, "total")
        assert editor.stop() == ("my code/main.py", 4)
        editor.go()
        assert call.result(60).text == "second 500"

        cli.save("my code/main.py", f"{MAIN}import absent\n")
        dev.expect("The last good code keeps running")
        cli.save("my code/main.py", MAIN.replace("first", "third"))
        dev.expect("applied .*updated")
        call = calling(client.invoke, "total")
        editor.stop()
        assert not [it for it in editor.unread if it.get("event") in ("initialized", "terminated")]
        dev.process.kill()
        assert call.result(60).text == "third 500"

    async with Bus.connect(BusSettings(nats_url=cli_platform.bus_url)) as bus:

        async def is_as_before():
            plan = await bus.plans.get(revision_key(namespace, "total"), Revision)
            return (plan.timeout, plan.variables, plan.min_instances) == (1, (), 0)

        await until(is_as_before)


def test_a_single_file_and_a_second_debugger(cli, namespace, calling):
    cli.save("total.py", "def main():\r\n    return 1 // 0\r\n")
    write_specs(cli, "--code=total.py")
    with running_dev(".", "--debug=total", "--debug-port=0") as dev:
        port = port_of(dev)
        for _ in range(2):
            with Editor(port) as editor, Editor(port) as late:
                editor.attach("total.py", 2)
                assert (
                    "another debugger" in late.next(request_seq=late.send("initialize"))["message"]
                )
                call = calling(Fissile(namespace=namespace).invoke, "total")
                assert editor.stop() == ("total.py", 2)
                editor.ask("disconnect")
            assert 'File "total.py", line 2' in call.result(60).text


def test_the_guide(cli, namespace, calling):
    with Guide("debugging") as guide:
        cli.save("shop.py", guide.block("# shop.py"))
        flags = shlex.split(guide.command("fissile dev"))[2:]
    cli("deploy shop.py")

    def total():
        return Fissile(namespace=namespace).invoke("shop-total", query={"count": "2"}).text

    assert total() == "500"
    with running_dev(".", *flags, "--debug-port=0") as dev:
        port, call = port_of(dev), calling(total)
        dev.expect(r"breakpoint\(\) waits for a debugger")
        with Editor(port) as editor:
            editor.attach()
            assert (editor.stop()[0], editor.value("cents")) == ("shop.py", "500")
            editor.go()
            assert call.result(60) == "500"
    cli("undeploy shop.py")


def test_what_cannot_be_debugged_is_said(cli):
    cli.save("total.py", "def main(): pass")
    write_specs(cli, "--code=total.py")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusal = cli.error(f"dev --debug total --debug-port {taken.getsockname()[1]}")
    assert "choose another with --debug-port" in refusal
    assert "needs --debug" in cli.error("dev --debug-port 1")
    with running_dev(".", "--debug=totl", "--debug-port=0") as dev:
        dev.expect("no function 'totl' here; use one of total")
        assert dev.process.wait(60) == 1
