"""Apps, runs, state, delayed work and typed topics, in Chromium."""

import asyncio
import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fissile.bus.bus import Bus, BusSettings
from fissile.client import Client
from fissile.model.runs import Activated, RunStarted
from fissile.storage.runs import Runs
from tests.console.visitor import MARKUP, delayed_by, function, item, send
from tests.support.waiting import eventually

# JavaScript's numbers would round it.
HUGE = 9007199254740993
HALF = """from flask import request
def main():
    number = request.get_json()
    print("halving", number)
    return ({"errorType": "Odd", "cause": number}, 422) if number % 2 else str(number // 2)
"""
HALVE = {"type": "Task", "function": {"name": "half"}, "end": True}
GRAPH = {
    "startAt": "each",
    "states": {
        "each": {
            "type": "Map",
            "itemsPath": "$.numbers",
            "resultPath": "$.halves",
            "branches": [{"startAt": "halve", "states": {"halve": HALVE}}],
            "next": "route",
        },
        "route": {
            "type": "Choice",
            "choices": [{"variable": "$.ask", "booleanEquals": True, "next": "approve"}],
            "default": "done",
        },
        "approve": {"type": "Wait", "signal": "approved", "next": "done"},
        "done": {"type": "Succeed"},
    },
}


@pytest.fixture(scope="module", autouse=True)
def shop(platform):
    shutil.copy(Path(__file__).with_name("shop.py"), platform.folder)
    platform.cli("deploy", "shop.py", "--no-check")
    Client(platform.api, platform.token).apply(
        [*function("half", HALF), item("Workflow", "halves", **GRAPH)]
    )


def value_of(client, key):
    return client.transport.call("GET", "/v2/keyspaces/shop/value", {"key": key})


def step(user, name):
    title = user.page.locator("summary strong").get_by_text(name, exact=True)
    return user.page.locator("details").filter(has=title).last


def open_step(user, name):
    step(user, name).locator("summary").first.press("Enter")
    return step(user, name)


def phase(user):
    return user.page.locator(".heading .badge")


def test_a_typed_event_starts_a_run_in_code_that_fails_is_redriven_and_signalled(user, client):
    send(client, "PUT", "/v2/keyspaces/shop/value", b'"tea"', key="sold out")
    user.open("topics/shop.placed")
    example = json.loads(user.field("Body").input_value())
    assert example == {"id": "text", "lines": [{"sku": "text", "cents": 1}]}
    user.expect_failed_requests("status of 400")
    lines = [{"sku": MARKUP, "cents": 1}, {"sku": "tea", "cents": 2}, {"sku": "jam", "cents": 3}]
    order = json.dumps({"id": "A-1", "lines": lines}, indent=1)
    for wrong, problem, line in (
        (order.replace(": 2", ': "2"'), 'lines[1].cents: it is not of type "integer"', 10),
        (order.replace('"sku": "jam"', '"jam": 1'), "lines[2].sku is required", 12),
        (order.replace('"A-1"', "A-1"), "the body is not JSON", 2),
    ):
        user.fill(Body=wrong)
        user.press("Publish")
        user.sees(problem, user.card("Publish an event").get_by_role("alert"))
        expect(user.page.get_by_role("img", name=f"Error on line {line}")).to_be_visible()
    user.fill(Body=order)
    user.press("Publish")
    user.sees("Published event 1")

    user.follow("Map")
    user.sees_soon("no more tea", user.row("workflow shop-fulfil"))
    expect(user.page.locator(".node.workflow .alarm")).to_have_count(1)
    user.follow("Open the run")
    expect(phase(user)).to_have_text("Failed")
    user.sees("Undonereserve")
    user.sees("reserving A-1", open_step(user, "reserve").locator(".log"))
    expect(step(user, "price[0]")).to_have_count(0)
    open_step(user, "price")
    user.sees(f"pricing {MARKUP}", open_step(user, "price[0]").locator(".log"))
    user.sees(MARKUP, step(user, "price[0]").get_by_role("group", name="Input"))
    user.sees("no more tea", open_step(user, "price[1]"))

    client.transport.call("DELETE", "/v2/keyspaces/shop/value", {"key": "sold out"})
    user.press("Redrive")
    user.submit("Redrive")
    user.sees(re.compile("signal approved.*times out in 3 d"), user.card("Waiting for"))
    user.press("Signal")
    expect(user.field("Signal")).to_have_value("approved")
    user.fill(Data="{")
    user.press("Send")
    user.sees("is not JSON", user.dialog)
    user.submit("Send", Data=str(HUGE))
    user.sees(f'"approver": {HUGE}', user.card("Output"))
    user.sees(str(HUGE), open_step(user, "approved").get_by_role("group", name="Output"))

    user.open("traces/shop.placed:1")
    open_step(user, "price[2]")
    user.follow("Open the step")
    user.sees("pricing jam", user.card("Steps"))
    expect(user.card("Steps").locator("summary")).to_have_count(1)
    user.follow("See its trace")
    user.follow("Open the run")
    expect(phase(user)).to_have_text("Succeeded")


