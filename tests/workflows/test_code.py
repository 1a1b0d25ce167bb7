"""Workflows in code. Each test runs on a platform, and on the stand-in for users' unit tests."""

from fissile_sdk.testing import FakeFissile

from tests.support.waiting import eventually
from tests.workflows import flows


def test_a_name_that_is_used_again_is_another_step(stage):
    assert stage.run("count", 30) == 30


def test_a_run_waits_and_no_step_runs_twice(stage):
    stage.start("saga", 5)
    eventually(lambda: "work 5" in stage.notes)
    stage.do("signal", ["approved", True])
    assert stage.do("result") == [5, 2030, True, "first"]
    assert stage.notes == ["reserve", "work 5", "ship"]


def test_a_second_start_gives_the_first_run(stage):
    assert stage.run("count", 2) == 2
    assert stage.start("count", 3) is False
    assert stage.do("result") == 2


def test_a_failure_undoes_finished_steps_last_first(stage):
    stage.start("saga", 5)
    stage.do("signal", ["approved", False])
    failure = stage.do("result")
    assert (failure["phase"], failure["type"], failure["cause"]) == (
        "Failed",
        "Declined",
        "Declined",
    )
    assert failure["text"].endswith("ship said no")
    assert stage.notes == ["reserve", "work 5", "ship", "undo work", "undo reserve"]


def test_an_undo_that_fails_stops_no_other_and_is_named(stage):
    failure = stage.run("stuck_undo")
    assert failure["type"] == "Fissile.UndoFailed"
    assert (
        "step 'b' could not be undone (no way back), after Declined: c said no" in failure["text"]
    )
    assert stage.notes == ["a", "b", "c", "undo b", "undo a"]


def test_results_keep_their_types_through_a_replay(stage):
    shown = "[Decimal('1.10'), (1, b'\\xff'), {3: <Colour.RED: 'red'>}]"
    # The replay has made other times and ids, and gets the first ones back.
    assert stage.run("types") == [True, False, shown]


def test_exceptions_keep_their_types_and_attributes_through_a_replay(stage):
    texts = ["bank said no", "[Errno 2] gone: '/x'", "'k'", "no"]
    assert stage.run("exceptions") == [[True, text, True] for text in texts]
    assert stage.notes == ["try"] * 4


def test_attempts_share_a_key(stage):
    stage.run("retries")
    tries = [line.split() for line in stage.notes if line != "postponed"]
    assert [attempt for _, attempt in tries] == ["1", "1", "2", "3"]
    assert len({key for key, _ in tries}) == 1


def test_a_call_fails_after_its_functions_own_retries(stage):
    assert stage.run("refused_calls") == ["over the limit", 500, True]
    assert stage.notes == ["work -1"] + ["work -2"] * 3


def test_early_signals_are_kept_in_order(stage):
    stage.start("signals")
    for vote in ({"a": 1}, None, "red"):
        stage.do("signal", ["vote", vote])
    stage.do("signal", ["go"])
    assert stage.do("result") == [{"a": 1}, None, True, "no signal 'vote' within 0.01 s"]
    assert stage.do("signal", ["go"])["status"] == 409


def test_a_cancelled_run_can_tidy_up_and_is_undone(stage):
    stage.start("tidy")
    eventually(lambda: "b" in stage.notes)
    assert stage.do("cancel") is True
    assert stage.do("result")["phase"] == "Cancelled"
    assert stage.notes == ["a", "b", "tidy", "undo b", "undo a"]
    assert stage.do("cancel") is False


def test_a_run_that_is_out_of_time_is_undone(stage):
    assert stage.run("tidy", workflow="hurried")["phase"] == "TimedOut"
    # A slow start may leave no time for the second step.
    done = [note for note in stage.notes if note in ("a", "b")]
    assert stage.notes[-len(done) :] == [f"undo {name}" for name in reversed(done)]


def test_a_map_gives_results_in_order(stage):
    assert stage.run("mapped", 100) == list(range(0, 200, 2))


def test_an_empty_map(stage):
    assert stage.run("mapped", 0) == []


def test_a_map_starts_no_item_after_a_failure(stage):
    assert stage.run("mapped_work")["type"] == "CallError"
    assert "work 3" not in stage.notes


def test_a_map_can_go_on_past_failures(stage):
    assert stage.run("mapped_past_failures") == [1, "CallRejected", "CallError", 3]
    assert stage.notes == ["work 1", "work -1", *["work -2"] * 3, "work 3"]


