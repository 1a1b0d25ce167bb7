"""What it costs a router to check an event against a schema, and a request's signature."""

import hmac
import time
from collections.abc import Callable, Iterator
from functools import partial

import orjson
from pydantic import BaseModel

from benchmarks.rig import ROUNDS, Figure
from fissile.model.plans import EventSchema, Signature
from fissile.model.schemas.topics import TopicSchemas
from fissile.model.webhooks import claim_of


class Item(BaseModel):
    sku: str
    count: int
    note: str | None = None


class Order(BaseModel):
    id: str
    items: list[Item]


def order(items: int) -> bytes:
    return orjson.dumps({"id": "a7", "items": [{"sku": "chair", "count": 2}] * items})


def microseconds(work: Callable[[], object], times: int) -> list[float]:
    samples = []
    for _ in range(ROUNDS):
        started = time.process_time()
        for _ in range(times):
            work()
        samples.append((time.process_time() - started) / times * 1e6)
    return samples


def measure() -> Iterator[Figure]:
    schemas, document = TopicSchemas(), Order.model_json_schema()
    schemas.note(None, EventSchema(namespace="a", name="a", topic="typed", document=document))
    for what, topic, items, times in (
        ("a topic with no schema", "plain", 3, 100_000),
        ("an order of 3 items", "typed", 3, 10_000),
        ("an order of 10,000 items", "typed", 10_000, 10),
    ):
        check = partial(schemas.check, topic, order(items))
        yield Figure(f"Checking an event, {what}, µs", microseconds(check, times))

    body, signature = order(100), Signature(type="stripe", secret="keys")
    header = b"t=7,v1=" + hmac.new(b"key", b"7." + body, "sha256").hexdigest().encode()

    def verify() -> None:
        assert claim_of(signature, lambda _: header, now=7).holds([b"key"], body)

    yield Figure("Checking Stripe's signature of 3 KiB, µs", microseconds(verify, 10_000))
