"""Every `fissile ...` command that the source suggests is held to the real CLI."""

import ast
import json
import re
import shlex
from pathlib import Path

import click
import pytest

from fissile.cli.groups import Unsupported
from fissile.cli.parsing import context_for
from fissile.cli.root import root
from fissile.model.kinds import KIND_TABLE
from tests.releases.shop import answering
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
# It stands for each part that is filled in at run time.
BLANK = "\0"
SUGGESTION = re.compile(r"""(?:^ *|[`"(]|: )fissile ((?:(?!  )[^`"\n>|&)])+)""", re.MULTILINE)
CHANGES = {"create", "update", "delete", "apply", "publish", "redrive", "purge", "replay", "resume"}


def strings(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(
            part.value if isinstance(part, ast.Constant) else BLANK for part in node.values
        )
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from strings(child)


def suggestions():
    """Each as its file and its words."""
    folders = [path.resolve() for path in (ROOT / "fissile").iterdir() if path.is_symlink()]
    paths = {
        path
        for folder in (*folders, ROOT / "fissile", ROOT / "deploy")
        for path in folder.rglob("*")
    }
    for path in sorted(paths):
        if (
            path.suffix not in (".py", ".js", ".yaml", ".tmpl", ".txt")
            or "node_modules" in path.parts
            # It has patterns that match suggestions, to reword them for the console.
            or path.name == "words.js"
        ):
            continue
        content = path.read_text(encoding="utf-8")
        if "fissile " not in content:
            continue
        for text in strings(ast.parse(content)) if path.suffix == ".py" else [content]:
            text = re.sub(r"\{\{.*?\}\}|\$?\{[\w.]+\}|@\w+@|<\w+>", BLANK, text)
            for found in SUGGESTION.finditer(text):
                words = shlex.split(found[1])
                # One whose command is filled in, too, is tried with each command that may be meant.
                firsts = [words[0]]
                if words[0] == BLANK:
                    firsts = (
                        ["route", "mqt", "tt", "watch"]
                        if len(words) > 2 and "--from-literal" not in words
                        else ["secret", "configmap"]
                    )
                if words not in ([BLANK], ["ARGS"]):
                    yield from ((path.relative_to(ROOT), [first, *words[1:]]) for first in firsts)


def locate(words):
    """The command, the words that name it, and the rest."""
    command, names = root, []
    while isinstance(command, click.Group) and len(names) < len(words):
        if words[len(names)].startswith("-"):
            break
        command = command.get_command(click.Context(command), words[len(names)])
        names.append(command and command.name)
    return command, names, words[len(names) :]


SUGGESTIONS = list(suggestions())


def test_every_suggested_command_and_flag_exists():
    assert len(SUGGESTIONS) > 100
    wrong = []
    for path, words in SUGGESTIONS:
        command, _, rest = locate(words)
        if command is None or isinstance(command, Unsupported):
            wrong.append((path, words))
            continue
        options = command.get_params(context_for(command, "", None))
        known = [
            name
            for option in options
            if not getattr(getattr(option, "flag", None), "refused", "")
            for name in option.opts
        ]
        for flag in (word.partition("=")[0] for word in rest if word.startswith("-")):
            if not any(re.fullmatch(flag.replace(BLANK, ".+"), name) for name in known):
                wrong.append((path, flag, words))
    assert not wrong


def test_each_kinds_command_can_update_and_delete():
    for kind in filter(lambda kind: kind.command, KIND_TABLE.values()):
        assert all(locate([kind.command, verb])[0] for verb in ("update", "delete")), kind


WAITING_APP = """
from fissile_sdk import App

app = App("waiter")

@app.workflow()
def waits(step, given):
    step.wait_for("go")
"""


def test_every_suggested_change_to_a_named_object_runs(cli, shop, namespace):
    """Blanks are filled by the flag before them, or else with the object's name."""
    shop.go_live()
    shop.route("")
    shop.subscribe("")
    cli.function("other", answering("no", 400))
    cli("tt create clock --function shop --cron @yearly")
    cli("watch create pods --function shop")
    cli(f"mqt create refused --function other --topic {shop.input}")
    Path("flow.yaml").write_text("{startAt: a, states: {a: {type: Succeed}}}")
    cli("workflow create flow -f flow.yaml")
    Path("waiter.py").write_text(WAITING_APP)
    cli("deploy waiter.py")
    run = cli("workflow run waiter-waits").out.strip()
    shop.send(1)
    (letter,) = eventually(lambda: cli.json("fn dlq list --function other"), timeout=60)
    names = {
        "function": "shop",
        "httptrigger": "web",
        "mqtrigger": "queue",
        "timetrigger": "clock",
        "watch": "pods",
        "alias": "live",
        "workflow": "flow",
        "topic": shop.output,
    }
    values = {
        "-n": namespace,
        "--function": "shop",
        "--function-alias": "live",
        "--version": "shop-v1",
        "--id": letter["id"],
        "--code": "shop.py",
        "--src": "shop.py",
        "--size": "2GiB",
        "--since": "1h",
        "--from-sequence": "1",
        "--from-literal": "key=value",
        "--url": f"/{namespace}/moved",
    }
    lines = []
    for number, (_, words) in enumerate(SUGGESTIONS):
        _, command, rest = locate(words)
        # With no blank it is an example, and with nothing but a name, its flags are the user's.
        if command[-1] not in CHANGES or BLANK not in "".join(rest):
            continue
        if command[-1] == "update" and len(rest) == 1:
            rest = [*rest, "--labels", "a=b"]
        name = f"new-{number}" if command[-1] == "create" else names[command[0]]
        name = run if "runs" in command else name
        line = list(command)
        for word in rest:
            if line[-1] == "--function" and "--function" in line[:-1]:
                word = "other"
            elif BLANK in word or word.isupper():
                word = values.get(line[-1], name)
            line.append(word)
        if line not in lines:
            lines.append(line)
    assert len(lines) > 10
    for line in lines:
        if line[1] != "delete":
            cli("", *line)
            continue
        # Several messages may suggest deleting the same object.
        found = cli.json(f"{line[0]} get {names[line[0]]}")
        cli("", *line)
        found["metadata"] = {"name": names[line[0]]}
        Path("deleted.json").write_text(json.dumps(found))
        assert "created" in cli("apply -f deleted.json").out


def follow(cli, said, monkeypatch):
    """Runs the commands in a message, as a user does whose default namespace is another."""
    commands = re.findall("`fissile ([^`]*)`", said)
    assert commands, said
    with monkeypatch.context() as patched:
        patched.delenv("FISSION_DEFAULT_NAMESPACE")
        for command in commands:
            cli(command)


@pytest.mark.parametrize(
    ("route", "old", "new"),
    [
        ("", "shop-v1", "shop-v2"),
        ("--function-version shop-v1", "shop-v1", "shop-v2"),
        ("--weight 100 --function fresh --weight 0", "shop-v1", "shop-v2"),
        ("--function-alias live", "shop-v1", "shop-v2"),
        ("--function-version shop-v1", "shop", "fresh"),
    ],
)
def test_a_canarys_advice_lets_it_start_and_the_route_serves_on(
    cli, shop, monkeypatch, route, old, new
):
    shop.go_live()
    shop.publish(answering("two"))
    shop.publish(answering("three"))
    cli("alias update live --weight 50 --secondary-version shop-v3")
    cli.function("fresh", answering("fresh"))
    shop.route(route)
    start = f"canary create next --httptrigger web --oldfn {old} --newfn {new}"
    follow(cli, cli.error(start), monkeypatch)
    assert shop.get() == (200, "three" if old == "shop" else "one")
    cli(start)
    assert shop.canary()["weight"] == 20


def test_a_canarys_advice_holds_for_a_topic_trigger(cli, shop, monkeypatch):
    shop.publish()
    shop.publish(answering("two"))
    shop.subscribe("")
    start = "canary create next --mqtrigger queue --oldfn shop-v1 --newfn shop-v2"
    follow(cli, cli.error(start), monkeypatch)
    assert shop.answers(shop.send(1)) == ["one"]
    cli(start)


def test_a_canary_with_a_misspelt_function_gets_no_advice_to_route_to_it(cli, shop):
    shop.route("")
    said = cli.error("canary create next --httptrigger web --oldfn shop --newfn shpo")
    assert "'shpo' does not exist" in said
    assert "update" not in said
