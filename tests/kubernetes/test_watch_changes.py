"""What the kubewatcher puts on a lane, for changes on a real API server."""

import json
import re

import pytest

from fissile.bus import layout
from fissile.bus.subjects import subject_counts
from fissile.kube.client import Selection
from fissile.kube.kinds import DEFINITIONS, PODS, SECRETS, Kind
from fissile.model.errors import Unavailable
from fissile.triggers.kubewatcher import component
from fissile.triggers.kubewatcher.scope import Scope
from fissile.triggers.kubewatcher.store import WatchStore
from tests.kubernetes.watching import events, messages, new_space, space
from tests.support.waiting import until
from tests.triggers.support import changed, running
from tests.watches.support import controller

__all__ = ["controller", "space"]

GADGETS = Kind("watch.test/v1", "Gadget", "gadgets")


@pytest.fixture
def watcher(connect, bus, control_plane):
    def start(name="one", **settings):
        settings = {"kubeconfig": str(control_plane.kubeconfig)} | settings
        return running(connect, bus, component, name, **settings)

    return start


async def test_selectors_types_and_start_choose_the_events(watcher, controller, bus, space):
    await space.add("old", labels={"tier": "web"})
    async with watcher():
        every = await controller.start(space.trigger("every"))
        now = await controller.start(space.trigger("now", start="now"))
        web = await controller.start(space.trigger("web", selector="tier in (web, api)"))
        named = await controller.start(space.trigger("named", fieldSelector="metadata.name!=old"))
        gone = await controller.start(space.trigger("gone", events=["deleted"]))
        await space.add("new", 1)
        await space.set("new", 2, {"tier": "api"})
        await space.set("old", 3, {"tier": "db"})
        await space.remove("new")
        of_new = ["ADDED new 1", "MODIFIED new 2", "DELETED new 2"]
        assert await events(bus, every, 5) == [*of_new, "ADDED old 0", "MODIFIED old 3"]
        assert await events(bus, now, 4) == [*of_new, "MODIFIED old 3"]
        assert await events(bus, named, 3) == of_new
        assert await events(bus, gone, 1) == ["DELETED new 2"]
        # As in kubectl, coming into a selection is being added, and leaving it is being deleted.
        entering, leaving = ["ADDED new 2", "DELETED new 2"], ["ADDED old 0", "DELETED old 3"]
        assert await events(bus, web, 4) == entering + leaving


async def test_a_changed_field_fires_with_its_former_value_across_a_restart(
    watcher, controller, bus, space
):
    awkward = 'a "line"\r\nX-Evil: é\x7f'
    await space.add("a", awkward)
    async with watcher():
        trigger = await controller.start(space.trigger(changed="data.n"))
        await space.set("a", awkward, other="no event")
    await space.set("a", "x" * 40_000)
    await space.set("a", 2)
    await space.set("a", 3)
    async with watcher():
        first, large, last = (each.headers for each in await messages(bus, trigger, 3))
    assert json.loads(first["X-Kubernetes-Former-Value"]) == awkward
    assert large["X-Kubernetes-Former-Value-Omitted"] == "40002"
    assert last["X-Kubernetes-Former-Value"] == '"2"'


@pytest.mark.oldest_server
async def test_an_event_that_a_crash_left_unsent_is_sent_once(
    watcher, controller, bus, space, monkeypatch
):
    send, cut_off = WatchStore._send, set()

    async def send_some(store, name, *rest):
        if name.endswith("/sent"):
            await send(store, name, *rest)
        cut_off.add(name)
        raise Unavailable("cut off")

    await space.add("unsent")
    async with watcher():
        trigger = await controller.start(space.trigger(start="now"))
        monkeypatch.setattr(WatchStore, "_send", send_some)
        await space.add("sent")
        await until(lambda: cut_off)
    monkeypatch.undo()
    async with watcher():
        assert await events(bus, trigger, 1) == ["ADDED sent 0"]
        await controller.start(trigger)
        cut_off.clear()
        monkeypatch.setattr(WatchStore, "_send", send_some)
        await space.remove("unsent")
        await until(lambda: f"{space.name}/unsent" in cut_off)
    monkeypatch.undo()
    await space.add("z")
    async with watcher():
        assert await events(bus, trigger, 2) == ["DELETED unsent 0", "ADDED z 0"]


