# /// script
# dependencies = ["psycopg[binary]>=3.2,<4"]
# ///
"""The whole pipeline as an app. It does what specs/ and shop/ do together."""

import os

import psycopg
from fissile_sdk import App
from pydantic import BaseModel, PositiveInt

app = App("orders")


class Item(BaseModel):
    sku: str
    quantity: PositiveInt
    cents: int


class Order(BaseModel):
    id: str
    customer: str
    items: list[Item]


class Reservation(Item):
    id: str
    line: int


class Report(BaseModel):
    orders: int
    cents: int
    reserved: dict[str, int]


placed = app.topic("orders.placed", Order)
wanted = app.topic("stock.wanted", Reservation)
reports = app.topic("orders.reports", Report)

_connection: psycopg.Connection | None = None


def database() -> psycopg.Connection:
    """One connection for each instance, so a cap on instances is a cap on connections."""
    global _connection
    if _connection is None or _connection.closed:
        _connection = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
    return _connection


@app.post(
    "/orders",
    signature={"type": "hmac", "secret": "webhook", "header": "X-Signature"},
    background=True,
    deduplicate="id",
)
def receive(order: Order) -> None:
    placed.publish(order)
    for line, item in enumerate(order.items):
        wanted.publish(Reservation(id=order.id, line=line, **item.model_dump()))


# An event may come twice, so each insert can be repeated.
@app.on(placed, secrets=["database"], max_instances=2, retries=20)
def record(order: Order) -> None:
    cents = sum(item.quantity * item.cents for item in order.items)
    database().execute(
        "INSERT INTO orders (id, customer, cents) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING",
        (order.id, order.customer, cents),
    )


@app.on(wanted, secrets=["database"], max_instances=2, retries=20)
def reserve(item: Reservation) -> None:
    database().execute(
        "INSERT INTO reservations (order_id, line, sku, quantity) VALUES (%s, %s, %s, %s) "
        "ON CONFLICT DO NOTHING",
        (item.id, item.line, item.sku, item.quantity),
    )


@app.cron("0 2 * * *", secrets=["database"], reply_to=reports)
def report() -> Report:
    recent = "received > now() - interval '24 hours'"
    totals = f"SELECT count(*), coalesce(sum(cents), 0)::bigint FROM orders WHERE {recent}"
    by_sku = f"SELECT sku, sum(quantity) FROM reservations WHERE {recent} GROUP BY sku"
    [(orders, cents)] = database().execute(totals)
    return Report(orders=orders, cents=cents, reserved=dict(database().execute(by_sku).fetchall()))
