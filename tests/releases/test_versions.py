"""Versions and aliases, from the CLI to the running code."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest

from fissile.bus.bus import Bus, BusSettings
from fissile.client.documents import condition, payload_of
from fissile.components.builder.collector import Collector
from fissile.model.errors import Conflict
from fissile.storage.archives import Archives
from tests.releases.shop import answering
from tests.support.waiting import eventually

ASYNC = {"X-Fission-Invoke-Mode": "async"}


def test_a_version_keeps_its_code_and_settings(cli, shop):
    code = "import os, flask\ndef main():\n    sent = flask.request.headers\n"
    code += "    print('saw', os.environ['A'])\n"
    code += "    return f\"{os.environ['A']} {sent.get('X-Fissile-Function-Version')}\"\n"
    shop.update(code, "--env-var A=old")
    assert cli("fn publish --name shop --description 'a \x1b[1m b'").out.startswith(
        "created shop-v1\n"
    )
    assert cli("fn publish --name shop").out.startswith("unchanged shop-v1\n")
    cli("fn update --name shop --env-var A=new")
    assert cli("fn test --name shop").out == "new None"
    assert shop.publish() == "shop-v2"
    assert shop.publish(answering("three")) == "shop-v3"
    # A function that is named like a version is another thing.
    cli.function("shop-v1", answering("namesake"))

    assert cli("fn test --name shop --version shop-v1").out == "old shop-v1"
    assert cli("fn test --name shop --version 2").out == "new shop-v2"
    assert cli("fn test --name shop-v1").out == "namesake"
    eventually(lambda: cli("fn logs --name shop").out.count("saw") == 3)
    assert cli("fn logs --name shop --version 1").out == "saw old\n"
    assert cli("fn get --name shop --version v1").out == code
    assert [pod["version"] for pod in cli.json("fn pods --name shop --version 2")] == ["shop-v2"]
    assert "\x1b" not in cli("fn versions --name shop -o wide").out
    assert "shop-v1" in cli("fn describe --name shop --version 1").out
    assert "has no version 'shop-v9'" in cli.error("fn test --name shop --version 9")


def test_every_trigger_follows_an_alias_and_a_rollback(cli, shop, namespace):
    shop.go_live()
    shop.route()
    shop.subscribe()
    ticks = f"{namespace}.ticks"
    pinned = "--function shop --function-version shop-v1"
    shop.publish(answering("two"))
    shop.update(answering("unpublished"))
    cli(f"tt create --name clock {pinned} --cron '@every 1s' --resptopic {ticks}")
    own_url = f"/fission-function/{namespace}/shop:live"

    def seen(round_number):
        shop.send(1)
        call = json.loads(shop.get(headers=ASYNC)[1])["invocationId"]
        return {
            shop.get()[1],
            shop.get(own_url, shop.platform.internal)[1],
            shop.answers(round_number)[-1],
            payload_of(shop.client.result(call, wait=60)).decode(),
        }

    assert seen(1) == {"one"}
    cli("alias update --name live --version 2")
    assert seen(2) == {"two"}
    assert shop.answers(1, ticks) == ["one"]
    cli("tt delete --name clock")
    said = cli("fn rollback --name shop --alias live").out
    assert said == "function alias 'live' rolled back: shop-v2 -> shop-v1\n"
    assert seen(3) == {"one"}
    history = cli.json("alias get --name live")["status"]["history"]
    assert [switch["version"] for switch in history] == ["shop-v1", "shop-v2"]


def test_a_weighted_alias_splits_calls_and_events(cli, shop):
    shop.go_live()
    shop.route()
    shop.subscribe()
    shop.publish(answering("two"))
    cli("alias update --name live --weight 80 --secondary-version 2")
    # Each bound is over six standard deviations from 60.
    assert 15 < Counter(shop.get()[1] for _ in range(300))["two"] < 105
    assert 15 < Counter(shop.answers(shop.send(300)))["two"] < 105
    assert "shop-v2 -> shop-v1" in cli("fn rollback --name shop --alias live").out
    assert {shop.get()[1] for _ in range(60)} == {"one"}


def test_events_wait_for_an_alias_that_does_not_exist_yet(cli, shop):
    shop.subscribe()
    shop.send(2)
    ready = condition(shop.client.get("MessageQueueTrigger", "queue"), "Ready")
    assert "function 'shop' has no alias 'live'" in ready["message"]
    shop.go_live()
    assert shop.answers(2) == ["one", "one"]
    assert condition(shop.client.get("MessageQueueTrigger", "queue"), "Ready")["status"] == "True"


def test_a_dead_call_is_redriven_to_where_its_alias_is_now(cli, shop):
    shop.update(answering("bad", 400))
    shop.go_live()
    call = cli("fn test --name shop --alias live --async").out.split()[-1]
    assert shop.client.result(call, wait=60)["state"] == "failed"
    cli(f"alias update --name live --version {shop.publish(answering('mended'))}")
    shop.update(answering("unpublished"))
    cli("fn dlq redrive --all")
    assert payload_of(shop.client.result(call, wait=60)) == b"mended"


def test_old_versions_go_unless_something_uses_them(cli, shop):
    cli("fn update --name shop --versioning auto --retain-versions 2")
    cli("alias create --name live --function shop --version 1")
    shop.update(answering("two"))
    cli("fn test --name shop --version 2 --delay 1h")
    for text in ("three", "four", "five"):
        shop.update(answering(text))
    assert shop.versions() == ["shop-v1", "shop-v2", "shop-v4", "shop-v5"]
    assert "versioning: auto (4 versions)" in cli("fn getmeta --name shop").out
    assert cli("fn gc-versions --name shop --keep 1").out == "deleted 1, skipped 2, retained 1\n"
    with pytest.raises(Conflict, match="used by function alias 'live'"):
        shop.client.delete("FunctionVersion", "shop-v1")

    assert "with it go function alias 'live'" in cli("fn delete --name shop").err
    assert shop.client.all("FunctionVersion") == shop.client.all("FunctionAlias") == []


async def test_a_versions_archive_is_not_collected(cli, shop, namespace):
    for text in ("dropped", "kept"):
        shop.publish(answering(f"{text} in {namespace}"))
    dropped, kept = (it["spec"]["packageDigest"][7:] for it in cli.json("fn versions --name shop"))
    shop.update(answering("unpublished"))
    cli("fn gc-versions --name shop --keep 1")
    async with Bus.connect(BusSettings(nats_url=shop.platform.bus_url)) as bus:
        archives = Archives(bus)
        await Collector(bus, archives, grace=0).collect(time.time() + 1)
        assert (await archives.exists(dropped), await archives.exists(kept)) == (False, True)
    with pytest.raises(Conflict, match="used by function version 'shop-v2'"):
        shop.client.archives.delete(kept)
    assert cli("fn test --name shop --version 2").out == f"kept in {namespace}"


def test_specs_publish_and_move_an_alias_in_one_apply(cli, shop):
    cli("spec init")
    Path("app.py").write_text(answering("one"))
    cli("fn create --name app --env python --code app.py --versioning auto --spec")
    cli("alias create --name prod --function app --version 1 --spec")
    cli(f"route create --name app --function app --function-alias prod --url {shop.url} --spec")
    assert "alias" not in cli("spec apply").err
    assert shop.get() == (200, "one")

    Path("app.py").write_text(answering("two"))
    alias = next(Path("specs").glob("*prod*"))
    alias.write_text(alias.read_text().replace("app-v1", "app-v3"))
    assert "has no version 'app-v3'" in cli.error("spec apply")
    alias.write_text(alias.read_text().replace("app-v3", "app-v2"))
    cli("spec apply --delete")
    assert shop.get() == (200, "two")

    assert "--detach" in cli.error("fn rollback --name app --alias prod")
    cli("fn rollback --name app --alias prod --detach")
    assert shop.get() == (200, "one")
    cli("spec destroy")
    assert shop.client.all("FunctionVersion") == []


def test_provisioned_instances_run_with_no_call(cli, shop):
    def running(version=""):
        pods = cli.json("fn pods --name shop")
        return sum((pod["state"], pod["version"]) == ("ready", version) for pod in pods)

    cli("fn update --name shop --provisioned-concurrency 2 --idletimeout 1")
    shop.publish()
    cli("fn wait --name shop --for condition=Provisioned")
    assert (running(), running("shop-v1")) == (2, 0)
    assert shop.client.get("Function", "shop")["status"]["provisionedReady"] == 2
    shop.go_live()
    eventually(lambda: running("shop-v1") == 2)

    cli("alias delete --name live")
    cli(
        "fn update --name shop --provisioned-schedule 'name=w;start=@every 2s;duration=1s;target=3'"
    )
    for target in (3, 2):
        eventually(lambda: cli.json("fn get --name shop")["status"]["provisionedTarget"] == target)  # noqa: B023
    cli("fn update --name shop --provisioned-concurrency 0")
    eventually(lambda: (running(), running("shop-v1")) == (0, 0))
    assert not condition(shop.client.get("Function", "shop"), "Provisioned")


def test_mistakes_name_their_fix(cli, shop):
    shop.go_live()
    cli.function("other")
    for line, said in {
        "alias create --name a --function shop": "give --version or --package-digest",
        "alias create --name a --function shop --version 7": "fissile fn versions --name shop",
        "alias create --name a --function other --version shop-v1": "has no version 'shop-v1'",
        "alias create --name a --function nobody --version 1": "'nobody' does not exist",
        "alias update --name live --weight 50": "needs a secondaryVersion",
        "fn rollback --name shop --alias live": "name one with --to",
        "fn rollback --name other --alias live": "belongs to function 'shop'",
        "fn test --name shop --alias live --version 1": "give only one of",
        "fn gc-versions --name shop --keep 0": "must be greater than 0",
        f"fn create --name {'a' * 57} --env python --code shop.py --versioning auto": "at most 56",
    }.items():
        assert said in cli.error(line), line
    assert cli.json("alias list")[0]["spec"] == {"functionName": "shop", "version": "shop-v1"}
