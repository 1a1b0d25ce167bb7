"""Changes in Chromium say first what they lose, and outlast bad input, clashes and outages."""

import json
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from fissile.model.errors import Invalid
from fissile.model.names import APP_LABEL
from tests.console.visitor import MARKUP, Visitor, answer_of, function, item, package, returning
from tests.controller.harness import literal, zipped
from tests.support.waiting import eventually


def test_a_change_that_drops_something_counts_it_and_asks(user, client):
    trigger = item("MessageQueueTrigger", "held", functionref="reader", topic="old", paused=True)
    client.apply([*function("reader", returning("")), trigger])
    for _ in range(3):
        client.topics.publish("old", b"")
    user.expect_failed_requests("status of 409")
    user.open("triggers/topic/default/held")
    user.press("Delete")
    user.sees("This drops 3 pending events", user.dialog)
    user.press("Cancel")
    user.press("Edit")
    expect(user.field("Begin with")).to_be_disabled()
    user.fill(Topic="new")
    expect(user.field("Begin with")).to_be_enabled()
    user.press("Save")
    user.sees("would drop 3 pending events", user.dialog)
    expect(user.dialog).not_to_contain_text("--force")
    assert client.get("MessageQueueTrigger", "held")["spec"]["topic"] == "old"
    user.submit("Drop them and save")
    assert client.get("MessageQueueTrigger", "held")["spec"]["topic"] == "new"

    client.transport.call("PATCH", "/v2/topics/old", {}, {"cloudevents": True})
    user.open("topics/old")
    user.press("Settings")
    user.fill(Keep_events_for="")
    user.press("Save")
    user.sees('"Keep events for" needs a value', user.dialog)
    user.dialog.get_by_text("More settings").click()
    user.field("Use CloudEvents' ids and keys").uncheck()
    user.submit("Save", Keep_events_for="1d")
    settings = client.transport.call("GET", "/v2/topics/old")["settings"]
    assert (settings["retention"], settings["cloudevents"]) == (86_400, False)
    user.press("Delete")
    user.sees("its 3 events", user.dialog)

    user.open("environments")
    user.press("Delete python")
    user.sees("environment 'python' runs function 'reader'; delete those first", user.dialog)
    user.press("OK")
    user.press("Edit python")
    user.field("Language").select_option("node")
    user.press("Save")
    user.sees("This runs 1 function: reader. Code for Python", user.dialog)
    user.press("Cancel")
    user.submit("Discard")
    assert client.get("Environment", "python")["spec"]["runtime"].get("language") != "node"


def test_typed_code_is_never_dropped_without_asking(user, client):
    user.press("New function")
    user.fill(Name="empty", Code=" ")
    user.press("Create")
    user.sees("has no code", user.dialog)
    user.fill(Code=returning("typed"))
    for _ in range(2):
        user.page.keyboard.press("Escape")
    user.sees("Discard what you typed?", user.dialog)
    user.page.keyboard.press("Enter")
    user.open("functions")
    expect(user.field("Code")).to_have_value(returning("typed"))
    user.submit("Create", Name="typed")

    user.fill(Code=returning("first"))
    user.press("Discard")
    user.submit("Discard")
    expect(user.field("Code")).to_have_value(returning("typed"))
    user.fill(Code=returning("second"))
    user.expect_failed_requests("status of 404")
    client.delete("Function", "typed")
    user.sees("'second'", user.card("Your unsaved code"))
    expect(user.page.get_by_role("alert")).not_to_contain_text("fissile")
    user.press("Discard")
    user.submit("Discard")
    expect(user.card("Your unsaved code")).to_have_count(0)


def test_signing_out_ends_every_tab_and_its_drafts(visit, client, platform):
    client.apply(function("guarded", returning("saved")))
    first = visit()
    second = Visitor(first.page.context, platform)
    # Whoever is asked whether to leave the page would stay.
    second.page.on("dialog", lambda question: question.dismiss())
    second.open("functions/default/guarded/code")
    second.field("Code").click()
    second.fill(Code=returning("draft"))
    first.page.wait_for_function("() => Object.keys(localStorage).some(it => /unsaved/.test(it))")
    first.press("Sign out")
    first.sees("unsaved changes in 1 tab", first.dialog)
    first.press("Sign out", first.dialog)
    second.sees("Sign in to Fissile")
    second.fill(Token=platform.token)
    second.press("Sign in")
    expect(second.field("Code")).to_have_value(returning("saved"))
    assert second.take_errors() == []


