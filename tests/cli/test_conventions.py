import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fissile.cli import reference
from fissile.cli.groups import Command, Group, Unsupported
from fissile.client import archives, packing
from fissile.model.resources.archive import INLINE_LIMIT, STORE_PREFIX
from fissile.model.resources.delivery import Retry
from fissile.model.resources.methods import METHODS

COMMANDS = list(reference.walk())
OURS = [(path, command) for path, _, command in COMMANDS if isinstance(command, Command)]


def test_the_reference_page_is_current():
    page = (Path(__file__).parents[2] / "docs/reference/cli.md").read_text(encoding="utf-8")
    assert page == reference.rewritten(page), (
        "run python -m fissile.cli.reference docs/reference/cli.md"
    )


def test_every_help_has_an_example(offline):
    for path, _, command in COMMANDS:
        if not isinstance(command, Unsupported):
            shown = offline(f"{path.removeprefix('fissile')} --help").out
            assert re.search(r"Example:\n +fissile ", shown), path


def test_every_example_reaches_its_own_command_with_flags_that_it_takes(offline, monkeypatch):
    reached = []
    for path, command in OURS:
        monkeypatch.setattr(command, "action", lambda call, path=path: reached.append(path))
        words = shlex.split(command.example.partition(" > ")[0].replace("SHA256", "0" * 64))
        offline("", *words)
    assert reached == [path for path, _ in OURS]


def test_no_command_has_one_spelling_for_two_flags():
    for path, command in OURS:
        names = [
            name for flag in (*command.flags, *reference.GLOBAL) for name in flag.names.split()
        ]
        assert len(names) == len(set(names)), path


def test_the_light_copies_of_the_models_facts_agree_with_them():
    assert (packing.INLINE_LIMIT, archives.STORE_PREFIX) == (INLINE_LIMIT, STORE_PREFIX)


@pytest.mark.parametrize(
    "line",
    [
        "env create --name env --image x --dry -n fn",
        "-n fn --name env environment --image=x create --dry",
        "--dry env --namespace=fn create --image x env",
        "env --dry create --name=env --image x --envns fn",
        "--name env --dry=true env create --image x --envNamespace fn",
    ],
)
def test_flags_stand_anywhere_even_with_values_that_name_commands(offline, line):
    assert yaml.safe_load(offline(line).out)["metadata"] == {"name": "env", "namespace": "fn"}


@pytest.mark.parametrize(
    ("flag", "value"), [("", None), ("--keeparchive", True), ("--keeparchive=false", False)]
)
def test_a_switch_is_on_off_or_not_given(offline, flag, value):
    shown = offline(f"env create --name a --image x --dry {flag}").out
    assert yaml.safe_load(shown)["spec"].get("keeparchive") is value


