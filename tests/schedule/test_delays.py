"""Delayed events and calls, as users make, list, trace and cancel them."""

import json
import time
from datetime import UTC, datetime
from urllib.error import HTTPError

import pytest

from fissile.client import Client
from fissile.model.errors import Conflict, Full, Invalid, NotFound
from tests.support.flow import open_url
from tests.support.waiting import eventually


def test_an_event_waits_out_its_delay_through_a_kill_of_the_timer(scripts, platform):
    platform.cli("mqt", "create", "--name", "soon", "--function", "two", "--topic", "later.soon",
                 "--resptopic", "later.done")  # fmt: skip
    script = "return [time.time(), request.headers['X-Fissile-Event-Key']]"
    sent = time.time()
    receipt = scripts.client.publish("later.soon", script, key="k", delay=1.5)
    assert receipt.sequence == 0
    platform.kill("timer")
    [event] = scripts.client.read("later.done", count=1)
    ran, key = event.json()["value"]
    assert (ran >= sent + 1.5, key) == (True, "k")
    platform.wait_ready()
    assert "delayed by 1.5s, until " in platform.cli("trace", receipt.id).stdout


def test_the_cli_publishes_lists_traces_and_cancels(scripts, platform):
    name = "order 4/2.*"
    publish = ("topic", "publish", "later.cli", "--data", "x", "--id", name, "--delay", "365d")
    assert f"with id {name}" in platform.cli(*publish).stdout
    assert "1 duplicate(s)" in platform.cli(*publish).stderr
    [item] = scripts.json("delayed", "list", "--topic", "later.cli")
    assert (item["id"], round((item["due"] - item["accepted"]) / 86_400)) == (name, 365)
    assert "topic later.cli" in platform.cli("delayed", "list").stdout
    due = f"{datetime.fromtimestamp(item['due'], UTC):%Y-%m-%dT%H:%M:%SZ}"
    assert f"waiting (delayed until {due})" in platform.cli("trace", name).stdout

    cancel = ("delayed", "cancel", "--topic", "later.cli", name)
    assert platform.cli(*cancel).stdout == "cancelled 1 delayed event(s)\n"
    assert "may have been released" in platform.cli(*cancel, check=False).stderr
    # The id is free again, so that an event can be moved.
    scripts.client.publish("later.cli", "moved", id=name, delay=0.05)
    assert [event.text for event in scripts.client.read("later.cli", count=1)] == ["moved"]


def test_lines_are_listed_in_pages_and_cancelled_together(scripts, platform):
    lines = "\n".join(map(str, range(25)))
    publish = ("topic", "publish", "later.many", "--lines", "-", "--id", "n", "--delay", "1h")
    platform.cli(*publish, input=lines)
    transport, pages, after = Client(platform.api, platform.token).transport, [], 0
    while not pages or after:
        query = {"limit": 10, "after": after}
        pages.append(transport.call("GET", "/v2/topics/later.many/delayed", query))
        after = pages[-1]["next"]
    assert [it["id"] for page in pages for it in page["items"]] == [f"n-{n + 1}" for n in range(25)]
    assert [page["total"] for page in pages] == [25] * 3
    cancelled = platform.cli("delayed", "cancel", "--topic", "later.many", "--all")
    assert "cancelled 25 " in cancelled.stdout
    assert scripts.client.delayed(topic="later.many") == []


def test_a_deleted_topic_takes_its_delayed_events_along(scripts, platform):
    scripts.client.publish("later.gone", "x", delay=3600)
    refusal = platform.cli("topic", "delete", "later.gone", check=False)
    assert "would drop 1 pending event" in refusal.stderr
    platform.cli("topic", "delete", "later.gone", "--force")
    assert scripts.client.delayed(topic="later.gone") == []


def test_a_function_moves_a_reminder(scripts):
    scripts.value("publish('later.remind', 'old', id='a/ü', delay='1h')")
    call_id = scripts.submit("""
        publish("later.remind", "held", id="b", delay="1h")
        found = [cancel_delayed("later.remind", name) for name in ("a/ü", "b", "c")]
        publish("later.remind", "new", id="a/ü", delay="50ms")
        return found
    """)
    assert scripts.client.result(call_id, wait=30).response.json()["value"] == [True, True, False]
    assert [event.text for event in scripts.client.read("later.remind", count=1)] == ["new"]
    assert scripts.run("cancel_delayed('other', 'a')")["status"] == 403
    eventually(lambda: not scripts.client.delayed(topic="later.remind"))


