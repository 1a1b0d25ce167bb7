"""Limited tokens, against a real controller."""

import re

import aiohttp
import pytest

from fissile.components.controller.access.grants import Grant, Need
from fissile.components.controller.api import permission
from fissile.components.controller.api.endpoint import Endpoint
from fissile.components.controller.api.table import ENDPOINTS
from tests.controller.harness import Api, controller, environment, footprint, join, secret
from tests.support.waiting import until


class Bearer(Api):
    def __init__(self, api, token):
        super().__init__(api.session, api.url)
        self.token = token
        self.headers = {"Authorization": f"Bearer {token}"}

    async def send(self, method, path, json=None, **rest):
        return await super().send(method, path, json, headers=self.headers, **rest)


async def limited(api, access, name="ci", **limits):
    issued = await api.post("/v2/tokens", {"name": name, "access": access, **limits})
    return Bearer(api, issued.json["token"])


async def not_refused(bearer, **params):
    """Every endpoint that does not answer 403. New ones are tried too."""
    passed = set()
    for endpoint in ENDPOINTS:
        path = re.sub(r"{\w+[^}]*}", "hello", endpoint.path)
        required = [
            name for name, field in endpoint.query.model_fields.items() if field.is_required()
        ]
        given = dict.fromkeys(required, "1") | params
        async with bearer.session.request(
            endpoint.method, bearer.url + path, headers=bearer.headers, params=given
        ) as answer:
            if answer.status != 403 and not endpoint.public:
                passed.add(endpoint)
    return passed


def in_namespace(resource, namespace):
    return resource | {"metadata": resource["metadata"] | {"namespace": namespace}}


def test_an_endpoint_that_declares_nothing_takes_the_servers_own_token():
    need = Need(Endpoint("GET", "/v2/new", "", None).needs, "installation")
    assert Grant("own", "admin").allows(need)
    assert not Grant("wide", "write").allows(need)


async def test_a_reading_token_changes_nothing(api, hello):
    reader = await limited(api, "read")
    before = await footprint(api.bus)
    passed = await not_refused(reader)
    assert {it.method for it in passed if it.action != "any"} == {"GET"}
    assert not {"/v2/router", "/v2/tokens"} & {it.path for it in passed}
    # A code that signs a browser in is a claim.
    claims = {"KV_fissile_claims": 0}
    assert await footprint(api.bus) | claims == before
    assert (await reader.read("/v2/functions/hello"))["metadata"]["name"] == "hello"
    assert (await reader.read("/v2/status"))["nats"] == ""
    assert "pw" in (await api.read("/v2/status"))["nats"]


async def test_a_publishing_token_only_publishes_and_only_to_its_topics(api):
    till = await limited(api, "publish", topics=["hello", "orders.*"])
    passed = {(it.method, it.path) for it in await not_refused(till) if it.action != "any"}
    assert passed == {("POST", "/v2/topics/{name}/events"), ("POST", "/v2/topics/{name}/lines")}
    assert (await till.post("/v2/topics/orders.paid/events", data=b"1")).status == 201
    refused = await till.post("/v2/topics/orders.paid.twice/events", data=b"1")
    assert refused.status == 403
    assert "needs publish access to topic 'orders.paid.twice'" in refused.text


async def test_a_token_for_one_namespace_reaches_no_other(api, hello):
    shop = await limited(api, "write", namespace="shop")
    passed = await not_refused(shop, namespace="default")
    assert {it.scope for it in passed} == {"shared"}
    assert (await shop.get("/v2/functions/hello")).status == 404
    assert await shop.apply(environment()) == ["created"]
    assert [it["metadata"]["namespace"] for it in await shop.read("/v2/environments")] == ["shop"]
    assert (await shop.get("/v2/topics/words")).status == 403
    assert (await shop.post("/v2/topics", {"name": "words"})).status == 403


async def test_a_body_cannot_name_another_namespace(api, hello):
    shop = await limited(api, "write", namespace="shop")
    before = await footprint(api.bus)
    outside = in_namespace(secret(key="value"), "default")
    doomed = {"kind": "Function", "namespace": "default", "name": "hello"}
    assert (await shop.try_apply(secret("own", key="value"), outside)).status == 403
    assert (await shop.try_apply(delete=[doomed])).status == 403
    assert (await shop.post("/v2/secrets", outside)).status == 400
    assert await footprint(api.bus) == before
    # Each reading of a document must agree on which of two spellings counts.
    for twice in (
        outside | {"Metadata": {"name": "db", "namespace": "shop"}},
        outside | {"Metadata": {"name": "db"}},
        outside | {"METADATA": {"namespace": ""}},
        outside | {"metadata": {"name": "db", "namespace": "default", "NAMESPACE": "shop"}},
    ):
        await shop.try_apply(twice)
        await shop.post("/v2/secrets", twice)
    assert await api.read("/v2/secrets", namespace="default") == []


