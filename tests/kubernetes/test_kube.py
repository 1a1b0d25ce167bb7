"""The client, on a real API server; and on a stand-in for failures that one does not have."""

import asyncio
import itertools
import re
import ssl
import time
from contextlib import aclosing, asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from fissile.kube.client import Kube, Selection
from fissile.kube.discovery import discover
from fissile.kube.errors import Expired, Unauthenticated
from fissile.kube.informer import Informer
from fissile.kube.kinds import CONFIG_MAPS, DEPLOYMENTS, NODES, PODS, SECRETS, Kind
from fissile.kube.names import dns_label, from_kube, to_kube
from fissile.kube.settings import KubeSettings
from fissile.kube.watch import watch
from fissile.model.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from fissile.model.names import check_name
from fissile.service.tasks import stop
from tests.kubernetes.kubeconfigs import connect
from tests.kubernetes.mirroring import install, new_namespace, open_definition, succeeds, token_for
from tests.support.waiting import until

LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


@pytest.fixture
async def kube(control_plane):
    async with Kube.connect(KubeSettings(kubeconfig=str(control_plane.kubeconfig))) as kube:
        yield kube


@pytest.fixture
async def namespace(kube):
    return await new_namespace(kube)


def item(name, **data):
    return {"metadata": {"name": name, "labels": {"ours": "yes"}}, "data": data}


def ours(namespace, **more):
    return Selection(CONFIG_MAPS, namespace, labels="ours", **more)


@asynccontextmanager
async def running(informer):
    task = asyncio.create_task(informer.run())
    try:
        yield informer
    finally:
        await stop(task)


def test_every_name_has_one_legal_spelling_and_comes_back():
    middles = (it for size in range(6) for it in itertools.product("a-_0", repeat=size))
    names = [f"a{''.join(middle)}1" for middle in middles] + ["a" + "_" * 61 + "a", "a"]
    spelled = {to_kube(check_name(name)): name for name in names}
    assert len(spelled) == len(names)
    for theirs, name in spelled.items():
        assert re.fullmatch(rf"(?=.{{,253}}$){LABEL}(\.{LABEL})*", theirs)
        assert from_kube(theirs) == name
        assert "_" in name or theirs == name


def test_a_mask_that_we_did_not_write_takes_nobodys_name():
    for theirs in ("a-b." + "0" * 63, "a-b.01" + "0" * 61, "ab.1" + "0" * 62):
        with pytest.raises(Invalid):
            check_name(from_kube(theirs))


def test_labels_suit_a_service_and_keep_names_apart():
    parts = [("a_b",), ("a-b",), ("a", "b"), ("1",), ("x" * 63, "1"), ("x" * 63, "2")]
    labels = {dns_label(*it) for it in parts}
    assert len(labels) == len(parts)
    assert all(re.fullmatch("[a-z][-a-z0-9]{0,61}[a-z0-9]", label) for label in labels)


async def test_writes_and_their_refusals(kube, namespace):
    address = CONFIG_MAPS, namespace, "a"
    first = await kube.create(CONFIG_MAPS, namespace, item("a", x="1"))
    await kube.patch(*address, {"data": {"y": "2"}})
    await kube.patch(*address, [{"op": "remove", "path": "/data/x"}])
    await kube.apply(CONFIG_MAPS, namespace, item("a", z="3"))
    assert (await kube.get(*address))["data"] == {"y": "2", "z": "3"}

    for refusal, cause, attempt in [
        (Conflict, "already exists", kube.create(CONFIG_MAPS, namespace, item("a"))),
        (Conflict, "modified", kube.replace(CONFIG_MAPS, namespace, first)),
        (Conflict, "UID", kube.delete(*address, uid="another")),
        (Invalid, "metadata.name", kube.create(CONFIG_MAPS, namespace, item("A"))),
        (Invalid, "cannot be the name", kube.get(CONFIG_MAPS, namespace, "../secrets")),
        (Invalid, "cannot be the name", kube.delete(CONFIG_MAPS, namespace, "")),
        (NotFound, r"a\?watch", kube.get(CONFIG_MAPS, namespace, "a?watch=true")),
    ]:
        with pytest.raises(refusal, match=cause):
            await attempt
    assert [await kube.delete(*address) for _ in range(2)] == [True, False]


