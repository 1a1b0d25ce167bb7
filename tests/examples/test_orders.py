"""The order pipeline, by the commands in its README. Its build needs a package index."""

import hashlib
import hmac
import http.client
import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/orders"
README = (EXAMPLE / "README.md").read_text()
DEPLOY, SEND, REPORT, DEPLOY_APP = re.findall(r"```sh\n(.*?)```", README, re.S)


def post(platform, order, key=b"change-me", path="/orders"):
    body = json.dumps(order).encode()
    connection = http.client.HTTPConnection(platform.router.removeprefix("http://"))
    signature = hmac.new(key, body, hashlib.sha256).hexdigest()
    connection.request("POST", path, body, {"X-Signature": signature})
    status = connection.getresponse().status
    connection.close()
    return status


def order(number):
    items = [
        {"sku": "tea", "quantity": 1, "cents": 450},
        {"sku": "cup", "quantity": 2, "cents": 100},
    ]
    return {"id": f"B{number}", "customer": "O'Brien & Söhne", "items": items}


def read(platform, topic, count):
    arguments = ("--from-start", "--count", count, "--timeout", "60s", "-o", "json")
    lines = platform.cli("topic", "read", topic, *arguments).stdout.splitlines()
    return [json.loads(json.loads(line)["data"]) for line in lines]


def run(platform, postgres, script):
    path = os.pathsep.join(
        [str(Path(sys.executable).parent), str(postgres.programs), os.environ["PATH"]]
    )
    variables = {"PATH": path, "DATABASE_URL": postgres.url, "ROUTER": platform.router}
    env = platform.env | variables | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(["sh", "-ec", script], cwd=EXAMPLE, env=env, capture_output=True)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()


def has_rows(postgres, orders, reservations):
    counts = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM reservations)"
    return postgres.query(counts) == [f"{orders}|{reservations}"]


def test_orders_reach_the_database_once_and_the_report_adds_them_up(platform, postgres):
    shell = partial(run, platform, postgres)

    def dead_letters():
        return json.loads(platform.cli("fn", "dlq", "list", "-o", "json").stdout)

    shell(DEPLOY)
    shell(SEND)
    shell(SEND)
    eventually(lambda: has_rows(postgres, 1, 1), timeout=60)
    assert postgres.query("SELECT id, customer, cents FROM orders") == ["A1|Ada|900"]

    # A forged order is not recorded, and does not keep out the real one with its id.
    assert post(platform, order(0) | {"customer": "Eve"}, key=b"guessed") == 202
    assert [letter["function"] for letter in eventually(dead_letters)] == ["receive-order"]

    postgres.stop()
    assert {post(platform, order(number)) for number in range(40)} == {202}
    placed = read(platform, "orders.placed", 41)
    assert sorted(event["id"] for event in placed) == sorted(["A1", *(f"B{n}" for n in range(40))])
    postgres.start()
    eventually(lambda: has_rows(postgres, 41, 81), timeout=90)
    assert postgres.query("SELECT customer FROM orders WHERE id = 'B0'") == ["O'Brien & Söhne"]
    for function in ("record-order", "reserve-stock"):
        assert 1 <= len(platform.instance_pids(function)) <= 2
    assert len(dead_letters()) == 1

    shell(REPORT)
    assert read(platform, "orders.reports", 1) == [
        {"orders": 41, "cents": 900 + 40 * 650, "reserved": {"tea": 42, "cup": 80}}
    ]


def test_the_app_does_the_same(platform, postgres):
    run(platform, postgres, DEPLOY_APP)
    send = partial(post, platform, path="/demo/orders")
    assert send(order(0) | {"customer": "Eve"}, key=b"guessed") == 401
    assert {send(order(number)) for number in (0, 0, 1, 2)} == {202}
    eventually(lambda: has_rows(postgres, 3, 6), timeout=60)
    assert postgres.query("SELECT DISTINCT customer FROM orders") == ["O'Brien & Söhne"]
    platform.cli("tt", "run", "orders-report", "-n", "demo")
    assert read(platform, "demo.orders.reports", 1) == [
        {"orders": 3, "cents": 3 * 650, "reserved": {"tea": 3, "cup": 6}}
    ]