def test_the_keyboard_starts_a_graph_finds_a_states_steps_and_cancels_it(user, client):
    keyboard = user.page.keyboard
    user.follow("workflow halves")
    user.sees("each of $.numbers", user.card("Workflow"))
    user.tab_to(user.page.get_by_role("button", name="Start a run"))
    keyboard.press("Enter")
    expect(user.field("Workflow")).to_have_value("default/halves")
    user.tab_to(user.field("Input"))
    keyboard.insert_text(json.dumps({"numbers": [*range(0, 110, 2)], "ask": True}))
    keyboard.press("Escape")
    user.tab_to(user.dialog.get_by_role("button", name="Start"))
    keyboard.press("Enter")
    user.sees(re.compile("signal approved.*no limit"), user.card("Waiting for"))
    states = user.card("Graph").locator(".node")
    expect(states.locator(".title")).to_have_text(["each", "route", "approve", "done", "halve"])
    expect(states.locator(".note")).to_have_text(
        ["succeeded", "succeeded", "waiting", "end", "succeeded"]
    )
    user.sees("56 in all", user.card("Steps"))
    user.tab_to(user.page.get_by_role("link", name="state halve"))
    keyboard.press("Enter")
    user.sees("55 in all", user.card("Steps"))
    user.press("Next")
    expect(user.card("Steps").locator("summary")).to_have_count(5)
    user.sees("54", open_step(user, "each/54/halve").get_by_role("group", name="Output"))
    expect(step(user, "each/54/halve").locator(".log .text")).to_have_text(["halving 108"])
    user.press("Show all")
    user.sees("56 in all", user.card("Steps"))
    user.press("Next")
    expect(step(user, "approve")).to_be_visible()
    user.follow("state approve")
    user.sees("Attempt 1", step(user, "approve"))

    user.press("Cancel")
    expect(user.dialog.locator("footer button")).to_have_text(["Go back", "Cancel the run"])
    user.submit("Cancel the run")
    expect(phase(user)).to_have_text("Cancelled")
    user.press("Delete")
    user.submit("Delete")
    assert client.transport.call("GET", "/v2/runs", {"workflow": "halves"})["items"] == []
    # The page may just have asked for the cancelled run's values.
    assert [it for it in user.take_errors() if "404" not in it] == []


def test_a_parallel_states_branches_are_drawn_and_a_child_run_links_back(user, client):
    nested = {"type": "Task", "function": {"type": "workflow", "name": "inner"}, "end": True}
    branches = [
        {"startAt": "halve", "states": {"halve": HALVE}},
        {"startAt": "nested", "states": {"nested": nested}},
    ]
    both = {"type": "Parallel", "branches": branches, "end": True}
    client.apply(
        [
            item("Workflow", "inner", **branches[0]),
            item("Workflow", "outer", startAt="both", states={"both": both}),
        ]
    )
    send(client, "POST", "/v2/workflows/outer/runs", b"8", id="forked")
    user.follow("Runs")
    user.field("Show workflow").select_option("default/outer")
    parent = user.row("forked").filter(has_not_text="inner").get_by_role("link")
    name = parent.inner_text()
    parent.click()
    expect(phase(user)).to_have_text("Succeeded")
    address = user.page.url
    states = user.card("Graph").locator(".node")
    expect(states.locator(".title")).to_have_text(["both", "halve", "nested"])
    expect(states.locator(".note")).to_have_text(["succeeded"] * 3)
    user.follow("Open the child run", open_step(user, "both/1/nested"))
    expect(states.locator(".title")).to_have_text(["halve"])
    user.follow(name)
    expect(user.page).to_have_url(address)