async def test_lists_show_only_the_tokens_topics(api):
    for name in ("orders.paid", "salaries"):
        await api.post("/v2/topics", {"name": name})
    shop = await limited(api, "read", namespace="shop", topics=["orders.>"])
    assert [it["name"] for it in await shop.read("/v2/topics")] == ["orders.paid"]


async def test_a_token_for_topics_reaches_no_namespace(api, hello):
    bearer = await limited(api, "write", topics=["hello"])
    for params in ({}, {"namespace": "default"}):
        scopes = {endpoint.scope for endpoint in await not_refused(bearer, **params)}
        assert scopes == {"topic", "shared"}


async def test_a_test_ticket_is_for_the_tokens_namespace(api, bus):
    await join(api, bus, "router", public="http://127.0.0.1:1")
    ticket = (await (await limited(api, "write", namespace="shop")).read("/v2/router"))["ticket"]
    assert bus.signer.admits("test shop", ticket)
    assert not bus.signer.admits("test", ticket)


async def test_only_a_hash_is_kept_and_a_revoked_token_stops_on_every_controller(api, connect):
    bearer = await limited(api, "read")
    assert (await api.post("/v2/tokens", {"name": "ci", "access": "write"})).status == 409
    stored = [it.data async for it in api.bus.reader.scan("KV_fissile_meta", "$KV.fissile_meta.>")]
    assert bearer.token[-48:] not in f"{stored} {await api.read('/v2/tokens')}"
    assert (await Bearer(api, bearer.token[:-48] + "0" * 48).get("/v2/token")).status == 401
    async with controller(connect, "two") as other:
        elsewhere = Bearer(other, bearer.token)
        assert (await elsewhere.read("/v2/token"))["access"] == "read"
        await api.delete("/v2/tokens/ci")
        assert (await elsewhere.get("/v2/token")).status == 401
    assert (await api.delete("/v2/tokens/ci")).status == 404


async def test_a_token_expires(api):
    bearer = await limited(api, "read", lifetime="50ms")

    async def refused():
        return (await bearer.get("/v2/token")).status == 401

    await until(refused)


async def test_revoking_cuts_an_open_stream(api, monkeypatch):
    monkeypatch.setattr(permission, "ASK_AGAIN", 0.02)
    await api.post("/v2/topics/words/events", data=b"first")
    reader = await limited(api, "read")
    url = f"{api.url}/v2/topics/words/events?follow&from=start"
    async with api.session.get(url, headers=reader.headers) as stream:
        assert b"first" in await stream.content.readline()
        await api.delete("/v2/tokens/ci")
        with pytest.raises(aiohttp.ClientPayloadError):
            await stream.read()


async def test_a_token_that_would_mislead_is_refused(api):
    for wanted, cause in [
        ({"access": "admin"}, "access"),
        ({"access": "publish", "namespace": "shop"}, "topics belong to no namespace"),
        ({"access": "read", "topics": ["a b"]}, "invalid topic"),
        ({"access": "read", "lifetime": 0}, "expire at once"),
    ]:
        answer = await api.post("/v2/tokens", {"name": "ci", **wanted})
        assert (answer.status, cause in answer.text) == (400, True), answer.text


PLUG_IN = """
from fissile.components.controller.access.grants import Grant

class Staff:
    def __init__(self, built_in):
        self.built_in = built_in

    async def identify(self, token):
        if token == "ann":
            return Grant("ann", "read", namespace="shop")
        if token == "broken":
            raise KeyError(token)
        return await self.built_in.identify(token)
"""


async def test_a_plug_in_decides_and_its_failure_opens_nothing(connect, tmp_path, monkeypatch):
    (tmp_path / "staff.py").write_text(PLUG_IN)
    (installed := tmp_path / "staff-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: staff\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[fissile.authorizers]\nstaff = staff:Staff\n")
    monkeypatch.syspath_prepend(tmp_path)
    async with controller(connect, authorizer="staff") as api:
        asked = [("ann", "shop"), ("ann", "bank"), ("bob", "shop"), ("broken", "shop")]
        answers = [await Bearer(api, who).get("/v2/functions", namespace=at) for who, at in asked]
        assert [answer.status for answer in answers] == [200, 403, 401, 500]
        assert await api.read("/v2/functions") == []
