"""The saga of the chaos run. The last word of an order says how its steps behave.

Each step changes the order's balance, and notes `<order> <step> <what> <time>` in a journal.
"""

import os
import time
from functools import cache

from fissile_sdk import App, Reject, Steps, state

JOURNAL = os.environ["SAGA_JOURNAL"]

app = App("sagas", env={"SAGA_JOURNAL": JOURNAL}, openapi=None, max_instances=4, timeout=10)


@cache
def journal() -> int:
    return os.open(JOURNAL, os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def work(order: str, step: str, amount: int) -> None:
    os.write(journal(), f"{order} {step} starts {time.time()}\n".encode())
    if order.endswith(f"/no-{step}"):
        raise Reject(order)
    state.add(order, amount)
    os.write(journal(), f"{order} {step} ends {time.time()}\n".encode())


def reserve(order: str) -> None:
    work(order, "reserve", 1)


def release(order: str) -> None:
    work(order, "reserve/undo", -1)


@app.function(retries=8, backoff=0.1)
def charge(order: str) -> None:
    work(order, "charge", 10)


@app.function(retries=8, backoff=0.1)
def refund(order: str) -> None:
    work(order, "charge/undo", -10)


def ship(order: str) -> None:
    work(order, "ship", 100)


@app.workflow(on="sagas.in", id="data.id")
def fulfil(step: Steps, event: dict[str, str]) -> None:
    order = event["id"]
    step.run("reserve", reserve, order, undo=release, retries=8)
    step.call("charge", charge, order, undo=refund)
    step.sleep("cool-off", 0.3)
    if not step.wait_for("approved"):
        raise Reject("declined")
    step.run("ship", ship, order, retries=8)
