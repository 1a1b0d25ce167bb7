import base64
import gzip
import json

from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure
from fissile.storage.topics import topic_stream, topic_subject
from tests.controller.harness import footprint, function, subscription, timer
from tests.support.waiting import until

EVENTS = "/v2/topics/words.in/events"
LINES = "/v2/topics/words.in/lines"


async def read(api, start="start", **params):
    return (await api.get(EVENTS, **{"from": start} if start else {}, **params)).lines


async def test_create_change_and_delete(api):
    made = await api.post("/v2/topics", {"name": "Orders.v1", "size": "1MiB", "retention": "2d"})
    assert (made.status, made.json["settings"]["size"]) == (201, 1 << 20)
    assert (await api.post("/v2/topics", {"name": "Orders.v1"})).status == 409
    changed = await api.patch("/v2/topics/Orders.v1", {"duplicate_window": 5})
    assert changed.json["settings"] == made.json["settings"] | {"duplicate_window": 5}
    assert await api.read("/v2/topics") == [changed.json]
    assert (await api.delete("/v2/topics/Orders.v1")).status == 200
    assert (await api.get("/v2/topics/Orders.v1")).status == 404


async def test_what_names_a_topic_creates_and_holds_it(api, hello):
    await api.apply(
        subscription(respTopic="words.out", errorTopic="words.bad"),
        subscription("all", "words.*"),
        timer(respTopic="ticks"),
        function(publishes=["fan", "fan.*"], invocation={"onFailure": {"topic": {"topic": "sad"}}}),
    )
    names = [it["name"] for it in await api.read("/v2/topics")]
    assert names == ["fan", "sad", "ticks", "words.bad", "words.in", "words.out"]
    triggers = (await api.read("/v2/topics/words.in"))["triggers"]
    assert [it["name"] for it in triggers] == ["all", "shout"]
    refused = await api.delete("/v2/topics/words.out")
    assert (refused.status, "trigger 'shout'" in refused.text) == (409, True)


async def test_only_the_right_headers_pass(api):
    passing = {"Content-Type": "text/plain", "ce-id": "1", "X-Team": "a", "traceparent": "00-1"}
    headers = passing | {"Cookie": "c", "Proxy-Authorization": "p"}
    await api.post(EVENTS, data=b"hi", headers=headers, header="Any: é:x", key="k", id="one")
    [event] = await read(api)
    assert event.pop("time").endswith("Z")
    assert event == {
        "sequence": 1,
        "headers": passing | {"Any": "é:x"},
        "data": "hi",
        "key": "k",
        "id": "one",
    }
    again = await api.post(EVENTS, data=b"other", id="one")
    assert again.json == {"sequence": 1, "duplicate": True}


async def test_bodies_arrive_unchanged(api):
    bodies = [b"", b"\xff\0\r\n", bytes(range(256)) * 12_000]
    for body in bodies:
        await api.post(EVENTS, data=body)
    bodies.append(gzip.compress(b"packed"))
    await api.post(EVENTS, data=bodies[-1], headers={"Content-Encoding": "gzip"})
    events = await read(api)
    assert events[0]["data"] == ""
    assert [base64.b64decode(it["data_base64"]) for it in events[1:]] == bodies[1:]


async def test_bad_requests_change_nothing(api, bus):
    before = await footprint(bus)
    cases = [
        (api.post(EVENTS, header="A:b\r\nNats-Rollup: all"), "line break"),
        (api.post(EVENTS, header="Fissile-Facts:x"), "reserved"),
        (api.post(EVENTS, header="no colon"), "NAME:VALUE"),
        (api.post(EVENTS, key="a\nb"), "the key holds a line break"),
        (api.post(LINES, id=" a"), "the id starts or ends with a space"),
        (api.post("/v2/topics/words.*/events"), "invalid topic"),
        (api.get("/v2/topics/a..b/events"), "invalid topic"),
        (api.get(EVENTS, **{"from": "-1"}), "start, now or a sequence"),
        (api.get(EVENTS, count="0"), "count"),
        (api.get(EVENTS, timeout="soon"), "not a duration"),
        (api.post("/v2/topics", {"name": "t", "size": "big"}), "not a size"),
        (api.post("/v2/topics", {"name": "t", "replicas": 9}), "replicas"),
        (api.post("/v2/topics", {"name": "t", "retension": 1}), "retension"),
    ]
    for request, cause in cases:
        answer = await request
        assert (answer.status, cause in answer.text) == (400, True), answer.text
    assert await footprint(bus) == before


async def test_too_large_an_event_is_refused_before_it_is_sent(api):
    answer = await api.post(EVENTS, data=b"x", headers={"Content-Length": str(129 << 20)})
    assert (answer.status, answer.text) == (413, "an event holds at most 128 MiB\n")


async def test_a_shortage_refuses_publishers_until_it_ends(api, bus):
    async def publishing_gives(status):
        return (await api.post(EVENTS, data=b"x")).status == status

    await bus.plans.put(DISK_PRESSURE_KEY, DiskPressure(message="the disk is nearly full"))
    await until(lambda: publishing_gives(507))
    assert (await api.post(LINES, data=b"x")).text == "the disk is nearly full\n"
    await bus.plans.delete(DISK_PRESSURE_KEY)
    await until(lambda: publishing_gives(201))


async def test_lines_keep_their_order_and_can_be_repeated(api):
    lines = [str(n) for n in range(2000)]
    lines[700] = "x" * 1_200_000
    body = ("\r\n".join(lines[:5]) + "\n\n" + "\n".join(lines[5:])).encode()
    first = await api.post(LINES, data=body, id="run")
    assert first.json == {"published": 2000, "duplicates": 0, "last_sequence": 2000}
    assert (await api.post(LINES, data=body, id="run")).json["duplicates"] == 2000
    assert [it["data"] for it in await read(api)] == lines


async def test_no_line_is_stored_after_one_that_found_the_topic_full(api, bus):
    await api.post("/v2/topics", {"name": "words.in", "size": 4096})
    stream = topic_stream("words.in")
    config = {
        "durable_name": "slow",
        "ack_policy": "explicit",
        "filter_subject": topic_subject("words.in"),
    }
    await bus.jetstream.call(
        f"CONSUMER.DURABLE.CREATE.{stream}.slow", {"stream_name": stream, "config": config}
    )
    answer = await api.post(LINES, data=b"\n".join([b"a" * 2000, b"b" * 3000, b"c"]))
    assert (answer.status, "1 lines were stored" in answer.text) == (507, True)
    assert [it["data"][0] for it in await read(api)] == ["a"]


async def test_where_a_read_starts_and_ends(api):
    cases = [
        ({}, "abcd"),
        ({"start": "3"}, "cd"),
        ({"start": "99"}, ""),
        ({"start": "now"}, ""),
        ({"start": None, "last": 2}, "cd"),
        ({"start": None, "last": 9}, "abcd"),
        ({"count": 3, "follow": ""}, "abc"),
        ({"start": "now", "follow": "", "timeout": "50ms"}, ""),
    ]
    await api.post(LINES, data=b"a\nb\nc\nd\n")
    for params, wanted in cases:
        assert "".join(it["data"] for it in await read(api, **params)) == wanted, params


async def test_following_a_topic_that_does_not_exist_yet(api):
    async with api.session.get(f"{api.url}{EVENTS}?follow&count=2") as response:
        assert response.headers["X-Fissile-Last-Sequence"] == "0"
        await api.post(LINES, data=b"a\nb\nc")
        lines = (await response.read()).split()
    assert [json.loads(line)["data"] for line in lines] == ["a", "b"]