def test_runs_are_filtered_and_paged_and_a_map_shows_its_progress(user, client):
    waits = {"startAt": "wait", "states": {"wait": {"type": "Wait", "signal": "go", "end": True}}}
    each = {"type": "Map", "itemsPath": "$", "maxConcurrency": 2, "branches": [waits], "end": True}
    client.apply([item("Workflow", "gates", startAt="each", states={"each": each})])
    running = {"workflow": "gates", "phase": "Running"}
    for number in range(52):
        body = b"[1, 2, 3, 4, 5]" if number == 0 else b"[]"
        send(client, "POST", "/v2/workflows/gates/runs", body, id=f"g{number}")
    eventually(lambda: len(client.transport.call("GET", "/v2/runs", running)["items"]) == 1)
    user.follow("Runs")
    user.field("Show workflow").select_option("default/gates")
    user.press("Succeeded")
    expect(user.page.locator("tbody .badge")).to_have_text(["Succeeded"] * 50)
    user.press("Next")
    expect(user.page.locator("tbody .badge")).to_have_text(["Succeeded"])
    user.press("Running")
    user.row("g0").get_by_role("link").click()
    user.sees("0 of 5 done2 running", user.card("Progress"))
    user.press("Signal")
    user.submit("Send")
    expect(user.page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "1")

    user.follow("gates")
    user.press("Start a run")
    user.submit("Start", Id="g0")
    user.sees("Nothing was started")


def test_a_stuck_run_is_on_the_first_page_and_says_what_to_do(user, platform):
    async def store():
        long_ago = time.time() - 600
        started = RunStarted(time=long_ago, workflow="halves", id="0" * 32, function="gone")
        async with Bus.connect(BusSettings(nats_url=platform.bus_url), asks=False) as bus:
            runs = Runs(bus)
            journal = runs.journal("default", "stranded")
            entries = [started, Activated(time=long_ago)]
            await journal.store(entries)
            journal.apply(entries)
            await runs.index.update(journal)

    # Playwright has this thread's event loop.
    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, store()).result()
    user.sees_soon("waits for function 'gone', which does not exist", user.row("workflow halves"))
    user.follow("Open the run", user.row("workflow halves"))
    user.sees("end the run with Cancel", user.page.get_by_role("alert"))
    user.press("Cancel")
    user.field("End it at once, and undo nothing").check()
    user.submit("Cancel the run")
    expect(phase(user)).to_have_text("Cancelled")


def test_keys_are_paged_set_and_deleted_and_no_write_is_lost_unasked(user, client):
    def put(key, value):
        send(client, "PUT", "/v2/keyspaces/shop/value", value, key=key)

    client.transport.call("DELETE", "/v2/keyspaces/shop")
    for number in range(52):
        put(f"cart/{number:02}", b"1")
    put("picture", b"\xff\0")
    user.follow("State")
    user.sees("53 of 1M", user.row("shop"))
    user.follow("shop")
    user.press("Next")
    user.follow("picture")
    user.sees("2 B of binary data", user.card("Value"))
    user.fill(Keys_that_start_with="cart/5")
    expect(user.page.locator("tbody a")).to_have_text(["cart/50", "cart/51"])

    key = f" ../?a=b&c#{MARKUP}"
    user.press("New key")
    user.fill(Key=key, Value="plain", Expires_after="2d")
    user.press("Save")
    user.sees("This is not JSON", user.dialog)
    user.submit("Save", Value=str(HUGE))
    user.sees(re.compile(f"{re.escape(MARKUP)}.*in 2 d.*{HUGE}"), user.card("Value"))
    expires = value_of(client, key)["expires"]
    user.press("Edit")
    user.submit("Save", Value="2")
    assert value_of(client, key)["expires"] == pytest.approx(expires, abs=60)

    user.expect_failed_requests("status of 412", "status of 404")
    user.press("Edit")
    put(key, b"3")
    user.fill(Value="4")
    user.press("Save")
    user.sees("changed while you edited it", user.dialog)
    assert value_of(client, key)["data"] == "3"
    user.submit("Save anyway")
    assert value_of(client, key)["data"] == "4"
    user.press("Delete")
    user.submit("Delete")
    user.sees("53 of 1M")
    user.press("Purge")
    user.sees("its 53 keys", user.dialog)
    user.submit("Purge")
    assert client.transport.call("GET", "/v2/keyspaces/shop/keys")["keys"] == []