def test_the_editor_opens_the_entry_point_and_adds_and_removes_files(user, client):
    files = {"main.py": returning("main"), "shop/cart.py": returning("cart"), "old.txt": ""}
    shared = {"packageref": {"name": "shared"}}
    client.apply(
        [
            package("shared", files),
            item("Function", "front", environment="python", package=shared),
            item(
                "Function",
                "cart",
                environment="python",
                package=shared | {"functionName": "shop.cart.main"},
            ),
        ]
    )
    for name, text in (("front", "main"), ("cart", "cart")):
        user.open(f"functions/default/{name}/code")
        expect(user.field("Code")).to_have_value(returning(text))
    user.expect_failed_requests("status of 400")
    user.fill(Code="from shop.words import WORD\ndef main():\n    return WORD\n")
    user.press("Add a file")
    user.submit("Add", Path="shop/words.py")
    user.fill(Code="# Words.\n\nWORD = 'unclosed\n")
    user.field("File").select_option("old.txt")
    expect(user.field("Code")).to_have_value("")
    user.press("Remove this file")
    user.sees("Saving removes old.txt")
    user.press("Save")
    expect(user.page.get_by_role("img", name="Error on line 3")).to_be_visible()
    expect(user.field("File")).to_have_value("shop/words.py")
    user.save_code("WORD = 'added'\n")
    assert answer_of(client, "cart") == "added"
    expect(user.field("File").locator("option")).to_have_text(
        ["main.py", "shop/cart.py", "shop/words.py"]
    )

    code, lone = function("lone", returning("alone"))
    client.apply([code | {"filename": "hello.py"}, lone])
    user.open("functions/default/lone/code")
    user.fill(Code="from words import main\n")
    user.press("Add a file")
    user.submit("Add", Path="words.py")
    expect(user.field("Code")).to_be_focused()
    user.save_code(returning("together"))
    user.sees("hello.py is now main.py")
    assert answer_of(client, "lone") == "together"


@pytest.mark.parametrize("noun", ["secret", "configmap"])
def test_secrets_and_configmaps_are_made_changed_and_deleted_in_one_namespace(user, client, noun):
    stage = client.within("stage")
    stage.apply([item("Environment", "python", runtime={"language": "python"}, poolsize=1)])
    client.apply(
        [
            {"resource": {"kind": kind, "metadata": {"name": "elsewhere"}}}
            for kind in ("Secret", "ConfigMap")
        ]
    )
    user.sees_soon("stage", user.field("Show namespace"))
    answers = []
    user.page.on("requestfinished", lambda it: f"/v2/{noun}s" in it.url and answers.append(it))
    user.follow(f"{noun.title()}s")
    user.sees("elsewhere")
    user.field("Show namespace").select_option("stage")
    user.sees(f"No {noun}s yet")
    user.press(f"New {noun}")
    expect(user.field("Namespace")).to_have_count(0)
    for _ in range(2):
        user.press("Add a key")
    user.submit(
        "Create",
        Name="db",
        Key_1="KEPT",
        Value_1="sésame\n2",
        Key_2="CHANGED",
        Value_2="x",
        Key_3="GONE",
    )
    code = "import os\ndef main():\n    return [*map(os.getenv, ('KEPT', 'CHANGED', 'GONE'))]\n"
    source = {"secret": "secretRef", "configmap": "configMapRef"}[noun]
    stage.apply(function(noun, code, envFrom=[{source: {"name": "db"}}]))
    user.sees_soon(f"CHANGED, GONE, KEPT{noun}", user.row("db"))

    user.press("Edit db")
    expect(user.field("Value of KEPT")).to_have_value("" if noun == "secret" else "sésame\n2")
    user.press("Remove GONE")
    user.submit("Save", Value_of_CHANGED="y")
    assert json.loads(answer_of(stage, noun)) == ["sésame\n2", "y", None]
    sent = "".join(it.response().text() for it in list(answers))
    assert "KEPT" in sent
    assert any(form in sent for form in ("same\\n", "c8Opc2FtZ")) == (noun == "configmap")

    expect(user.row("db")).not_to_contain_text("GONE")
    user.press("Delete db")
    user.sees(f"still named by function '{noun}'", user.dialog)
    user.sees("2 keys for good: CHANGED, KEPT", user.dialog)
    user.submit("Delete")
    user.sees(f"No {noun}s yet")


