"""Workflows and their runs, with kubectl alone."""

from fissile.components.workflows import component
from fissile.storage.runs import Runs
from tests.graphs.specs import graph, wait, workflow
from tests.support.waiting import until
from tests.triggers.support import running


def run(name):
    spec = {"workflowRef": "flow", "input": {"note": "", "none": None, "price": 1.5}}
    return {"kind": "WorkflowRun", "metadata": {"name": name}, "spec": spec}


async def test_an_object_starts_a_run_shows_it_cancels_it_and_deletes_it(site, api, connect):
    runs = Runs(api.bus)

    async def status(name):
        return (await site.get("WorkflowRun", name))["status"]

    async def only_two_is_left():
        return [it.name async for it in runs.index.scan()] == ["two"]

    async with running(connect, api.bus, component, "workflows"):
        await site.apply(run("one"), workflow(graph(ask=wait(signal="go", next="nowhere"))))
        refusal = await site.until_ready_is("Workflow", "flow", "Invalid")
        assert "spec.states.ask.next: there is no state 'nowhere'" in refusal["message"]
        await site.until_ready_is("WorkflowRun", "one", "Pending")

        await site.apply(workflow(graph(ask=wait(signal="go", resultPath="$.go"))), run("two"))
        await site.until_ready_is("WorkflowRun", "one", "Running")
        assert (await status("one"))["activeStates"] == ["ask"]
        await runs.signal(site.namespace, "one", "go", "7")
        assert (await site.until_ready_is("WorkflowRun", "one", "Succeeded"))["status"] == "True"
        ended = await status("one")
        assert ended["output"] == run("one")["spec"]["input"] | {"go": 7}
        assert ended["recentEvents"][-1]["type"] == "RunSucceeded"

        await site.until_ready_is("WorkflowRun", "two", "Running")
        cancelling = {"metadata": {"annotations": {"fission.io/cancel-requested": "true"}}}
        await site.patch("WorkflowRun", "two", cancelling)
        await site.until_ready_is("WorkflowRun", "two", "Cancelled")
        await site.delete("WorkflowRun", "one")
        await until(only_two_is_left)

        name = (await api.post("/v2/workflows/flow/runs", {})).json["name"]
        assert await site.get("WorkflowRun", name) is None
        await api.delete("/v2/runs/two")
        assert await site.get("WorkflowRun", "two") is None
