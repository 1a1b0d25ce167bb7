"""The generated CustomResourceDefinitions."""

import re
from pathlib import Path

import pytest
import yaml

from fissile.components.controller.kubernetes import crds
from fissile.components.controller.kubernetes.cluster import Cluster
from fissile.components.controller.kubernetes.pruned_fields import with_stand_ins
from fissile.components.controller.kubernetes.translation import (
    desired_state,
    document_of,
    object_of,
    resource_of,
    with_pruned_fields,
)
from fissile.kube.client import Kube, Selection
from fissile.kube.kinds import DEFINITIONS, fission_kind
from fissile.kube.settings import KubeSettings
from fissile.model.errors import Invalid
from fissile.model.resources.kinds import BY_KIND, parse_resource
from tests.controller.harness import environment, function, manifest, package, route, timer
from tests.kubernetes.mirroring import install, install_our_definitions, kind, new_namespace

ROOT = Path(__file__).parents[2]
MANIFESTS = ROOT / "tests/resources/manifests.yaml"


@pytest.fixture
async def kube(control_plane):
    async with Kube.connect(KubeSettings(kubeconfig=str(control_plane.kubeconfig))) as kube:
        await install_our_definitions(kube)
        yield kube


@pytest.mark.parametrize(
    ("folder", "merged"), [("charts/fissile/crds", 0), ("crds-merged-lists", 1)]
)
def test_the_files_are_current(folder, merged):
    committed = {path.name: path.read_text() for path in (ROOT / "deploy" / folder).iterdir()}
    assert committed == crds.files(merged), "run `make generate`"


async def test_a_manifest_of_every_kind_comes_back_from_the_cluster_as_it_was(kube):
    namespace = await new_namespace(kube)
    cluster, kinds = Cluster(kube, (namespace,)), set()
    text = MANIFESTS.read_text()
    text = re.sub("namespace: (shop|default)", f"namespace: {namespace}", text)
    for document in yaml.safe_load_all(text):
        resource, _ = parse_resource(document, namespace=namespace)
        stored = await cluster.write(resource, None)
        assert desired_state(resource_of(type(resource), stored)) == desired_state(resource)
        kinds.add(resource.kind)
    assert kinds == set(BY_KIND)


async def test_tenants_can_be_listed_and_a_new_one_is_refused_with_the_fix(kube):
    tenants = fission_kind("FissionTenant", "fissiontenants")
    with pytest.raises(Invalid, match="add the namespace to the chart's `namespaces`"):
        await kube.create(tenants, "", {"metadata": {"name": "a"}, "spec": {"namespace": "a"}})
    assert (await kube.list(Selection(tenants))).items == []


def test_stand_ins_give_back_what_they_stand_for():
    for document in yaml.safe_load_all(MANIFESTS.read_text()):
        if "spec" not in document:
            continue
        resource, _ = parse_resource(document)
        body = object_of(resource, None)
        stored = with_pruned_fields(resource, body, with_stand_ins(resource.spec, body["spec"]))
        read, _ = resource.parse(document_of(stored))
        assert desired_state(read) == desired_state(resource)
        if resource.kind == "Environment":
            assert stored["spec"]["builder"]["podspec"]["containers"] == []


async def test_the_schema_refuses_a_misspelt_field_and_a_wrong_type(kube):
    namespace = await new_namespace(kube)
    for document, cause in [
        (timer(timezon="UTC"), 'unknown field "spec.timezon"'),
        (function(concurrency="many"), "spec.concurrency"),
        ({"kind": "Package", "metadata": {"name": "empty"}}, "spec: Required"),
    ]:
        served = kind(document["kind"])
        with pytest.raises(Invalid, match=cause):
            await kube.call(
                "POST",
                served.path(namespace),
                document | served.type_fields,
                query={"fieldValidation": "Strict"},
            )


def scaled(executor, **numbers):
    return {"InvokeStrategy": {"ExecutionStrategy": {"ExecutorType": executor, **numbers}}}


def alias(**spec):
    return manifest("FunctionAlias", "live", functionName="hello", **spec)


def running(**runtime):
    return environment(runtime={"image": "a", **runtime})


