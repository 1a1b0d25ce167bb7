import itertools
import time

import pytest

from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("of_function", "of_trigger", "cause"),
    [
        ((), ("--max-concurrency=2",), "--max-concurrency 2"),
        ((), ("--rate=1/h",), "--rate"),
        (("--concurrency=1",), (), "the function's cap on instances, 1"),
    ],
)
def test_a_backlog_names_the_limit_that_it_waits_for(flow, of_function, of_trigger, cause):
    flow.function("wait_for('go')", *of_function).trigger(*of_trigger).publish_lines(range(4))
    eventually(lambda: flow.activity()["waiting"] == f"events wait for {cause}")
    flow.open("go")


def test_a_paused_trigger_keeps_its_events_until_it_is_resumed(flow):
    flow.function("note(text()); return text()").trigger().mqt("pause")
    flow.publish_lines(range(3))
    activity = flow.activity()
    assert (activity["backlog"], activity["in_flight"], activity["waiting"]) == (3, 0, "paused")
    assert flow.journal() == []
    flow.mqt("resume")
    assert sorted(flow.data(3)) == ["0", "1", "2"]


def test_a_trigger_starts_now_or_at_the_earliest_event(flow):
    flow.function("return text()").publish("old")
    flow.trigger().publish("new")
    assert flow.settled().data() == ["new"]
    flow.mqt("delete")
    flow.trigger("--start", "earliest", "--ordered")
    assert flow.data(3) == ["new", "old", "new"]


def test_a_replay_answers_again(flow):
    flow.function("return text()").trigger("--ordered").publish_lines("abc")
    assert flow.settled().data() == [*"abc"]
    flow.mqt("replay", "--from-sequence", 2)
    assert flow.settled().data() == [*"abcbc"]
    flow.mqt("replay", "--since", "1h")
    assert flow.settled().data() == [*"abcbcabc"]


def test_a_wildcard_takes_in_topics_that_come_later(flow):
    flow.function("return request.headers['X-Fission-MQTrigger-Topic']")
    flow.trigger(topic=f"{flow.name}.in.*")
    topics = [f"{flow.name}.in.a", f"{flow.name}.in.b"]
    for topic in topics:
        flow.publish("x", topic)
    assert sorted(flow.data(2)) == topics


def test_a_filter_skips_what_does_not_match(flow):
    flow.function("return text()").trigger("--filter", 'headers.X-Kind == "order" && data.n > 1')
    for kind, body in (("order", '{"n": 1}'), ("other", '{"n": 3}'), ("order", "not json")):
        flow.publish(body, header=f"X-Kind:{kind}")
    flow.publish('{"n": 2}', header="X-Kind:order")
    assert flow.settled().data() == ['{"n": 2}']
    assert flow.dead() == []


def test_order_holds_for_each_key_through_retries(flow):
    flow.function("""
        number = int(text())
        if number % 7 == 0 and attempt() < 3:
            return "", 500
        note(request.headers["X-Fissile-Event-Key"], number)
    """).trigger("--ordered").retry_quickly()
    for number in range(150):
        flow.publish(number, key=f"key{number % 5}")
    runs = flow.settled().journal()
    for key in range(5):
        assert [n for k, n in runs if k == f"key{key}"] == list(range(key, 150, 5))


def test_a_stuck_key_holds_up_no_other(flow):
    flow.function("text() == 'first' and wait_for('go'); return text()").trigger("--ordered")
    flow.publish_lines(["first", *range(500)], key="stuck")
    flow.publish("other", key="free")
    assert flow.data(1) == ["other"]
    flow.open("go")
    assert flow.data(502) == ["other", "first", *map(str, range(500))]


def test_max_concurrency_is_reached_and_never_passed(flow):
    flow.function("note(1); wait_for('go'); time.sleep(0.01); note(-1)")
    flow.trigger("--max-concurrency", 3).publish_lines(range(40))
    flow.journal(3)
    assert flow.activity()["in_flight"] == 3
    flow.open("go")
    assert max(itertools.accumulate(flow.settled().journal())) == 3


def test_a_rate_spaces_the_calls(flow):
    flow.function("note(time.time())").trigger("--rate", 20).publish("warm")
    flow.journal(1)
    flow.mqt("pause")
    flow.publish_lines(range(21))
    before = time.time()
    flow.mqt("resume")
    assert flow.journal(22)[-1] - before > 0.98


def test_a_batch_can_fail_single_items(flow):
    flow.function("""
        items = request.get_json()
        note([item["data"] for item in items])
        failed = [i["id"] for i in items if i["data"] == "flaky" and i["attempt"] == 1]
        refusal = {"status": 400, "error": "bad"}
        failed += [{"id": i["id"], **refusal} for i in items if i["data"] == "bad"]
        return {"failed": failed, "responses": {i["id"]: i["data"].upper() for i in items}}
    """).trigger("--batch-size", 4, "--batch-window", "1s").retry_quickly()
    flow.publish_lines(["a", "flaky", "bad", "b"])
    assert sorted(flow.settled().data()) == ["A", "B", "FLAKY"]
    assert flow.journal() == [["a", "flaky", "bad", "b"], ["flaky"]]
    assert [(each["reason"], each["answer"]) for each in flow.dead()] == [("Http4xx", "bad")]


def test_an_event_that_crashes_its_batch_takes_no_other_with_it(flow):
    flow.function("""
        items = [item["data"] for item in request.get_json()]
        if "poison" in items:
            os._exit(1)
        return items
    """).trigger("--batch-size", 3, "--batch-window", "1m", "--maxretries", 0).retry_quickly()
    flow.publish_lines(["a", "poison", "b"])
    assert sorted(flow.settled().data()) == ["a", "b"]
    assert [letter["reason"] for letter in flow.dead()] == ["InstanceCrashed"]


def test_the_list_shows_backlog_and_why_a_lane_waits(flow):
    flow.function("return 'x'").trigger().mqt("pause")
    flow.publish_lines(range(17))
    header, *rows = flow.platform.cli("mqt", "list").stdout.splitlines()
    [row] = [row for row in rows if row.startswith(f"{flow.name} ")]
    assert row[header.index("BACKLOG") :].split()[0] == "17"
    assert "paused" in row


def test_changing_a_trigger_under_load_loses_and_repeats_nothing(flow):
    flow.function("note(text()); time.sleep(0.005); return text()").trigger("--max-concurrency", 2)
    flow.publish_lines(range(600))
    flow.journal(10)
    flow.mqt("update", "--ordered")
    flow.patch(ordered=False, maxConcurrency=None)
    assert sorted(map(int, flow.settled().data())) == list(range(600))
    assert len(flow.journal()) == 600
