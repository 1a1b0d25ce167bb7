"""What the console says of an app's parts, and of why they fail."""

import shutil
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from tests.console.visitor import send
from tests.support.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def billing(platform):
    shutil.copy(Path(__file__).with_name("billing.py"), platform.folder)
    platform.cli("secret", "create", "stripe-keys", "--from-literal", "current=whsec_x")
    platform.cli("deploy", "billing.py", "--no-check")


def letters_of(client, function, count):
    def found():
        letters = client.dead_letters({"function": function}, 0)
        return len(letters) == count and letters

    return eventually(found, timeout=60)


def test_the_map_joins_a_topic_only_to_the_functions_that_use_it(user):
    for name, around in {
        "issue": ["/invoices", "billing-issue", "invoices.issued"],
        "pay": ["/payments", "billing-pay"],
    }.items():
        user.open(f"functions/default/billing-{name}")
        titles = user.card("Connections").locator(".node .title")
        expect(titles.filter(has_text=around[0])).to_have_count(1)
        assert sorted(titles.all_text_contents()) == around


def test_a_webhooks_secret_is_in_use(user):
    user.follow("Secrets")
    expect(user.row("stripe-keys").get_by_role("link")).to_have_text(["billing-stripe"])


def test_a_dead_letter_says_what_was_raised(user, client, platform):
    client.topics.publish("invoices.issued", b"{}")
    for _ in range(2):
        assert requests.post(f"{platform.router}/payments", json={}, timeout=60).status_code == 202
    letters_of(client, "billing-average", 1)
    letters_of(client, "billing-pay", 2)
    logs = ("fn", "logs", "billing-pay", "--grep", "KeyError")
    eventually(lambda: platform.cli(*logs).stdout.count("KeyError") == 2, timeout=60)
    user.follow("Dead letters")
    user.sees("ZeroDivisionError: division by zero", user.row("invoices.issued #1"))
    ids = user.row("async calls to billing-pay").locator("a code")
    expect(ids).to_have_count(2)
    assert len(set(ids.all_text_contents())) == 2
    ids.first.click()
    user.sees("KeyError: 'invoice'", user.card("Last failure"))


def test_an_event_that_starts_no_run_names_the_workflow_and_the_cause(user, client):
    client.topics.publish("invoices.overdue", b"{}")
    letters_of(client, "billing-collect", 1)
    user.follow("Dead letters")
    user.sees("there is nothing at data.id", user.row("invoices.overdue #"))
    user.row("invoices.overdue #").get_by_role("link").first.click()
    user.sees("Workflowbilling-collect")
    expect(user.page.get_by_role("link", name="Fix the code")).to_have_count(0)
    user.follow("billing-collect")
    expect(user.field("Show workflow")).to_have_value("default/billing-collect")


def test_a_run_says_why_its_call_is_retried(user, client, platform):
    body = b'{"lines": [1]}'
    name = send(client, "POST", "/v2/workflows/billing-collect/runs", body, id="7")["name"]

    def described():
        text = platform.cli("workflow", "runs", "describe", name).stdout
        return "RETRYING:" in text and text

    text = eventually(described, timeout=60)
    assert "function billing-tax, attempt 2\n" in text
    assert text.endswith("ConnectionError: the tax service is down\n")
    user.open(f"runs/default/{name}")
    user.sees("the tax service is downtax[0], attempt 2", user.card("Waiting for"))
    user.open("traces?function=billing-tax")
    user.sees_soon("async call", user.card("Latest calls"))


@pytest.mark.parametrize(
    ("size", "shown"),
    [(999, "999 B"), (1010, "1,010 B"), (1536, "1.5 KiB"), (1_040_000, "1,016 KiB")],
)
def test_a_size_has_one_prefix(user, size, shown):
    script = """async size => {
        const main = document.querySelector("script[type=module]").src;
        return (await import(new URL("core/format.js", main))).bytes(size);
    }"""
    assert user.page.evaluate(script, size) == shown
