"""What each state does."""

import pytest

from fissile.model import runs
from tests.graphs.simulation import SILENT, Refusal, Simulation
from tests.graphs.specs import FAIL, SUCCEED, choice, each, graph, parallel, task, wait

ANY = {"errorType": "Fission.All", "next": "caught"}


def always(answer):
    return lambda given: answer


def in_turn(*answers):
    left = list(answers)
    return lambda given: left.pop(0)


@pytest.mark.parametrize(
    ("paths", "output"),
    [
        ({}, {"got": {"a": {"b": 1}}}),
        ({"inputPath": "$.a.b"}, {"got": 1}),
        ({"inputPath": "$.absent"}, {"got": None}),
        (
            {"inputPath": "$.a", "resultPath": "$.x.y"},
            {"a": {"b": 1}, "x": {"y": {"got": {"b": 1}}}},
        ),
        ({"resultPath": "$.x", "outputPath": "$.a"}, {"b": 1}),
        ({"outputPath": "$.absent"}, None),
        (
            {"resultPath": "$.a.b.c"},
            ("Fission.InvalidPath", "cannot write $.a.b.c: 'c' cannot go in a number"),
        ),
    ],
)
def test_paths(paths, output):
    run = Simulation(graph(a=task(**paths)), {"a": {"b": 1}})
    assert run.finish(work=lambda given: {"got": given}) == output


@pytest.mark.parametrize(
    ("answer", "error", "attempts"),
    [
        (Refusal(404), ("Fission.PermanentError", "no"), 1),
        (Refusal(500, {"a": 1}), ("Fission.FunctionError", {"a": 1}), 3),
        (Refusal(500, {"errorType": "Declined", "cause": [1]}), ("Declined", [1]), 1),
        (Refusal(402, {"errorType": "Declined"}), ("Declined", None), 1),
        (Refusal(400, {"errorType": 7}), ("Fission.PermanentError", {"errorType": 7}), 1),
        (SILENT, ("Fission.Timeout", "no answer within 300 s"), 3),
    ],
)
def test_errors_and_which_are_retried(answer, error, attempts):
    run = Simulation(graph(a=task()) | {"defaultRetry": {"maxAttempts": 3}})
    assert run.finish(work=always(answer)) == error
    assert len(run.called()) == attempts


def test_with_no_policy_there_is_one_attempt_and_a_states_own_policy_wins():
    overriding = graph(a=task(retry={"jitter": True})) | {"defaultRetry": {"maxAttempts": 5}}
    for spec in graph(a=task()), overriding:
        run = Simulation(spec)
        run.finish(work=always(Refusal(500)))
        assert run.called() == ["a"]


def test_pauses_double_up_to_the_cap_and_jitter_spreads_them_between_runs():
    def pauses(run_id="id", **policy):
        run = Simulation(graph(a=task(retry={"maxAttempts": 9, **policy})), run_id=run_id)
        run.finish(work=always(Refusal(503)))
        return [it.delay for it in run.entries("StepScheduled", kind="sleep")]

    plain = pauses(jitter=False)
    assert plain == [1, 2, 4, 8, 16, 32, 60, 60]
    assert pauses(jitter=False, backoffBase="5s", backoffCap="12s")[:3] == [5, 10, 12]
    assert pauses(backoffBase="0s") == []
    assert pauses("x") == pauses("x") != pauses("y")
    assert all(0 < it < most for it, most in zip(pauses(), plain, strict=True))


def test_the_first_catch_that_fits_gets_the_error():
    catch = [
        {"errorType": "Other", "next": "other"},
        {"errorType": "Declined", "next": "caught", "resultPath": "$.error"},
        ANY,
    ]
    spec = graph(a=task(catch=catch), caught=SUCCEED, other=FAIL)
    declined = {"errorType": "Declined", "cause": "funds"}
    run = Simulation(spec, {"id": 1})
    assert run.finish(work=always(Refusal(402, declined))) == {"id": 1, "error": declined}
    run = Simulation(spec, {"id": 1})
    assert run.finish(work=always(Refusal(400))) == {
        "errorType": "Fission.PermanentError",
        "cause": "no",
    }
    run = Simulation(spec, "text")
    assert run.finish(work=always(Refusal(402, declined)))[0] == "Fission.InvalidPath"


