from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.executor.scaling.capacity import Need, ReadyInstance, evictions, grant
from fissile.executor.scaling.demand import Request, starts_for
from fissile.executor.scaling.failures import crash_backoff, load_backoff
from fissile.executor.scaling.idle import idle_deadlines

NOW = 1000


def occupants(function, count, *, idle=0, age=100, kept=0):
    return [
        ReadyInstance(f"{function}{i}", function, NOW - age, NOW - idle - i / 1000, kept)
        for i in range(count)
    ]


def test_one_function_never_takes_the_whole_machine():
    assert grant([Need("greedy", 0, 500)], 0, 20) == {"greedy": 18}
    assert grant([Need("greedy", 18, 482), Need("cold", 0, 5)], 18, 20) == {"cold": 1}
    assert grant([Need("only", 0, 5)], 0, 1) == {"only": 1}


def test_room_goes_to_those_that_hold_the_fewest():
    assert grant([Need("a", 6, 9), Need("b", 1, 9)], 11, 20) == {"a": 1, "b": 6}


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 30))), st.integers(1, 40))
def test_grants_stay_within_needs_and_the_limit(counts, limit):
    needs = [Need(str(i), held, missing) for i, (held, missing) in enumerate(counts)]
    running = sum(need.held for need in needs)
    granted = grant(needs, running, limit)
    assert granted.total() <= max(limit - running, 0)
    assert all(granted[need.function] <= need.missing for need in needs)
    if any(need.missing and not need.held + granted[need.function] for need in needs):
        assert running + granted.total() >= limit


def test_a_cold_function_evicts_in_order_of_harm():
    candidates = [
        occupants("idle", 1, idle=5),
        occupants("retained", 1, idle=50, kept=1),
        occupants("many", 2),
        occupants("sole", 1),
    ]
    for index, expected in enumerate(["idle0", "retained0", "many1", "sole0"]):
        present = [occupant for group in candidates[index:] for occupant in group]
        full = len(present)
        assert evictions([Need("cold", 0, 1)], present, full, full, NOW) == [expected]


def test_nothing_is_evicted_without_need_or_to_no_purpose():
    assert evictions([Need("cold", 0, 1)], occupants("a", 3, idle=9), 3, 4, NOW) == []
    assert evictions([Need("cold", 0, 1)], occupants("new", 1, age=0), 1, 1, NOW) == []
    assert evictions([Need("floor", 0, 1, False)], occupants("busy", 4), 4, 4, NOW) == []
    assert evictions([Need("a", 9, 5)], occupants("a", 9, idle=9), 9, 10, NOW) == []
    assert evictions([Need("a", 3, 1)], occupants("b", 1, idle=9), 4, 4, NOW) == []


def test_a_cold_function_waits_for_a_slow_drain_only_if_nothing_is_idle():
    cold, busy = [Need("cold", 0, 1)], occupants("busy", 2)
    assert evictions(cold, busy, 2, 3, NOW, lingering=1) == []
    assert evictions(cold, busy + occupants("idle", 1, idle=9), 3, 4, NOW, lingering=1) == ["idle0"]


def test_two_busy_functions_settle_on_equal_shares():
    present = occupants("a", 17) + occupants("b", 1)
    assert len(evictions([Need("b", 1, 99)], present, 18, 20, NOW)) == 8
    settled = occupants("a", 9) + occupants("b", 9)
    assert evictions([Need("a", 9, 99), Need("b", 9, 99)], settled, 18, 20, NOW) == []


def test_routers_share_instances_unless_each_is_for_one_call():
    requests = {"x": Request("r", 3, NOW, credit=3), "y": Request("r", 2, NOW, credit=2)}
    assert starts_for(requests, ["x"], shared=True) == ["y", "x"]
    assert sorted(starts_for(requests, ["x"], shared=False)) == ["x", "x", "y", "y"]
    assert starts_for({"x": Request("r", 3, NOW, credit=1)}, [], shared=True) == ["x"]


def test_the_most_recently_used_are_kept():
    assert idle_deadlines({"a": 1, "b": 3, "c": 2}, 10, kept=1) == {"a": 11, "c": 12}


def test_backoff_doubles_counts_a_burst_once_and_forgets():
    backoff, now, pauses = load_backoff(), NOW, []
    for _ in range(8):
        backoff.failed(now)
        backoff.failed(now)
        pauses.append(backoff.remaining(now))
        now += pauses[-1]
    assert pauses == [0.5, 1, 2, 4, 8, 16, 30, 30]
    backoff.failed(now + 3600)
    assert backoff.remaining(now + 3600) == 0.5
    crashes = crash_backoff()
    crashes.failed(NOW)
    assert crashes.remaining(NOW) == 0
