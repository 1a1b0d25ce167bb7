"""A typed topic, a signed route and a tool, as an app declares them."""

import requests

from tests.edges.support import BODY, as_stripe, outcome

APP = '''
from decimal import Decimal
from pydantic import BaseModel
from fissile_sdk import App

app = App("till")


class Order(BaseModel):
    id: str
    price: Decimal


class Payment(BaseModel):
    name: str


sold = app.topic("till.sold", Order)


@app.on(sold)
def count(order: Order) -> None:
    pass


@app.post("/till/paid", signature="stripe:stripe")
def paid(payment: Payment) -> str:
    return payment.name


@app.tool
def quote(order: Order, times: int = 1) -> dict:
    """What an order would cost."""
    return {"total": str(order.price * times)}
'''


async def test_an_app_has_all_three(cli, cli_platform, mcp_client, namespace):
    cli.save("till.py", APP)
    refusal = cli.error("deploy till.py")
    assert "till.py" in refusal
    assert "secret 'stripe'" in refusal
    cli("secret create --name stripe --from-literal key=whsec_a")
    cli("deploy till.py")

    def pay(key):
        with requests.Session() as session:
            session.trust_env = False
            url = f"{cli_platform.router}/till/paid"
            return session.post(url, BODY.encode(), headers=as_stripe(key), timeout=60)

    assert ("Zoë" in pay("whsec_a").text, pay("whsec_b").status_code) == (True, 401)

    async with mcp_client(query=f"?namespace={namespace}") as client:
        (tool,) = (await client.list_tools()).tools
        assert tool.description == "What an order would cost."
        result = await client.call_tool(
            tool.name, {"order": {"id": "a", "price": "1.5"}, "times": 2}
        )
        assert result.structured_content == {"total": "3.0"}
        refused = await outcome(client, tool.name, order={"id": "a"})
        assert refused == (True, "invalid arguments: order.price is required")

    assert "price is required" in cli.error("topic publish till.sold --data", '{"id": "a"}')
    (trigger,) = cli.json("mqt list")
    cli(f"mqt pause --name {trigger['metadata']['name']}")
    cli("topic publish till.sold --data", '{"id": "a", "price": "1.5"}')
    cli.save("till.py", APP.replace("id: str", "id: int").replace("What an", "What no"))
    assert "1 pending event of topic 'till.sold'" in cli.error("deploy till.py")
    assert "What an order" in cli("fn tools").out