def test_delayed_events_and_calls_are_listed_with_their_times_and_cancelled(user, client):
    def waiting():
        found = client.transport.call("GET", "/v2/delayed")
        return found["events"], found["calls"]

    send(client, "POST", "/v2/topics/later/lines", b"1\n" * 51, delay="2h")
    send(client, "POST", "/v2/topics/other/events", b"1", delay="1h")
    with client.invoke("half", headers=delayed_by("3d")) as answer:
        assert answer.status == 202
    user.open("topics/later")
    user.page.get_by_text("More settings").click()
    user.fill(Id=MARKUP, Delay="5d")
    user.press("Publish")
    user.sees("Delayed until")
    user.follow("See them")
    user.sees("52 in all", user.card("Events"))
    user.press("Next")
    user.sees("in 5 d", user.row(MARKUP))
    user.press(f"Cancel {MARKUP}")
    user.submit("Cancel the event")
    assert waiting() == (52, 1)
    user.sees("51 in all", user.card("Events"))
    user.press("Cancel all events")
    user.sees("Cancel 51 delayed events?All that wait for topic later", user.dialog)
    user.submit("Cancel them")
    user.field("Show topic").select_option("")
    expect(user.card("Events").locator("a.name")).to_have_text(["other"])
    user.sees("in 3 d", user.row("half"))
    user.row("half").get_by_role("button").click()
    user.submit("Cancel the call")
    assert waiting() == (1, 0)
    for delay in ("1d", "2d"):
        with client.invoke("half", headers=delayed_by(delay)) as answer:
            assert answer.status == 202
    user.comes_back()
    expect(user.row("half")).to_have_count(2)
    user.press("Cancel all calls")
    user.sees("Cancel 2 delayed calls?", user.dialog)
    user.submit("Cancel them")
    assert waiting() == (1, 0)


def test_an_apps_parts_are_together_and_follow_the_stage(user, platform):
    platform.cli("deploy", "shop.py", "--no-check", "--stage", "test")
    user.follow("Apps")
    user.sees_soon("test (stage)", user.field("Show namespace"))
    user.follow("shop")
    handlers = ["fulfil", "openapi", "price", "reserved", "stocktake"]
    for title, names in {
        "Routes": ["shop-openapi", "shop-reserved"],
        "Topic triggers": ["shop-fulfil"],
        "Timers": ["shop-stocktake"],
        "Workflows": ["shop-fulfil"],
        "Topics": ["shop.placed"],
        "State": ["shop"],
    }.items():
        expect(user.card(title).locator("a.name")).to_have_text(names)
    functions = user.card("Functions").locator("a.name").all_inner_texts()
    assert sorted(functions) == [f"shop-{it}" for it in handlers]
    user.press("Show")
    user.sees('"/reserved"', user.card("OpenAPI document"))

    user.field("Show namespace").select_option("test")
    expect(phase(user)).to_have_text("Stage test")
    expect(user.card("Topics").locator("a.name")).to_have_text(["test.shop.placed"])
    user.sees(f"{platform.router}/test/shop/openapi.json", user.card("OpenAPI document"))
