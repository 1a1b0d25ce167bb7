from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.model.resources.cron import Schedule
from fissile.triggers.timer.decisions import Calendar

START = datetime(2026, 3, 27, tzinfo=UTC)


def due(cron, catch_up, after, now, zone=None):
    calendar = Calendar(Schedule.parse(cron, zone), START, catch_up)
    ticks = calendar.ticks_due(START + timedelta(seconds=after), START + timedelta(seconds=now))
    return [(tick - START).total_seconds() for tick in ticks]


@pytest.mark.parametrize("catch_up", ["none", "latest", "all"])
def test_being_a_moment_late_is_not_downtime(catch_up):
    assert due("@every 1s", catch_up, 0, 0.999) == []
    assert due("@every 1s", catch_up, 0, 1) == [1]
    assert due("@every 1s", catch_up, 0, 2.5) == [1, 2]


@pytest.mark.parametrize(
    ("catch_up", "ticks"), [("none", []), ("latest", [180]), ("all", [60, 120, 180])]
)
def test_catching_up(catch_up, ticks):
    assert due("* * * * *", catch_up, 0, 200) == ticks


def test_the_latest_of_ten_years_is_found_without_visiting_the_rest():
    assert due("* * * * * *", "latest", 0, 315_360_000.5) == [315_360_000]


def test_a_clock_that_was_set_back_repeats_nothing():
    assert due("@every 1s", "all", 100, 50) == []


@pytest.mark.parametrize("first_day", [0, 210])
def test_a_daily_job_runs_once_on_the_days_that_clocks_change(first_day):
    days = range(first_day, first_day + 5)
    ticks = due("30 2 * * *", "all", days.start * 86400, days.stop * 86400, "Europe/Berlin")
    assert [tick // 86400 for tick in ticks] == list(days)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.integers(0, 400), max_size=12))
def test_catching_up_on_all_makes_each_tick_once_whenever_the_timer_wakes(wakes):
    made = [0]
    for now in [*wakes, 400]:
        made += due("*/20 * * * * *", "all", made[-1], now)
    assert made == list(range(0, 401, 20))
