"""What a handler is given and what it answers, with no server."""

import asyncio
import json
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import Enum
from typing import Annotated

import fastapi
import fissile_sdk
import pytest
from fastapi.testclient import TestClient
from fissile_sdk import App, Event, HTTPError, PublishError, Reject, Request, Response, state
from fissile_sdk._app.compiling import resources_of
from fissile_sdk._app.declarations import AppError
from fissile_sdk.testing import FakeFissile
from hypothesis import given, settings
from hypothesis import strategies as st
from openapi_spec_validator import validate
from pydantic import BaseModel, Field


class Size(Enum):
    SMALL = "small"


class Order(BaseModel):
    id: str
    cents: int = Field(default=1, gt=0)
    placed_at: datetime | None = Field(default=None, alias="placedAt")


class Private(Order):
    card: str = "4242"


@dataclass
class Note:
    text: str


def declare_routes(app, marks):
    """The same code for Fissile and for FastAPI."""

    @app.get("/items/{number}")
    def item(number: int, q: str | None = None, exact: bool = False, size: Size = Size.SMALL):
        return [number, q, exact, size]

    @app.get("/items/latest/{day}")
    async def latest(day: date, limit: Annotated[int, Field(le=10)]) -> dict[str, date | int]:
        return {"day": day, "limit": limit}

    @app.get("/files/{name:path}")
    def file(name: str, tag: Annotated[list[int], marks.Query()] = []) -> str:  # noqa: B006
        return f"{name} {tag}"

    @app.get("/whoami")
    def whoami(x_user_id: Annotated[int, marks.Header()]) -> int:
        return x_user_id

    @app.post("/orders")
    def place(order: Order) -> Order:
        return Private(**order.model_dump(by_alias=True))

    @app.put("/orders/{id}")
    def annotate(id: str, order: Order, note: Note, urgent: Annotated[bool, marks.Body()] = False):  # noqa: A002
        return {"id": id, "order": order.id, "note": note, "urgent": urgent}

    @app.patch("/orders")
    def many(orders: list[Order]) -> list[Note]:
        return [{"text": order.id, "secret": 1} for order in orders]

    @app.delete("/orders/{id}")
    def find(id: str) -> Order | None:  # noqa: A002
        return None


ours, theirs = App("shop"), fastapi.FastAPI()
declare_routes(ours, fissile_sdk)
declare_routes(theirs, fastapi)


def outcome(status, body):
    if status == 422:
        return [(problem["type"], problem["loc"]) for problem in body["detail"]]
    return status, body


@pytest.mark.parametrize(
    ("request_line", "body", "headers"),
    [
        ("GET /items/7", None, {}),
        ("GET /items/7?q=a+b%26%C3%A9&exact=yes&size=small&other=1", None, {}),
        ("GET /items/7?q=", None, {}),
        ("GET /items/7?q=first&q=last", None, {}),
        ("GET /items/seven?exact=maybe&size=huge", None, {}),
        ("GET /items/latest/2026-02-28?limit=3", None, {}),
        ("GET /items/latest/2026-02-30?limit=11", None, {}),
        ("GET /items/latest/2026-02-28", None, {}),
        ("GET /files/a/b%20c.txt?tag=1&tag=2", None, {}),
        ("GET /files/a?tag=1&tag=x", None, {}),
        ("GET /whoami", None, {"X-User-ID": "7"}),
        ("GET /whoami", None, {}),
        ("POST /orders", {"id": "é", "placedAt": "2026-01-01T00:00:00Z"}, {}),
        ("POST /orders", {"id": 1, "cents": 0}, {}),
        ("POST /orders", None, {}),
        ("PUT /orders/a", {"order": {"id": "b"}, "note": {"text": "c"}, "urgent": True}, {}),
        ("PUT /orders/a", {"order": {}, "urgent": "very"}, {}),
        ("PATCH /orders", [{"id": "a"}], {}),
        ("PATCH /orders", [{"id": "a"}, {}], {}),
        ("DELETE /orders/a", None, {}),
    ],
)
def test_a_route_answers_as_fastapi_does(request_line, body, headers):
    method, url = request_line.split()
    answer = FakeFissile(ours).request(method, url, json=body, headers=headers)
    wanted = TestClient(theirs).request(method, url, json=body, headers=headers)
    assert outcome(answer.status, answer.json()) == outcome(wanted.status_code, wanted.json())


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(["POST /orders", "PUT /orders/a", "PATCH /orders", "GET /items/1"]),
    st.text(),
    st.binary() | st.sampled_from([b"[" * 100_000, b'{"order": NaN}', b'{"order": "\\ud800"}']),
)
def test_no_request_makes_a_route_raise(request_line, query, body):
    method, path = request_line.split()
    answer = FakeFissile(ours).request(method, f"{path}?exact={query}", body=body)
    assert answer.status in (200, 422)
    answer.json()