def test_markup_stays_text_wherever_it_comes_from(user, client):
    code = (
        f"def main():\n    print({MARKUP!r})\n    return {MARKUP!r}, 400, {{'X-A': {MARKUP!r}}}\n"
    )
    script = f'#!/bin/sh\necho \'{MARKUP}\'\ncp -r "$SRC_PKG"/. "$DEPLOY_PKG"\n'
    source = literal(zipped({"main.py": code, "build.sh": script, "<b id=injected>.txt": MARKUP}))
    builds = item("Package", "html", environment="python", source=source, buildcmd="sh build.sh")
    trigger = item("MessageQueueTrigger", "html", functionref="html", topic="html")
    client.apply([builds, function("html", code)[1], trigger])
    client.topics.publish("html", MARKUP.encode(), headers=[("X-B", MARKUP)], key=MARKUP)

    def shows_text(card):
        user.sees(MARKUP, user.card(card) if card else None)
        expect(user.page.locator("#injected, main img, main script")).to_have_count(0)

    user.open("functions/default/html/build")
    shows_text("Output")
    user.sees("Succeeded")
    user.follow("Logs")
    shows_text("Log")
    user.follow("Code")
    user.field("File").select_option("<b id=injected>.txt")
    shows_text("Code")
    user.press("Call")
    shows_text("Test call")
    user.open("topics/html")
    shows_text("Events")
    user.follow("Dead letters")
    user.follow("html #1")
    shows_text("Event")
    shows_text("Last failure")
    user.follow("See its trace")
    shows_text("Timeline")
    user.expect_failed_requests("status of 400", "status of 404")
    user.open(f"functions/default/{quote(MARKUP, safe='')}")
    expect(user.page.get_by_role("alert")).to_be_visible()
    shows_text(None)
    # Even a slip in the console's own code could not make markup.
    with pytest.raises(Exception, match="TrustedHTML"):
        user.page.evaluate("text => document.body.innerHTML = text", MARKUP)
    user.expect_failed_requests("TrustedHTML")


def test_two_people_who_edit_one_function_get_a_conflict_and_lose_nothing(user, visit, client):
    client.apply(function("shared", returning("original")))
    ann, bob = user, visit()
    bob.expect_failed_requests("status of 409")
    for person, text in ((ann, "ann's"), (bob, "bob's")):
        person.open("functions/default/shared/code")
        person.fill(Code=returning(text))
    ann.save_code(returning("ann's"))
    bob.press("Save")
    bob.sees("Someone else changed this code")
    bob.sees("ann's", bob.card("Code"))
    assert answer_of(client, "shared") == "ann's"
    bob.follow("Logs")
    bob.follow("Code")
    expect(bob.field("Code")).to_have_value(returning("bob's"))
    bob.press("Take theirs")
    bob.sees("Your changes to main.py are lost", bob.dialog)
    bob.press("Cancel")
    bob.press("Replace theirs with mine")
    bob.has_saved()
    assert answer_of(client, "shared") == "bob's"

    bob.press("Settings")
    bob.fill(Most_instances="3", Variables="BOB=1")
    ann.press("Settings")
    ann.submit("Save", Timeout_in_seconds="9", Variables="ANN=2")
    bob.press("Save", bob.dialog)
    expect(bob.dialog.get_by_role("alert").locator("span")).to_have_text(
        "function 'shared' was changed by someone else while you edited it"
    )
    bob.press("Put my changes on the newer version")
    expect(bob.field("Timeout in seconds")).to_have_value("9")
    bob.submit("Save")
    spec = client.get("Function", "shared")["spec"]
    assert (spec["concurrency"], spec["functionTimeout"]) == (3, 9)
    assert spec["env"] == [{"name": "ANN", "value": "2"}, {"name": "BOB", "value": "1"}]


def test_a_refusal_names_the_cause_and_keeps_what_was_typed(user, client):
    client.apply(function("steady", returning("good")))
    user.expect_failed_requests("status of 400")
    user.open("functions/default/steady/code")
    user.fill(Code="def main(:\n")
    user.press("Save")
    user.sees("main.py", user.page.get_by_role("alert"))
    expect(user.field("Code")).to_have_value("def main(:\n")
    assert answer_of(client, "steady") == "good"

    user.press("Settings")
    user.fill(Timeout_in_seconds="soon")
    user.press("Save", user.dialog)
    user.sees("functionTimeout", user.dialog.get_by_role("alert"))
    expect(user.field("Timeout in seconds")).to_have_attribute("aria-invalid", "true")
    user.press("Edit as JSON")
    document = json.loads(user.field("JSON").input_value())
    user.fill(JSON="{")
    user.press("Save", user.dialog)
    user.sees("This is not JSON", user.dialog.get_by_role("alert"))
    document["spec"] |= {"functionTimeout": 5, "retainPods": 1}
    user.submit("Save", JSON=json.dumps(document))
    assert client.get("Function", "steady")["spec"]["retainPods"] == 1


