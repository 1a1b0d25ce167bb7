"""An event on its last attempt survives a stall of Fissile's own."""

import time
from contextlib import contextmanager, suppress
from urllib.error import HTTPError

import psutil
import pytest

from tests.support.flow import open_url
from tests.support.waiting import eventually


@contextmanager
def frozen(*pids):
    processes = [psutil.Process(pid) for pid in pids]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            # The supervisor may have replaced it.
            with suppress(psutil.NoSuchProcess):
                process.resume()


def assert_answered(flow, answer):
    def can_read():
        with suppress(HTTPError):
            return flow.dead() or flow.data()

    eventually(can_read, 60)
    assert (flow.dead(), flow.data()) == ([], [answer])


@pytest.mark.parametrize("timeout", [6, 60])
def test_a_call_that_the_bus_holds_up_uses_no_attempt(flow, timeout):
    flow.function(
        """
        from fissile_sdk import state

        note(os.getpid())
        wait_for("frozen")
        try:
            return str(state.add("count"))
        except state.StateError:
            note("failed")
            raise
        """,
        "--state",
        f"--fntimeout={timeout}",
    ).trigger("--maxretries=0")
    flow.publish("x")
    flow.journal(1)
    with frozen(flow.platform.pids()["nats"]):
        flow.open("frozen")
        # Nothing can tell of a timeout while the bus is away.
        over = time.monotonic() + timeout + 1
        eventually(lambda: "failed" in flow.journal() or time.monotonic() > over, 70)
    assert_answered(flow, "1")


def test_time_in_which_the_router_stands_still_is_not_the_functions(flow):
    flow.function("note(os.getpid()); wait_for('gate'); return 'done'", "--fntimeout=6")
    flow.trigger("--maxretries=0").publish("x")
    [instance] = flow.journal(1)
    routers = [pid for name, pid in flow.platform.pids().items() if name.startswith("router")]
    with frozen(instance):
        with frozen(*routers):
            # The length of the stall is the input here.
            time.sleep(6.5)
        open_url(f"{flow.platform.router}/router-healthz").close()
        flow.open("gate")
    assert_answered(flow, "done")
