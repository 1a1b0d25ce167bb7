"""Signed routes, on a router with its login on. Each maker's own library signs."""

import base64
import hmac
import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from standardwebhooks import Webhook

from fissile.bus import layout
from fissile.bus.bus import Bus, BusSettings
from fissile.client import Client
from fissile.model.errors import Forbidden, Invalid
from fissile.model.plans import Signature
from fissile.model.webhooks import LARGEST_SIGNED, claim_of, keys_of
from tests.edges.octokit import sign_as_github
from tests.edges.support import BODY, as_stripe
from tests.support.guide import Guide
from tests.support.waiting import eventually

STANDARD_KEY = "whsec_" + base64.b64encode(b"a key of twenty-four b.!").decode()


def as_standard(key, body=BODY, age=0, maker="webhook"):
    sent = datetime.fromtimestamp(int(time.time() - age), UTC)
    return {
        f"{maker}-id": "msg_1",
        f"{maker}-timestamp": str(int(sent.timestamp())),
        f"{maker}-signature": f"v1a,AAAA {Webhook(key).sign('msg_1', sent, body)}",
    }


def as_github(key, body=BODY):
    return {"X-Hub-Signature-256": sign_as_github(key, body)}


def as_hmac(key, body=BODY):
    return {"X-Mac": "mac " + hmac.new(key.encode(), body.encode(), "sha512").hexdigest().upper()}


@pytest.fixture
def post(cli, cli_platform, namespace):
    cli.function("payments")

    def send(headers, body=BODY, path=f"/{namespace}"):
        data = body.encode() if isinstance(body, str) else body
        with requests.Session() as session:
            session.trust_env = False
            return session.post(cli_platform.router + path, data, headers=headers, timeout=60)

    return send


def route(namespace, flags):
    return f"route create --name hook --function payments --url /{namespace} --method POST {flags}"


@pytest.mark.parametrize(
    ("sign", "flags"),
    [
        (as_stripe, "stripe:keys"),
        (as_standard, "standard-webhooks:keys"),
        (as_github, "github:keys"),
        (
            as_hmac,
            "hmac:keys --signature-header X-Mac --signature-algorithm sha512 "
            "--signature-prefix 'mac '",
        ),
    ],
)
def test_only_what_the_key_signed_reaches_the_function(cli, post, namespace, sign, flags):
    Path("key").write_text(f"{STANDARD_KEY}\n", "utf-8-sig", newline="\r\n")
    cli("secret create --name keys --from-file key")
    cli(route(namespace, f"--signature {flags}"))
    signed = sign(STANDARD_KEY)
    forged = [post({}), post(signed, BODY + " "), post(sign("whsec_b3RoZXI="))]
    if sign in (as_stripe, as_standard):
        forged += [post(sign(STANDARD_KEY, age=age)) for age in (400, -400)]
    assert {(it.status_code, it.json()["reason"]) for it in forged} == {(401, "bad_signature")}
    client = Client.discover(namespace=namespace)
    assert client.pods("Function", "payments") == []
    assert post(signed).content == BODY.encode()
    assert client.pods("Function", "payments")


