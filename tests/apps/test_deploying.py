"""Apps on a running Fissile."""

import json
import re
import subprocess
import sys

import pytest
import requests
from openapi_spec_validator import validate

from fissile.api import Fissile
from fissile.client import Client
from fissile.model.errors import FissileError
from fissile.specs.applying import read_live
from tests.builder.projects import wheel
from tests.support.dev import running_dev
from tests.support.guide import Guide
from tests.support.waiting import eventually

SHOP = """
import os
import sys

import flask
from pydantic import BaseModel
from fissile_sdk import App, Response, state

app = App("shop", env={"GREETING": "hello"})
started = []

class Order(BaseModel):
    id: str
    cents: int

placed = app.topic("orders.placed", Order)
totals = app.topic("orders.totals", int)

@app.startup
async def start():
    started.append(os.environ["GREETING"])

@app.get("/")
def home():
    return [*started, app.stage]

@app.post("/orders/{customer}", status=201)
async def place(customer: str, order: Order) -> str:
    placed.publish(order, key=customer, id=order.id)
    return customer

@app.on(placed, reply_to=totals)
def tally(order: Order) -> int:
    return state.add("spent", double.call(order).cents)

@app.on("raw")
def strict(order: Order) -> None: ...

@app.function
def double(order: Order) -> Order:
    return Order(id=order.id, cents=2 * order.cents)

@app.get("/count")
def count() -> Response:
    return Response((str(n) for n in range(3)), headers={"X-A": "b"})

legacy = flask.Flask("legacy")
legacy.add_url_rule("/where", "where", lambda: flask.url_for("where"))
app.mount("/legacy", legacy)

async def asgi(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": started[0].encode()})

app.mount("/modern", asgi)
"""

SMALL = """
from fissile_sdk import App
app = App("NAME")
jobs = app.topic("NAME.jobs", int)

@app.get("/NAME")
def version() -> int:
    return 1
"""
TICKING = """
from fissile_sdk import Event, RetryAfter

@app.cron("@every 1s")
def tick(event: Event) -> None:
    if event.attempt == 1:
        raise RetryAfter(0.1)
"""
WORKER = "@app.on(jobs)\ndef work(job: int) -> None: ...\n"


@pytest.fixture
def api(platform):
    return Fissile(platform.api, platform.token)


def save(platform, name, more=""):
    path = platform.folder / f"{name}.py"
    path.write_text(SMALL.replace("NAME", name) + more)
    return path


def live(platform, prefix=""):
    found = read_live(Client(platform.api, platform.token))
    return {
        key: it["spec"] for key, it in found.items() if key.name.startswith(prefix) and "spec" in it
    }


def test_an_app_serves_as_soon_as_it_is_deployed_and_a_stage_meets_no_other(platform, api):
    (platform.folder / "shop.py").write_text(SHOP)
    printed = platform.cli("deploy", "shop.py")
    assert f"POST   {platform.router}/orders/{{customer}}\n" in printed.stdout
    assert printed.stderr == ""
    url, staged = platform.router, api.deploy(platform.folder / "shop.py", stage="test")

    assert requests.get(url).json() == ["hello", ""]
    assert requests.get(f"{staged}/").json() == ["hello", "test"]
    assert requests.get(f"{url}/x").status_code == 404
    for base, cents in ((url, 1), (staged, 50)):
        answer = requests.post(f"{base}/orders/Zoë%2F1", json={"id": "a", "cents": cents})
        assert (answer.status_code, answer.json()) == (201, "Zoë/1")
    assert api.read("orders.totals", count=1)[0].json() == 2
    assert api.read("test.orders.totals", count=1)[0].json() == 100
    answer = requests.post(f"{url}/orders/a", json={"id": "b"})
    assert (answer.status_code, answer.json()["detail"][0]["loc"]) == (422, ["body", "cents"])
    answer = requests.get(f"{url}/count")
    assert (answer.text, answer.headers["X-A"]) == ("012", "b")
    assert requests.get(f"{staged}/legacy/where").text == "/test/legacy/where"
    assert requests.get(f"{url}/modern/a").text == "hello"
    validate(document := requests.get(f"{staged}/shop/openapi.json").json())
    assert document["servers"] == [{"url": "/test"}]

    api.publish("raw", {"id": "no cents"})
    [letter] = eventually(lambda: json.loads(platform.cli("fn", "dlq", "list", "-ojson").stdout))
    assert (letter["function"], letter["attempts"]) == ("shop-strict", 1)

    platform.cli("undeploy", "shop.py")
    assert {key.namespace for key in live(platform, "shop")} == {"test"}
    assert requests.get(f"{staged}/count").text == "012"
    platform.cli("undeploy", "shop", "--stage", "test")
    assert not any(key.namespace == "test" for key in live(platform))


def test_a_deploy_that_cannot_serve_changes_nothing(platform, api):
    api.deploy(save(platform, "safe", WORKER))
    before = live(platform)
    moved = "@app.get('/safe/new')\ndef new(): ...\n"
    hasty = {"InvokeStrategy": {"ExecutionStrategy": {"SpecializationTimeout": 1}}}
    slow = "import time\n@app.startup\ndef start(): time.sleep(3)\n"
    for more, cause in (
        (
            "@app.function(secrets=['bank'])\ndef pay(): ...",
            r"safe.py:11: there is no secret 'bank'",
        ),
        ("@app.startup\ndef start(): 1 / 0", r'(?s)"safe.py", line 12.*ZeroDivisionError'),
        (f"{slow}@app.function(spec={hasty})\ndef pay(): ...", "'safe-pay' does not load"),
    ):
        with pytest.raises(FissileError, match=cause):
            api.deploy(save(platform, "safe", moved + more))
        assert live(platform) == before
    assert requests.get(f"{platform.router}/safe").json() == 1