GATEWAY = {"provider": "gateway", "gateway": {"parentRefs": [{"name": "edge"}]}}
WINDOW = {"name": "day", "start": "0 8 * * *", "duration": "1h", "target": 1}
REFUSED = [
    (environment(version=4), "less than or equal to 3"),
    (environment(poolsize=-1), "spec.poolsize"),
    (environment(allowedFunctionsPerContainer="many"), "Unsupported value"),
    (running(podspec={"hostPID": True}), "hostPID is not allowed"),
    (running(container={"securityContext": {"privileged": True}}), "privileged is not allowed"),
    (running(container={"securityContext": {"capabilities": {"add": ["KILL"]}}}), "KILL"),
    (environment(builder={"podspec": {"serviceAccountName": "admin"}}), "serviceAccountName"),
    (package(deployment={"url": "http://a/b", "checksum": {"type": "md5"}}), "md5"),
    (function(**scaled("container", MaxScale=1)), "podspec is required"),
    (function(**scaled("newdeploy")), "MaxScale must be"),
    (function(**scaled("newdeploy", MinScale=3, MaxScale=2)), "MaxScale must be"),
    (function(**scaled("newdeploy", MaxScale=1, TargetCPUPercent=101)), "TargetCPUPercent"),
    (function(**scaled("lambda", MaxScale=1)), "Unsupported value"),
    (function(**scaled("newdeploy", MaxScale=1), provisionedConcurrency={"target": 1}), "poolmgr"),
    (function(provisionedConcurrency={"target": 1, "windows": [WINDOW, WINDOW]}), "Duplicate"),
    (function(podspec={"hostNetwork": True}), "hostNetwork is not allowed"),
    (function(versioning={"retain": 0}), "versioning.retain"),
    (alias(), "exactly one of"),
    (alias(version="hello-v1", weight=5), "needs a secondaryVersion"),
    (alias(version="hello-v1", secondaryVersion="hello-v1"), "must differ"),
    (route(url=""), "relativeurl is required"),
    (route(url="hello"), "must start with /"),
    (route(url="/"), "only root path"),
    (route(prefix="/a/../b"), "'..' segment"),
    (route(url="/readyz"), "belongs to the router"),
    (route(corsConfig={"allowOrigins": ["*"], "allowCredentials": True}), "list the origins"),
    (route(routeConfig={"provider": "gateway"}), "parentRefs is required"),
    (route(routeConfig=GATEWAY | {"tls": "a"}), "tls is for ingress"),
    (timer(functionref={"type": "label", "name": "a"}), "Unsupported value"),
]
# Placeholders, short forms and repeats. Fission's CRDs refuse most of them.
ACCEPTED = [
    environment(allowedFunctionsPerContainer="", builder={"podspec": {"serviceAccountName": ""}}),
    running(container={"securityContext": {"privileged": False, "runAsUser": 7}}),
    package(deployment={"type": "", "url": "http://a/b", "checksum": {"type": "", "sum": ""}}),
    function(**scaled("", MaxScale=0), secrets=["my_db"], streaming={"protocol": ""}),
    function(**scaled("newdeploy", MaxScale=1), provisionedConcurrency={}),
    function(secrets=[{"name": "db", "mountPath": "a"}, {"name": "db", "mountPath": "b"}]),
    route(url="", prefix="/a..b", methods=["get", "get"], routeConfig={}, invocationMode=""),
    route(corsConfig={"allowOrigins": ["https://a.example"], "allowCredentials": True}),
    alias(version="hello-v1", packageDigest="", secondaryVersion=""),
]


async def test_the_api_server_refuses_what_could_not_run_and_takes_what_can(kube):
    namespace = await new_namespace(kube)
    for document, cause in REFUSED:
        with pytest.raises(Invalid):
            BY_KIND[document["kind"]].parse(document)
        with pytest.raises(Invalid, match=cause):
            await kube.create(kind(document["kind"]), namespace, document, dry_run=True)
    for document in ACCEPTED:
        stored = await kube.create(kind(document["kind"]), namespace, document, dry_run=True)
        BY_KIND[document["kind"]].parse(document_of(stored))


async def test_two_field_managers_each_keep_their_entry_of_a_merged_list(kube):
    namespace = await new_namespace(kube)
    for definition, document, field, entries in zip(
        crds.definitions(merged_lists=True),
        (function(), route()),
        ("secrets", "methods"),
        ([{"name": "a"}, {"name": "b"}], ["GET", "PUT"]),
        strict=True,
    ):
        # Under another group, so that other tests keep the chart's.
        names = {key: definition["spec"]["names"][key] for key in ("kind", "plural")}
        definition["spec"] |= {"group": "merged.example", "names": names}
        definition["metadata"]["name"] = f"{names['plural']}.merged.example"
        served = await install(kube, definition)
        for manager, entry in zip(("one", "two"), entries, strict=True):
            body = document | {"spec": document["spec"] | {field: [entry]}}
            stored = await kube.apply(served, namespace, body, manager=manager)
        assert stored["spec"][field] == entries
        await kube.delete(DEFINITIONS, "", definition["metadata"]["name"])