async def test_a_second_kubewatcher_takes_over_and_repeats_nothing(watcher, controller, bus, space):
    first = watcher("one")
    await first.__aenter__()
    trigger = await controller.start(space.trigger())
    async with watcher("two"):
        await space.add("a")
        for number in range(1, 21):
            await space.set("a", number)
            if number == 10:
                await first.__aexit__(None, None, None)
        modified = [f"MODIFIED a {number}" for number in range(1, 21)]
        assert await events(bus, trigger, 21) == ["ADDED a 0", *modified]


@pytest.mark.oldest_server
async def test_an_object_larger_than_a_message_and_a_bus_restart(
    watcher, controller, bus, space, nats_server
):
    async with watcher():
        trigger = await controller.start(
            space.trigger(changed="data.n", events=["modified", "deleted"])
        )
        await space.add("big", text="x" * 1_040_000)
        await until(lambda: subject_counts(bus.jetstream, layout.WATCHED, "*.*.*.objects.*"))
        nats_server.kill()
        await space.set("big", 1)
        await space.remove("big")
        nats_server.start()
        await until(lambda: bus.connection.is_connected)
        modified, deleted = (each.headers for each in await messages(bus, trigger, 2))
    assert modified["X-Kubernetes-Former-Value"] == '"0"'
    assert deleted["X-Kubernetes-Event-Type"] == "DELETED"


@pytest.mark.oldest_server
async def test_an_update_reports_only_what_is_new_and_a_deletion_leaves_nothing(
    watcher, controller, bus, space
):
    for name in "abc":
        await space.add(name, labels={"name": name})
    async with watcher():
        trigger = await controller.start(space.trigger(selector="name in (a,b)"))
        assert await events(bus, trigger, 2) == ["ADDED a 0", "ADDED b 0"]
        await controller.start(changed(trigger, selector="name in (b,c)"))
        await space.set("a", 1)
        await space.set("c", 1)
        assert await events(bus, trigger, 2) == ["ADDED c 0", "MODIFIED c 1"]
        other = await controller.start(space.trigger("other"))
        await controller.delete(trigger)
    await bus.resources.delete(other.key)

    async def is_empty():
        streams = [await bus.jetstream.stream(name) for name in (layout.WATCHED, layout.WATCHES)]
        return not any(stream["state"]["messages"] for stream in streams)

    assert not await is_empty()
    async with watcher():
        await until(is_empty)


