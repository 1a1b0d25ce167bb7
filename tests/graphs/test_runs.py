"""Graphs with real functions, through the CLI, the API and the docs' own examples."""

import json
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from fissile.api import Conflict, Fissile, Forbidden, Invalid, NotFound, RunFailed
from fissile.client import Client
from fissile.client.runs import Runs
from fissile.testing import Platform
from tests.cli.test_topics import on_terminal
from tests.graphs.specs import FAIL, SUCCEED, each, graph, task, wait, workflow
from tests.support.guide import Guide
from tests.support.waiting import eventually

# It does as its input says: fails while a file exists, or on its first attempts.
WORK = """
import os
from flask import request

def main():
    given, attempt = request.get_json(), int(request.headers["X-Fission-Workflow-Attempt"])
    print("working on", given)
    if isinstance(given, dict):
        if os.path.exists(given.get("unless", "")):
            return {"errorType": "Blocked", "cause": "by a file"}, 409
        if attempt <= given.get("failures", 0):
            raise RuntimeError("not yet")
        if "text" in given:
            return given["text"]
    return {"got": given, "headers": {k: v for k, v in request.headers if "Workflow" in k}}
"""
QUICK = {"maxAttempts": 3, "backoffBase": "10ms"}


def test_the_guides(cli, fissile, namespace, capsysbinary):
    def typed(guide, part, run=""):
        return cli(
            guide.command(part).partition("fissile ")[2].rstrip(")").replace("$RUN", run)
        ).out

    with Guide("graphs") as guide:
        Path("price.py").write_text(guide.block("def main"))
        Path("order.yaml").write_text(guide.block("kind: Workflow"))
        typed(guide, "fn create")
        assert typed(guide, "validate") == "workflow is valid\n"
        typed(guide, "workflow create")
        assert json.loads(typed(guide, "--wait"))["lines"] == [{"sku": "tea", "cents": 500}]
        assert re.search(r"s\d --> s\d: \$.credit = true", typed(guide, "workflow graph"))
    refusal = cli.error("wf run order --wait --input", '{"items": [{"sku": "x", "count": 0}]}')
    assert (
        "at step price/0/one: Fission.BranchFailed: price/0/one failed with BadItem: x" in refusal
    )

    with Guide("runs") as guide:
        name = typed(guide, "--id A-17").strip()
        assert typed(guide, "--id A-17").strip() == name
        assert typed(guide, "runs list").split()[5:9] == [name, "order", "Running", "approve"]
        described = typed(guide, "describe", name)
        assert re.search(r"approve .* signal approved, until 20\S+ \(in 72h\)", described)
        assert '{"credit": true, "items": []}' in typed(guide, "history", name)
        assert re.search(r"class s3 waiting", typed(guide, "runs graph", name))
        assert (
            "of " + namespace + "/order: waiting (signal approved until"
            in cli(
                guide.command("trace").partition(" ")[2].replace("$RUN", name), "-n", namespace
            ).out
        )
        typed(guide, "runs signal", name)
        assert json.loads(typed(guide, "runs result", name))["approver"] == "ann"
        assert "has ended as Succeeded" in cli.error(f"wf runs signal {name} --signal approved")

        exec(guide.block("fissile.api").replace("Fissile()", "client"), {"client": fissile})
        assert capsysbinary.readouterr().out == b"bob\n"
        Path("run.yaml").write_text(guide.block("kind: WorkflowRun"))
        cli("apply -f run.yaml")
        assert fissile.run("first-order").result(30)["lines"][0]["cents"] == 250
        assert "unchanged" in cli("apply -f run.yaml").out
        spec = yaml.safe_load(guide.block("historyRetention"))
        fissile.apply(workflow(graph(a=SUCCEED) | spec))
    listed = cli.json("wf runs list --phase succeeded")
    assert [it["status"].get("runId") for it in listed] == [None, "A-18", "A-17", None]
    assert {it["kind"] for it in listed} == {"WorkflowRun"}
    assert listed[2]["status"]["output"]["approver"] == "ann"