def test_choices():
    rules = [
        {"variable": "$", "numericGreaterThan": 10, "next": "big"},
        {"variable": "$", "numericGreaterThan": 1, "next": "bad"},
    ]
    ends = {"big": SUCCEED, "bad": FAIL}
    assert Simulation(graph(a=choice(*rules), **ends), 11).finish() == 11
    assert Simulation(graph(a=choice(*rules), **ends), 2).finish() == ("Fission.Failed", None)
    assert Simulation(graph(a=choice(*rules), **ends), 0).finish()[0] == "Fission.NoChoiceMatched"
    assert Simulation(graph(a=choice(*rules, default="big"), **ends), 0).finish() == 0


def test_each_visit_has_its_own_retries_and_the_attempt_header_never_repeats():
    spec = graph(
        a=task(next="more", retry={"maxAttempts": 2}),
        more=choice({"variable": "$", "numericLessThan": 2, "next": "a"}, default="done"),
        done=SUCCEED,
    )
    run = Simulation(spec)
    assert run.finish(work=in_turn(Refusal(500), 1, Refusal(500), 2)) == 2
    calls = run.entries("StepScheduled", kind="call")
    assert [(it.step, it.attempt, it.headers["X-Fission-Workflow-Attempt"]) for it in calls] == [
        ("a", 1, "1"),
        ("a", 2, "2"),
        ("a#2", 1, "3"),
        ("a#2", 2, "4"),
    ]


@pytest.mark.parametrize(
    "loop",
    [
        choice({"variable": "$", "isPresent": True, "next": "a"}, default="caught"),
        each(graph(b=SUCCEED), next="a", catch=[ANY | {"next": "a"}, ANY | {"errorType": "E"}]),
    ],
)
def test_a_loop_with_no_step_fails(loop):
    kind, cause = Simulation(graph(a=loop, caught=SUCCEED), [1]).finish()
    assert (kind, cause) == ("Fission.PermanentError", "it is in a loop that has no Task or Wait")


def test_a_document_cannot_grow_without_bound():
    states = {f"s{i}": parallel(*[graph(b=SUCCEED)] * 10, next=f"s{i + 1}") for i in range(99)}
    kind, cause = Simulation(graph(**states, s99=SUCCEED), "x" * 1000).finish()
    assert (kind, cause["errorType"]) == ("Fission.BranchFailed", runs.LIMIT_EXCEEDED)
    nesting = Simulation(graph(a=task(next="a", catch=[ANY]), caught=FAIL), 1)
    assert nesting.finish(work=lambda given: [given]) == ("Fission.Failed", None)
    assert len(nesting.called()) < 300


def test_waits_and_signals():
    spec = graph(
        nap=wait(duration="2h", next="ask"),
        ask=wait(signal="approved", timeout="3h", resultPath="$.by", catch=[ANY]),
        caught=SUCCEED,
    )
    early = Simulation(spec, {"id": 1})
    early.signal("other", "x")
    early.signal("approved", "ann")
    assert (early.finish(), early.now) == ({"id": 1, "by": "ann"}, 1 + 7200)
    never = Simulation(spec | {"defaultRetry": {"maxAttempts": 3}}, {})
    assert (never.finish()["errorType"], never.now) == ("Fission.Timeout", 1 + 5 * 3600)


def test_the_runs_timeout_cannot_be_caught_and_a_redrive_waits_again():
    run = Simulation(graph(a=wait(signal="go", catch=[ANY]), caught=SUCCEED))
    assert (run.finish()[0], run.run.phase, run.now) == ("Fission.Timeout", "TimedOut", 1 + 86_400)
    run.redrive()
    run.signal("go", 5)
    assert run.finish() == 5


