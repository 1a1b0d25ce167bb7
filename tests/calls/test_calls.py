"""Direct calls through a whole Fissile: lifetimes, updates, scaling and outages."""

import itertools
import json
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from tests.support.flow import Flow
from tests.support.waiting import eventually


@pytest.fixture
def threads():
    with ThreadPoolExecutor(64) as pool:
        yield pool


@contextmanager
def load(flow, callers=8):
    """Calls without a pause. The counter has every answer."""
    answers, done, lock = Counter(), threading.Event(), threading.Lock()

    def call():
        while not done.is_set():
            answer = flow.call()
            with lock:
                answers[answer] += 1

    with ThreadPoolExecutor(callers) as pool:
        running = [pool.submit(call) for _ in range(callers)]
        try:
            eventually(lambda: answers.copy().total() > 200)
            yield answers
        finally:
            done.set()
    for caller in running:
        caller.result()


def test_a_busy_instance_is_not_idle_and_an_idle_one_ends(flow):
    flow.function("time.sleep(4); return 'finished'", "--idletimeout", 1)
    assert flow.call() == (200, "finished")
    eventually(lambda: not flow.platform.instance_pids(flow.name))


def test_a_timeout_is_504_and_ends_the_process(flow):
    flow.function("note(os.getpid())\nwhile text(): pass\nreturn 'ok'", "--fntimeout", 1)
    status, body = flow.call("spin")
    assert (status, json.loads(body)["reason"]) == (504, "function_timeout")
    eventually(lambda: not psutil.pid_exists(flow.journal()[0]))
    assert flow.call() == (200, "ok")


def test_waiting_for_an_instance_is_not_running_time(flow, threads):
    flow.function("time.sleep(0.5); return 'ok'", "--fntimeout", 2, "--concurrency", 1)
    assert set(threads.map(flow.call, [""] * 7)) == {(200, "ok")}


def test_an_exit_fails_its_own_call_once_and_no_other(flow):
    flow.function("if text():\n    note(text())\n    os._exit(1)\nreturn 'ok'")
    with load(flow) as answers:
        for number in range(5):
            status, body = flow.call(str(number))
            assert (status, json.loads(body)["reason"]) == (500, "function_error")
    assert set(answers) == {(200, "ok")}
    assert flow.journal() == [*"01234"]


def test_calls_pipelined_behind_a_slow_one_move_on_and_run_once(flow, threads):
    flow.function("if text():\n    note(text())\n    wait_for('go')\nreturn 'ok'")
    with load(flow) as answers:
        slow = [threads.submit(flow.call, str(number)) for number in range(30)]
        flow.journal(30)
        flow.open("go")
        assert {call.result() for call in slow} == {(200, "ok")}
    assert set(answers) == {(200, "ok")}
    assert sorted(map(int, flow.journal())) == list(range(30))


def test_an_update_under_load_runs_the_new_code_at_once_and_fails_no_call(flow):
    flow.function("return '0'")
    with load(flow) as answers:
        for version in "123":
            flow.function(f"return '{version}'", verb="update")
            assert flow.call() == (200, version)
    assert {status for status, _ in answers} == {200}


def test_an_update_lets_a_running_call_finish(flow, threads):
    flow.function("note(1); wait_for('go'); return 'old'")
    running = threads.submit(flow.call)
    flow.journal(1)
    flow.function("return 'new'", verb="update")
    assert flow.call() == (200, "new")
    flow.open("go")
    assert running.result() == (200, "old")
    eventually(lambda: len(flow.platform.instance_pids(flow.name)) == 1)


def test_a_cap_of_three_holds_for_fifty_calls_from_cold(flow, threads):
    flow.function("time.sleep(0.1); return str(os.getpid())", "--concurrency", 3)
    answers = set(threads.map(flow.call, [""] * 50))
    assert ({status for status, _ in answers}, len(answers)) == ({200}, 3)


def test_sixty_four_slow_calls_run_at_once(flow, threads):
    flow.function("note(os.getpid()); wait_for('go')")
    calls = [threads.submit(flow.call) for _ in range(64)]
    assert len(set(flow.journal(64))) == 64
    flow.open("go")
    assert {call.result() for call in calls} == {(204, "")}


def test_once_only_gives_each_call_a_fresh_instance(flow, threads):
    flow.function("return str(os.getpid())", "--onceonly")
    answers = {flow.call() for _ in range(3)} | set(threads.map(flow.call, [""] * 10))
    assert ({status for status, _ in answers}, len(answers)) == ({200}, 13)


def test_a_frozen_instance_gives_up_a_call_that_it_has_not_started(flow):
    flow.function("note(text()); return str(os.getpid())")
    frozen = psutil.Process(int(flow.call("first")[1]))
    frozen.send_signal(signal.SIGSTOP)
    status, other = flow.call("second")
    frozen.send_signal(signal.SIGCONT)
    assert (status, other != str(frozen.pid)) == (200, True)
    flow.function("return 'new'", verb="update")
    eventually(lambda: not frozen.is_running())
    assert flow.journal().count("second") == 1


def test_a_traceback_reaches_fn_test_and_never_a_public_caller(flow):
    flow.function("raise KeyError('private')")
    status, body = flow.call()
    assert (status, "private" in body) == (500, False)
    tested = flow.platform.cli("fn", "test", "--name", flow.name, check=False)
    assert (tested.returncode, "KeyError: 'private'" in tested.stderr) == (1, True)


def test_one_call_at_a_time_holds_across_routers(start_platform, threads):
    platform = start_platform("--router-workers", "3")
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    flow = Flow(platform, "shared")
    flow.function("note(1); time.sleep(0.03); note(-1); return 'ok'", "--concurrency", 1)
    assert set(threads.map(flow.call, [""] * 60)) == {(200, "ok")}
    steps = flow.journal()
    assert (max(itertools.accumulate(steps)), len(steps)) == (1, 120)


def test_warm_calls_are_answered_while_the_bus_the_controller_and_the_executor_are_down(
    start_platform,
):
    platform = start_platform()
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    flow = Flow(platform, "warm").function("return str(os.getpid())")
    warm = flow.call()
    # A frozen supervisor restarts nothing.
    supervisor = psutil.Process(platform.pids()["supervisor"])
    supervisor.suspend()
    try:
        for name in ("nats", "executor", "controller"):
            platform.kill(name)
        assert {flow.call() for _ in range(200)} == {warm}
    finally:
        supervisor.resume()
    platform.wait_ready()
    assert int(warm[1]) in platform.instance_pids("warm")


def test_a_changed_timeout_holds_for_an_instance_that_already_runs(flow):
    flow.function("text() and wait_for('never'); return 'ok'")
    assert flow.call() == (200, "ok")
    flow.platform.cli("fn", "update", "--name", flow.name, "--fntimeout", 1)
    tested = flow.platform.cli("fn", "test", "--name", flow.name, "--body", "hang", check=False)
    assert "function_timeout" in tested.stderr