def test_files_are_checked_with_their_lines_and_replace_a_whole_spec(cli, namespace):
    text = "startAt: a\nstates:\n  a:\n    type: Task\n    function: gone\n    next: b\n"
    Path("bare.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert "bare.yaml:6: Workflow 'flow': spec.states.a.next: there is no state 'b'" in cli.error(
        "wf create flow -f bare.yaml"
    )
    Path("bare.yaml").write_text(text + "  b: {type: Succeed}\n")
    assert "give --name" in cli.error("wf create -f bare.yaml")
    assert cli("wf validate -f bare.yaml --offline").err == ""
    assert "'gone' does not exist" in cli("wf validate -f bare.yaml").err
    assert yaml.safe_load(cli("wf create flow -f bare.yaml --dry").out)["kind"] == "Workflow"
    cli("spec init")
    cli("wf create flow -f bare.yaml --spec")
    assert "'gone' does not exist" in cli("spec apply").err
    assert cli("wf list").out.split()[6:] == ["flow", "a", "2", "-", "False", namespace]
    assert "function 'gone' does not exist" in cli.error("wf run flow --wait")
    Path("bare.json").write_text(json.dumps(graph(only=SUCCEED)))
    cli("wf update flow -f bare.json")
    assert cli.json("wf get flow")["spec"] == graph(only=SUCCEED)
    Path("in.json").write_bytes('\ufeff"é"\r\n'.encode())
    assert json.loads(cli("wf run flow --input @in.json --wait").out) == "é"
    assert "text needs quotes" in cli.error("wf run flow --input hello")
    cli("spec destroy")
    assert "no workflow 'flow'" in cli.error("wf run flow")


