"""An app that uses every service of the platform. test_functions.py deploys it."""

import greeting
from fissile_sdk import App, Steps, state
from pydantic import BaseModel

app = App("shop")
RELEASE = "first"


class Order(BaseModel):
    id: str
    cents: int


placed = app.topic("shop.placed", Order)


@app.function
def charge(order: Order) -> int:
    return state.add("cents", order.cents)


@app.post("/shop/orders", signature="github:shop-hook")
def place(order: Order) -> str:
    placed.publish(order, delay="1s")
    return f"{greeting.TEXT} {charge.call(order)}"


@app.workflow(on=placed, id="data.id")
def fulfil(step: Steps, order: Order) -> str:
    step.run("begin", state.set, "begun", order.id)
    return f"{RELEASE} {step.wait_for('approved')}"


@app.post("/shop/orders/{order}/approval")
def approve(order: str) -> list[str]:
    fulfil.signal(order, "approved", RELEASE)
    return [fulfil.run(order).result(timeout=50)]


@app.tool
def look_up(key: str) -> dict[str, object]:
    """Gives a value of the shop's state."""
    return {"value": state.get(key)}
