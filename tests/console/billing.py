"""An app in which things go wrong, for the console's tests."""

from fissile_sdk import App, Steps

app = App("billing")
issued = app.topic("invoices.issued")
overdue = app.topic("invoices.overdue")


@app.post("/invoices")
def issue(invoice: dict) -> None:
    issued.publish(invoice)


@app.post("/stripe", signature="stripe:stripe-keys")
def stripe() -> None: ...


@app.post("/payments", background=True, retries=0)
def pay(payment: dict) -> None:
    print(payment["invoice"])


@app.on(issued, retries=0)
def average(invoice: dict) -> float:
    return 1 / len(invoice)


@app.function(backoff="1h", max_backoff="1h")
def tax(cents: int) -> int:
    raise ConnectionError("the tax service is down")


@app.workflow(on=overdue, id="data.id")
def collect(step: Steps, invoice: dict) -> list[int]:
    return step.map("tax", tax, invoice["lines"])