async def test_lists_come_in_pages_and_may_leave_out_values(kube, namespace):
    for name in "abcde":
        await kube.create(CONFIG_MAPS, namespace, item(name, x="1"))
    assert [len(page.items) async for page in kube.pages(ours(namespace), 2)] == [2, 2, 1]
    listed = (await kube.list(ours(namespace), 2)).items
    assert [(it["kind"], it["metadata"]["name"]) for it in listed] == [
        ("ConfigMap", name) for name in "abcde"
    ]
    bare = await kube.list(ours(namespace, fields="metadata.name=c", metadata_only=True))
    assert ["data" in it for it in bare.items] == [False]


async def test_selectors_reach_the_server_as_they_were_written(kube, namespace):
    await kube.create(CONFIG_MAPS, namespace, item("a"))
    for labels, count in {"ours in (yes, no),!other": 1, "ours,ours!=yes": 0}.items():
        assert len((await kube.list(Selection(CONFIG_MAPS, namespace, labels))).items) == count
    with pytest.raises(Invalid, match=re.escape("a+b&limit%41#é")):
        await kube.list(Selection(CONFIG_MAPS, namespace, fields="a+b&limit%41#é=1"))


async def test_a_watch_carries_the_largest_object(kube, namespace):
    start = (await kube.list(ours(namespace))).version
    # The API server writes each of these as six bytes.
    text = "<" * 1_040_000
    await kube.create(CONFIG_MAPS, namespace, item("a", text=text))
    async with asyncio.timeout(60), aclosing(watch(kube, ours(namespace), start)) as changes:
        assert (await anext(changes)).object["data"] == {"text": text}


async def test_a_version_from_the_future_counts_as_expired(kube, namespace):
    with pytest.raises(Expired):
        await kube.call("GET", CONFIG_MAPS.path(namespace), query={"resourceVersion": "999999999"})


async def test_kinds_are_found_by_any_of_their_names(kube):
    for written, kind in {
        "PO": PODS,
        "nodes": NODES,
        "Deployment.v1.apps": DEPLOYMENTS,
        "deploy.apps": DEPLOYMENTS,
    }.items():
        assert await discover(kube, written) == kind
    with pytest.raises(NotFound, match="did you mean 'secrets'"):
        await discover(kube, "secrtes")


async def test_an_informer_starts_when_its_kind_arrives(kube, namespace):
    group = f"{namespace}.example.com"
    widgets = Kind(f"{group}/v1", "Widget", "widgets")
    async with running(Informer(kube, Selection(widgets, namespace))) as informer:
        await informer.tried.wait()
        assert isinstance(informer.problem, NotFound)
        await install(kube, open_definition(group, "Widget", "widgets"))
        await kube.create(widgets, namespace, item("a", large="x" * 500_000))
        await until(lambda: informer.get(namespace, "a") and informer.problem is None)
    assert await discover(kube, f"widget.{group}") == widgets


