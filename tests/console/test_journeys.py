"""What people come to the console for, in Chromium."""

import re
import shlex
import sys
from itertools import combinations
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from tests.console.visitor import function, item, returning
from tests.support.waiting import eventually

SHOUT = """from flask import request

def main():
    print("got", request.get_data(as_text=True))
    return request.get_data(as_text=True).upper()
"""
BROKEN = "def main():\n    print('about to fail')\n    raise ValueError('out of coffee')\n"


def test_the_command_opens_a_browser_signed_in_with_a_link_that_works_once(platform, visit):
    opened = platform.folder / "opened"
    script = "import sys, pathlib; pathlib.Path(sys.argv[1]).write_text(sys.argv[2])"
    platform.env["BROWSER"] = shlex.join([sys.executable, "-c", script, str(opened), "%s"])
    link = platform.cli("console").stdout.strip()
    assert opened.read_text() == link
    assert platform.token not in link

    user = visit(None)
    user.page.goto(link)
    expect(user.page.get_by_role("heading", name="Map")).to_be_visible()
    assert user.page.url == f"{platform.api}/console/#/"

    with user.page.expect_event("load"):
        user.press("Sign out")
    user.sees("Sign in to Fissile")
    user.expect_failed_requests("status of 403", "status of 401")
    user.page.goto(link)
    user.sees("this link was used already")
    user.open("environments")
    user.fill(Token="wrong")
    user.press("Sign in")
    user.sees("does not accept this token")
    user.fill(Token=platform.token)
    user.press("Sign in")
    user.sees("python", user.card("All environments"))


def test_create_call_break_find_the_dead_letter_fix_and_redrive(user):
    user.press("New function")
    user.submit("Create", Name="shout", Code=SHOUT)
    user.fill(Body="hello")
    user.press("Call")
    user.sees("HELLO", user.page.get_by_role("status", name="Answer"))
    user.sees("got hello", user.card("Log"))

    user.save_code(BROKEN)
    user.press("Call")
    user.sees("ValueError: out of coffee", user.page.get_by_role("status", name="Answer"))
    user.press("Add trigger")
    user.dialog.get_by_role("button", name="Topic Call").click()
    user.submit("Create", Name="loud", Topic="words.in", Response_topic="words.out", Retries="0")
    user.follow("words.in", user.card("Settings"))
    user.fill(Body="second try")
    user.press("Publish")
    user.sees("second try", user.card("Events"))

    user.follow("Map")
    user.sees("1 dead", user.page.get_by_role("link", name="topic trigger loud"))
    user.follow("Dead letters")
    user.follow("words.in #1")
    user.sees("second try", user.card("Event"))
    user.follow("See its trace")
    user.sees("dead-lettered", user.card("Timeline"))
    user.sees("about to fail", user.card("Timeline"))
    user.follow("Open the dead letter")
    user.follow("Fix the code")
    expect(user.field("Code")).to_have_value(BROKEN)
    user.save_code(SHOUT)

    user.follow("Dead letters")
    user.follow("words.in #1")
    user.press("Redrive")
    user.sees("No dead letters")
    user.open("topics/words.out")
    user.sees("SECOND TRY", user.card("Events"))

    user.open("functions/default/shout")
    user.sees("ready", user.card("Instances"))
    user.sees("words.in #1", user.card("Latest calls"))
    expect(user.card("Duration").locator(".line").first).to_have_attribute("d", re.compile("^M"))


def test_pause_resume_and_replay_a_trigger_and_trace_what_an_event_caused(user, client):
    client.apply(
        [
            *function("relay", SHOUT),
            item("MessageQueueTrigger", "one", functionref="relay", topic="a", respTopic="b"),
            item("MessageQueueTrigger", "two", functionref="relay", topic="b", respTopic="c"),
        ]
    )
    user.open("triggers/topic/default/one")
    user.press("Pause")
    user.sees("It is paused")
    client.topics.publish("a", b"wait")
    user.follow("Map")
    user.follow("topic trigger one: paused, 1 waiting")
    user.press("Resume")
    user.sees("a #1", user.card("Latest calls"))
    eventually(lambda: client.transport.call("GET", "/v2/topics/c")["events"] == 1)

    user.open("topics/a")
    user.card("Events").get_by_text("#1").click()
    user.follow("What happened to it?")
    expect(user.card("Timeline").locator("summary")).to_have_text(
        [re.compile("succeeded.*a #1"), re.compile("succeeded.*b #1")]
    )

    user.open("triggers/topic/default/one")
    user.press("Replay")
    user.submit("Replay", Or_from_sequence="1")
    user.open("topics/c")
    expect(user.card("Events").locator("summary")).to_have_count(2)