def test_a_map_that_goes_on_past_failures_is_still_cancelled(stage):
    stage.start("mapped_children")
    eventually(lambda: "b" in stage.notes)
    stage.do("cancel")
    assert stage.do("result")["phase"] == "Cancelled"


def test_no_result_or_exception_strands_a_run_or_loses_an_undo(stage):
    assert stage.run("unrecordable")["text"].endswith("CancelledError: gone")
    assert stage.notes == ["stop", "undo book"]


def test_a_child_gives_its_result_or_its_exception(stage):
    assert stage.run("children") == [[1, 2, 3], 7]


def test_cancelling_a_run_cancels_its_child_first(stage):
    stage.start("parent")
    eventually(lambda: "b" in stage.notes)
    stage.do("cancel")
    assert stage.do("result")["phase"] == "Cancelled"
    assert stage.notes == ["own", "a", "b", "tidy", "undo b", "undo a", "undo own"]


def test_a_run_that_continues_as_new_keeps_its_id_and_its_signals(stage):
    stage.start("forever")
    for amount in (*range(1, 11), None):
        stage.do("signal", ["add", amount])
    assert stage.do("result") == 55


def test_steps_under_gather_run_side_by_side(stage):
    assert stage.run("together", workflow="side") == ["X", "Y", 8]
    assert sorted(note for note in stage.notes if note != "begin") == ["x", "y"]


def test_a_wait_that_was_given_up_takes_no_signal(stage):
    stage.start("race", workflow="side")
    eventually(lambda: "raced" in stage.notes)
    stage.do("signal", ["vote", "yes"])
    assert stage.do("result") == "yes"


def test_a_step_that_ends_after_its_neighbours_failure_is_undone_too(stage):
    assert stage.run("half_fails", workflow="side")["type"] == "Declined"
    assert stage.notes == ["fail", "undo late"]


def test_asyncios_sleep_is_refused(stage):
    assert "use step.sleep" in stage.run("naps", workflow="side")["text"]


def test_mistakes_are_named_with_their_fix(stage):
    expected = [
        "only inside a step; wrap it in step.run",
        "only inside a step; wrap it in step.run",
        "step.key is known only while a step runs",
        "step 'inner' is inside another step",
        "continue_as_new is inside a step",
        "has no JSON form",
        "takes a function and then its arguments",
        "to run a plain function, use step.run",
        "a sleep cannot be 'soon'",
        "a step's name is one line of text",
        "larger than 16 MiB",
    ]
    for part, text in zip(expected, stage.run("mistakes"), strict=True):
        assert part in text


def test_a_wrong_input_is_refused_at_the_start(stage):
    assert "plain: input.log: Field required" in stage.do("start", {"scene": "x"})["refused"]
    assert stage.do("cancel")["status"] == 404


def test_a_replay_that_meets_other_steps_stops_with_both_names(stage):
    stage.start("drifts")
    eventually(lambda: stage.waiting_for() == ["go"])
    stage.note("changed")
    stage.do("signal", ["go", 1])
    failure = stage.do("result")
    assert failure["type"] == "Fissile.ReplayMismatch"
    assert "has the step 'a' where its code now has 'b'" in failure["text"]
    assert stage.notes == ["reserve", "changed"]


def test_an_exception_that_only_a_replay_meets_is_named(stage):
    stage.start("raises_in_replay")
    eventually(lambda: stage.waiting_for() == ["go"])
    stage.note("changed")
    stage.do("signal", ["go", 1])
    assert "now has an exception (KeyError: 'cents')" in stage.do("result")["text"]


def test_a_step_that_is_never_awaited_fails_the_run(stage):
    assert "step 'second' never ran; put `await`" in stage.run("forgets", workflow="side")["text"]


def test_an_undo_gets_the_data_as_its_step_did(stage):
    stage.run("changes_argument")
    assert stage.notes == ["undo 1"]


def test_a_function_or_a_child_can_be_replaced_in_a_unit_test():
    play = flows.Play(scene="calls", log="", size=2)
    with FakeFissile(flows.app) as fake:
        fake.calls.functions["double"] = lambda number: 7
        assert flows.plain.start(play).result() == 14
        fake.calls.functions["flows-plain"] = lambda data: "stood in"
        play = flows.Play(scene="paying_children", log="", size=1)
        assert flows.plain.start(play).result() == "stood in"