def test_a_run_is_one_story_with_steps_spans_and_metrics(
    cli, fissile, cli_platform, namespace, collector
):
    cli.function("work", WORK)
    child = {"type": "Task", "function": {"type": "workflow", "name": "inner"}, "end": True}
    spec = graph(flaky=task(retry=QUICK, resultPath="$.first", next="child"), child=child)
    inner = graph(a=task(inputPath="$.first.headers", outputPath="$.got"))
    fissile.apply(workflow(inner, "inner"), workflow(spec, "story"))
    run = fissile.start("story", {"failures": 1})
    assert run.result(60) == {"X-Fission-Workflow-Run": run.name, "X-Fission-Workflow-Attempt": "2"}

    assert [(it["type"], it["step"]) for it in run.history()[:6]] == [
        ("RunStarted", ""),
        ("StepScheduled", "flaky"),
        ("StepFailed", "flaky"),
        ("StepScheduled", "flaky:backoff"),
        ("TimerFired", "flaky:backoff"),
        ("StepScheduled", "flaky"),
    ]
    flaky, child = run.steps(io=True)
    assert (flaky["input"], flaky["output"]["got"]) == ({"failures": 1},) * 2
    failed, succeeded = flaky["attempts"]
    assert (failed["error"]["type"], succeeded["error"]) == ("Fission.FunctionError", None)
    assert flaky["started"] < failed["finished"] < succeeded["started"] < flaky["finished"]
    assert fissile.run(child["attempts"][0]["invocation"]).status()["parent"] == run.name

    def story():
        text = cli(f"trace {run.name} -n {namespace}").out
        return text.count("| working on") == 3 and text

    told = eventually(story)
    assert re.findall(r"^( *)(?:run \S+ of )?n\d+/(\w+): (\w+)", told, re.MULTILINE) == [
        ("", "story", "succeeded"),
        ("    ", "work", "failed"),
        ("    ", "work", "succeeded"),
        ("    ", "inner", "succeeded"),
        ("        ", "work", "succeeded"),
    ], told
    assert "RuntimeError: not yet" in told
    assert "from step flaky" in told
    assert len(cli.json(f"fn invocations -n {namespace}")) == 3

    (root,) = collector.named("run story", 1)

    def tree(parent):
        found = [it for it in collector.spans if it.parent_span_id == parent.span_id]
        assert all(it.trace_id == root.trace_id for it in found)
        return [(it.name, tree(it)) for it in sorted(found, key=lambda it: it.start_time_unix_nano)]

    attempt = ("step flaky", [("work", [])])
    nested = ("step child", [("run inner", [("step a", [("work", [])])])])
    eventually(lambda: tree(root) == [attempt, attempt, nested])

    fissile.apply(workflow(graph(a=wait(signal="go")), "idle"))
    fissile.start("idle")
    with Client(cli_platform.api, cli_platform.token).transport.open("GET", "/metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
    values = {
        (it.name.removeprefix("fission_workflow_"), *sorted(it.labels.values())): it.value
        for family in families
        for it in family.samples
        if it.labels.pop("workflow_namespace", "") == namespace
    }
    assert values["runs_total", "Succeeded", "story"] == 1
    assert (values["active_runs", "idle"], values["active_runs", "story"]) == (1, 0)
    assert values["step_duration_seconds_count", "failed", "flaky", "story"] == 1


def test_a_map_shows_its_progress_and_is_redriven_from_the_item_that_failed(cli, fissile, tmp_path):
    cli.function("work", WORK)
    (blocker := tmp_path / "blocker").touch()
    fissile.apply(workflow(graph(m=each(graph(b=task(outputPath="$.got")), maxConcurrency=1))))
    items = [0, 1, {"unless": str(blocker)}, 3]
    run = fissile.start("flow", items)
    with pytest.raises(RunFailed, match="Blocked: by a file") as failure:
        run.result(60)
    assert (failure.value.error_type, failure.value.step) == ("Fission.BranchFailed", "m/2/b")
    assert re.search(r"m +2 of 4", cli(f"wf runs describe {run.name}").out)
    blocker.unlink()
    cli(f"wf runs redrive {run.name}")
    assert run.result(60) == items
    assert [len(step["attempts"]) for step in run.steps()] == [1, 1, 2, 1]
    with pytest.raises(Conflict, match="only one that failed"):
        run.redrive()

    fissile.apply(workflow(graph(a=FAIL)))
    assert "no failed step" in cli.error(f"wf runs redrive {fissile.start('flow').name}")


def test_an_events_trace_has_its_run_and_the_log_of_a_step_that_hangs(cli, fissile, namespace):
    cli.function("work", "import time\ndef main():\n    print('begun')\n    time.sleep(30)")
    fissile.apply(workflow(graph(a=task())))
    cli(f"mqt create starter --workflow flow --topic {namespace}.in")
    fissile.publish(f"{namespace}.in", {})
    told = eventually(
        lambda: "| begun" in (text := cli.run(f"trace {namespace}.in:1").out) and text
    )
    (run,) = fissile.runs()
    assert f"    run {run.name} of {namespace}/flow: waiting (call work until" in told
    assert f"invocation {run.steps()[0]['attempts'][0]['invocation']}" in told
    run.cancel()


APP = """
from fissile_sdk import App, Steps

app = App("shop")

@app.function()
def double(number: int) -> int:
    return 2 * number

@app.workflow()
def count(step: Steps, numbers: list[int]) -> int:
    step.run("note", print, "noted")
    doubled = step.map("double", double, numbers)
    step.wait_for("go", timeout="3d")
    return sum(doubled) + 2**70
"""


def test_a_run_in_code_is_shown_in_the_same_ways(cli, fissile, namespace, collector):
    Path("shop.py").write_text(APP)
    cli("deploy shop.py")
    run = fissile.start("shop-count", [1, 2], id="A/1")
    eventually(lambda: "signal go, until" in cli(f"wf runs describe {run.name}").out, timeout=60)
    assert [(it["step"], it["kind"], it["state"], it["output"]) for it in run.steps(io=True)] == [
        ("note", "run", "succeeded", None),
        ("double", "map", "succeeded", None),
        ("double[0]", "call", "succeeded", 2),
        ("double[1]", "call", "succeeded", 4),
        ("go", "signal", "waiting", None),
    ]
    drawn = cli(f"wf runs graph {run.name}").out
    assert ("s1 --> s2" in drawn, "class s2 waiting" in drawn) == (True, True)
    run.signal("go")
    assert cli(f"wf runs result {run.name}").out == f"{2**70 + 6}\n"
    trace = f"trace {run.name} -n {namespace}"
    told = eventually(lambda: "| noted" in (text := cli(trace).out) and text)
    assert "from step note" in told, told
    assert "from its run, to go on" not in told, told
    assert "from step double[1]" in told, told
    by_id = cli(f"trace shop-count/A/1 -n {namespace}").out
    assert (f"run {run.name} " in by_id, "from step double[1]" in by_id) == (True, True), by_id
    (root,) = collector.named("run shop-count", 1)
    (note,) = collector.named("step note", 1)
    assert note.parent_span_id == root.span_id
    assert {it.trace_id for it in collector.named("shop-double", 2)} == {root.trace_id}


def test_values_of_any_kind_and_size(cli, fissile):
    cli.function("work", WORK)
    fissile.apply(workflow(graph(a=task())))
    assert fissile.start("flow", {"text": "<b>plain</b>"}).result(60) == "<b>plain</b>"
    assert fissile.start("flow", {"text": ""}).result(60) is None
    large = fissile.start("flow", {"text": "é" * 1_000_000}, id="a b.*>/é")
    assert large.result(60) == "é" * 1_000_000
    assert large.status()["outputRef"].startswith(f"/v2/runs/{large.name}/result")
    fissile.apply(workflow(graph(a=SUCCEED)))
    deep = json.loads("[" * 200 + "]" * 200)
    run = fissile.start("flow", deep)
    assert (run.result(60), "outputRef" in run.status()) == (deep, True)
    assert run.history(io=True)[0]["input"] == deep


def test_lists_have_pages_and_tokens_keep_to_their_namespace(cli, fissile, cli_platform, namespace):
    fissile.apply(workflow(graph(a=wait(signal="go"))))
    started = [fissile.start("flow", number) for number in range(5)]
    runs = Runs(Client(cli_platform.api, cli_platform.token, namespace=namespace))
    paged = [it["metadata"]["name"] for it in runs.all(limit=2)]
    assert paged == [run.name for run in reversed(started)]
    cli(f"wf runs cancel {started[0].name}")
    with pytest.raises(RunFailed, match="Cancelled"):
        started[0].result(30)
    with pytest.raises(TimeoutError):
        started[1].result(0)
    cli(f"wf runs delete {started[1].name}")
    with pytest.raises(NotFound):
        started[1].status()
    assert [run.name for run in fissile.runs(phase="Running")] == paged[:3]
    assert "runs under way" in cli.run("check").out

    token = cli(f"token create --name {namespace} --access read -n {namespace}").out.strip()
    reader = Fissile(cli_platform.api, token, namespace=namespace)
    run = reader.run(started[2].name)
    assert run.status()["phase"] == "Running"
    elsewhere = Fissile(cli_platform.api, token).run(run.name)
    for refused in (run.cancel, run.delete, run.redrive, elsewhere.status, elsewhere.history):
        with pytest.raises(Forbidden):
            refused()
    with pytest.raises(Forbidden):
        reader.start("flow")


def test_the_list_of_runs_fits_a_terminal(fissile, cli_platform, namespace):
    long = "a-state-whose-name-goes-on-and-on-for-fifty-five-letters"
    fissile.apply(workflow(graph(**{long: wait(signal="go")})))
    run = fissile.start("flow", 1, id="x" * 100)
    listing = "wf", "runs", "list", "-n", namespace
    eventually(lambda: long in cli_platform.cli(*listing).stdout)
    heading, row = on_terminal(cli_platform, *listing).splitlines()
    assert heading.split() == ["NAME", "WORKFLOW", "PHASE", "ACTIVE", "AGE", "ID"]
    assert row.split()[:3] == [run.name, "flow", "Running"]
    assert len(row) <= 120


def test_an_object_starts_follows_cancels_and_deletes_its_run(
    cli, fissile, cli_platform, namespace
):
    client = Client(cli_platform.api, cli_platform.token, namespace=namespace)

    def declared(name, given="", **annotations):
        metadata = {"name": name, "annotations": annotations}
        spec = {"workflowRef": "flow", "input": given}
        return {"kind": "WorkflowRun", "metadata": metadata, "spec": spec}

    def shown(name, **wanted):
        eventually(lambda: wanted.items() <= client.get("WorkflowRun", name)["status"].items())

    with pytest.raises(Invalid, match="workflow 'flow' does not exist"):
        fissile.apply(declared("one"))
    spec = graph(a=wait(signal="go", next="b"), b=wait(signal="go"))
    fissile.apply(workflow(spec), declared("one"), declared("two"))
    assert fissile.run("one").history(io=True)[0]["input"] == ""
    fissile.run("one").signal("go")
    shown("one", phase="Running", activeStates=["b"])
    fissile.run("one").signal("go", [])
    shown("one", phase="Succeeded", output=[])
    with pytest.raises(Invalid, match="cannot change"):
        fissile.apply(declared("one", 1))

    cancelling = {"fission.io/cancel-requested": "true"}
    fissile.apply(declared("two", **cancelling), declared("never", **cancelling))
    shown("two", phase="Cancelled")
    shown("never", phase="Cancelled")
    client.delete("WorkflowRun", "one")
    fissile.run("two").delete()
    assert (list(fissile.runs()), len(client.all("WorkflowRun"))) == ([], 1)


@pytest.mark.oldest_server
def test_runs_go_on_after_a_kill_and_after_a_restore(start_platform, nats_program, tmp_path):
    old = start_platform()
    (code := tmp_path / "work.py").write_text(WORK)
    old.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    old.cli("fn", "create", "work", "--env", "python", "--code", code)
    fissile = Fissile(old.api, old.token)
    mapping = each(graph(b=task(outputPath="$.got")), "$.items", resultPath="$.items", next="ask")
    spec = graph(m=mapping, ask=wait(signal="go", resultPath="$.go", next="nap"))
    spec["states"]["nap"] = wait(duration="10ms")
    fissile.apply(workflow(spec))
    given = {"items": list(range(200)), "large": "x" * 2_000_000}
    run = fissile.start("flow", given, id="kept")
    eventually(lambda: run.status().get("progress", [{"done": 1}])[0]["done"])
    old.kill("workflows")
    eventually(lambda: run.status().get("activeStates") == ["ask"], timeout=90)
    old.cli("backup", tmp_path / "all.tar.gz")
    old.stop()

    new = Platform(tmp_path / "new", "--nats-server", nats_program)
    new.cli("restore", tmp_path / "all.tar.gz")
    with new:
        fissile = Fissile(new.api, new.token)
        run = fissile.start("flow", id="kept")
        assert [it.name for it in fissile.runs()] == [run.name]
        run.signal("go", 1)
        assert run.result(60) == given | {"go": 1}
        assert [len(step["attempts"]) for step in run.steps()] == [1] * 202
