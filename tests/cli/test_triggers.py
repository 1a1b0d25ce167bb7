from fissile.client.documents import merged
from tests.support.waiting import eventually


def check_updates(cli, group, changes):
    spec = cli.json(f"{group} get t")["spec"]
    for flags, change in changes.items():
        assert cli(f"{group} update --name t {flags}").out.splitlines()[0].endswith("'t' updated")
        spec = merged(spec, change)
        assert cli.json(f"{group} get t")["spec"] == spec, flags


def test_a_route_keeps_what_an_update_does_not_name(cli):
    created = cli(
        "route create --name t --function a --url kept --method post --method PUT "
        "--invocation-mode async --dedup-header X-Id --dedup-window 1h --delay 5s"
    )
    assert created.out == "trigger 't' created\n"
    assert created.err.startswith("Warning: ")
    assert cli("ht list").out.splitlines()[1].split()[:5] == ["t", "[POST", "PUT]", "/kept", "a"]
    weighted = {"type": "function-weights", "name": None, "functionweights": {"a": 80, "b": 20}}
    check_updates(
        cli,
        "route",
        {
            "--function b": {"functionref": {"name": "b"}},
            "--method DELETE": {"methods": ["DELETE"]},
            "--prefix /under": {"prefix": "/under", "relativeurl": None},
            "--dedup-field order.id": {"deduplicate": {"header": None, "field": "order.id"}},
            "--dedup-field ''": {"deduplicate": None},
            "--function a --weight 80 --function b --weight 20": {"functionref": weighted},
            "--function c --weight 1 --function b --weight 99": {
                "functionref": {"functionweights": {"a": None, "b": 99, "c": 1}}
            },
            "--function a": {"functionref": {"type": "name", "name": "a", "functionweights": None}},
            "--delay '' --invocation-mode sync": {"delay": None, "invocationMode": "sync"},
        },
    )


def test_routes_are_listed_and_deleted_by_function(cli):
    for name, function in (("one", "a"), ("two", "a"), ("other", "b")):
        cli(f"route create --name {name} --function {function} --url /by-function/{name}")
    assert len(cli.json("route list --function a")) == 2
    assert cli("route delete --function a").out == "trigger 'one' deleted\ntrigger 'two' deleted\n"
    assert [route["metadata"]["name"] for route in cli.json("route list")] == ["other"]


def test_a_topic_trigger_takes_every_control_and_keeps_them(cli):
    cli.function("a")
    cli(
        "mqt create --name t --function a --topic controls.* --errortopic failed --ordered "
        "--start earliest --max-concurrency 3 --rate 600/m --batch-size 5 --batch-window 1s"
    )
    spec = cli.json("mqt get t")["spec"]
    assert "maxRetries" not in spec
    expected = {"ordered": True, "start": "earliest", "maxConcurrency": 3, "rate": 10}
    assert spec.items() >= (expected | {"batchSize": 5, "batchWindow": "1s"}).items()
    check_updates(
        cli,
        "mqt",
        {
            "--maxretries 0": {"maxRetries": 0},
            "--errortopic ''": {"errorTopic": None},
            "--rate 0 --max-concurrency 0": {"rate": None, "maxConcurrency": None},
            "--ordered=false": {"ordered": False},
        },
    )


def test_pause_resume_and_replay(cli):
    cli.function("a")
    cli("mqt create --name t --function a --topic pause.in --resptopic pause.out")
    assert cli("mqt pause t").out == "trigger 't' paused\n"
    cli("topic publish pause.in --data one")
    eventually(lambda: cli.json("mqt list")[0]["status"]["activity"]["backlog"] == 1)
    heading, row = cli("mqt list").out.splitlines()
    assert row[heading.index("BACKLOG") :].split() == ["1", "0", "0", "0", "paused"]
    cli("mqt resume t")
    assert cli("topic read pause.out --from-start --count 1 --timeout 60s").out == "one\n"
    assert cli("mqt replay t --since 1h").out == "trigger 't' replays pause.in from sequence 1\n"
    assert cli("topic read pause.out --from-start --count 2 --timeout 60s").out == "one\none\n"


def test_a_timer_shows_its_schedule_and_runs_on_demand(cli):
    cli.function("a", "def main():\n    return 'tick'\n")
    schedule = "--cron '0 2 29 2 *' --timezone Asia/Kolkata"
    created, now, first = cli(
        f"tt create t --function a {schedule} --resptopic ticks"
    ).out.splitlines()
    assert created == "trigger 't' created"
    assert now.startswith("Current Server Time: \t")
    assert first.startswith("Next 1 invocation: \t")
    assert first.endswith("-02-29T02:00:00+05:30")
    shown = cli(f"timer show {schedule} --round 3").out.splitlines()
    assert (shown[1], len(shown)) == (first, 4)
    cli("tt run t")
    assert cli("topic read ticks --from-start --count 1 --timeout 60s").out == "tick\n"
    check_updates(
        cli, "tt", {"--catch-up all": {"catchUp": "all"}, "--overlap skip": {"overlap": "skip"}}
    )
    assert "61" in cli.error("tt update t --cron '61 * * * *'")
    assert cli("tt list").out.split()[:6] == [
        "NAME",
        "CRON",
        "FUNCTION_NAME",
        "METHOD",
        "SUBPATH",
        "READY",
    ]
