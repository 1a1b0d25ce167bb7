"""The console shows what is true, in Chromium: problems, the map, traces and every page."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from fissile.client import Client
from fissile.model.names import APP_LABEL
from tests.console.visitor import answer_of, delayed_by, function, item, package, returning, send
from tests.support.waiting import eventually

BROKEN = "def main():\n    raise ValueError('out of coffee')\n"
ONCE = {"retry": {"maxAttempts": 1}}
LONG = "a-name-that-goes-on-and-on-for-fifty-five-characters-"


@contextmanager
def gated(tmp_path):
    """Code whose calls last as long as this block."""
    gate = tmp_path / "gate"
    try:
        yield (
            "import os, time\ndef main():\n"
            f"    while not os.path.exists({str(gate)!r}): time.sleep(0.05)\n    return ''\n"
        )
    finally:
        gate.touch()


def within(client, namespace):
    client = client.within(namespace)
    client.apply([item("Environment", "python", runtime={"language": "python"}, poolsize=1)])
    return client


def topic_trigger(name, target, topic, **spec):
    return item("MessageQueueTrigger", name, functionref=target, topic=topic, **spec)


def letters(client, count):
    eventually(lambda: len(client.dead_letters({"namespace": client.namespace}, 0)) == count)


def node(user, name):
    return user.card("Flows").get_by_role("link", name=name, exact=True)


def nodes_outside(user):
    return user.page.evaluate(
        """() => {
            const map = document.querySelector(".canvas").getBoundingClientRect();
            return [...document.querySelectorAll(".node")].map(it => it.getBoundingClientRect())
                .filter(it => it.left < map.left || it.right > map.right
                    || it.top < map.top || it.bottom > map.bottom).length;
        }"""
    )


def test_whatever_is_in_trouble_is_listed_marked_and_first(user, client, platform, tmp_path):
    client = within(client, "ward")
    user.sees_soon("ward", user.field("Show namespace"))
    user.field("Show namespace").select_option("ward")
    code, idle = function("idle", returning(""))
    client.apply([code, idle])
    user.comes_back()
    user.sees("Nothing fails, lags or is stuck")

    items = []
    for name in (f"idle-{number:02}" for number in range(30)):
        items.append(item("Function", name, **idle["resource"]["spec"]))
        items.append(topic_trigger(name, name, f"in.{name}", errorTopic="errors"))
    with ThreadPoolExecutor() as callers, gated(tmp_path) as waiting:
        items += [
            *function("slow", waiting),
            topic_trigger("lags", "slow", "in.slow", errorTopic="errors", maxConcurrency=1),
            *function("busy", waiting, requestsPerPod=4),
            item("HTTPTrigger", "busy", functionref="busy", relativeurl="/busy", method="GET"),
            *function("broken", BROKEN, invocation=ONCE),
            item(
                "HTTPTrigger",
                "hook",
                functionref="broken",
                relativeurl="/hook",
                method="GET",
                invocationMode="async",
            ),
            *function("unloadable", "import not_installed"),
            item("KubernetesWatchTrigger", "blind", functionref="idle", type="pod"),
            item("TimeTrigger", "nightly", functionref="idle", cron="0 0 1 1 *"),
        ]
        client.apply(items)
        for _ in range(3):
            client.topics.publish("in.slow", b"")
        for _ in range(4):
            callers.submit(lambda: urlopen(f"{platform.router}/busy").close())
        urlopen(f"{platform.router}/hook").close()
        answer_of(client, "unloadable")

        user.sees_soon("ValueError: out of coffee", user.row("function broken"))
        user.sees("1 dead letter", user.row("function broken"))
        user.sees_soon("not_installed", user.row("function unloadable"))
        user.sees("cluster", user.row("watch blind"))
        user.sees("2 events waiting", user.row("topic trigger lags"))
        expect(user.page.locator(".problems li")).to_have_count(4)
        expect(user.page.locator(".problems li").last).to_be_in_viewport()
        for name in ("function broken", "function unloadable", "watch pod", "function slow"):
            expect(node(user, name).locator(".alarm")).to_be_visible()
        expect(user.page.locator(".alarm")).to_have_count(4)
        assert node(user, "function idle-29").count() == 0
        expect(user.page.locator(".flow").last.locator(".alarm")).to_have_count(0)
        user.sees("4 running", node(user, "function busy"))
        labels = user.page.locator(".load")
        for label in (
            "route busy: busy",
            "route hook: .*100% fail, 1 dead",
            "watch blind: (down|stuck)",
        ):
            expect(labels.filter(has_text=re.compile(label))).to_have_count(1)
        assert nodes_outside(user) == 0

        user.fill(Filter_the_map="nightly")
        expect(node(user, "timer 0 0 1 1 *")).to_be_visible()
        expect(node(user, "function busy")).to_have_count(0)
        user.follow("Functions")
        expect(user.page.locator("tbody a.name").nth(2)).to_have_text("slow")
        user.sees("Lagging", user.row("slow"))

    user.open("triggers/http/ward/hook")
    user.sees("Given up", user.card("Latest calls"))
    user.open("functions/ward/broken/logs")
    user.fill(Search_the_log="traceback")
    expect(user.card("Log").locator(".text")).to_have_text([re.compile("^Traceback")])


def test_triggers_of_one_name_keep_their_calls_and_letters_apart(user, client, platform):
    client = within(client, "twins")
    client.apply(
        [
            *function("fails", BROKEN),
            topic_trigger("same", "fails", "twins", maxRetries=0),
            item(
                "TimeTrigger",
                "same",
                functionref="fails",
                cron="0 9 1 1 *",
                maxRetries=0,
                timezone="Asia/Tokyo",
            ),
            item("HTTPTrigger", "same", functionref="fails", relativeurl="/same", method="GET"),
        ]
    )
    user.open("topics/twins")
    user.page.get_by_role("button", name="Publish").dblclick(delay=200)
    user.sees("Published event 1")
    user.open("triggers/timer/twins/same")
    user.sees(re.compile(r"Next tickJan 1, \d+, 09:00:00 Asia/Tokyo"), user.card("Settings"))
    user.page.get_by_role("button", name="Run now").dblclick(delay=200)
    user.press("Pause")
    expect(user.card("Settings")).not_to_contain_text("Next tick")
    user.press("Resume")
    letters(client, 2)
    user.sees("Given up", user.card("Latest calls"))
    expect(user.card("Latest calls")).not_to_contain_text("twins #1")
    user.open("triggers/http/twins/same")
    user.sees("It has made no calls yet")

    user.open("triggers/topic/twins/same")
    user.page.locator("a.tile", has_text="Dead letters").click()
    user.press("Purge all")
    user.sees("Purge 1 dead letter?1 of topic trigger twins/same.", user.dialog)
    client.topics.publish("twins", b"after the count")
    letters(client, 3)
    user.submit("Purge")
    left = client.dead_letters({"namespace": "twins"}, 0)
    assert [(it["kind"], it["topic"] and it["sequence"]) for it in left] == [
        ("timer", ""),
        ("topic", 2),
    ]

    user.follow("Traces")
    user.fill(**{"An id, or such as orders #12": "twins #1"})
    user.page.keyboard.press("Enter")
    user.sees("purged", user.card("Timeline"))
    expect(user.page.get_by_role("link", name="Open the dead letter")).to_have_count(0)

    client.topics.publish("twins", b"the next row")
    letters(client, 3)
    client.patch("MessageQueueTrigger", "same", {"spec": {"paused": True}})
    user.open("deadletters?namespace=twins&kind=topic")
    user.row("twins #2").get_by_role("button").dblclick(delay=400)
    user.open("traces/twins:2")
    user.sees("it was redriven", user.card("Timeline"))
    expect(user.card("Timeline")).not_to_contain_text("dead-lettered")
    letters(client, 2)


def test_a_trace_draws_each_event_that_waits(user, client):
    code = (
        "from fissile_sdk import publish\n"
        "def main():\n    for n in range(5):\n        publish('fan.out', str(n))\n    return ''\n"
    )
    client.apply(
        [
            *function("fan", code, publishes=["fan.out"]),
            topic_trigger("fan", "fan", "fan.in"),
            topic_trigger("held", "fan", "fan.out", paused=True),
        ]
    )
    client.topics.publish("fan.in", b"")
    user.open("traces/fan.in:1")
    waiting = [re.compile(f"waiting.*fan.out #{number}") for number in range(1, 6)]
    expect(user.card("Timeline").locator("summary")).to_have_text(
        [re.compile("succeeded"), *waiting]
    )


def test_a_function_is_building_while_its_old_code_answers(user, client, tmp_path):
    gate = tmp_path / "gate"
    script = f'until [ -e {gate} ]; do sleep 0.05; done\ncp -r "$SRC_PKG"/. "$DEPLOY_PKG"\n'
    files = {"main.py": returning("old"), "build.sh": script}
    gate.touch()
    client.apply(
        [package("built", files, "source", buildcmd="sh build.sh"), function("built", "")[1]]
    )
    client.wait_for_rollout("built")
    gate.unlink()
    user.open("functions/default/built/code")
    user.save_code(returning("new"))
    state = user.page.locator(".heading .badge")
    expect(state).to_have_text("Building")
    assert answer_of(client, "built") == "old"
    gate.touch()
    expect(state).to_have_text("Ready")
    assert answer_of(client, "built") == "new"


def test_a_first_canary_can_be_rolled_back_and_is_then_shown_as_past(user, client):
    for text in ("old", "new"):
        client.apply(function("shop", returning(text)))
        client.transport.call("POST", "/v2/functions/shop/publish", {}, {})
    split = {"version": "shop-v1", "secondaryVersion": "shop-v2", "weight": 100}
    steps = {"newfunction": "shop-v2", "oldfunction": "shop-v1", "duration": "1h"}
    client.apply(
        [
            item("FunctionAlias", "prod", functionName="shop", **split),
            item(
                "HTTPTrigger",
                "shop",
                functionref={"name": "shop", "alias": "prod"},
                relativeurl="/shop",
                method="GET",
            ),
            item("CanaryConfig", "first", trigger="shop", **steps),
        ]
    )
    user.open("functions/default/shop/versions")
    user.sees("shop-v1 80%, shop-v2 20%", user.card("Aliases"))
    user.press("Roll back prod")
    user.sees("Roll prod back to shop-v1?", user.dialog)
    user.submit("Roll back")
    assert "weight" not in client.get("FunctionAlias", "prod")["spec"]
    user.sees(re.compile(r"Ended \w+ \d+, 20\d\d"), user.card("Canaries"))
    expect(user.page.get_by_role("progressbar")).to_have_count(0)

    user.press("Delete")
    user.sees(re.compile("With it go .*'prod'.*'shop-v1'.*'shop-v2'"), user.dialog)
    user.sees("HTTP trigger 'shop'", user.dialog)


@pytest.fixture(scope="module")
def everywhere(platform):
    """The places of all pages, in a namespace that has each kind of thing under a long name."""
    client = within(Client(platform.api, platform.token), "long")
    one, two, three = names = [f"{LONG}0{number}" for number in (1, 2, 3)]
    flow = f"{LONG}05"
    starts = {"type": "workflow", "name": flow}
    task = {"type": "Task", "function": {"name": two}, "next": two}
    wait = {"type": "Wait", "signal": one, "timeout": "1h", "end": True}
    secret = {"kind": "Secret", "metadata": {"name": one}, "stringData": {one: "hidden"}}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = {"address": f"127.0.0.1:{closed.getsockname()[1]}"}
        items = [
            {"resource": secret},
            {"resource": {"kind": "ConfigMap", "metadata": {"name": one}, "data": {one: "1"}}},
            item("Environment", one, runtime={"language": "python"}, poolsize=0),
            *function(one, BROKEN, secrets=[one], configmaps=[one], state={"keyspace": one}),
            *function(two, returning("")),
            *function(three, returning("")),
            *(
                topic_trigger(it, it, it, respTopic=out, maxRetries=0)
                for it, out in zip(names, [two, three, "end"], strict=True)
            ),
            topic_trigger(f"{LONG}04", one, one, messageQueueType="redis", metadata=address),
            item("HTTPTrigger", one, functionref=one, relativeurl=f"/{one}", method="GET"),
            item("TimeTrigger", one, functionref=one, cron="0 0 1 1 *"),
            item("KubernetesWatchTrigger", one, functionref=one, type="pod"),
            item("Workflow", flow, startAt=one, states={one: task, two: wait}),
            topic_trigger(flow, starts, "starts", paused=True),
            item("TimeTrigger", flow, functionref=starts, cron="0 0 1 1 *"),
            item("TopicSchema", one, topic=one, schema={"required": [one]}),
        ]
        for it in items:
            it["resource"]["metadata"]["labels"] = {APP_LABEL: one}
        client.apply(items)
        event = json.dumps({one: "x" * 300}).encode()
        client.topics.publish(one, event)
        client.topics.publish("starts", b"{}")
        send(client, "POST", f"/v2/topics/{one}/events", event, delay="1h", id=one * 4)
        with client.invoke(one, headers=delayed_by("1h")) as answer:
            assert answer.status == 202
        send(client, "PUT", f"/v2/keyspaces/{one}/value", event, key=one * 4)
        send(client, "POST", f"/v2/triggers/time/{flow}/run", None)
        run = send(client, "POST", f"/v2/workflows/{flow}/runs", event, id=one * 4)["name"]
        letters(client, 1)
        [letter] = client.dead_letters({"namespace": "long"}, 0)
        lists = "apps functions triggers topics runs state delayed traces deadletters environments"
        yield [
            *(f"functions/long/{one}/{tab}" for tab in ("", "code", "logs", "build", "versions")),
            *(f"triggers/{kind}/long/{one}" for kind in ("http", "topic", "timer", "watch")),
            *(f"triggers/topic/long/{LONG}0{number}" for number in (4, 5)),
            f"triggers/timer/long/{flow}",
            f"topics/{one}",
            f"traces/{letter['id']}",
            f"traces/{run}?namespace=long",
            f"deadletters/{letter['id']}",
            f"apps/long/{one}",
            f"runs?namespace=long&workflow={flow}",
            f"runs/long/{run}?at={one}",
            f"state/long/{one}?key={one * 4}",
            *lists.split(),
            *("secrets", "configmaps", "nowhere", ""),
        ]


def arrive_at(user, place):
    user.open(place)
    user.page.wait_for_function(
        "() => document.querySelector('main .card') && !document.querySelector('.loading')"
    )


def test_every_page_fits_long_names_and_a_phone_and_is_reached_by_keyboard(user, everywhere):
    too_wide = """selector => [...document.querySelectorAll(selector)]
        .filter(it => it.scrollWidth > it.clientWidth).map(it => it.ariaLabel || it.className)"""
    # What answers a click must be something that a keyboard can reach and press.
    mouse_only = """[...document.querySelectorAll("main *")]
        .filter(it => (it.onclick || it.onpointerdown || it.matches("a")) && it.tabIndex < 0)
        .map(it => it.outerHTML)"""
    page, keyboard, desk = user.page, user.page.keyboard, user.page.viewport_size
    for place in everywhere:
        arrive_at(user, place)
        assert page.evaluate(too_wide, "html, .scroller, .card") == [], place
        assert page.evaluate(mouse_only) == [], place
        keyboard.press("Tab")
        expect(page.locator("main :focus-visible")).to_have_count(1)
        if place.startswith("triggers/"):
            user.tab_to(edit := page.get_by_role("button", name="Edit"))
            keyboard.press("Enter")
            expect(user.dialog.locator("input:focus, select:focus")).to_have_count(1)
            keyboard.press("Escape")
            expect(edit).to_be_focused()
        page.set_viewport_size({"width": 360, "height": 700})
        narrow = page.evaluate(too_wide, "html, .card")
        page.set_viewport_size(desk)
        assert narrow == [], place

    # A trigger's calls name the workflow that it starts, which is no function.
    user.expect_failed_requests("status of 404")
    user.open(f"triggers/timer/long/{LONG}05")
    user.follow(f"long/{LONG}05", user.card("Latest calls"))
    expect(user.card("Workflow")).to_be_visible()


def test_a_token_that_only_reads_one_namespace_sees_it_and_no_controls(visit, client, everywhere):
    client.apply(function("hidden", returning("no")))
    request = {"name": "viewer", "access": "read", "namespace": "long", "topics": [">"]}
    token = client.transport.call("POST", "/v2/tokens", {}, request)["token"]
    user = visit(token, color_scheme="dark")
    controls = """[...document.querySelectorAll("main button:not(th *, .choices *, .zoom *)")]
        .map(it => it.ariaLabel || it.textContent)"""
    for place in everywhere:
        arrive_at(user, place)
        assert set(user.page.evaluate(controls)) <= {"Hold", "Older", "Show all", "Show more"}, (
            place
        )
    user.open(f"functions/long/{LONG}02/code")
    expect(user.field("Code")).to_have_value(returning(""))
    expect(user.field("Code")).not_to_be_editable()
    user.follow("Functions")
    names = user.page.locator("tbody a.name")
    expect(names).to_have_text([re.compile(f"^long/{LONG}")] * 3)

    expect(user.page.locator("body")).to_have_css("background-color", "rgb(14, 16, 22)")
    user.press("Switch between light and dark")
    user.fill(Filter_functions="-03")
    user.page.reload()
    expect(user.page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    expect(names).to_have_text([f"long/{LONG}03"])


def test_the_keyboard_and_the_mouse_move_the_map(user, everywhere):
    keyboard, two, three = user.page.keyboard, f"{LONG}02", f"{LONG}03"
    user.open("?problems=all")
    user.page.reload()
    user.tab_to(user.field("Show namespace"))
    expect(user.field("Show namespace")).to_contain_text("long")
    keyboard.type("long")
    user.sees("1 event waiting", user.row(f"topic trigger {LONG}05"))
    expect(user.page.locator(".node.workflow .alarm")).to_have_count(1)
    user.sees("127.0.0.1", user.row(f"{LONG}04"))
    expect(node(user, f"function {three}").locator(".title")).to_have_text(
        re.compile("^a-name.*03$")
    )
    assert nodes_outside(user) == 0
    user.tab_to(user.page.locator(".canvas > svg"))
    for key in "++":
        keyboard.press(key)
    assert nodes_outside(user) > 0
    end = node(user, "topic end")
    before = end.bounding_box()["x"]
    keyboard.press("ArrowRight")
    assert end.bounding_box()["x"] == pytest.approx(before - 60, abs=1)
    user.tab_to(end)
    expect(end).to_be_in_viewport(ratio=0.9)

    user.press("Fit the map")
    assert nodes_outside(user) == 0
    middle = node(user, f"function {two}")
    middle.hover()
    box = middle.bounding_box()
    user.page.mouse.down()
    user.page.mouse.move(box["x"] + box["width"] / 2 - 100, box["y"] + box["height"] / 2, steps=4)
    user.page.mouse.up()
    assert middle.bounding_box()["x"] == pytest.approx(box["x"] - 100, abs=2)
    middle.click()
    expect(user.page.get_by_role("heading", name=two)).to_be_visible()