def test_the_openapi_document_is_valid_and_has_fastapis_parameters():
    document = FakeFissile(ours).request("GET", "/shop/openapi.json").json()
    validate(document)

    def outline(document):
        return {
            (path, method): (
                {(it["name"], it["in"], it["required"]) for it in operation.get("parameters", ())},
                "requestBody" in operation,
            )
            for path, operations in document["paths"].items()
            for method, operation in operations.items()
        }

    assert outline(document) == outline(theirs.openapi())
    answer = document["paths"]["/orders"]["post"]["responses"]["200"]["content"]
    assert answer["application/json"]["schema"] == {"$ref": "#/components/schemas/Order"}


def test_a_route_sets_its_status_and_headers_and_reads_the_raw_request():
    app = App("shop")

    @app.post("/made", status=201)
    @app.put("/made")
    def made(request: Request, data: bytes):
        return [request.path, request.headers["x-a"], request.query, len(data)]

    @app.get("/page")
    def page(missing: bool = False) -> Response:
        if missing:
            raise HTTPError(404, headers={"X-Why": "gone"})
        return Response("<p>", 203, {"Set-Cookie": "a=b"}, "text/html")

    @app.delete("/page")
    def drop() -> None: ...

    fake = FakeFissile(app)
    answer = fake.request("POST", "/made?a=1", body=b"\xff\x00", headers={"X-A": "b"})
    assert (answer.status, answer.json()) == (201, ["/made", "b", {"a": ["1"]}, 2])
    assert fake.request("PUT", "/made", headers={"X-A": "b"}).status == 200
    answer = fake.request("GET", "/page")
    assert (answer.status, answer.body) == (203, b"<p>")
    assert answer.all_headers() == [("Content-Type", "text/html"), ("Set-Cookie", "a=b")]
    answer = fake.request("GET", "/page?missing=1")
    assert (answer.status, answer.json()) == (404, {"detail": "Not Found"})
    assert answer.headers == [("X-Why", "gone")]
    assert fake.request("DELETE", "/page").status == 204


def test_a_unit_test_sees_what_was_published_and_has_state():
    app = App("shop")
    placed, totals = app.topic("orders.placed", Order), app.topic("totals", int)
    seen = []

    @app.on(placed, reply_to=totals)
    async def tally(order: Order, event: Event) -> int:
        seen.append((event.topic, event.key))
        return state.add("spent", order.cents)

    @app.on("orders.*", batch=10)
    def audit(orders: list[Order]) -> None:
        seen.append([order.id for order in orders])

    order = Order(id="a", cents=5, placedAt=datetime(2026, 1, 1, tzinfo=UTC))
    with FakeFissile(app) as fake:
        placed.publish(order, key="ada", id="1", delay="1h")
        placed.publish(order, id="1")
        assert fake.published(placed) == [order]
        assert (fake.events[0].key, fake.events[0].delay) == ("ada", 3600)
        fake.deliver()
        fake.deliver()
        assert seen == [("orders.placed", "ada"), ["a"]]
        assert fake.published(totals) == [5]
        assert asyncio.run(tally(order, Event())) == 10
        with pytest.raises(PublishError, match="does not declare"):
            fissile_sdk.publish("other", 1)
    with FakeFissile(app):
        assert state.get("spent") is None


def test_a_typed_topic_refuses_what_breaks_its_type():
    app = App("shop")
    placed = app.topic("placed", Order)
    changed = Order(id="a")
    changed.cents = -1
    with FakeFissile(app) as fake:
        for data, cause in ((changed, "data.cents: "), ({}, "data.id: "), (object(), "object")):
            with pytest.raises(PublishError, match=cause):
                placed.publish(data)
        assert fake.events == []


def test_an_event_that_breaks_the_type_fails_alone_in_its_batch():
    app = App("shop")

    @app.on("orders", batch=3)
    def audit(orders: list[Order], events: list[Event]) -> list[str]:
        return [f"{order.id} {event.id}" for order, event in zip(orders, events, strict=True)]

    texts = {"1": '{"id": "a"}', "2": "{}", "3": '{"id": "c"}'}
    batch = [{"id": k, "attempt": 1, "key": "", "headers": {}, "data": v} for k, v in texts.items()]
    headers = {"X-Fissile-Batch-Size": "3", "X-Fission-MQTrigger-Topic": "orders"}
    answer = FakeFissile(app).run("shop-audit", json.dumps(batch).encode(), headers).json()
    assert answer["responses"] == {"1": "a 1", "3": "c 3"}
    assert [(it["id"], it["status"]) for it in answer["failed"]] == [("2", 422)]


