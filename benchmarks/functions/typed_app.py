from fissile_sdk import App
from pydantic import BaseModel

app = App("typed")


class Line(BaseModel):
    sku: str
    cents: int


class Order(BaseModel):
    customer: str
    lines: list[Line]


class Quote(BaseModel):
    id: int
    customer: str
    cents: int


@app.post("/typed/orders/{number}")
def quote(number: int, order: Order, discount: int = 0) -> Quote:
    cents = sum(line.cents for line in order.lines) - discount
    return Quote(id=number, customer=order.customer, cents=cents)


@app.post("/typed/async/{number}")
async def quote_async(number: int, order: Order, discount: int = 0) -> Quote:
    return quote(number, order, discount)