def test_a_deploy_stops_at_pending_events_and_else_removes_what_has_gone(platform, api):
    api.deploy(path := save(platform, "busy", WORKER))
    platform.cli("mqt", "pause", "busy-work")
    api.publish("busy.jobs", 1)
    assert "up to date" in platform.cli("deploy", "busy.py").stdout
    before = live(platform)

    path.write_text(path.read_text().replace('jobs", int', 'jobs", str'))
    with pytest.raises(FissileError, match=r"busy.py:4: .*pending"):
        api.deploy(path)
    with pytest.raises(FissileError, match="would drop 1 pending event"):
        api.deploy(save(platform, "busy"))
    assert live(platform) == before

    assert "drops 1 pending event" in platform.cli("deploy", "busy.py", "--force").stderr
    functions = json.loads(platform.cli("fn", "list", "--app", "busy", "-ojson").stdout)
    assert {it["metadata"]["name"] for it in functions} == {"busy-version", "busy-openapi"}


def test_a_deploy_stops_at_a_delayed_call_that_it_would_leave_or_break(platform, api):
    def later(parameters):
        return save(platform, "later", f"@app.function\ndef remind({parameters}): ...")

    api.deploy(later("days: int = 1"))
    api.submit("later-remind", delay=3600)
    api.submit("later-remind", "7", delay=3600)
    with pytest.raises(FissileError, match="2 delayed calls of function 'later-remind'"):
        api.deploy(save(platform, "later"))
    for parameters in ("days: int", "days: int = 1, loud: bool = False"):
        with pytest.raises(FissileError, match=r"later.py:9: .*do not fit 1 delayed call"):
            api.deploy(later(parameters))
    later("days: float = 1")
    assert "delayed call" not in platform.cli("deploy", "later.py", "--no-check").stderr
    later("days: list")
    forced = platform.cli("deploy", "later.py", "--no-check", "--force")
    assert "do not fit 2 delayed calls" in forced.stderr
    [cancel] = re.findall(
        "leaves 2 delayed calls.*`fissile (.*)`", platform.cli("undeploy", "later").stderr
    )
    assert "cancelled 2 delayed" in platform.cli(*cancel.split()).stdout


def test_what_dry_prints_can_be_applied_and_is_the_apps(platform):
    save(platform, "gitops")
    manifests = platform.cli("deploy", "gitops.py", "--dry").stdout
    assert live(platform, "gitops") == {}
    platform.cli("apply", "-f", "-", input=manifests)
    assert requests.get(f"{platform.router}/gitops").json() == 1
    assert "up to date" in platform.cli("deploy", "gitops.py").stdout


def test_the_import_and_the_instances_have_the_projects_dependencies(platform, tmp_path):
    wheel(tmp_path, "greeting", "1.0", "TEXT = 'from a wheel'")
    (tmp_path / "requirements.txt").write_text("--no-index\n./greeting-1.0-py3-none-any.whl\n")
    more = "import greeting\n@app.get('/needs/text')\ndef text(): return greeting.TEXT\n"
    (tmp_path / "needs.py").write_text(SMALL.replace("NAME", "needs") + more)
    platform.cli("deploy", tmp_path)
    assert requests.get(f"{platform.router}/needs/text").json() == "from a wheel"


def test_an_operators_settings_of_the_shared_environment_outlast_its_apps(platform):
    def run(*arguments):
        return platform.cli(*arguments, "--namespace=private").stdout

    path = save(platform, "indexed")
    run("deploy", path)
    run("undeploy", path)
    assert "python-apps" not in run("env", "list")

    index = "--builder-env=PIP_INDEX_URL=https://pypi.example.com/simple"
    run("env", "create", "--name=python-apps", "--runtime=python", "--poolsize=0", index)
    run("deploy", path)
    run("undeploy", path)
    assert "pypi.example.com" in run("env", "list", "-ojson")


def test_dev_reloads_an_app_and_keeps_the_last_good_one(platform):
    path = save(platform, "edited")
    with running_dev(platform.folder, "edited.py", env=platform.env) as dev:
        dev.expect(r"try +curl \S+/edited$")
        path.write_text(path.read_text() + "import sibling\n")
        dev.expect("edited.py:9: the app does not import", "last good code")
        assert requests.get(f"{platform.router}/edited").json() == 1
        path.with_name("sibling.py").write_text("")
        dev.expect("applied package edited updated")

        path.write_text(path.read_text() + TICKING)
        dev.expect(
            r"later +edited-tick timer edited-tick -> 503 in \S+ ms, RetryAfter 100ms$",
            r"call +edited-tick timer edited-tick -> 204 in \S+ ms, attempt 2$",
        )
        assert "-trial-" not in dev.text
    platform.cli("undeploy", "edited")


def test_the_guides_app_works_and_its_tests_pass_as_do_those_of_init(platform, nats_program):
    platform.cli("init", "poll", "--app")
    with Guide("apps") as guide:
        for folder in (platform.folder, platform.folder / "poll"):
            (folder / "shop.py").write_text(guide.block("# shop.py"))
        guide.run(platform, "fissile deploy")
        assert guide.run(platform, "/orders") == '{"id":"1"}'
        eventually(lambda: guide.run(platform, "/customers") == "450")
        guide.run(platform, "undeploy")

    tests = (Guide("testing").block(part) for part in ("FakeFissile", "fissile.deploy"))
    (platform.folder / "poll/test_shop.py").write_text("".join(tests))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    variables = platform.env | {"FISSILE_NATS_SERVER": str(nats_program)}
    done = subprocess.run(command, cwd=platform.folder / "poll", env=variables, capture_output=True)
    assert b"5 passed" in done.stdout, done.stdout.decode()
