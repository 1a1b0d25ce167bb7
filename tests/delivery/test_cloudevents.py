import asyncio
import json
from contextlib import suppress

import nats
import pytest
import requests
from cloudevents.conversion import to_binary, to_structured
from cloudevents.http import CloudEvent, from_http
from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.model.cloudevents import identity_of
from fissile.model.errors import Invalid

MODES = [to_binary, to_structured]
STRUCTURED = {"content-type": "application/cloudevents+json"}
KEY = "request.headers.get('X-Fissile-Event-Key')"
SDK = """
from cloudevents.conversion import to_binary, to_structured
from cloudevents.http import CloudEvent, from_http
cause = from_http(request.headers, request.get_data())
def encoded(**more):
    attributes = {"type": "done", "source": "/shop", "id": "re-" + cause["id"], **more}
    mode = to_binary if cause["mode"] == "to_binary" else to_structured
    return mode(CloudEvent(attributes, {}))
"""


def event(mode, /, event_id="1", source="/shop", **more):
    return mode(CloudEvent({"type": "order", "source": source, "id": event_id, **more}, {"n": 1}))


def post(url, message, **headers):
    with requests.Session() as session:
        session.trust_env = False
        return session.post(url, message[1], headers=message[0] | headers, timeout=60)


def send(flow, message):
    url = f"{flow.platform.api}/v2/topics/{flow.input}/events"
    return post(url, message, Authorization=f"Bearer {flow.platform.token}")


def switch_on(flow, *topics):
    for name in topics:
        flow.api("POST", "/v2/topics", json.dumps({"name": name, "cloudevents": True}).encode())


def test_source_and_id_deduplicate_across_modes_while_the_topic_asks(flow):
    def repeats(*messages):
        return [send(flow, message).json()["duplicate"] for message in messages]

    both = [event(mode) for mode in MODES]
    assert repeats(*both) == [False, False]
    flow.platform.cli("topic", "update", flow.input, "--cloudevents")
    assert repeats(*both, *both) == [False, True, True, True]
    others = event(to_binary, source="/till"), event(to_structured, "2"), ({}, b"x"), ({}, b"x")
    assert repeats(*others) == [False] * 4
    assert flow.read(topic=flow.input)[2]["id"] == "/shop 1"
    flow.platform.cli("topic", "update", flow.input, "--cloudevents=false")
    assert repeats(*both) == [False, False]


def test_each_line_of_the_cli_is_a_cloudevent(flow):
    flow.platform.cli("topic", "create", flow.input, "--cloudevents")
    lines = b"\n".join(event(to_structured, name, partitionkey=name)[1] for name in "aba")
    flags = ("--lines", "-", "--content-type", STRUCTURED["content-type"])
    flow.platform.cli("topic", "publish", flow.input, *flags, input=lines)
    assert [one["key"] for one in flow.read(topic=flow.input)] == ["a", "b"]


def test_what_cannot_be_identified_is_refused(flow):
    switch_on(flow, flow.input)
    for message, cause in (
        (({"ce-id": "1"}, b""), "no source"),
        ((STRUCTURED, b'{"source": "/a"}'), "no id"),
        ((STRUCTURED, b"{"), "must be JSON"),
        (({"content-type": "application/cloudevents-batch+json"}, b"[]"), "by itself"),
        (event(to_structured, "x" * 1025), "up to 1024"),
    ):
        answer = send(flow, message)
        assert (answer.status_code, cause in answer.text) == (400, True)
    assert flow.read(topic=flow.input) == []


@pytest.mark.parametrize("publisher", ["api", "nats"])
def test_a_partitionkey_waits_for_its_own_events_only(flow, publisher):
    flow.function(f"if {KEY} == 'slow': wait_for('go')\nreturn {KEY}").trigger("--ordered")
    flow.api("PATCH", f"/v2/topics/{flow.input}", b'{"cloudevents": true}')
    messages = [
        event(mode, f"{key}-{mode.__name__}", partitionkey=key)
        for key in ("slow", "quick")
        for mode in MODES
    ]

    async def through_nats():
        connection = await nats.connect(flow.platform.nats)
        for headers, body in messages:
            await connection.jetstream().publish(f"topics.{flow.input}", body, headers=headers)
        await connection.close()

    if publisher == "nats":
        asyncio.run(through_nats())
    else:
        assert all(send(flow, message).ok for message in messages)
    assert flow.data(2) == ["quick", "quick"]
    flow.open("go")
    slow = flow.read(4)[2:]
    assert [(one["key"], "ce-id" in one["headers"]) for one in slow] == [
        ("slow", True),
        ("slow", False),
    ]


