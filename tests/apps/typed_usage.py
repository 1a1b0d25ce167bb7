"""What a user's mypy sees. `make check` fails on a wrong type here, and on an unused ignore."""

from collections.abc import Coroutine
from typing import Any, assert_type

from fissile_sdk import App, Handle, Steps, Topic
from pydantic import BaseModel

app = App("shop", timeout="5s")
App("shop", timeot="5s")  # type: ignore[call-arg]


class Order(BaseModel):
    id: str


placed = app.topic("placed", Order)
assert_type(placed, Topic[Order])
assert_type(app.topic("many", list[Order]), Topic[list[Order]])
assert_type(app.topic("anything"), Topic[Any])


@app.post("/orders", status=201)
def place(order: Order) -> int:
    placed.publish(order, delay="1h")
    placed.publish("an order")  # type: ignore[arg-type]
    return 1


@app.on(placed, retries="many")  # type: ignore[arg-type]
def tally(order: Order) -> None: ...


@app.function(retries=3)
def charge(order: Order, cents: int) -> str:
    return ""


@app.function
async def look_up(name: str) -> Order:
    return Order(id=name)


@app.workflow
def fulfil(step: Steps, names: list[str]) -> None:
    assert_type(step.wait_for("approved", type=bool), bool)
    assert_type(step.wait_for("approved"), Any)
    assert_type(step.map("find", look_up, names), list[Order])
    assert_type(step.map("find", look_up, names, return_exceptions=True), list[Order | Exception])


async def use(order: Order) -> None:
    assert_type(place(order), int)
    assert_type(charge(order, 1), str)
    assert_type(charge.call(order, cents=1), str)
    assert_type(charge.submit(order, cents=1), Handle[str])
    assert_type(charge.submit(order, 1, delay="1h", id="a").result(), str)
    await assert_type(look_up("a"), Coroutine[Any, Any, Order])
    assert_type(await look_up.call_async("a"), Order)
    assert_type(look_up.submit("a", delay=3).result(), Order)
    charge.call(order, "1")  # type: ignore[arg-type]
    look_up.submit(1, delay=3)  # type: ignore[call-overload]
