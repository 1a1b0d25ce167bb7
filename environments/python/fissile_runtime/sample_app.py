"""An app that an environment for apps runs ahead, so that pydantic is warm in every instance."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from fissile_sdk import App
from pydantic import BaseModel, Field

app = App("sample")


@dataclass
class Line:
    price: float


class Order(BaseModel):
    id: Annotated[str, Field(min_length=1)] = "1"
    count: int = 1
    state: Literal["new", "paid"] = "new"
    at: datetime | None = None
    lines: list[Line] = []


app.topic("orders", Order)


@app.post("/sample/{a}")
def main(order: Order, a: int = 0, b: str = "") -> dict[str, Any]:
    return {"order": order, "a": a, "b": b}
