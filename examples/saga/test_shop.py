"""These need no server: run them with `pytest`."""

import pytest
from fissile_sdk import RunFailed
from fissile_sdk.testing import FakeFissile
from shop import Order, app, books, decide, fulfil

TEA = Order(id="1", item="tea", cents=450)


def test_an_approved_order_ships():
    with FakeFissile(app) as fake:
        fake.request("POST", "/orders", json=TEA)
        fake.deliver()
        decide("1")
        assert fulfil.run("1").result() == "receipt-1"
        assert books() == {"cents": 450, "reserved/tea": 1, "shipped/tea": 1}


def test_an_order_that_nobody_approves_is_undone_after_three_days():
    with FakeFissile(app) as fake:
        run = fulfil.start(TEA)
        fake.workflows.advance("71h")
        assert fake.workflows.of(run).waiting_for == ["approved"]
        fake.workflows.advance("1h")
        assert run.phase() == "Failed"
        assert books() == {"cents": 0, "reserved/tea": 0}


def test_a_refused_charge_releases_the_stock():
    with FakeFissile(app):
        with pytest.raises(RunFailed, match="over the limit"):
            fulfil.start(Order(id="2", item="gold", cents=200_000)).result()
        assert books() == {"reserved/gold": 0}