def test_branches_join_in_their_own_order():
    branches = [graph(b=task(name)) for name in ("x", "y", "z")]
    spec = graph(a=parallel(*branches, inputPath="$.in", resultPath="$.out", maxConcurrency=2))
    run = Simulation(spec, {"in": 1})
    assert [(it.data, it.headers["X-Fission-Workflow-Branch"]) for _, it in run.calls] == [
        ("1", "0"),
        ("1", "1"),
    ]
    for index in (1, 2, 0):
        run.answer(f"a/{index}/b", index)
    assert run.finish() == {"in": 1, "out": [0, 1, 2]}


def test_a_map_needs_a_list():
    spec = graph(a=each(graph(b=task()), "$.items"))
    assert Simulation(spec, {"items": []}).finish() == []
    assert Simulation(spec, {"items": "ab"}).finish()[0] == "Fission.PermanentError"


def test_a_caught_branch_stops_the_others_retries_and_waits():
    branches = [graph(b=task(retry={"maxAttempts": 5})), graph(b=wait(signal="go"))]
    spec = graph(
        a=parallel(
            *branches, graph(b=task()), graph(b=task()), catch=[ANY | {"resultPath": "$.e"}]
        ),
        caught=wait(duration="1h", next="last"),
        last=wait(signal="go", resultPath="$.go"),
    )
    run = Simulation(spec, {})
    run.answer("a/0/b", Refusal(500))
    run.answer("a/2/b", Refusal(400))
    run.answer("a/3/b", "too late")
    run.signal("go", 1)
    cause = {"branch": "2", "errorType": "Fission.PermanentError", "cause": "no"}
    assert run.finish() == {"e": {"errorType": "Fission.BranchFailed", "cause": cause}, "go": 1}
    assert run.called() == ["a/0/b", "a/2/b", "a/3/b"]


def test_a_redrive_runs_only_what_failed_or_was_under_way():
    run = Simulation(
        graph(a=task(next="m"), m=each(graph(b=task()), maxConcurrency=2)), [0, 1, 2, 3]
    )
    run.answer("a", [0, 1, 2, 3])
    run.answer("m/0/b", 0)
    run.answer("m/1/b", Refusal(400))
    assert (run.finish()[0], run.run.end.step) == ("Fission.BranchFailed", "m/1/b")
    run.redrive()
    assert [(it.step, it.attempt) for _, it in run.calls] == [("m/1/b", 2), ("m/2/b", 1)]
    assert run.finish() == [0, 1, 2, 3]


def test_a_redrive_goes_back_through_a_fail_state_unless_a_step_has_run_since():
    direct = Simulation(graph(a=task(catch=[ANY]), caught=FAIL), "order")
    direct.finish(work=always(Refusal(400)))
    direct.redrive()
    assert direct.finish() == "order"
    undone = Simulation(graph(a=task(catch=[ANY]), caught=task("refund", next="f"), f=FAIL))
    undone.finish(work=always(Refusal(400)))
    assert not undone.run.interpreter.can_redrive


def test_a_redrive_goes_back_through_a_fail_state_into_a_fan_out():
    spec = graph(m=each(graph(b=task()), maxConcurrency=2, catch=[ANY]), caught=FAIL)
    run = Simulation(spec, [0, 1, 2, 3])
    run.answer("m/0/b", 0)
    run.answer("m/1/b", Refusal(400))
    assert "m/1/b failed with Fission.PermanentError" in run.run.end.error.message
    run.redrive()
    assert [(it.step, it.attempt) for _, it in run.calls] == [("m/1/b", 2), ("m/2/b", 1)]
    assert run.finish() == [0, 1, 2, 3]


def test_a_map_of_100000_items():
    items = list(range(100_000))
    run = Simulation(graph(a=each(graph(b=task()), maxConcurrency=500)), items)
    while calls := list(run.calls):
        assert len(calls) == 500
        run.calls.clear()
        run.send(*(run.outcome(index, -int(it.data)) for index, it in reversed(calls)))
    assert run.finish() == [-item for item in items]
