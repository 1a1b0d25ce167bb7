import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

HOSTILE = "\x1b]0;title\x07\x1b[2J\rover\x9b\x7f\u202e é".encode() + b"\xff"


@contextmanager
def reading(platform, *arguments):
    """A `topic read` whose starting point is fixed."""
    command = platform.command("topic", "read", "-v", "2", *arguments)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=platform.env, **pipes) as process:
        try:
            assert any(line.startswith("reading;") for line in process.stderr)
            yield process
        finally:
            process.kill()


def on_terminal(platform, *arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        platform.command(*arguments), env=platform.env, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")


def test_lists_fit_a_terminal_and_keep_their_columns_for_scripts(cli, cli_platform, namespace):
    long = "a-name-that-goes-on-and-on-for-fifty-five-characters-01"
    for name, url in (("brief", "/brief"), (long, f"/{long}")):
        cli.function(name)
        cli(f"route create --name {name} --function {name} --url {url}")
    cli(f"mqt create --name {long} --function {long} --topic {long}")
    cli("mqt create --name brief --function brief --topic brief.in")
    cli("mqt pause --name brief")
    cli("topic publish brief.in --data 1")
    cli("fn test --name brief")

    here = ("-n", namespace)

    def rows(*arguments):
        lines = on_terminal(cli_platform, *arguments).splitlines()
        assert max(map(len, lines)) <= 120
        return {line.split()[0]: line.split()[1:] for line in lines}

    functions, triggers = rows("fn", "list", *here), rows("mqt", "list", *here)
    assert functions["NAME"] == ["ENV", "STATUS", "INSTANCES", "TRIGGERS", "AGE"]
    assert functions["brief"][:-1] == ["python", "Ready", "1", "/brief,", "brief.in"]
    assert triggers["NAME"] == ["TOPIC", "FUNCTION", "STATUS", "BACKLOG", "DEAD"]
    assert triggers["brief"] == ["brief.in", "brief", "Paused", "1", "0"]
    assert triggers[long][0].endswith("...")
    assert long in rows("route", "list", *here)
    assert long in rows("topic", "list")
    assert rows("pkg", "list", "-A")["NAMESPACE"] == ["NAME", "BUILD", "ENV", "AGE"]

    piped = cli("mqt list").out.splitlines()[0].split()
    assert piped[:3] == ["NAME", "FUNCTION_NAME", "MESSAGE_QUEUE_TYPE"]
    assert on_terminal(cli_platform, "mqt", "list", "-o", "wide").split()[: len(piped)] == piped


def test_a_topics_life(cli):
    assert cli("topic create life --retention 2d --size 1MiB").out == "topic 'life' created\n"
    cli("topic update --name life --duplicate-window 5m")
    assert cli.json("topic info --topic life")["settings"] == {
        "retention": 2 * 86400,
        "size": 2**20,
        "replicas": 1,
        "duplicate_window": 300,
        "cloudevents": False,
    }
    assert ["life", "0", "0B", "1MiB", "2d", "1"] in map(
        str.split, cli("topic list").out.splitlines()
    )
    assert "Duplicate window: 5m\n" in cli("topic info life").out
    cli("topic delete life")
    assert "no topic 'life'" in cli.error("topic info life")


def test_an_event_keeps_its_headers_and_key_and_a_repeat_is_dropped(cli):
    line = (
        "topic publish kept --data é -H 'Note: a&b=c: d' --content-type text/csv --key 'k 1' --id 7"
    )
    assert cli(line).out.startswith('published to topic "kept" in namespace ')
    assert "duplicate" in cli(line).err
    event = cli.json("topic read kept --from-start")
    assert (event["sequence"], event["data"], event["key"]) == (1, "é", "k 1")
    assert event["headers"] == {"Note": "a&b=c: d", "Content-Type": "text/csv"}


@pytest.mark.parametrize("payload", [b"", HOSTILE, bytes(range(256)) * 8192], ids=len)
def test_a_payload_is_exact_into_a_pipe(cli, namespace, payload):
    Path("event").write_bytes(payload)
    cli(f"topic publish {namespace} --file event")
    assert cli(f"topic read {namespace} --from-start -o raw").raw == payload
    assert cli(f"topic read {namespace} --from-start").raw == payload + b"\n"


def test_escapes_stay_text_on_a_terminal(cli, cli_platform, namespace):
    cli("topic publish hostile --data", os.fsdecode(HOSTILE))
    spelled = "\\x1b]0;title\\x07\\x1b[2J\\rover\\x9b\\x7f\\u202e é\\xff\n"
    assert on_terminal(cli_platform, "topic", "read", "hostile", "--from-start") == spelled
    assert on_terminal(cli_platform, "topic", "peek", "hostile").endswith(spelled)


def test_json_and_yaml_hold_no_escape_and_lose_nothing(cli):
    text = HOSTILE[:-1].decode() + "\n😀\x85"
    cli("topic publish forms --data", text)
    for form, load in (("json", json.loads), ("yaml", yaml.safe_load)):
        shown = cli(f"topic read forms --from-start -o {form}").out
        assert shown.replace("\n", "").isprintable()
        assert load(shown)["data"] == text


def test_lines_from_standard_input_become_events(cli, cli_platform):
    done = cli_platform.cli("topic", "publish", "lines", "--lines", "-", input=b"a\r\nb\n\nc")
    assert done.stdout.startswith(b"published 3 event(s) ")
    assert cli("topic read lines --from-sequence 2").out == "b\nc\n"
    head, heading, *rows = cli("topic peek --topic lines --limit 2").out.splitlines()
    assert (head, heading.split()) == ("head: 3", ["SEQ", "TYPE", "AGE", "PAYLOAD"])
    assert [(row.split()[0], row.split()[-1]) for row in rows] == [("2", "b"), ("3", "c")]


def test_too_few_events_are_printed_and_then_it_fails(cli):
    cli("topic publish few --data one")
    done = cli.run("topic read few --from-start --count 2 --timeout 1s")
    assert (done.status, done.out) == (1, "one\n")
    assert "1 of 2 events came within 1s" in done.err


def test_without_from_start_it_follows_new_events_until_ctrl_c(cli, cli_platform):
    cli("topic publish live --data old")
    with reading(cli_platform, "live", "--follow") as process:
        cli("topic publish live --data new")
        assert process.stdout.readline() == "new\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
        assert process.stderr.read() == "Error: interrupted\n"


def test_a_large_upload_draws_progress_on_a_terminal_and_is_not_repeated(
    cli, cli_platform, namespace
):
    Path("main.py").write_text("def main():\n    return 'large'\n")
    Path("weights").write_bytes(os.urandom(700_000))
    flags = ("-n", namespace, "--env", "python", "--entry", "main.main", "--deploy", "*")
    assert "] 100% of 0.7 MiB\n" in on_terminal(cli_platform, "fn", "create", "a", *flags)
    assert on_terminal(cli_platform, "fn", "create", "b", *flags) == "function 'b' created\n"
    assert cli("fn test b").out == "large"


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbfa\r\n\xc3\xa9\r\n", b"\xef\xbb\xbfa\n\xef\xbb\xbf\xc3\xa9", b"a\r\xc3\xa9\r"],
)
def test_lines_are_the_same_however_the_file_was_saved(cli, namespace, saved):
    Path("lines").write_bytes(saved)
    cli(f"topic publish {namespace} --lines lines")
    assert cli(f"topic read {namespace} --from-start").out == "a\né\n"


@pytest.mark.parametrize("text", ["a\nb\n", "hello", "\ufeff語\n"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_lines_in_a_wide_encoding_are_refused_by_its_name(cli, namespace, encoding, text):
    Path("lines").write_bytes(text.encode(encoding))
    said = cli.error(f"topic publish {namespace} --lines lines")
    assert f"in {encoding[:6].upper()}; save them as UTF-8" in said
    assert cli.json(f"topic info {namespace}")["events"] == 0