def test_a_change_that_would_strand_or_break_delayed_events_is_refused(scripts, platform):
    client = Client(platform.api, platform.token)

    def resource(kind, name, **spec):
        return {"kind": kind, "metadata": {"name": name}, "spec": spec}

    def trigger(name, topic="later.kept"):
        return resource("MessageQueueTrigger", name, topic=topic, functionref={"name": "two"})

    scripts.client.apply(trigger("first"))
    scripts.client.publish("later.kept", {"n": "x"}, id="odd", delay=3600)
    schema = {"properties": {"n": {"type": "integer"}}}
    with pytest.raises(Invalid, match="such as the delayed event 'odd'"):
        scripts.client.apply(resource("TopicSchema", "kept", topic="later.kept", schema=schema))
    with pytest.raises(Conflict, match="no trigger is left for 1 delayed event"):
        client.apply([{"resource": trigger("first", "later.other")}])
    scripts.client.apply(trigger("first", "later.other"), trigger("second"))


def test_check_says_why_something_due_still_waits(scripts, platform):
    def problems():
        return Client(platform.api, platform.token).transport.call("GET", "/v2/delayed")["problems"]

    Client(platform.api, platform.token).topics.create("later.tight", size=1024)
    # A paused trigger settles nothing, so the topic stays full.
    spec = {"topic": "later.tight", "functionref": {"name": "two"}, "paused": True}
    scripts.client.apply({"kind": "MessageQueueTrigger", "metadata": {"name": "t"}, "spec": spec})
    scripts.client.publish("later.tight", "x" * 700)
    scripts.client.publish("later.tight", "x" * 700, id="big", delay=0.5)
    with pytest.raises(Full, match="smaller than this event"):
        scripts.client.publish("later.tight", "x" * 2000, delay=3600)
    eventually(problems)
    assert "cannot be released: topic 'later.tight'" in platform.cli("check", check=False).stdout
    eventually(lambda: scripts.value("return cancel_delayed('later.tight', 'big')"))
    assert problems() == []


def test_a_delay_past_the_limit_is_refused_everywhere(scripts):
    with pytest.raises(Invalid, match="from 0s to 366d"):
        scripts.client.publish("later.never", "x", delay=367 * 86_400)
    for script in ("publish('later.never', 'x', delay='367d')", "submit('two', delay='367d')"):
        answer = scripts.run(script)
        assert (answer["status"], "from 0s to 366d" in answer["error"]) == (400, True)
    assert scripts.client.delayed(topic="later.never") == []


def test_a_repeated_attempt_delays_its_event_once_and_the_trace_shows_it(scripts, platform):
    call_id = scripts.submit("""
        publish("later.once", {"n": 1}, delay="3d")
        submit("two", "pass", delay="2d")
        if attempt < 3:
            raise RetryAfter(0)
    """)
    assert scripts.client.result(call_id, wait=30).attempts == 3
    [item] = scripts.client.delayed(topic="later.once")
    assert item["cause"] == call_id
    first, *caused = scripts.json("trace", call_id)["invocations"]
    assert first["state"] == "succeeded"
    waits = {
        (step["function"], step["topic"], step["depth"], round((step["due"] - time.time()) / 3600))
        for step in caused
    }
    assert (waits, len(caused)) == ({("two", "", 1, 48), ("", "later.once", 1, 72)}, 2)


def test_a_delayed_call_is_pending_with_its_due_time_and_then_cancelled(scripts, platform):
    client, sent = scripts.client, time.time()
    call_id = client.submit("single", "pass", delay=300 * 86_400)
    result = client.result(call_id)
    assert (result.state, round((result.due.timestamp() - sent) / 86_400)) == ("pending", 300)
    url = f"{platform.router}/fissile-result/{call_id}"
    with open_url(url) as answer:
        assert json.load(answer)["due"] == pytest.approx(result.due.timestamp())
    assert "pending (due at " in platform.cli("fn", "result", call_id).stderr
    assert [it["id"] for it in client.delayed(function="single")] == [call_id]
    with pytest.raises(NotFound):
        Client(platform.api, platform.token).transport.call(
            "DELETE", "/v2/delayed/calls", {"id": call_id, "namespace": "other"}
        )

    platform.cli("delayed", "cancel", call_id)
    assert client.result(call_id).state == "cancelled"
    assert "was cancelled" in platform.cli("fn", "result", call_id, check=False).stderr
    assert "single: cancelled" in platform.cli("trace", call_id).stdout
    with pytest.raises(HTTPError) as refusal, open_url(f"{url}/body"):
        pass
    with refusal.value as answer:
        assert answer.code == 410


def test_a_call_that_has_run_cannot_be_cancelled(scripts):
    script = "return [time.time(), int(request.headers['X-Fissile-Accepted-At'])]"
    call_id = scripts.client.submit("two", script, delay=1.1)
    ran, accepted = scripts.client.result(call_id, wait=30).response.json()["value"]
    assert ran - accepted >= 1.1
    with pytest.raises(Conflict, match="cannot be cancelled"):
        scripts.client.cancel(call_id)
    eventually(lambda: call_id not in [it["id"] for it in scripts.client.delayed()])
