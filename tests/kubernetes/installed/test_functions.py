"""Functions and apps on the installed chart."""

import asyncio
import hmac
from pathlib import Path

import httpx2
import pytest
import yaml
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.builder.projects import wheel
from tests.kubernetes.installed.support import names
from tests.support.readme import run_app, run_step, save_files, steps
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(400)


def test_the_walk_through_works_unchanged(fissile):
    save_files(fissile.folder)
    for step in steps():
        run_step(fissile, *step)
    assert {"hello.world", "shout"} <= names(fissile.cluster.get("functions.fission.io")["items"])


def test_status_gives_the_address_that_reaches_the_api(fissile, monkeypatch):
    assert f"api        {fissile.api}\n" in fissile.cli("status").stdout
    context = fissile.cluster.kubectl("config", "current-context").strip()
    monkeypatch.setitem(fissile.env, "KUBECONFIG", str(fissile.cluster.kubeconfig))
    monkeypatch.delitem(fissile.env, "FISSILE_TOKEN")
    assert "fissile-credentials" in fissile.cli("status", check=False).stderr
    assert f"api        {fissile.api}\n" in fissile.cli("--kube-context", context, "status").stdout


CALLER = """
import urllib.request
import fissile_sdk

def main():
    word = open("/secrets/default/words/first").read()
    fissile_sdk.publish("called", word)
    answers = [word]
    for url in "router.fission.svc", "router-internal.fission.svc:8889/fission-function":
        answers.append(urllib.request.urlopen(f"http://{url}/callee").read().decode())
    return " ".join(answers)
"""


def test_a_function_reads_a_real_secret_calls_the_router_and_publishes(with_python):
    fissile = with_python
    fissile.cluster.kubectl("create", "secret", "generic", "words", "--from-literal=first=open")
    fissile.deploy("callee", "def main(): return 'sesame'")
    fissile.deploy("caller", CALLER, "--secret=words", "--publishes=called")
    assert fissile.call("/caller") == (200, "open sesame sesame")
    assert fissile.cli("topic", "read", "called", "--from-start").stdout == "open\n"
    assert fissile.cli("function", "test", "--name=callee").stdout.strip() == "sesame"
    fissile.cli("function", "delete", "--name=caller")
    fissile.cluster.kubectl("delete", "secret", "words")


COUNTER = """
from fissile_sdk import state

LOADS = state.add("loads")

def main():
    return f"{LOADS > 0} {state.add('calls')}"
"""


def test_a_function_has_its_state_as_it_loads_and_in_calls(with_python):
    fissile = with_python
    fissile.deploy("counter", COUNTER, "--state")
    assert [fissile.call("/counter") for _ in range(2)] == [(200, "True 1"), (200, "True 2")]
    assert fissile.cli("fn", "state", "get", "--name=counter", "--key=calls").stdout == "2"
    fissile.cli("function", "delete", "--name=counter")


MANIFESTS = """
apiVersion: fission.io/v1
kind: Package
metadata: {name: applied}
spec:
  environment: {name: python, namespace: default}
  deployment: {type: literal, literal: ZGVmIG1haW4oKTogcmV0dXJuICdhcHBsaWVkJw==}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: applied}
spec:
  environment: {name: python, namespace: default}
  package:
    packageref: {name: applied, namespace: default}
  InvokeStrategy:
    StrategyType: execution
    ExecutionStrategy: {ExecutorType: newdeploy, MinScale: 0, MaxScale: 2}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: applied}
spec:
  relativeurl: /applied
  methods: [GET]
  functionref: {type: name, name: applied}
"""


def test_manifests_applied_with_kubectl_are_served(with_python):
    cluster = with_python.cluster
    cluster.apply(*yaml.safe_load_all(MANIFESTS))
    cluster.kubectl("wait", "--for=condition=Ready", "httptrigger/applied", "--timeout=90s")
    eventually(lambda: with_python.call("/applied") == (200, "applied"))


def test_the_readmes_app_works_unchanged(fissile):
    save_files(fissile.folder)
    run_app(fissile)
    labelled = fissile.cluster.kubectl("get", "functions.fission.io", "-l", "fissile.io/app=votes")
    assert "votes-count" in labelled
    fissile.cli("undeploy", "votes.py")


def test_a_source_package_is_built_in_a_builder_pod(fissile):
    source = fissile.folder / "source"
    source.mkdir()
    wheel(source, "greeting", "1.0", "TEXT = 'built'")
    (source / "requirements.txt").write_text("--no-index\n./greeting-1.0-py3-none-any.whl\n")
    (source / "app.py").write_text("import greeting\ndef main(): return greeting.TEXT")
    images = "--image=fission/python-env", "--builder=fission/python-builder"
    fissile.cli("env", "create", "--name=building", *images, "--poolsize=1")
    code = "--env=building", "--src=source/*", "--entrypoint=app.main"
    fissile.cli("function", "create", "--name=built", *code, "--url=/built")
    assert fissile.call("/built") == (200, "built")
    assert len(fissile.pods("fission-builder", "fissile.io/role=builder")) == 1


def call_tool(fissile, name, **arguments):
    async def call():
        headers = {"Authorization": f"Bearer {fissile.token}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
            Client(streamable_http_client(f"{fissile.api}/mcp", http_client=http)) as client,
        ):
            (tool,) = (it for it in (await client.list_tools()).tools if it.name.endswith(name))
            return (await client.call_tool(tool.name, arguments)).structured_content

    return asyncio.run(call())


def test_an_app_has_every_service_and_its_workflow_outlasts_a_deploy(fissile):
    project = fissile.folder / "shop"
    project.mkdir()
    wheel(project, "greeting", "1.0", "TEXT = 'thanks'")
    (project / "requirements.txt").write_text("--no-index\n./greeting-1.0-py3-none-any.whl\n")
    code = Path(__file__).with_name("app.py").read_text()
    (project / "shop.py").write_text(code)
    fissile.cluster.kubectl("create", "secret", "generic", "shop-hook", "--from-literal=key=k")
    fissile.cli("deploy", project)

    order = b'{"id": "a7", "cents": 250}'
    signed = {"X-Hub-Signature-256": f"sha256={hmac.new(b'k', order, 'sha256').hexdigest()}"}
    assert fissile.call("/shop/orders", order)[0] == 401
    assert fissile.call("/shop/orders", order, signed) == (200, '"thanks 250"')
    untyped = fissile.cli("topic", "publish", "shop.placed", '--data={"id": "a8"}', check=False)
    assert untyped.returncode
    assert "cents" in untyped.stderr
    eventually(lambda: call_tool(fissile, "up", key="begun") == {"value": "a7"}, 90)

    (project / "shop.py").write_text(code.replace('"first"', '"second"'))
    fissile.cli("deploy", project)
    # The run ends on the code that began it, with a signal from the new code.
    assert fissile.call("/shop/orders/a7/approval", b"") == (200, '["first second"]')
    fissile.cli("undeploy", project)
    assert not fissile.cluster.get("functions.fission.io", "--selector=fissile.io/app")["items"]
    fissile.cluster.kubectl("delete", "secret", "shop-hook")