async def test_a_pod_follows_its_token_when_that_is_rotated(
    kube, namespace, own_control_plane, tmp_path, monkeypatch
):
    token = await token_for(kube, namespace, [([""], ["configmaps"], ["list"])])
    (tmp_path / "ca.crt").write_bytes(own_control_plane.certificate.read_bytes())
    (tmp_path / "namespace").write_text(namespace)
    (tmp_path / "token").write_text("expired")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(own_control_plane.port))

    async with Kube.connect(KubeSettings(service_account_dir=tmp_path)) as pod:
        with pytest.raises(Unauthenticated):
            await pod.list(ours(pod.namespace))
        (tmp_path / "token").write_text(f"{token}\n")
        await until(lambda: succeeds(pod.list(ours(pod.namespace))))
        with pytest.raises(Forbidden, match="cannot watch resource"):
            await anext(watch(pod, Selection(SECRETS, namespace), "1"))

    (tmp_path / "ca.crt").write_text(ssl.DER_cert_to_PEM_cert(b"none"))
    with pytest.raises(Invalid, match="service account"):
        async with Kube.connect(KubeSettings(service_account_dir=tmp_path)):
            pass


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "no such file"), ("users: [token: hidden", "cannot use"), ("contexts: []", "other")],
)
async def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text, cause):
    path = tmp_path / "config"
    if text:
        path.write_text(text)
    with pytest.raises(Invalid, match=cause) as caught:
        async with Kube.connect(KubeSettings(kubeconfig=str(path), kube_context="other")):
            pass
    assert str(path) in str(caught.value)
    assert "hidden" not in str(caught.value)


async def test_lost_history_is_reported_and_an_informer_makes_up_for_it(
    kube, namespace, own_control_plane
):
    for name in ("kept", "changed", "deleted", "remade"):
        await kube.create(CONFIG_MAPS, namespace, item(name))
    start = (await kube.list(ours(namespace))).version
    informer, told = Informer(kube, ours(namespace)), []
    async with running(informer):
        await informer.loaded.wait()
    informer.listeners.append(
        lambda old, new: told.append(((old or new)["metadata"]["name"], bool(old), bool(new)))
    )
    await kube.patch(CONFIG_MAPS, namespace, "changed", {"data": {"x": "1"}})
    for name in ("deleted", "remade"):
        await kube.delete(CONFIG_MAPS, namespace, name)
    await kube.create(CONFIG_MAPS, namespace, item("remade"))
    async with aclosing(watch(kube, ours(namespace), start)) as changes:
        seen = [(await anext(changes)).type for _ in range(4)]
    assert seen == ["MODIFIED", "DELETED", "DELETED", "ADDED"]

    own_control_plane.kill_api_server()
    async with running(informer):
        try:
            await until(lambda: isinstance(informer.problem, Unavailable))
        finally:
            await asyncio.to_thread(own_control_plane.start_api_server)
        await until(lambda: len(told) >= 4 and informer.problem is None)
    assert sorted(told) == [
        ("changed", True, True),
        ("deleted", True, False),
        ("remade", False, True),
        ("remade", True, False),
    ]
    own_control_plane.compact()
    with pytest.raises(Expired):
        await anext(watch(kube, ours(namespace), start))


async def test_a_watch_resumes_from_a_bookmark_and_pauses_after_every_failure(tmp_path):
    def event(change, version):
        return web.json_response(
            {"type": change, "object": {"metadata": {"resourceVersion": version}}}
        )

    answers = [
        event("BOOKMARK", "7"),
        web.Response(status=503, text="<html>down</html>"),
        web.Response(text="<html>log in</html>"),
        web.json_response({"kind": "PodList"}),
        web.Response(status=429, headers={"Retry-After": "1"}),
        event("ADDED", "8"),
    ]
    for answer in answers:
        answer.text = f"{answer.text}\n"
    asked, problems = [], []

    async def serve(request):
        asked.append((request.query["resourceVersion"], time.monotonic()))
        return answers.pop(0)

    async with (
        RawTestServer(serve) as server,
        connect(tmp_path, server) as kube,
        aclosing(watch(kube, Selection(PODS), "1", problems.append)) as changes,
    ):
        assert [(await anext(changes)).version for _ in range(2)] == ["7", "8"]
    assert [version for version, _ in asked] == ["1", "7", "7", "7", "7", "7"]
    pauses = [later - earlier for (_, earlier), (_, later) in itertools.pairwise(asked)]
    assert min(pauses) >= 0.07
    assert pauses[-1] >= 0.99
    assert [type(it).__name__ for it in problems if it] == ["Unavailable"] * 3 + ["Throttled"]
