import json
from pathlib import Path

import pytest

from fissile.client.documents import merged
from tests.support.waiting import eventually

REQUEST = """\
from flask import request

def main():
    return {
        "method": request.method,
        "query": request.args.to_dict(flat=False),
        "header": request.headers.get("X-Note"),
        "type": request.content_type,
        "body": request.get_data(as_text=True),
        "path": request.headers.get("X-Fission-Full-Url"),
    }
"""


def everything(cli):
    return [
        [(one["metadata"], one["spec"]) for one in cli.json(f"{kind} list")]
        for kind in ("fn", "pkg", "route")
    ]


def test_create_prints_exactly_its_two_lines(cli):
    done = cli.function("hello_world", flags="--url /hello_world --method GET")
    assert done.out == (
        "function 'hello_world' created\nroute created: GET /hello_world -> hello_world\n"
    )
    assert done.err == ""


def test_tables_have_fissions_layout(cli, namespace):
    cli.function("a", flags="--labels team=red")
    cli.function("longer", flags="--executortype newdeploy --minscale 0 --maxscale 2 --mincpu 50")
    heading, first, second = cli("fn list").out.splitlines()
    assert heading == (
        "NAME   ENV    EXECUTORTYPE MINSCALE MAXSCALE MINCPU MAXCPU MINMEMORY MAXMEMORY "
        "SECRETS CONFIGMAPS READY NAMESPACE"
    )
    assert first.startswith("a      python poolmgr      0        0        0      0 ")
    assert second.split()[:7] == ["longer", "python", "newdeploy", "0", "2", "50m", "50m"]
    assert second[heading.index("NAMESPACE") :] == namespace
    assert cli("fn list -o wide").out.splitlines()[0].endswith("NAMESPACE AGE")
    assert cli("fn getmeta a").out == "Name: a\nEnvironment: python\nLabels:\n  team=red\n"
    assert cli("env get python").out == "NAME   IMAGE\npython fission/python-env\n"


def test_bad_input_changes_nothing(cli):
    cli.function("taken", flags="--url /taken")
    Path("curly.py").write_text("def main():\n    return “hello”\n")
    Path("empty.py").touch()
    before = everything(cli)
    for line, said in {
        "create --name a --env python --code absent.py": "no file 'absent.py'",
        "create --name a --env python --code empty.py": "empty.py is empty",
        "create --name a --env python --src 'absent/*'": "no file matches 'absent/*'",
        "create --name a --env ruby --code taken.py": "environment 'ruby'",
        "create --name a --env python --code curly.py": "curly.py, line 2",
        "create --name taken --env python --code taken.py": "same name already exists",
        "create --name a --env python --code taken.py --url /taken": "already exists",
        "create --name a --env python --code taken.py --url /": "only root path",
        "update --name taken --code curly.py --fntimeout 9": "curly.py, line 2",
        "update --name taken --env ruby": "environment 'ruby'",
        "update --name taken": "nothing to update",
    }.items():
        assert said in cli.error(f"fn {line}"), line
        assert everything(cli) == before, line


EXECUTION = {"InvokeStrategy": {"ExecutionStrategy": {"MaxScale": 7}}}


def test_an_update_changes_only_what_its_flag_names(cli):
    cli.function(
        "a",
        flags="--executortype newdeploy --minscale 0 --maxscale 3 --ft 7 --yolo --rpp 2 --secret s "
        "--maxcpu 900 -e A=1 -e B=2 --publishes out.a --async-on-success-topic done --entry main",
    )
    spec = cli.json("fn get a")["spec"]
    for flags, change in {
        "--idletimeout 5": {"idletimeout": 5},
        "--maxscale 7": EXECUTION,
        "--onceonly=false": {"onceOnly": False},
        "--mincpu 100": {"resources": {"requests": {"cpu": "100m"}}},
        "-e B- -e C=x=y": {"env": [{"name": "A", "value": "1"}, {"name": "C", "value": "x=y"}]},
        "--secret ''": {"secrets": None},
        "--publishes x,y.*": {"publishes": ["x", "y.*"]},
        "--async-on-success a": {
            "invocation": {"onSuccess": {"topic": None, "function": {"type": "name", "name": "a"}}}
        },
    }.items():
        assert cli(f"fn update --name a {flags}").out == "Function 'a' updated\n"
        spec = merged(spec, change)
        assert cli.json("fn get a")["spec"] == spec, flags


def test_new_code_runs_at_once_in_the_same_package(cli):
    cli.function("a", "def main():\n    return 'old'\n")
    assert cli("fn test a").out == "old"
    Path("new.py").write_bytes(b"def main():\r\n    return 'new'\r\n")
    cli("fn update a --code new.py")
    assert cli("fn test a").out == "new"
    assert cli("fn get a").raw == Path("new.py").read_bytes()
    assert len(cli.json("pkg list")) == 1