def test_a_call_carries_typed_arguments_and_a_typed_result():
    app = App("shop")

    @app.function(retries=1)
    def charge(order: Order, times: int = 1, *, id: str = "none") -> Note:  # noqa: A002
        if times > 5:
            raise Reject("over the limit")
        return Note(f"{order.cents * times} {id}")

    @app.function
    async def echo(text: str) -> str | None:
        return text or None

    @app.function
    def size(data: bytes) -> int:
        return len(data)

    order = Order(id="a", cents=2)
    assert charge(order) == Note("2 none")
    with FakeFissile(app) as fake:
        assert charge.call(order, times=3, id="x") == Note("6 x")
        assert [echo.call('"a"'), echo.call(""), size.call(b"\xff")] == ['"a"', None, 1]
        assert asyncio.run(echo.call_async("b")) == "b"
        handle = echo.submit("later", delay="1d", id="once")
        assert fake.calls.submitted[0].delay == 86_400
        assert echo.handle(handle.id).result() == "later"
        with pytest.raises(fissile_sdk.CallError, match="over the limit"):
            charge.call(order, 6)
        with pytest.raises(TypeError, match="id= is an option of submit"):
            charge.submit(order, id="x")


def test_a_marker_counts_inside_a_union_and_without_its_brackets():
    app = App("shop")

    @app.get("/who")
    def who(
        user: Annotated[str, fissile_sdk.Header],
        team: Annotated[int, fissile_sdk.Header()] | None = None,
    ):
        return [user, team]

    answer = FakeFissile(app).request(
        "GET", "/who?user=q&team=1", headers={"User": "h", "Team": "2"}
    )
    assert answer.json() == ["h", 2]


class Basket(BaseModel):
    order: Order | None
    extras: dict[str, int]


class Loose(BaseModel, extra="allow"):
    pass


@pytest.mark.parametrize(
    ("sent", "taken", "options", "cause"),
    [
        (
            Order,
            Order,
            {"key": "data.placed_at"},
            "no field 'placed_at'; it has id, cents, placedAt",
        ),
        (Basket, Basket, {"filter": "has(data.order.cent)"}, "filter= names data.order.cent"),
        (Order, Note, {}, "needs the field 'text'"),
        (Order, list[Note], {"batch": 2}, "needs the field 'text'"),
        (Order, str, {}, "takes a JSON string, and topic 'a' has a JSON object"),
        (Order, list[Order], {}, "takes a JSON array"),
        (Order, Private, {"key": "data.placedAt"}, None),
        (Order, bytes, {"filter": "data.id.startsWith('data.x') && headers.data.y == 1"}, None),
        (Basket, dict, {"key": "data.extras.any"}, None),
        (Loose, Note, {"key": "data.text"}, None),
        (int, float, {}, None),
    ],
)
def test_a_handler_and_its_paths_must_fit_the_topics_type(sent, taken, options, cause):
    app = App("shop")

    @app.on(app.topic("a", sent), **options)
    def take(data: taken): ...

    with pytest.raises(AppError, match=cause) if cause else nullcontext():
        assert [it.kind for it in resources_of(app, "shop.app")][-1] == "MessageQueueTrigger"


def test_a_functions_key_must_be_in_its_body():
    app = App("shop")

    @app.function(key="data.id", rate_per_key=1)
    def charge(order: Order, times: int): ...

    with pytest.raises(AppError, match="no field 'id'; it has order, times"):
        list(resources_of(app, "shop.app"))


def test_a_stored_call_is_checked_at_once_and_found_by_its_own_id():
    app = App("shop")

    @app.function
    def remind(order: Order) -> str:
        return order.id

    with FakeFissile(app) as fake:
        with pytest.raises(fissile_sdk.CallError, match=r"'shop-remind': body\.id: Field required"):
            remind.submit({}, delay="3d")
        assert fake.calls.submitted == []
        remind.submit(Order(id="a"), delay="3d", id=7)
        assert [remind.handle(it).cancel() for it in ("other", "7")] == [False, True]
        remind.submit(Order(id="b"), delay="4d", id="7")
        assert remind.handle("7").result() == "b"


def test_only_an_event_that_still_waits_is_cancelled():
    app = App("shop")
    later = app.topic("later", Order)
    seen = []

    @app.on(later)
    def take(order: Order):
        seen.append(order.id)

    with FakeFissile(app) as fake:
        later.publish(Order(id="a"), id="a", delay="1d")
        fake.deliver()
        for name in "bc":
            fissile_sdk.publish("later", Order(id=name), id=name, delay="1d")
        assert [later.cancel(name) for name in "ac"] == [False, True]
        fake.deliver()
        assert seen == ["a", "b"]
        with pytest.raises(PublishError, match="366d"):
            later.publish(Order(id="d"), delay="400d")
        with pytest.raises(TypeError, match="its own publish"):
            fissile_sdk.cancel_delayed(later, "b")


def test_a_function_with_no_app_does_not_import_pydantic():
    code = "import sys; from fissile_sdk import publish, state; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
