"""`fissile check --fission`"""

import asyncio

from tests.controller.harness import (
    HELLO,
    environment,
    function,
    literal,
    package,
    route,
    subscription,
)
from tests.kubernetes.mirror.test_fission_clients import STORED


async def test_check_names_what_would_not_carry_over(site, control_plane, offline, monkeypatch):
    on_node = {"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}
    # As Fission's CLI writes them.
    bare = {"name": "plain", "resources": {}}
    container = bare | {"env": [{"name": "MODE", "value": "live"}]}
    plain = {"image": "a", "container": container, "podspec": {"containers": [bare]}}
    await site.apply(
        environment("plain", runtime=plain),
        environment(),
        environment(
            "rust", runtime={"image": "fission/rust-env"}, builder={"image": "fission/rust-builder"}
        ),
        environment("mounted", runtime={"image": "a", "podspec": on_node}),
        package(source=literal(HELLO), deployment=STORED),
        package("image", deployment={"oci": {"image": "a/b"}}),
        function(state={}),
        function("fine"),
        function("negative", functionTimeout=-1),
        route("a", f"/{site.namespace}"),
        route("b", f"/{site.namespace}", methods=["GET", "PUT"]),
        subscription("sqs", mqtkind="keda", messageQueueType="aws-sqs-queue"),
    )
    chart = "chart=fission-all-1.27.0"
    await asyncio.to_thread(control_plane.kubectl, "label", "namespace", site.namespace, chart)
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    done = await asyncio.to_thread(offline.run, "check --fission")

    def said(subject):
        noun, _, name = subject.rpartition(" ")
        lines = (it for it in done.out.splitlines() if f"{noun} {site.namespace}/{name}" in it)
        return [(line[0] != "!", line.partition(": ")[2]) for line in lines]

    assert done.status == 1
    for subject, is_fault, cause in [
        ("environment python", False, "in place of Fission's"),
        ("environment rust", False, "runs as root"),
        ("environment mounted", True, "hostPath"),
        ("package hello", False, "Fission's storage service"),
        ("package hello", False, "compiled code"),
        ("package image", True, "spec.deployment.oci"),
        ("function hello", False, "its state stays"),
        ("function negative", True, "functionTimeout"),
        ("HTTP trigger b", True, "already exists (a)"),
        ("trigger sqs", True, "outside broker"),
    ]:
        assert any(it == is_fault and cause in text for it, text in said(subject)), done.out
    assert said("environment plain") == said("function fine") == said("HTTP trigger a") == []
    assert f"! namespace {site.namespace}: uninstalling Fission deletes it" in done.out
    assert site.namespace in next(it for it in done.out.splitlines() if "namespaces={" in it)


async def test_check_says_so_if_it_may_not_read_the_whole_cluster(site, offline, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(site.kubeconfig))
    assert "cannot list resource" in await asyncio.to_thread(offline.error, "check --fission")
