"""Canaries under load, judged by the routers' own counts."""

from collections import Counter

import pytest

from fissile.client.documents import condition
from tests.releases.shop import answering, under_load

QUICKLY = "--step 40 --increment-interval 300ms"


def start(cli, old, new, flags=QUICKLY, trigger="--httptrigger web", name="next"):
    cli(f"canary create --name {name} {trigger} --oldfn {old} --newfn {new} {flags}")


def live(shop):
    return shop.client.get("FunctionAlias", "live")["spec"]


def test_a_good_version_is_promoted_and_a_bad_one_rolled_back(cli, shop):
    shop.go_live()
    shop.route()
    with under_load(shop.get) as answers:
        start(cli, "shop-v1", shop.publish(answering("two")))
        cli("canary wait --name next --for condition=Ready")
        status = shop.canary()
        assert (status["status"], status["weight"], status["failures"]) == ("succeeded", 100, 0)
        assert status["message"].endswith("calls failed at 80%")
        assert live(shop) == {"functionName": "shop", "version": "shop-v2"}
        assert {shop.get() for _ in range(30)} == {(200, "two")}
        assert set(answers) == {(200, "one"), (200, "two")}

        bad = shop.publish(answering("bad", 500))
        cli(f"canary update --name next --oldfn shop-v2 --newfn {bad}")
        status = shop.canary_end()
        assert (status["status"], status["weight"]) == ("failed", 0)
        assert status["calls"] == status["failures"] > 0
        assert status["message"].endswith("calls failed at 40%")
        assert live(shop) == {"functionName": "shop", "version": "shop-v2"}
        assert {shop.get() for _ in range(30)} == {(200, "two")}
    assert set(answers) == {(200, "one"), (200, "two"), (500, "bad")}


@pytest.mark.parametrize(
    ("code", "end", "serving"),
    [
        (answering("two"), "succeeded", "shop-v2"),
        (answering("bad", 500), "failed", "shop-v1"),
        ("import not_installed\n" + answering("unloadable"), "failed", "shop-v1"),
    ],
    ids=["good", "failing", "unloadable"],
)
def test_on_a_topic_every_event_is_answered_either_way(cli, shop, code, end, serving):
    shop.go_live()
    shop.subscribe("--function-alias live --maxretries 100 --backoff-base 10ms --backoff-cap 50ms")
    with under_load(lambda: shop.send(3), callers=1) as sent:
        start(cli, "shop-v1", shop.publish(code), trigger="--mqtrigger queue")
        assert shop.canary_end()["status"] == end
    assert live(shop) == {"functionName": "shop", "version": serving}
    answers = Counter(shop.answers(sum(sent)))
    assert answers["one"] + answers["two"] == sum(sent)
    assert bool(answers["two"]) == (end == "succeeded")


def test_a_canary_between_two_functions_resumes_after_a_kill(cli, shop):
    cli.function("fresh", answering("fresh"))
    shop.route("--weight 100 --function fresh --weight 0")
    start(cli, "shop", "fresh")
    waiting = shop.until_canary(lambda status: "has no calls" in status.get("message", ""))
    assert (waiting["status"], waiting["weight"]) == ("pending", 40)

    shop.platform.kill("controller")
    shop.platform.wait_ready()
    with under_load(shop.get) as answers:
        assert shop.canary_end()["message"].endswith("calls failed at 80%")
    weights = shop.client.get("HTTPTrigger", "web")["spec"]["functionref"]["functionweights"]
    assert weights == {"shop": 0, "fresh": 100}
    assert set(answers) <= {(200, "one"), (200, "fresh")}


def test_an_async_route_is_judged_by_what_its_calls_came_to(cli, shop):
    shop.go_live()
    shop.route("--function-alias live --invocation-mode async")
    with under_load(shop.get, callers=1) as answers:
        start(cli, "shop-v1", shop.publish(answering("bad", 400)))
        assert shop.canary_end()["status"] == "failed"
    assert {status for status, _ in answers} == {202}


def test_a_rollback_by_hand_aborts_it(cli, shop):
    shop.go_live()
    shop.route()
    start(cli, "shop-v1", shop.publish(answering("two")), "--step 30")
    assert (shop.canary()["weight"], live(shop)["weight"]) == (30, 70)
    again = "canary create --name other --httptrigger web --oldfn shop-v1 --newfn shop-v2"
    assert "'next' is still moving trigger 'web'" in cli.error(again)

    cli("fn rollback --name shop --alias live")
    assert shop.canary_end()["status"] == "aborted"
    cli("canary wait --name next --for condition=Progressing=False")
    assert condition(shop.client.get("CanaryConfig", "next"), "Ready")["reason"] == "Aborted"
    assert live(shop) == {"functionName": "shop", "version": "shop-v1"}
    assert cli("canary delete --name next").out.startswith("canaryconfig 'next.n")
