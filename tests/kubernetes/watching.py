"""A namespace to make changes in, and a kubewatcher whose lanes the test reads itself."""

import json
import secrets
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from fissile.bus.events.resources import ResourceChanged
from fissile.kube.client import Kube
from fissile.kube.kinds import CONFIG_MAPS, NAMESPACES
from fissile.kube.settings import KubeSettings
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.triggers.kubewatcher.lane import watch_lane
from tests.triggers.support import take


class Space:
    """Its objects are ConfigMaps, with one number each."""

    def __init__(self, kube, name):
        self.kube = kube
        self.name = name

    async def add(self, name, number=0, labels=None, **data):
        body = {"metadata": {"name": name, "labels": {"ours": "yes"} | (labels or {})}}
        body["data"] = {"n": str(number), **data}
        await self.kube.create(CONFIG_MAPS, self.name, body)

    async def set(self, name, number, labels=None, **data):
        patch = {"metadata": {"labels": labels or {}}, "data": {"n": str(number), **data}}
        await self.kube.patch(CONFIG_MAPS, self.name, name, patch)

    async def remove(self, name):
        assert await self.kube.delete(CONFIG_MAPS, self.name, name)

    def trigger(self, name="maps", **spec):
        metadata = {"name": name, "namespace": self.name, "uid": str(uuid.uuid4()), "generation": 1}
        metadata["creationTimestamp"] = datetime.now(UTC)
        # Kubernetes puts a ConfigMap of its own into each namespace.
        usual = {"type": "cm", "labelselector": {"ours": "yes"}, "functionref": {"name": "work"}}
        return KubernetesWatchTrigger.model_validate({"metadata": metadata, "spec": usual | spec})


@asynccontextmanager
async def new_space(kubeconfig):
    name = f"watch-{secrets.token_hex(4)}"
    async with Kube.connect(KubeSettings(kubeconfig=str(kubeconfig))) as kube:
        await kube.create(NAMESPACES, "", {"metadata": {"name": name}})
        try:
            yield Space(kube, name)
        finally:
            await kube.delete(NAMESPACES, "", name)


@pytest.fixture
async def space(control_plane):
    async with new_space(control_plane.kubeconfig) as space:
        yield space


def line(event_type, body):
    return f"{event_type} {body['metadata']['name']} {body.get('data', {}).get('n', '')}".strip()


async def announce(bus, trigger):
    question = ResourceChanged(
        namespace=trigger.namespace, plural=trigger.plural, name=trigger.name
    )
    assert not (await bus.ask(question, "kubewatcher", timeout=30)).silent


async def messages(bus, trigger, count):
    """The lane's next events, settled as a router would settle them."""
    taken = await take(bus, watch_lane(trigger).source, count)
    for message in taken:
        await message.ack_sync()
    return taken


async def events(bus, trigger, count):
    """By object, since only each object's own events are in order."""
    taken = await messages(bus, trigger, count)
    taken.sort(key=lambda message: message.headers["Fissile-Key"])
    return [line(each.headers["X-Kubernetes-Event-Type"], json.loads(each.data)) for each in taken]