@pytest.mark.parametrize(
    ("kind", "choice", "label", "field", "values"),
    [
        ("HTTPTrigger", "HTTP route", "Path", "relativeurl", ("/one", "/two")),
        ("MessageQueueTrigger", "Topic", "Topic", "topic", ("one", "two")),
        ("TimeTrigger", "Timer", "Schedule", "cron", ("0 9 1 1 *", "0 8 1 1 *")),
        ("KubernetesWatchTrigger", "Kubernetes watch", "Kind_of_object", "type", ("pod", "job")),
    ],
)
def test_create_change_and_delete_a_trigger(user, client, kind, choice, label, field, values):
    client.apply(
        [*function("target", returning("hit")), item("Workflow", "flow", function="target")]
    )
    user.press("New trigger")
    user.dialog.get_by_role("button", name=f"{choice} Call").click()
    user.submit("Create", Name="made", Function="target", **{label: values[0]})
    assert client.get(kind, "made")["spec"][field] == values[0]
    client.patch(kind, "made", {"metadata": {"labels": {"not": "in-the-form"}}})

    user.press("Edit")
    user.submit("Save", **{label: values[1]})
    user.sees(values[1], user.card("Settings"))
    changed = client.get(kind, "made")
    assert changed["spec"][field] == values[1]
    assert changed["metadata"]["labels"] == {"not": "in-the-form"}

    user.press("Edit")
    user.field("Target").select_option("workflow")
    user.submit("Save", Workflow="flow")
    user.sees("Startsworkflow flow", user.card("Settings"))
    assert client.get(kind, "made")["spec"]["functionref"] == {"type": "workflow", "name": "flow"}

    user.press("Delete")
    user.submit("Delete")
    assert "made" not in [it["metadata"]["name"] for it in client.all(kind)]


def test_create_change_and_delete_an_environment_a_function_and_a_topic(user, client):
    user.follow("Environments")
    user.press("New environment")
    user.submit("Create", Name="spare", Warm_instances="0")
    user.press("Edit spare")
    user.submit("Save", Image="example/python")
    assert client.get("Environment", "spare")["spec"]["runtime"]["image"] == "example/python"
    user.press("Delete spare")
    user.submit("Delete")
    assert [it["metadata"]["name"] for it in client.all("Environment")] == ["python"]

    client.apply(function("brief", returning("hi")))
    user.open("functions/default/brief/build")
    user.sees("Needs no build")
    user.press("Settings")
    user.submit("Save", Timeout_in_seconds="7", Variables="MOOD=a=b")
    spec = client.get("Function", "brief")["spec"]
    assert (spec["functionTimeout"], spec["env"]) == (7, [{"name": "MOOD", "value": "a=b"}])
    user.press("Delete")
    user.submit("Delete")
    assert "brief" not in [it["metadata"]["name"] for it in client.all("Function")]

    user.follow("Topics")
    user.press("New topic")
    user.submit("Create", Name="brief", Keep_events_for="2h")
    user.press("Settings")
    user.submit("Save", Size_limit="8MiB")
    settings = client.transport.call("GET", "/v2/topics/brief")["settings"]
    assert (settings["retention"], settings["size"]) == (7200, 8 << 20)
    user.press("Delete")
    user.submit("Delete")
    assert "brief" not in [it["name"] for it in client.transport.call("GET", "/v2/topics")]