def test_a_shared_package_changes_only_by_force(cli):
    cli.function("a")
    [package] = cli.json("pkg list")
    cli(f"fn create --name b --pkg {package['metadata']['name']}")
    Path("new.py").write_text("def main():\n    return 'new'\n")
    assert "use --force" in cli.error("fn update a --code new.py")
    cli("fn update a --fntimeout 5")
    cli("fn update a --code new.py -f")
    assert cli("fn test b").out == "new"


def test_the_request_arrives_as_it_was_given(cli):
    cli.function("a", REQUEST)
    done = cli(
        "fn test a --method patch -b 'é & ü' -H 'X-Note: a: b' -q 'k=a&b=c #' -q k=2",
        "--subpath=x y",
    )
    seen = json.loads(done.out)
    assert "/a/x%20y" in seen.pop("path")
    assert seen == {
        "method": "PATCH",
        "query": {"k": ["a&b=c #", "2"]},
        "header": "a: b",
        "type": None,
        "body": "é & ü",
    }
    assert done.err.startswith("Request ID: ")
    assert "1/1   Running" in cli("fn pods a").out
    assert "Instances:" in cli("fn describe a").out


@pytest.mark.parametrize(
    ("code", "summary"),
    [
        ("def main():\n    raise ValueError('boom')\n", '✗ function "a" returned 500'),
        ("\nraise ValueError('boom')\n", '✗ function "a" failed in executor'),
    ],
)
def test_a_failure_shows_its_traceback(cli, code, summary):
    cli.function("a", code)
    done = cli.run("fn test a")
    assert (done.status, done.out) == (1, "")
    assert done.err.startswith(summary)
    assert 'File "a.py", line 2' in done.err
    assert done.err.endswith("ValueError: boom\nError: error getting function response\n")


def test_a_call_that_outlasts_timeout_says_so(cli):
    cli.function("a", "import time\ndef main():\n    time.sleep(3)\n")
    assert "did not answer within 0.2s" in cli.error("fn test a --timeout 200ms")


def test_an_async_call_has_a_result(cli):
    cli.function("a")
    accepted, invocation = cli("fn test a --async -b later").out.splitlines()
    assert accepted == "Accepted (202)"
    assert cli("fn result --wait", invocation.removeprefix("invocationId: ")).out == "later"
    delayed = cli("fn test a --delay 1h").out.split()[-1]
    assert cli.json(f"fn result {delayed}")["state"] == "pending"
    assert "still pending" in cli.error(f"fn result {delayed} --wait --timeout 200ms")
    assert "no async call" in cli.error("fn result abc")


def test_dead_letters_are_shown_redriven_and_purged(cli):
    for name in ("a", "b"):
        cli.function(name, "def main():\n    return 'no', 400\n")
    first, second = (cli(f"fn test {name} --async -b {name}!").out.split()[-1] for name in "ab")
    assert "Http4xx" in cli.error(f"fn result {first} --wait")
    eventually(lambda: len(cli.json("fn dlq list")) == 2)
    [letter] = cli.json("fn dlq list --name a")
    assert (letter["id"], letter["function"], letter["attempts"]) == (first, "a", 1)
    assert "--limit 0 lists all" in cli("fn dlq list --limit 1").err
    shown = cli(f"fn dlq show --id {first}")
    assert "Last answer:\nno\n" in shown.out
    assert " HTTP/1.1\nHost: " in shown.out
    assert f"fissile trace {first}" in shown.err
    assert cli(f"fn dlq show {first} -o raw").out == "a!"
    assert cli("fn dlq purge --all -n elsewhere").out == "purged 0 dead-lettered invocation(s)\n"
    assert cli(f"fn dlq purge --id {second}").out == "purged 1 dead-lettered invocation(s)\n"
    assert "no dead letter" in cli.error(f"fn dlq redrive --id {second}")
    Path("a.py").write_text("def main():\n    return 'mended'\n")
    cli("fn update a --code a.py")
    assert cli("fn dlq redrive --all").out == "redrove 1 dead-lettered invocation(s)\n"
    assert cli(f"fn result {first} --wait").out == "mended"


def test_wait_and_delete(cli):
    cli.function("a")
    assert cli("fn wait a --for condition=Ready").out == "function/a condition met: Ready=True\n"
    assert "it is True" in cli.error("fn wait a --for condition=Ready=false --timeout 0")
    assert "used by at least one function" in cli.error("env delete python")
    assert cli("fn delete --name a").out == "function 'a' deleted\n"
    assert "'a'" in cli.error("fn delete --name a")
    assert cli("fn delete --name a --ignorenotfound")[1:] == (b"", "")


def test_state_is_turned_on_and_off(cli):
    cli.function("a", flags="--state --state-ttl 1h")
    assert cli.json("fn get a")["spec"]["state"]["defaultTTL"] == "1h"
    cli("fn update a --state=false")
    assert "state" not in cli.json("fn get a")["spec"]


def test_an_environment_keeps_what_an_update_does_not_name(cli):
    spec = cli.json("env get python")["spec"]
    assert cli("env update python --builder b --period 5").out == "environment 'python' updated\n"
    change = {"builder": {"image": "b", "command": "build"}, "terminationGracePeriod": 5}
    assert cli.json("env get python")["spec"] == merged(spec, change)