async def test_a_late_kind_starts_by_itself_and_its_triggers_share_one_watch(
    watcher, controller, bus, space, control_plane
):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "watch.test",
        "scope": "Namespaced",
        "names": {"kind": "Gadget", "plural": "gadgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    choices = {"a": {}, "b": {"selector": "!tier"}, "c": {"fieldSelector": "metadata.name=g"}}
    triggers = [space.trigger(n, type="gadgets.watch.test", **own) for n, own in choices.items()]

    def open_watches():
        metrics = control_plane.kubectl("get", "--raw", "/metrics")
        gauge = r'apiserver_longrunning_requests\{.*"gadgets",scope="namespace".*"WATCH".*\} (\d+)'
        return re.findall(gauge, metrics)

    async with watcher():
        for trigger in triggers:
            assert "no kind 'gadgets.watch.test'" in await controller.problem(
                await controller.write(trigger)
            )
        name = "gadgets.watch.test"
        await space.kube.create(DEFINITIONS, "", {"metadata": {"name": name}, "spec": spec})
        try:
            for trigger in triggers:
                await controller.ready(trigger)
            metadata = {"name": "g", "labels": {"ours": "yes"}}
            await space.kube.create(GADGETS, space.name, {"metadata": metadata})
            for trigger in triggers:
                assert await events(bus, trigger, 1) == ["ADDED g"]
            await until(lambda: open_watches() == ["1"])
        finally:
            await space.kube.delete(DEFINITIONS, "", name)


async def test_what_is_wrong_or_not_allowed_shows_in_the_status(watcher, controller, space):
    refused = {
        "did you mean 'deployment'": {"type": "deploymnt"},
        '"data.n" is not a known field selector': {"fieldSelector": "data.n=1"},
        "--watch-secrets": {"type": "Secret"},
        "watching Secrets is not allowed": {"type": "secrets.v1"},
        "all namespaces is not allowed": {"allNamespaces": True},
        "nodes, a cluster-wide kind, is not allowed": {"type": "no"},
    }
    async with watcher():
        for number, (cause, spec) in enumerate(refused.items()):
            assert cause in await controller.problem(
                await controller.write(space.trigger(f"t{number}", **spec))
            )


async def test_what_the_operator_allows(watcher, controller, bus, space, control_plane):
    async with watcher(watch_cluster=True, watch_secrets=True):
        mine = {"labelselector": {"of": space.name}}
        wide = await controller.start(space.trigger("wide", allNamespaces=True, **mine))
        secrets = await controller.start(space.trigger("secrets", type="secret", **mine))
        own = await controller.start(space.trigger("own", **mine))
        name = {"labelselector": {"kubernetes.io/metadata.name": space.name}}
        namespaces = await controller.start(space.trigger("spaces", type="ns", **name))
        async with new_space(control_plane.kubeconfig) as other:
            await other.add("far", labels=mine["labelselector"])
            assert await events(bus, wide, 1) == ["ADDED far 0"]
        await space.add("near", labels=mine["labelselector"])
        metadata = {"name": "s", "labels": mine["labelselector"]}
        await space.kube.create(SECRETS, space.name, {"metadata": metadata})
        assert await events(bus, own, 1) == ["ADDED near 0"]
        assert await events(bus, secrets, 1) == ["ADDED s"]
        assert await events(bus, namespaces, 1) == [f"ADDED {space.name}"]


async def test_a_forbidden_watch_starts_once_it_is_granted(
    watcher, controller, bus, space, control_plane
):
    def create(*arguments):
        control_plane.kubectl("create", "--namespace", space.name, *arguments)

    def grant(verb):
        create("role", verb, f"--verb={verb}", "--resource=configmaps")
        create("rolebinding", verb, f"--role={verb}", f"--serviceaccount={space.name}:watcher")

    create("serviceaccount", "watcher")
    await space.add("a")
    async with watcher(kubeconfig=str(control_plane.kubeconfig_of(space.name, "watcher"))):
        trigger = await controller.write(space.trigger())
        problem = await controller.problem(trigger)
        assert 'cannot list resource "configmaps"' in problem
        assert "kubewatcher.rules" in problem
        grant("list")
        await until(lambda: "cannot watch" in controller.reports[trigger.name].message)
        grant("watch")
        await controller.ready(trigger)
        assert await events(bus, trigger, 1) == ["ADDED a 0"]


async def test_selectors_choose_here_what_they_choose_on_the_server(space):
    kube, accounts = space.kube, Kind("v1", "ServiceAccount", "serviceaccounts")
    await until(lambda: kube.find(accounts, space.name, "default"))
    pods = {
        "a": ({"app": "shop", "tier": "web"}, {"hostNetwork": True}),
        "b": ({"app": "shop", "in": ""}, {"restartPolicy": "Never"}),
        "c": ({}, {"nodeName": "absent"}),
    }
    for name, (labels, spec) in pods.items():
        spec |= {"containers": [{"name": "c", "image": "none"}], "schedulerName": "none"}
        spec["terminationGracePeriodSeconds"] = 0
        body = {"metadata": {"name": name, "labels": labels}, "spec": spec}
        await kube.create(PODS, space.name, body)
    everything = (await kube.list(Selection(PODS, space.name))).items
    by_label = [
        "app",
        "!app",
        "app==shop,tier!=web",
        "tier notin (web,db)",
        "in=",
        "app in (x,shop)",
    ]
    by_field = ["spec.hostNetwork=false", "spec.nodeName=", "spec.restartPolicy!=Never"]
    scopes = [Scope(PODS, space.name, labels=text) for text in by_label]
    for scope in scopes + [Scope(PODS, space.name, fields=text) for text in by_field]:
        theirs = [pod["metadata"]["name"] for pod in (await kube.list(scope.selection)).items]
        assert 0 < len(theirs) < len(pods)
        assert [pod["metadata"]["name"] for pod in everything if scope.selects(pod)] == theirs
