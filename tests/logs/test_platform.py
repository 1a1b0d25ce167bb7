"""From a function's print to `fn logs`, on a running Fissile."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from fissile.client import Client
from fissile.client.logs import read_logs
from fissile.model.errors import Invalid
from tests.logs.support import AWKWARD, call, deploy, printed_json, read, read_until, texts
from tests.support.waiting import eventually

TRACE = "0af7651916cd43dd8448eb211c80319c"


@pytest.fixture(scope="module")
def runner(platform):
    deploy(platform, "runner")
    return lambda *arguments, **headers: call(platform, "runner", *arguments, **headers)


def test_lines_carry_their_call_and_outlive_instance_and_function(platform):
    deploy(platform, "mortal")
    call(platform, "mortal", "print('a', 1); print('b\\nc', file=sys.stderr)", "one")
    (pod,) = Client(platform.api, platform.token).transport.call("GET", "/v2/functions/mortal/pods")
    assert call(platform, "mortal", "print('last words', end=''); os._exit(3)", "two") >= 500
    platform.cli("fn", "delete", "mortal")

    lines = read_until(platform, "mortal", "last words", instance=pod["id"])
    assert [(one["request_id"], one["text"]) for one in lines] == [
        ("", "loading"),
        ("one", "a 1"),
        ("one", "b"),
        ("one", "c"),
        ("two", "last words"),
    ]
    assert read(platform, "mortal", grep="nothing of the kind") == []


def test_a_traceback_and_an_unfinished_line_belong_to_their_call(platform, runner):
    assert runner("1 / 0", "failing") == 500
    read_until(platform, "runner", "ZeroDivisionError: division by zero", request_id="failing")
    runner("print('no newline', end='')", "unfinished")
    read_until(platform, "runner", "no newline", request_id="unfinished")


def test_each_attempt_of_an_event_is_told_apart(platform):
    code = "from flask import request\ndef main():\n    print('trying')\n"
    code += "    return '', 500 if request.headers['X-Fission-Invocation-Attempt'] == '1' else 200"
    deploy(platform, "retried", code)
    queued = platform.cli("fn", "test", "retried", "--async").stdout.split()[-1]
    eventually(lambda: len(read(platform, "retried", request_id=queued)) == 2)
    assert [one["attempt"] for one in read(platform, "retried")] == [1, 2]


TOGETHER = {
    "threads": (
        "python",
        "import threading\nfrom flask import request\nall_in = threading.Barrier(3)\n"
        "def main():\n    print(request.get_data(as_text=True), end=' ')\n"
        "    all_in.wait(30)\n    print(request.get_data(as_text=True))\n    return ''",
    ),
    "hooked-flask": (
        "python",
        "import asyncio\nfrom flask import request, current_app\nall_in = asyncio.Barrier(3)\n"
        "current_app.before_request(lambda: None)\n"
        "async def main():\n    print(request.get_data(as_text=True), end=' ')\n"
        "    await all_in.wait()\n    print(request.get_data(as_text=True))\n    return ''",
    ),
    "fastapi": (
        "fastapi",
        "import asyncio\nall_in = asyncio.Barrier(3)\nasync def main(request):\n"
        "    name = (await request.body()).decode()\n    print(name, end=' ')\n"
        "    await all_in.wait()\n    print(name)",
    ),
}


@pytest.mark.parametrize("name", TOGETHER)
def test_calls_that_run_at_once_keep_their_own_lines(platform, name):
    env, code = TOGETHER[name]
    if env == "fastapi":
        platform.cli("env", "create", "--name=fastapi", "--image=fission/python-fastapi-env")
    deploy(platform, name, code, "--requestsperpod=3", "--concurrency=1", env=env)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda who: call(platform, name, who, who), "abc")) == [200] * 3

    # On a slow machine, a line's first half may be given up on and stand alone.
    def said(who):
        return "".join(texts(read(platform, name, request_id=who)))

    eventually(lambda: [said(who) for who in "abc"] == ["a a", "b b", "c c"])


def test_the_commands_filters(platform):
    deploy(platform, "chatty")
    call(platform, "chatty", "for n in range(30): print('line', n)", "counting")
    warning = "current_app.logger.warning('look [out]'); print('end')"
    call(platform, "chatty", warning, traceparent=f"00-{TRACE}-b7ad6b7169203331-01")
    lines = read_until(platform, "chatty", "end")

    def shown(*flags):
        return platform.cli("fn", "logs", "--name=chatty", *flags).stdout.splitlines()

    newest = platform.cli("fn", "log", "chatty", "--dbtype=kubernetes", "--all-pods")
    assert newest.stdout.splitlines() == texts(lines)[-20:]
    assert "--recordcount shows more" in newest.stderr
    assert shown("--request-id=counting") == [f"line {n}" for n in range(30)]
    assert shown("--grep=line 2", "--recordcount=2", "-r") == ["line 29", "line 28"]
    assert shown("--level=warn", "--grep=[out]") == [lines[-2]["text"]]
    last = lines[-1]
    assert shown("-d", f"--trace-id={TRACE}")[1:] == [
        f"{last['time'][:23]}Z {last['instance']} {last['request_id']} end"
    ]
    everything = platform.cli("fn", "logs", "chatty", "--since=1h", "-o", "json")
    assert printed_json(everything) == lines
    for first in (5, 6, -1):
        assert read(platform, "chatty", since=lines[first]["time"]) == lines[first:]
    assert read(platform, "chatty", instance=last["instance"]) == lines
    assert read(platform, "chatty", instance="other") == read(platform, "chatty", since="0s") == []


def test_a_versions_lines_are_told_from_the_functions(platform):
    deploy(platform, "released", "def main(): print('old'); return ''")
    platform.cli("fn", "publish", "released")
    (platform.folder / "released.py").write_text("def main(): print('new'); return ''")
    platform.cli("fn", "update", "released", "--code=released.py")
    platform.cli("fn", "test", "released", "--version=released-v1")
    call(platform, "released")
    eventually(lambda: len(read(platform, "released")) == 2)
    assert platform.cli("fn", "logs", "released", "--version=released-v1").stdout == "old\n"


def test_following_goes_on_from_the_newest_lines(platform, runner):
    runner("print('followed before')")
    read_until(platform, "runner", "followed before")
    command = platform.command("fn", "logs", "runner", "-f", "--grep=followed")
    with (
        read_logs(Client(platform.api, platform.token), follow=True, last=0) as of_all,
        subprocess.Popen(command, env=platform.env, stdout=subprocess.PIPE, text=True) as cli,
    ):
        try:
            assert cli.stdout.readline() == "followed before\n"
            runner("print('other'); print('followed after')")
            assert cli.stdout.readline() == "followed after\n"
        finally:
            cli.kill()
        assert texts([next(of_all), next(of_all)]) == ["other", "followed after"]


def test_any_bytes_stay_text_and_forge_no_mark(platform, runner):
    body = f"for text in {AWKWARD!r}: print(text)\n"
    runner(body + r"sys.stdout.buffer.write(b'\xff\xfe\n\x1e[other] mine\n')", 'a]"b')
    lines = read_until(platform, "runner", r"\x1e[other] mine", request_id='a]"b')
    assert texts(lines) == [*AWKWARD, r"\xff\xfe", r"\x1e[other] mine"]
    assert platform.cli("fn", "logs", "runner", "--grep=\udcff\x1b&%").stdout == ""
    for flags in ((), ("-o", "json")):
        shown = platform.cli("fn", "logs", "runner", '--request-id=a]"b', *flags, input=b"").stdout
        assert all(text.isprintable() for text in shown.decode().split("\n"))
        assert shown.count(b"\n") == len(lines)


def test_a_flood_is_cut_and_counted_and_others_are_still_heard(platform, runner):
    deploy(platform, "flood")
    flood = "os.set_blocking(1, False)\nfor n in range(60_000): print(f'{n} ' + 'x' * 100)"
    assert call(platform, "flood", flood, "wet") == 200
    runner("print('still heard')")
    read_until(platform, "runner", "still heard")

    def accounted():
        lines = read(platform, "flood", request_id="wet", last=100_000)
        return sum(one["dropped"] or 1 for one in lines) == 60_000 and lines

    lines = eventually(accounted)
    notices = [one for one in lines if one["dropped"]]
    assert f"dropped {notices[0]['dropped']} lines" in notices[0]["text"]
    assert "FISSILE_LOG_RATE" in notices[0]["text"]
    assert all(one["text"].endswith("x" * 100) for one in lines if not one["dropped"])


def test_what_is_printed_while_the_executor_is_away_is_kept(platform, runner):
    runner("print('before the stop')")
    read_until(platform, "runner", "before the stop")
    supervisor = platform.pids()["supervisor"]
    os.kill(supervisor, signal.SIGSTOP)
    try:
        platform.kill("executor")
        assert runner("print('unheard')") == 200
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert texts(read_until(platform, "runner", "unheard"))[-2:] == ["before the stop", "unheard"]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--name=missing", "missing"),
        ("runner --since=yesterday", "a duration such as 10m"),
        ("runner --dbtype=influxdb", "FISSILE_INFLUXDB_URL"),
        ("runner --dbtype=loki", "does not read Loki"),
        ("runner -f -r", "leave one out"),
    ],
)
def test_a_wrong_request_is_refused_with_its_fix(platform, runner, flags, advice):
    refused = platform.cli("fn", "logs", *flags.split(), check=False)
    assert refused.returncode == 1
    assert advice in refused.stderr


@pytest.mark.parametrize("since", ["-5m", "nan", "9" * 400, "2030-01-01", "9999-01-01T00:00:00Z"])
def test_a_time_that_means_nothing_is_refused(platform, runner, since):
    with pytest.raises(Invalid, match="since"):
        read(platform, "runner", since=since)
