import json
from pathlib import Path

import pytest
import yaml

from fissile.client import Client
from fissile.model.errors import Conflict
from tests.support.guide import Guide
from tests.support.waiting import eventually

GUIDE = Guide("typed-topics")
GOOD, BAD = '{"id": "a7", "cents": 12}', '{"id": "a7"}'
PUBLISHER = """
from flask import request
from fissile_sdk import publish

def main():
    try:
        publish(request.args["to"], request.json)
    except Exception as error:
        return str(error)
    return "published"
"""


@pytest.fixture
def topic(cli, namespace):
    Path("order.json").write_text(GUIDE.block('"cents"]'))
    return f"{namespace}.Orders"


def schema_of(cli, topic):
    return cli.json(f"topic info {topic}")["schema"]


def test_the_guide(cli, topic):
    with Guide("typed-topics") as guide:
        cli(guide.command("topic create").removeprefix("fissile"))
        refusal = cli.error(guide.command("topic publish").removeprefix("fissile"))
    assert refusal in guide.block("Error: ")
    described = cli.json("topic info orders.placed")
    assert described["schema"] == json.loads(Path("order.json").read_text())
    assert described["events"] == 0
    cli("topic publish orders.placed --data", json.dumps(described["example"]))

    Path("billing.yaml").write_text(guide.block("TopicSchema"))
    cli("apply -f billing.yaml")
    refusal = cli.error("topic publish orders.placed --data", GOOD)
    assert "/billing-orders of topic 'orders.placed': currency is required" in refusal
    assert "cents is required" in cli.error("topic publish orders.placed --data", BAD)
    example = cli.json("topic info orders.placed")["example"]
    cli("topic publish orders.placed --data", json.dumps(example))
    assert "billing-orders" in cli("topic update orders.placed --schema=").err
    assert "billing-orders" in cli.error("topic delete orders.placed")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_schema_comes_and_goes_with_its_topic(cli, topic, encoding):
    Path("saved.json").write_text(Path("order.json").read_text(), encoding, newline="\r\n")
    Path("bad.json").write_text('{"$ref": "order.json"}')
    assert "nothing is fetched" in cli.error(f"topic create {topic} --schema bad.json")
    assert "no topic" in cli.error(f"topic info {topic}")
    cli(f"topic create {topic} --schema saved.json --size 1MiB")
    assert cli.json(f"topic info {topic}")["settings"]["size"] == 1 << 20
    Path("lines").write_text(f"{GOOD}\n\nnot JSON\n")
    refusal = cli.error(f"topic publish {topic} --lines lines")
    assert "line 3: " in refusal
    assert "text needs quotes" in refusal
    Path("other.json").write_text('{"const": null}')
    cli(f"topic update {topic} --schema other.json")
    assert schema_of(cli, topic) == {"const": None}
    cli(f"topic delete {topic}")
    cli(f"topic publish {topic} --data text")
    assert schema_of(cli, topic) is None


def test_a_functions_events_and_answers_must_fit(cli, topic):
    cli(f"topic create {topic} --schema order.json")
    cli.function("sender", PUBLISHER, f"--publishes {topic}")
    send = f"fn test --name sender --method POST -H Content-Type:application/json -q to={topic} -b"
    assert "cents is required" in cli(send, BAD).out
    assert cli(send, GOOD).out.strip() == "published"

    cli.function("echo")
    cli(f"mqt create --name echo --function echo --topic {topic}.in --resptopic {topic}")
    for body in (BAD, GOOD):
        cli(f"topic publish {topic}.in --data", body)
    (letter,) = eventually(lambda: cli.json("fn dlq list"))
    assert (letter["reason"], "cents is required" in letter["message"]) == ("ResponseRefused", True)
    stored = cli(f"topic read {topic} --from-start --count 2").out.splitlines()
    assert list(map(json.loads, stored)) == [json.loads(GOOD)] * 2

    cli(f"topic update {topic} --schema=")
    cli("fn dlq redrive --all")
    assert cli(f"topic read {topic} --from-sequence 3 --count 1").out.strip() == BAD


def test_a_delayed_event_is_checked_when_it_is_published_and_counts_as_pending(cli, topic):
    cli(f"topic publish {topic} --id later --delay 1h --data", BAD)
    refusal = cli.error(f"topic update {topic} --schema order.json")
    assert "the delayed event 'later', in which cents is required" in refusal
    cli(f"topic update {topic} --schema order.json --force")
    assert "cents is required" in cli.error(f"topic publish {topic} --delay 1h --data", BAD)


@pytest.mark.oldest_server
def test_a_schema_that_pending_events_break_changes_nothing(cli, topic, namespace):
    cli.function("echo")
    cli(f"topic publish {topic} --data settled")
    cli(f"mqt create --name echo --function echo --topic {topic} --resptopic {topic}.out")
    cli("mqt pause --name echo")
    for body in (GOOD, BAD, "text"):
        cli(f"topic publish {topic} --data", body)
    refusal = cli.error(f"topic update {topic} --schema order.json --retention 5m")
    assert f"2 pending events of topic '{topic}'" in refusal
    assert f"trace {topic}:3`, in which cents is required" in refusal
    assert cli.json(f"topic info {topic}")["settings"]["retention"] != 300

    manifest = yaml.safe_load(GUIDE.block("TopicSchema"))
    manifest["spec"]["topic"] = topic
    items = [{"kind": "ConfigMap", "metadata": {"name": "beside"}}, manifest]
    client = Client.discover(namespace=namespace)
    for dry_run in (True, False):
        with pytest.raises(Conflict, match="3 pending events"):
            client.apply([{"resource": it} for it in items], dry_run=dry_run)
    assert (client.all("ConfigMap"), schema_of(cli, topic)) == ([], None)

    assert "2 pending events" in cli(f"topic update {topic} --schema order.json --force").err
    assert schema_of(cli, topic)