def test_publish_versions_point_an_alias_and_watch_a_canary(user, client):
    client.apply(function("shop", returning("old")))
    user.open("functions/default/shop/versions")
    user.press("Publish a version")
    user.submit("Publish", Description="the first")
    user.sees("the first", user.card("Versions"))
    user.press("New alias")
    user.submit("Create", Name="prod")
    user.sees("shop-v1", user.card("Aliases"))

    through_alias = {"name": "shop", "alias": "prod"}
    route = item(
        "HTTPTrigger", "shop", functionref=through_alias, relativeurl="/shop", method="GET"
    )
    client.apply([*function("shop", returning("new")), route])
    user.press("Publish a version")
    user.submit("Publish")
    user.sees("shop-v2", user.card("Versions"))
    user.press("Edit prod")
    user.field("Version that gets the rest").select_option("shop-v2")
    user.submit("Save", Its_share_in_percent="100")
    user.press("New canary")
    user.submit("Create", Name="careful", Percent_to_move_each_step="30", Time_between_steps="1s")
    share = user.page.get_by_role("progressbar", name="Share of shop-v2")
    expect(share).to_have_attribute("aria-valuenow", "30")


def test_the_keyboard_alone_finds_a_function_and_edits_it(user, client):
    client.apply(function("typed", returning("a")))
    keyboard = user.page.keyboard
    keyboard.press("/")
    keyboard.type("typed")
    expect(user.dialog.get_by_role("option")).to_have_text(["typedfunction"])
    keyboard.press("Enter")
    user.sees("Connections")

    user.tab_to(user.page.get_by_role("link", name="Code", exact=True))
    keyboard.press("Enter")
    user.tab_to(user.field("Code"))
    keyboard.press("Control+a")
    keyboard.type("def main():\nif True:\nreturn 'b'")
    keyboard.press("Control+s")
    user.has_saved()
    expect(user.field("Code")).to_have_value("def main():\n    if True:\n        return 'b'")
    keyboard.press("Escape")
    user.tab_to(user.page.get_by_role("button", name="Call"))
    keyboard.press("Enter")
    expect(user.page.get_by_role("status", name="Answer").locator("pre").first).to_have_text("b")


def test_a_first_function_brings_its_environment_and_its_route(user, platform):
    user.press("New function")
    user.fill(Namespace="fresh")
    expect(user.field("Environment")).to_contain_text("python (new)")
    user.submit("Create", Name="first", Route="/first")
    with urlopen(f"{platform.router}/first", b"Ada") as answer:
        assert answer.read() == b"Hello, Ada!\n"
    user.sees("greeting Ada", user.card("Log"))


def test_the_map_draws_loops_apart_and_a_crowd_in_part(user, client):
    package, ring = function("ring", returning(""), publishes=["ring.>"])
    items = [package, ring]
    for name, topic, response in (
        ("a", "ring.a", "ring.b"),
        ("b", "ring.b", "ring.a"),
        ("c", "ring.*", ""),
    ):
        items.append(
            item("MessageQueueTrigger", name, functionref="ring", topic=topic, respTopic=response)
        )
    for name in (f"crowd-{number:02}" for number in range(70)):
        items.append(item("Function", name, **ring["resource"]["spec"] | {"publishes": []}))
        items.append(
            item("HTTPTrigger", name, functionref=name, relativeurl=f"/{name}", method="GET")
        )
    client.apply(items)

    user.open("?q=ring")
    expect(user.page.locator(".node .title")).to_have_text(
        ["ring", "ring.*", "ring.>", "ring.a", "ring.b"]
    )
    boxes = [it.bounding_box() for it in user.page.locator(".node .box, .load rect").all()]
    assert len(boxes) == 5 + 3
    for one, other in combinations(boxes, 2):
        assert any(
            one[start] + one[size] <= other[start] or other[start] + other[size] <= one[start]
            for start, size in (("x", "width"), ("y", "height"))
        )

    user.fill(Filter_the_map="crowd")
    expect(user.page.locator(".node")).to_have_count(60)
    user.sees("40 more functions")
    user.fill(Filter_the_map="crowd-69")
    user.follow("function crowd-69")
    user.sees("/crowd-69", user.card("Connections"))
    user.open("functions?q=crowd&sort=-Name")
    user.press("Next")
    expect(user.page.locator("tbody a.name")).to_have_text(
        [f"crowd-{n:02}" for n in range(19, -1, -1)]
    )