def test_a_value_may_look_like_a_flag(offline):
    shown = offline("env create --name a --image x --dry --buildcmd --dry=false").out
    assert yaml.safe_load(shown)["spec"]["builder"]["command"] == "--dry=false"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("funtion list", "did you mean `fissile function`?"),
        ("fn delte --name a", "did you mean `fissile function delete`?"),
        ("fn --name a", "name a command"),
        ("fn get --nam a", "No such option"),
        ("fn get", "need --name argument"),
        ("fn get --name", "requires an argument"),
        ("fn get a --name b", "differ"),
        ("fn get ../secrets/db", "invalid name"),
        ("fn list -o xml", "not one of json, yaml, wide"),
        ("fn list --all-namespaces=maybe", "true or false"),
        ("fn list --fns a --envns b", "different namespaces"),
        ("fn list", "no Fissile server is running"),
        ("fn run-local --name a -f", "`fissile function run-local` is not supported"),
        ("fn create --name a --env b --oci x", "--oci is not supported"),
        ("fn create --name a --code a.py", "need --env argument"),
        ("fn create --name a --env b", "need --code or --sourcearchive or --deployarchive"),
        ("fn create --name a --fntimeout 0", "--fntimeout must be greater than 0"),
        ("fn create --name a --minscale 2", 'please specify "--executortype newdeploy"'),
        (
            "fn create --name a --executortype newdeploy --minscale 3 --maxscale 2",
            "minscale (3) can not be greater than maxscale (2)",
        ),
        ("env create --name a --image x --mincpu 9 --maxcpu 3", "--mincpu (9) can not be greater"),
        ("route create --function a", "you need to supply either Prefix or URL/RelativeURL"),
        ("route create --function a --url /a --method GOT", "unsupported HTTP Method 'GOT'"),
        ("route create --function a --url /a --method GET,POTS", "HTTP Method 'POTS'"),
        ("route create --function a --function b --weight 5 --weight 5 --url /a", "add up to 100"),
        ("route create --function a --url /a --delay 1s", "--delay needs --invocation-mode async"),
        ("mqt create --function a --topic t --resptopic t", "should not equal to response topic"),
        ("topic publish t --mqtype kafka --data x", "--trigger NAME"),
        ("mqt create --function a --topic t --maxretries -1", "must not be negative"),
        ("mqt create --function a --topic t --batch-window 5", "5 has no unit"),
        ("topic publish 'a b' --data x", "invalid topic"),
        ("topic publish a", "need --data, --file or --lines"),
        ("topic publish a --data x --file y", "give only one of --data and --file"),
        ("topic publish a --file absent", "absent: no such file"),
        ("topic publish a --data x -H 'A: b\r\nForged: c'", "line break"),
        ("fn dlq purge", "say which"),
        ("up --router-port many", "--router-port"),
    ],
)
def test_bad_input_gets_one_message_on_standard_error(offline, line, said):
    done = offline.run(line)
    assert (done.status, done.out) == (1, "")
    assert done.err.startswith("Error: ")
    assert said in done.err


def test_an_ignored_flag_is_warned_about_by_name(offline):
    assert "--dbtype is ignored" in offline.run("fn test --name a --dbtype b").err


def test_a_group_alone_shows_its_commands_with_their_aliases(offline):
    assert "pods, pod, po" in offline("fn").out
    assert offline("help fn").out == offline("fn -h").out == offline("fn").out
    assert all(group.example for _, _, group in COMMANDS if isinstance(group, Group))


def test_a_closed_pipe_is_an_error_without_a_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "fissile", "version", "--client-only"],
        stdout=writer,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(writer)
    assert done.returncode == 1
    assert done.stderr == "Error: the output was closed before everything was written\n"


def test_listing_functions_imports_nothing_heavy(cli_platform):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fissile", "fn", "list"],
        env=cli_platform.env,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout.startswith("NAME ENV ")
    assert "click" in imported
    assert not imported & {"pydantic", "nats", "aiohttp", "yaml", "asyncio", "tarfile"}


def test_no_help_spells_out_a_default():
    spelled = re.compile(r"\d\w* (unless given|by default)|By default \d")
    for path in Path(reference.__file__).parent.rglob("*.py"):
        assert not spelled.search(path.read_text()), f"{path}: take the number from the code"


def test_help_shows_the_attempts_that_an_async_call_gets(offline):
    shown = " ".join(offline("fn create --help").out.split())
    assert f"Attempts for an async call: {Retry().max_attempts} unless" in shown


@pytest.mark.parametrize(
    ("flags", "methods"),
    [
        ("--method GET,POST", ["GET", "POST"]),
        ("--method 'put, get' --method GET", ["PUT", "GET"]),
        ("--method any", list(METHODS)),
        ("--method '*'", list(METHODS)),
    ],
)
def test_methods_are_listed_with_commas_or_all_at_once(offline, flags, methods):
    Path("a.py").write_text("def main(): pass")
    for line in ("route create --function a", "fn create a --env b --code a.py"):
        *_, route = yaml.safe_load_all(offline(f"{line} --url /a --dry {flags}").out)
        assert route["spec"]["methods"] == methods
