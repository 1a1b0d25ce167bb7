"""The pure parts of the dispatcher."""

import pytest

from fissile.model.plans import Retry
from fissile.router.budget import CALLERS, Budget, Reservation
from fissile.router.dispatch import verdicts
from fissile.router.dispatch.batches import split_answer
from fissile.router.dispatch.delivery import Answer
from fissile.router.instances import failures
from fissile.router.instances.scaling import Load, wanted_instances
from fissile.storage.lanes.attempts import Attempts
from tests.support.waiting import until


def verdicts_of(outcomes, retry):
    record, seen = Attempts(), []
    for outcome in outcomes:
        record = verdicts.judge(record, outcome, retry, due=0, now=0, chance=0)
        seen.append(record.verdict)
    return seen


def test_crashes_leave_the_functions_own_attempts_alone():
    outcomes = [failures.BROKEN] * 3 + [Answer(500)] * 2
    assert verdicts_of(outcomes, Retry(attempts=2)) == ["", "", "", "", "RetriesExhausted"]


@pytest.mark.parametrize("outcome", [Answer(400), Answer(500), Answer(503), failures.BROKEN])
@pytest.mark.parametrize("attempts", [1, 2, 5])
def test_a_shared_failure_never_ends_an_event_and_leads_to_a_run_alone(outcome, attempts):
    record, retry = Attempts(), Retry(attempts=attempts)
    while not verdicts.must_run_alone(record, retry):
        record = verdicts.judge(record, outcome, retry, due=0, now=0, chance=0, shared=True)
        assert (record.verdict, record.spent < attempts, record.count <= attempts) == ("", 1, 1)


async def test_the_budget_lets_one_body_and_one_answer_at_a_time_go_beyond_it():
    budget, granted = Budget(200), []
    first, second, third, fourth = (Reservation(budget) for _ in range(4))
    assert first.request(80, None)
    assert second.request(500, None)
    assert not third.request(500, lambda: granted.append("third"))
    assert not fourth.request(30, lambda: granted.append("fourth"))
    # These bodies may be waiting for the very instance that answers.
    assert Reservation(budget, purpose="answer").request(500, None)
    assert Reservation(budget, CALLERS).try_grow(70)
    assert not Reservation(budget, CALLERS).try_grow(1)
    second.release()
    await until(lambda: granted)
    assert (granted, budget.used) == (["third"], 150)
    first.release()
    await until(lambda: granted == ["third", "fourth"])
    assert budget.used == 100


def test_backoff_doubles_up_to_the_cap_with_jitter_below_it():
    retry = Retry(base=1, cap=5)
    assert [verdicts.backoff(retry, n, chance=0) for n in (1, 2, 3, 4, 9999)] == [1, 2, 4, 5, 5]
    assert verdicts.backoff(retry, 3, chance=1) == 2


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("Thu, 01 Jan 1970 00:01:00 GMT", 60),
        ("", 0),
        ("-5", 0),
        ("nan", 0),
        ("²", 0),
        ("9" * 400, verdicts.LONGEST_RETRY_AFTER),
    ],
)
def test_retry_after(header, seconds):
    assert verdicts.retry_after(header, now=0) == seconds


@pytest.mark.parametrize(
    ("body", "statuses"),
    [
        (b"", [200, 204]),
        (b'["x", null]', [200, 204]),
        (b'{"failed": ["b"]}', [204, 500]),
        (b'{"failed": [{"id": "a", "status": 422}], "responses": {"b": 1}}', [422, 200]),
        (b'{"failed": ["unknown"]}', [500, 500]),
        (b'{"failed": [1]}', [500, 500]),
        (b'{"failed": [{"id": "a", "status": 200}]}', [500, 500]),
    ],
)
def test_a_batchs_answer_is_split_and_a_garbled_one_fails_it_whole(body, statuses):
    assert [each.status for each in split_answer(Answer(200, [], body), ["a", "b"])] == statuses


@pytest.mark.parametrize(
    ("load", "wanted"),
    [
        (Load(0, 1, waiting=64, service=None, running=[]), 1),
        (Load(1, 1, waiting=63, service=50e-6, running=[0]), 2),
        (Load(4, 1, waiting=500, service=50e-6, running=[0] * 4), 4),
        (Load(1, 1, waiting=63, service=1.0, running=[0]), 64),
        (Load(1, 10, waiting=50, service=1.0, running=[0] * 10), 6),
        (Load(1, 1, waiting=63, service=None, running=[0.03]), 5),
        (Load(1, 1, waiting=1, service=50e-6, running=[5.0]), 2),
        (Load(4, 1, waiting=28, service=0.008, running=[0.03] * 4, contention=3), 4),
        (Load(4, 1, waiting=28, service=0.008, running=[0] * 4), 13),
        (Load(4, 1, waiting=60, service=1.0, running=[0] * 4, contention=3), 64),
        (Load(0, 1, waiting=64, service=1.0, running=[]), 1),
        # With a slow start: a backlog that is gone by then, one that lasts, and slow calls.
        (Load(1, 1, waiting=63, service=0.03, running=[0], start_seconds=2), 1),
        (Load(1, 1, waiting=63, service=0.03, running=[0], start_seconds=2, backlog_age=6), 4),
        (Load(1, 1, waiting=63, service=0.1, running=[0], start_seconds=2), 4),
        (Load(1, 1, waiting=63, service=None, running=[5.0], start_seconds=2), 64),
        (Load(3, 1, waiting=0, service=1.0, running=[9.0]), 3),
    ],
)
def test_instances_follow_waiting_time_not_connections(load, wanted):
    assert wanted_instances(load, cores=4) == wanted


@pytest.mark.parametrize(
    ("answer", "detail"),
    [
        (b"<html>\nno such order\n", "no such order"),
        (
            b'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    get()\n'
            b"HTTPError: 503 for /pay\nFor more information, see the docs\n",
            "HTTPError: 503 for /pay For more information, see the docs",
        ),
        (
            b'Traceback (most recent call last):\n  File "a.py", line 1, in f\n'
            b"ValidationError: 1 error\ncents\n  Field required\n",
            "ValidationError: 1 error cents Field required",
        ),
    ],
)
def test_a_failure_is_explained_by_its_whole_exception(answer, detail):
    assert Attempts(problem="500", answer=answer).explanation == f"500: {detail}"