@pytest.mark.parametrize("part", ["deployment", "source"])
def test_code_that_cannot_load_shows_its_traceback_and_the_old_code_serves(user, client, part):
    name = f"guarded-{part}"
    code = zipped({"main.py": "from helper import main", "helper.py": returning("old")})
    package = item("Package", name, environment="python", **{part: literal(code)})
    client.apply([package, function(name, "")[1]])
    client.wait_for_rollout(name)
    assert answer_of(client, name) == "old"
    user.expect_failed_requests("status of 400", "status of 422")
    user.open(f"functions/default/{name}/code")
    user.field("File").select_option("helper.py")
    expect(user.field("Code")).to_have_value(returning("old"))

    user.fill(Code="def main(:")
    user.press("Save")
    user.sees("helper.py, line 1: the code does not compile", user.card("Code"))
    expect(user.page.get_by_role("img", name="Error on line 1")).to_be_visible()
    user.save_code("\nimport not_installed")
    user.sees('helper.py", line 2, in <module>', user.card("Code"))
    expect(user.page.get_by_role("img", name="Error on line 2")).to_be_visible()
    expect(user.card("Code")).not_to_contain_text("--no-check")
    user.sees("No module named 'not_installed'", user.card("Code"))
    user.sees("Update: load failed")
    user.sees("the previous revision is serving")
    assert answer_of(client, name) == "old"

    user.save_code(returning("new"))
    expect(user.page.get_by_text("Saved", exact=True)).to_be_visible()
    assert answer_of(client, name) == "new"
    expect(user.card("Code")).not_to_contain_text("not_installed")
    expect(user.page.locator("main")).not_to_contain_text("Update:")


def test_a_list_that_is_read_again_has_each_change_and_each_instance(client):
    def listed():
        return [it for it in client.all("Function") if it["metadata"]["name"] == "listed"]

    client.apply(function("listed", returning("")))
    assert listed()[0]["status"]["instances"] == 0
    answer_of(client, "listed")
    eventually(lambda: listed()[0]["status"]["instances"] == 1)
    for app in ("one", "two"):
        client.patch("Function", "listed", {"metadata": {"labels": {APP_LABEL: app}}})
        assert listed()[0]["metadata"]["labels"] == {APP_LABEL: app}
        assert client.transport.call("GET", "/v2/apps") == [
            {"namespace": "default", "name": app, "stage": "", "parts": {"Function": 1}}
        ]
    client.delete("Function", "listed")
    assert (listed(), client.transport.call("GET", "/v2/apps")) == ([], [])


def test_a_test_call_is_passed_on_as_written_and_its_answer_is_bounded(client):
    code = """from flask import request
def main():
    if request.args.get("big"):
        return "x" * (3 << 20)
    return [request.method, request.args["q"], request.get_data(as_text=True),
            request.headers["X-A"], request.headers.get("Authorization"),
            request.headers.get("X-Fissile-Ticket")]
"""
    client.apply(function("mirror", code))

    def call(**request):
        return client.transport.call("POST", "/v2/functions/mirror/call", {}, request)

    answer = call(method="PUT", path="/../steady?q=a b#é", data="ü", headers=[["X-A", "1"]])
    assert json.loads(answer["data"]) == ["PUT", "a b#é", "ü", "1", None, None]
    big = call(path="?big=1")
    assert (answer["truncated"], big["truncated"], len(big["data"])) == (False, True, 1 << 20)
    for header in (["X-A", "1\r\nX-B: 2"], ["Content-Length", "5"]):
        with pytest.raises(Invalid, match=header[0]):
            call(headers=[header])


def test_the_page_says_when_the_server_is_away_and_recovers_by_itself(user, platform, client):
    client.apply(function("lasting", "def main():\n    print('a line')\n    return 'before'\n"))
    user.expect_failed_requests("net::ERR_", "status of 503")
    user.open("functions/default/lasting/code")
    user.press("Call")
    user.sees("a line", user.card("Log"))
    user.fill(Code="def main():\n    print('another')\n    return 'after'\n")

    platform.flags += (f"--api-port={urlsplit(platform.api).port}",)
    platform.stop()
    user.sees("The server does not answer")
    user.press("Save")
    user.sees("Try again when it is back")
    platform.start()
    expect(user.page.get_by_text("Running", exact=True)).to_be_visible()
    expect(user.page.get_by_text("The server does not answer")).to_have_count(0)
    user.press("Save")
    user.has_saved()
    assert answer_of(client, "lasting") == "after"
    expect(user.card("Log").locator(".text")).to_have_text(["a line", "another"])
