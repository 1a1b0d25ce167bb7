from dataclasses import replace

import pytest

from benchmarks.chaos.audit import Note, Observed, audit
from benchmarks.chaos.faults import VICTIMS
from benchmarks.chaos.publishers import Accepted
from benchmarks.chaos.run import SABOTAGES, run_chaos
from benchmarks.chaos.saga_audit import Saga, audit_sagas

pytestmark = pytest.mark.timeout(400)


@pytest.mark.oldest_server
def test_nothing_is_lost_on_one_server(tmp_path):
    faults = {"kills": VICTIMS * 2, "freezes": ("router", "nats")}
    report = run_chaos(tmp_path, events=2400, sagas=60, **faults)
    assert report.broken == []
    assert report.counted == report.accepted >= 2000
    assert report.delayed > 100
    assert report.parked > 0
    assert report.sagas.keys() == {"Succeeded", "Failed", "Cancelled"}
    assert report.ticks > 5
    assert report.operations.keys() == {"replay", "update", "pause", "reconfigure"}


def test_nothing_is_lost_on_a_cluster_of_three(tmp_path):
    faults = {"kills": (*VICTIMS, "nats"), "freezes": ("nats",)}
    report = run_chaos(tmp_path, events=2000, sagas=30, clustered=True, **faults)
    assert report.broken == []
    assert report.counted == report.accepted >= 1900
    assert report.sagas.total() == 30


def findings_with(sabotage, folder, events):
    # Failing and hanging calls expose each sabotage. A killed router could end one too soon.
    report = run_chaos(folder, events=events, kills=["controller"], sabotage=sabotage)
    return {finding.partition(":")[0] for finding in report.broken}


def test_the_run_notices_an_early_acknowledgement(tmp_path):
    assert "lost" in findings_with(["early-ack"], tmp_path, 1000)


def test_the_run_notices_each_other_promise_that_is_broken_on_purpose(tmp_path):
    # Lost events would hide them.
    found = findings_with([it for it in SABOTAGES if it != "early-ack"], tmp_path, 3000)
    assert found >= {"good events dead", "calls of one key overlap"}
    assert found >= {"delayed events early", "counted wrongly"}


def test_the_audit_finds_repeated_responses_disorder_and_missed_ticks():
    accepted = Accepted(plain=["p/0/quick"], ordered=["key/0/quick", "key/1/quick"])
    observed = Observed(
        plain=["p/0/quick"] * 2,
        ordered=["key/1/quick", "key/0/quick"],
        ticks=["2026-01-01T00:00:00Z", "2026-01-01T00:00:02Z"],
        dead=[],
        results={},
        counters={"a": 3},
    )
    assert [finding.partition(":")[0] for finding in audit(accepted, observed)] == [
        "more than one outcome",
        "responses out of order",
        "ticks missed or repeated",
    ]


def test_the_audit_goes_by_the_functions_own_journal():
    accepted = Accepted(ordered=["key/0/bad", "key/1/hang"])
    lines = ["a key/0/bad 1 starts", "a key/0/bad 1 fails", "b key/1/hang 1 starts"]
    lines += ["c key/1/hang 2 starts", "b key/1/hang 1 runs"]
    journal = [Note(*line.split()) for line in lines]
    observed = Observed([], [], [], dead=accepted.ordered, results={}, journal=journal)
    observed.counters = {"a": 2}
    assert audit(accepted, observed) == [
        "good events dead: 1, such as ['key/1/hang']",
        "calls of one key overlap: 1, such as ['key/1/hang beside key/1/hang']",
    ]


@pytest.mark.parametrize(
    ("sums", "counters", "finding"),
    [
        (["a k=1", "a k=1", "b k=2"], {"k": 2}, None),
        (["a k=1", "a k=2", "b k=3"], {"k": 3}, "3 for 2 events"),
        (["a k=1", "b k=1"], {"k": 1}, "1 for 2 events"),
        # One was lost and one was repeated, so the total is right.
        (["a k=1", "b k=1", "b k=2"], {"k": 2}, "k is 2, after 3 sums for 2 events"),
    ],
)
def test_the_audit_finds_a_change_that_is_lost_or_repeated(sums, counters, finding):
    journal = [Note("run", event, "1", what) for event, what in map(str.split, sums)]
    observed = Observed(["a", "b"], [], [], [], {}, journal=journal, counters=counters)
    found = audit(Accepted(plain=["a", "b"]), observed)
    assert finding in found[0] if finding else found == []


def test_the_audit_finds_a_delayed_event_that_ran_early():
    accepted = Accepted(plain=["a", "b"], due={"a": 10.0, "b": 10.0})
    journal = [Note("1", "a", "1", "starts", 9.999), Note("2", "b", "1", "starts", 10.0)]
    observed = Observed(["a", "b"], [], [], [], {}, journal=journal, counters={"k": 2})
    assert audit(accepted, observed) == ["delayed events early: 1, such as ['a']"]


STEPS = ("reserve", "charge", "ship")
RECORDED = [(step, 2.0) for step in STEPS]
STARTED = [(step, 1.0) for step in STEPS]
UNDONE = {"reserve", "charge", "charge/undo", "reserve/undo"}
COMPLETE = Saga("Succeeded", 111, RECORDED, STARTED, set(STEPS))
FAILED = Saga("Failed", 0, done=UNDONE)
HALFWAY = "sagas neither complete nor undone"


@pytest.mark.parametrize(
    ("fate", "saga", "finding"),
    [
        ("approved", COMPLETE, None),
        ("declined", FAILED, None),
        ("approved", replace(COMPLETE, started=STARTED * 2), None),
        ("approved", None, "sagas with the wrong end"),
        ("approved", FAILED, "sagas with the wrong end"),
        ("cancelled", COMPLETE, "sagas with the wrong end"),
        ("approved", replace(COMPLETE, balance=121), HALFWAY),
        ("approved", replace(COMPLETE, done={*STEPS, "charge/undo"}), HALFWAY),
        ("declined", replace(FAILED, balance=-10), HALFWAY),
        ("declined", replace(FAILED, done=UNDONE - {"reserve/undo"}), HALFWAY),
        ("approved", replace(COMPLETE, recorded=RECORDED[1:]), "sagas that skipped a step"),
        ("approved", replace(COMPLETE, recorded=RECORDED * 2), "steps recorded twice"),
        (
            "approved",
            replace(COMPLETE, started=[*STARTED, ("charge", 2.001)]),
            "recorded steps ran again",
        ),
    ],
)
def test_the_audit_holds_a_sagas_history_against_its_steps_own_journal(fate, saga, finding):
    order = f"order/0/{fate}"
    findings = audit_sagas([order], {order: saga} if saga else {})
    assert [what for what, found in findings.items() if found] == ([finding] if finding else [])


@pytest.mark.parametrize(
    ("outage", "began", "is_allowed"),
    [
        ((1.5, 9.5), 10.0, True),
        ((-10.0, -2.0), 2.5, True),
        # The outcome was stored before it, so whoever looked could see that.
        ((2.5, 9.5), 10.0, False),
        ((1.5, 6.5), 10.0, False),
        ((-10.0, -2.0), 5.5, False),
        ((-30.0, -22.0), 2.5, False),
    ],
)
def test_a_step_may_race_its_outcome_only_briefly_and_after_an_outage(outage, began, is_allowed):
    order, saga = "order/0/approved", replace(COMPLETE, started=[*STARTED, ("charge", began)])
    again = audit_sagas([order], {order: saga}, [outage])["recorded steps ran again"]
    assert again == ([] if is_allowed else [f"charge of {order}, {began - 2:.3f} s later"])