def test_a_response_has_its_own_identity(flow):
    switch_on(flow, flow.output)
    answer = "headers, body = encoded(partitionkey='new')\nreturn body, headers"
    flow.function(SDK + answer).trigger("--ordered")
    # The input topic stores each twice, and the function answers both alike.
    for mode in MODES * 2:
        send(flow, event(to_binary, mode.__name__, mode=mode.__name__, subject="cause"))
    responses = flow.settled().read()
    assert [(one["id"], one["key"]) for one in responses] == [
        ("/shop re-to_binary", "new"),
        ("/shop re-to_structured", "new"),
    ]
    binary, structured = responses
    parsed = from_http(binary["headers"], binary["data"])
    assert (parsed["id"], parsed.get("subject")) == ("re-to_binary", None)
    assert not [name for name in structured["headers"] if name.lower().startswith("ce-")]


def test_a_response_with_its_causes_id_is_not_a_duplicate_of_it(flow):
    switch_on(flow, flow.input, flow.output)
    flow.function("return text(), {'Content-Type': request.content_type}").trigger("--ordered")
    for mode in MODES:
        headers, body = event(mode, mode.__name__)
        flow.publish(body, flow.output, header=[":".join(pair) for pair in headers.items()])
        send(flow, (headers, body))
    assert len(flow.settled().read()) == 4


def test_a_function_publishes_a_cloudevent_once(flow):
    topic = f"{flow.name}.more"
    switch_on(flow, topic)
    code = f"""
from fissile_sdk import publish
headers, body = encoded(partitionkey="k")
for _ in range(2):
    publish({topic!r}, body, headers=headers)
"""
    flow.function(SDK + code, "--publishes", topic).trigger("--ordered")
    for mode in MODES:
        send(flow, event(mode, mode.__name__, mode=mode.__name__))
    assert [(one["id"], one["key"]) for one in flow.settled().read(topic=topic)] == [
        ("/shop re-to_binary", "k"),
        ("/shop re-to_structured", "k"),
    ]


def test_an_async_route_runs_a_cloudevent_once(flow):
    flow.function("return 'ok'")
    flow.platform.cli(
        *f"route create {flow.name} --function {flow.name} --url /{flow.name} --method ANY "
        "--invocation-mode async --dedup-header X-Id".split()
    )
    flow.platform.cli("route", "update", flow.name, "--dedup-cloudevents")
    url = f"{flow.platform.router}/{flow.name}"
    messages = event(to_binary), event(to_structured), event(to_binary, source="/till")
    first, repeat, other = (post(url, message).json()["invocationId"] for message in messages)
    assert first == repeat != other
    refused = post(url, ({"ce-id": "1"}, b""))
    assert (refused.status_code, "no source" in refused.text) == (400, True)


def test_a_header_is_percent_decoded_and_no_two_pairs_share_an_id():
    def structured(source, event_id):
        return identity_of(STRUCTURED, json.dumps({"source": source, "id": event_id}).encode())

    assert identity_of({"Ce-Source": "%2Fa", "Ce-Id": "%C3%A9"}, b"") == structured("/a", "é")
    pairs = [("a b", "c"), ("a", "b c"), ("a%20b", "c")]
    assert len({structured(*pair) for pair in pairs}) == len(pairs)


VALUES = st.none() | st.integers() | st.text(st.characters(codec=None)) | st.lists(st.none())


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.fixed_dictionaries(dict.fromkeys(("source", "id", "partitionkey"), VALUES)))
def test_any_attributes_fit_a_header_or_are_refused(attributes):
    binary = {f"ce-{name}": str(value) for name, value in attributes.items()}
    for message in ((STRUCTURED, json.dumps(attributes).encode()), (binary, b"")):
        with suppress(Invalid):
            found = identity_of(*message)
            assert found.id.count(" ") == 1
            assert not set((found.id + found.key).encode()) & set(b"\r\n\0")
