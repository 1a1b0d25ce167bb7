import pytest

from fissile.service.usage import Usage
from fissile.service.watchdog import Watchdog


def seconds_until_hung(usage_at, started=True):
    watchdog = Watchdog(20, 0)
    if started:
        watchdog.heard(0)
    for now in range(1, 1000):
        if watchdog.hangs(now, lambda now=now: usage_at(now)):
            return now
    return None


@pytest.mark.parametrize(
    ("usage_at", "expected"),
    [
        (lambda _: Usage(), 20),
        (lambda now: Usage(cpu=now, runnable=True), 21),
        (lambda now: Usage(cpu=now / 100, runnable=True), None),
        (lambda _: Usage(blocked=True), None),
    ],
    ids=["stopped", "in an endless loop", "starved", "waiting for a disk"],
)
def test_only_time_in_which_a_process_could_have_answered_counts(usage_at, expected):
    assert seconds_until_hung(usage_at) == expected


def test_a_process_may_work_for_long_before_its_first_heartbeat_but_not_stand_still():
    assert 300 < seconds_until_hung(lambda now: Usage(cpu=now, runnable=True), started=False) < 400
    assert seconds_until_hung(lambda _: Usage(), started=False) == 20


def test_a_sleep_of_the_whole_machine_counts_as_one_heartbeat():
    watchdog = Watchdog(20, 0)
    assert not watchdog.hangs(8 * 3600, Usage)
    assert not watchdog.suspects


def test_freezes_do_not_add_up_and_a_timeout_of_zero_is_never():
    watchdog, never = Watchdog(20, 0), Watchdog(0, 0)
    for now in range(100):
        assert not watchdog.hangs(now, Usage)
        assert not never.hangs(now, Usage)
        assert not never.suspects
        if now % 15 == 14:
            assert watchdog.suspects
            watchdog.heard(now)