def test_large_and_chunked_bodies(cli, post, namespace):
    cli("secret create --name keys --from-literal key=whsec_a")
    cli(route(namespace, "--signature stripe:keys"))
    for size in (0, 100, 3 << 20):
        body = os.urandom(size // 2).hex()
        signed = as_stripe("whsec_a", body)
        assert post(signed, body).text == body
        assert post(signed, iter([body[:7].encode(), body[7:].encode()])).text == body
    assert post(signed, iter([b"a" * LARGEST_SIGNED, b"a"])).status_code == 413


async def test_the_guide_and_a_rotation(cli, cli_platform, post):
    with Guide("webhooks") as guide:
        for part in ("secret create", "route create"):
            cli(guide.command(part).removeprefix("fissile"))

        def status(key):
            return post(as_stripe(key), path="/stripe").status_code

        assert status("whsec_second") == 401
        async with Bus.connect(BusSettings(nats_url=cli_platform.bus_url)) as bus:
            stored = await bus.jetstream.last_sequence(layout.WORK)
            assert status("whsec_forged") == 401
            assert await bus.jetstream.last_sequence(layout.WORK) == stored
        first, again = (post(as_stripe("whsec_first"), path="/stripe").json() for _ in range(2))
        assert first == again
        assert "Zoë" in cli(f"fn result --id {first['invocationId']} --wait").out
        cli(guide.command("secret update").removeprefix("fissile"), "--from-literal=user=admin")
        assert [status(key) for key in ("whsec_first", "whsec_second", "admin")] == [202, 202, 401]
        cli("secret update --name stripe --from-literal current=whsec_third")
        assert (status("whsec_first"), status("whsec_third")) == (401, 202)

        cli.save("hook.yaml", guide.block("HTTPTrigger"))
        cli("secret create --name shop --from-literal current=shop-key")
        assert "no entry 'previous'" in cli("apply -f hook.yaml").err
        digest = base64.b64encode(hmac.digest(b"shop-key", BODY.encode(), "sha256"))
        assert post({"X-Shopify-Hmac-Sha256": digest}, path="/shop-hook").status_code == 200

    async with Bus.connect(BusSettings(nats_url=cli_platform.bus_url)) as bus:
        plans = [it.data async for it in bus.reader.scan(bus.plans.stream, bus.plans.prefix + ">")]
    shown = b"".join(plans).decode() + cli_platform.log() + cli("route list -o json").out
    assert "shop-hook" in shown
    for key in ("whsec_", "shop-key", base64.b64encode(b"shop-key").decode()):
        assert key not in shown


def test_a_route_without_a_key_is_refused_or_closed(cli, post, namespace):
    create = route(namespace, "--signature github:keys")
    assert "secret 'keys' does not exist" in cli.error(create)
    cli("secret create --name keys --from-literal key=")
    assert "is empty" in cli.error(create)
    cli("secret update --name keys --from-literal key=a")
    cli(create)
    assert "several entries" in cli.error("secret update --name keys --from-literal user=admin")
    signed = as_github("a")
    assert post(signed).status_code == 200

    cli("secret delete --name keys")
    assert (post(signed).status_code, post({}).status_code) == (503, 401)
    eventually(lambda: "SignatureKeyMissing" in json.dumps(cli.json("route get --name hook")))
    cli("secret create --name keys --from-literal key=a")
    assert post(signed).status_code == 200
    cli("route update --name hook --signature=")
    assert post(signed).text.startswith("unauthorized")


def test_svix_names_and_keys_of_other_forms():
    signature = Signature(type="standard-webhooks", secret="keys")
    headers = {k.encode(): v.encode() for k, v in as_standard(STANDARD_KEY, maker="svix").items()}
    claim = claim_of(signature, lambda name: headers.get(name, b""), time.time())
    bare = STANDARD_KEY.removeprefix("whsec_").encode()
    assert claim.holds(keys_of(signature, {"key": bare}), BODY.encode())
    for value, cause in ((b"whpk_abcd", "no key of"), (STANDARD_KEY.encode("utf-16"), "UTF-16")):
        with pytest.raises(Invalid, match=cause):
            keys_of(signature, {"key": value})
    binary = b"\x80\x01\n"
    assert keys_of(Signature(type="hmac", secret="keys"), {"key": binary}) == [binary]


PARTS = [b"t=", b"v1=", b"v1,", b"sha256=", b",", b" ", b"=", b"7", b"ab", b"\xff", b"9" * 5000]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from(["stripe", "github", "standard-webhooks", "hmac"]),
    st.lists(st.sampled_from(PARTS)).map(b"".join),
)
def test_no_header_passes_or_breaks_the_check(kind, text):
    def header(name):
        return b"7" if name.endswith(b"timestamp") else text

    try:
        claim = claim_of(Signature(type=kind, secret="keys", header="X-Mac"), header, now=7)
    except Forbidden:
        return
    assert not claim.holds([b"key"], b"")
