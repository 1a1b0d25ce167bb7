"""What needs no platform: verdicts, durations, and the stand-ins for users' unit tests."""

from datetime import timedelta

import pytest
from fissile_sdk import (
    App,
    CallCancelled,
    CallError,
    Reject,
    RetryAfter,
    _durations,
    call,
    publish,
    submit,
)
from fissile_sdk.testing import FakeFissile
from hypothesis import given
from hypothesis import strategies as st

from fissile.model.errors import Invalid
from fissile.model.plans import Retry
from fissile.model.resources.durations import parse_duration
from fissile.router.dispatch import verdicts
from fissile.router.dispatch.batches import split_answer
from fissile.router.dispatch.delivery import Answer
from fissile.storage.lanes.attempts import Attempts
from tests.safety.properties import seeded


def answer_of(outcome):
    headers = [(name.encode(), value.encode()) for name, value in outcome.headers.items()]
    return Answer(outcome.status, headers, outcome.body)


def judge(record, answer, shared=False, **retry):
    return verdicts.judge(record, answer, Retry(**retry), due=0, now=10, chance=0, shared=shared)


@pytest.mark.parametrize("shared", [False, True])
def test_a_later_try_spends_nothing_and_is_remembered_through_failures(shared):
    record = Attempts()
    for _ in range(20):
        record = judge(record, answer_of(RetryAfter("3d")), shared, attempts=2)
    assert (record.verdict, record.retry_at, record.count) == ("", 10 + 3 * 86_400, 20)
    assert not verdicts.must_run_alone(record, Retry(attempts=2))
    record = judge(record, Answer(500), attempts=2)
    assert (record.verdict, record.spent, record.count) == ("", 1, 21)


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [(503, "0s", 0.1), (503, "-1s", 0.1), (503, "99d", 604_800), (503, "nan", 0), (500, "1s", 0)],
)
def test_the_header_is_held_to_its_limits(status, header, seconds):
    answer = Answer(status, [(b"X-Fissile-Retry-After", header.encode())])
    assert verdicts.postponement(answer) == seconds
    assert judge(Attempts(), answer).spent == (not seconds)


def test_the_items_of_a_batch_are_rejected_and_postponed_by_themselves():
    body = b'{"failed": [{"id":"a","status":422,"error":"no"}, {"id":"b","retry_after":2.5}]}'
    rejected, later, done = split_answer(Answer(200, body=body), ["a", "b", "c"])
    assert judge(Attempts(), rejected).problem == "the function rejected it: no"
    assert (judge(Attempts(), later, attempts=1).retry_at, done.status) == (12.5, 204)
    broken = split_answer(Answer(200, body=body.replace(b"2.5", b'"x"')), ["a", "b"])
    assert [answer.status for answer in broken] == [500, 500]


@pytest.mark.parametrize("value", [90, 90.0, "90s", " 1m30s ", "1.5m", timedelta(seconds=90)])
def test_a_duration_is_written_in_any_of_its_forms(value):
    assert parse_duration(_durations.text(value)) == 90


@pytest.mark.parametrize("value", [-1, "90", "", "1w", "1h 5m", True, None, float("nan"), 10**400])
def test_anything_else_is_refused_with_an_example(value):
    with pytest.raises(ValueError, match=r"delay cannot be .*'90s'"):
        _durations.seconds(value, "delay")


@seeded(300)
@given(st.lists(st.sampled_from([*"0139..smhdun ٣", "ms"]), max_size=8).map("".join))
def test_the_sdk_and_the_server_read_a_duration_alike(text):
    try:
        expected = parse_duration(text)
    except Invalid:
        with pytest.raises(ValueError, match="cannot be"):
            _durations.seconds(text)
    else:
        assert _durations.seconds(text) == pytest.approx(expected, abs=1e-9)


def test_the_stand_in_runs_an_apps_functions():
    app, ran = App("shop"), []
    later = app.topic("later")

    @app.function()
    def charge(cents: int) -> str:
        if cents > 100:
            raise Reject("over the limit")
        ran.append(cents)
        return f"receipt-{cents}"

    with FakeFissile(app) as fake:
        assert call("shop-charge", 1) == "receipt-1"
        with pytest.raises(CallError, match="422: over the limit"):
            call("shop-charge", 101)
        late, dropped = (submit("shop-charge", n, delay="1d", id=str(n)) for n in (2, 3))
        assert submit("shop-charge", 2, id="2").id == late.id
        submit("shop-charge", 4)
        assert (dropped.cancel(), ran) == (True, [1])
        fake.calls.run_submitted()
        assert (ran, late.result(), late.cancel()) == ([1, 4, 2], "receipt-2", False)
        with pytest.raises(CallCancelled):
            dropped.result()
        later.publish({}, delay="2h", id="a/b")
        assert [later.cancel("a/b"), later.cancel("a/b")] == [True, False]
        publish("later", {}, delay="1h")
    assert [(it.data, it.delay) for it in fake.calls.submitted] == [(2, 86400), (3, 86400), (4, 0)]
    assert fake.events[0].delay == 3600


def test_a_test_gives_its_own_stand_in_for_another_function():
    with FakeFissile() as fake:
        with pytest.raises(LookupError, match=r"fake\.calls\.functions\['price'\]"):
            call("price")
        fake.calls.functions["price"] = lambda data: {"cents": data["n"] * 2}
        assert call("price", {"n": 2}) == submit("price", {"n": 2}).result() == {"cents": 4}
