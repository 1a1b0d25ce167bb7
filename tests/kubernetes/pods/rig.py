"""`fissile up` with the Kubernetes back end: components outside the cluster, functions in it."""

import asyncio
import json
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp

from fissile.kube.client import Kube, Selection
from fissile.kube.kinds import DEPLOYMENTS, PODS
from fissile.kube.pods import health
from fissile.kube.settings import KubeSettings
from fissile.service.tasks import stop
from tests.controller.harness import Answer, Api, function, package, route
from tests.support.forked_cli import ForkingPlatform
from tests.support.kubernetes.node import images
from tests.support.waiting import until

NAMESPACE = "pods"
OWNER = "owner"
SETTINGS = {
    "fetcher_image": "fissile/fissile",
    "runtime_images": {"python": "fissile/python-env"},
    "builder_images": {"python": "fissile/python-builder"},
    "namespaces": [NAMESPACE],
    "function_namespace": "pods-unused",
    "builder_namespace": "pods-unused",
    "owner": OWNER,
    "scheduling_patience": 0,
    "archive_port": 0,
}
# Which pod answered, and which functions were ever loaded into it.
WHO = """
import os, time, flask
with open("/userfunc/loaded", "a") as file:
    file.write("{0} ")
def main():
    time.sleep(float(flask.request.args.get("nap", 0)))
    if "die" in flask.request.args:
        os._exit(3)
    return dict(ip=os.environ["RUNTIME_HOST"], loaded=open("/userfunc/loaded").read().split())
"""
FOREIGN = {"image": "other/runtime"}


@contextmanager
def fissile_with_pods(control_plane, node, folder, *flags):
    definitions = images.ROOT / "deploy" / "charts" / "fissile" / "crds"
    control_plane.kubectl("apply", "--server-side", "--force-conflicts", "--filename", definitions)
    control_plane.kubectl("create", "namespace", NAMESPACE)
    control_plane.kubectl("create", "configmap", "--namespace", NAMESPACE, OWNER)
    server = {"/app/server.py": Path(__file__).with_name("foreign_image.py")}
    for name, port in (("runtime", 8888), ("builder", 8001), ("web", 8080)):
        node.add_image(f"other/{name}", ["python", *server], server, {"PORT": str(port)})
    # As Fission's are: they expect root, and a builder's has a program but no entry point.
    program = folder / "builder"
    program.write_text('#!/bin/sh\n[ "$*" = /packages ] && exec python /app/server.py\n')
    program.chmod(0o755)
    for owner in ("fission", "other"):
        rooted = {"SCRATCH": "/scratch", "PORT": "8888"}
        node.add_image(f"{owner}/dotnet8-env", ["python", *server], server, rooted, user="0:0")
        files, rooted = server | {"/builder": program}, rooted | {"PORT": "8001"}
        node.add_image(f"{owner}/dotnet8-builder", [], files, rooted, user="0:0")
    variables = {
        "FISSILE_KUBERNETES": "true",
        "FISSILE_KUBECONFIG": str(control_plane.kubeconfig),
        "FISSILE_NAMESPACES": NAMESPACE,
        "FISSILE_PODS": json.dumps(SETTINGS | {"archive_host": node.address}),
    }
    with ForkingPlatform(folder, *flags, env=variables) as platform:
        yield platform


class Rig:
    def __init__(self, platform, kube, session):
        self.platform, self.kube, self.session = platform, kube, session
        self.api = Api(session, platform.api)
        self._ticket = ""

    @classmethod
    @asynccontextmanager
    async def open(cls, platform, control_plane):
        headers = {"Authorization": f"Bearer {platform.token}"}
        async with (
            Kube.connect(KubeSettings(kubeconfig=str(control_plane.kubeconfig))) as kube,
            aiohttp.ClientSession(headers=headers) as session,
        ):
            yield cls(platform, kube, session)

    async def apply(self, *manifests):
        await self.api.apply(*manifests, namespace=NAMESPACE)

    async def read(self, path):
        return await self.api.read(f"/v2/{path}", namespace=NAMESPACE)

    async def delete(self, path):
        answer = await self.api.delete(f"/v2/{path}", namespace=NAMESPACE)
        assert answer.status < 300, answer.text

    async def deploy(self, name, code, environment="python", **spec):
        await self.apply(
            package(name, code.encode(), environment=environment),
            function(name, environment=environment, **spec),
            route(name, f"/{name}", functionref=name),
        )

    async def call(self, name, **query):
        """With a ticket, as `fissile fn test` has, so that a failure names its cause."""
        self._ticket = self._ticket or (await self.read("router"))["ticket"]
        url, headers = f"{self.platform.router}/{name}", {"X-Fissile-Ticket": self._ticket}
        async with self.session.get(url, params=query, headers=headers) as response:
            return Answer(response.status, response.headers, await response.read())

    async def find(self, kind, **labels):
        selector = ",".join(f"{_label(name)}={value}" for name, value in labels.items())
        return (await self.kube.list(Selection(kind, NAMESPACE, selector))).items

    async def pods(self, **labels):
        return [pod for pod in await self.find(PODS, **labels) if not health.is_terminating(pod)]

    async def deployment(self, name):
        (found,) = await until(lambda: self.find(DEPLOYMENTS, functionName=name))
        return found

    async def until_replicas(self, name, count):
        async def reached():
            return (await self.deployment(name))["spec"]["replicas"] == count

        await until(reached)

    async def until_none(self, kind, **labels):
        async def gone():
            return not await self.find(kind, **labels)

        await until(gone, 60)

    async def until_only_its_own(self, name, *kinds):
        """One object of each kind, and none of them a trial's."""

        async def settled():
            found = [await self.find(kind, functionName=name) for kind in kinds]
            return all(len(it) == 1 and it[0]["metadata"]["name"][:5] != "next-" for it in found)

        await until(settled, 60)

    async def warm(self, environment="python", count=1):
        async def enough():
            pods = await self.pods(environmentName=environment, state="warm", role="function")
            ready = list(filter(health.is_ready, pods))
            return len(ready) >= count and ready

        return await until(enough, 60)

    async def why_not_ready(self, path):
        async def failure():
            conditions = (await self.read(path))["status"].get("conditions", [])
            found = (it for it in conditions if (it["type"], it["status"]) == ("Ready", "False"))
            return next(found, None)

        return await until(failure)


def _label(name):
    return f"fissile.io/{name}" if name in ("state", "role") else name


def strategy(executor, least, most, **more):
    execution = {"ExecutorType": executor, "MinScale": least, "MaxScale": most, **more}
    return {"InvokeStrategy": {"ExecutionStrategy": execution}}


def ips(pods):
    return {pod["status"].get("podIP") for pod in pods}


@asynccontextmanager
async def constant_calls(rig, name, **query):
    answers = []

    async def keep_calling():
        while True:
            answers.append(await rig.call(name, **query))

    caller = asyncio.create_task(keep_calling())
    try:
        await until(lambda: answers, 60)
        yield answers
    finally:
        await stop(caller)
    assert [answer.text for answer in answers if answer.status != 200] == []
