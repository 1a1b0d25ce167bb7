"""A real controller on a real bus, a client for it, and manifests to send."""

import asyncio
import base64
import io
import json
import zipfile
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from fissile.components.controller import component
from fissile.model.plans import Revision, revision_key
from fissile.service.tasks import stop
from tests.support.waiting import until

TOKEN = "test-token"
HELLO = b"def main():\n    return 'hello'\n"


@dataclass
class Answer:
    status: int
    headers: object
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        assert self.status < 300, self.text
        return json.loads(self.body)

    @property
    def problems(self):
        return json.loads(self.body)["problems"]

    @property
    def lines(self):
        assert self.status == 200, self.text
        return [json.loads(line) for line in self.body.splitlines() if line]

    @property
    def warnings(self):
        assert self.status < 300, self.text
        return [json.loads(it.removeprefix("299 - ")) for it in self.headers.getall("Warning", [])]


class Api:
    def __init__(self, session, url):
        self.session = session
        self.url = url

    async def send(self, method, path, json=None, data=None, headers=None, **params):
        data = io.BytesIO(data) if isinstance(data, bytes) else data
        async with self.session.request(
            method, self.url + path, json=json, data=data, headers=headers, params=params
        ) as response:
            return Answer(response.status, response.headers, await response.read())

    def __getattr__(self, method):
        return lambda *args, **params: self.send(method.upper(), *args, **params)

    async def read(self, path, **params):
        return (await self.get(path, **params)).json

    async def try_apply(self, *items, delete=(), **params):
        items = [item if "resource" in item else {"resource": item} for item in items]
        return await self.post("/v2/apply", {"items": items, "delete": list(delete)}, **params)

    async def apply(self, *items, **params):
        answer = (await self.try_apply(*items, **params)).json
        return [outcome["result"] for outcome in answer["items"] + answer["delete"]]

    async def condition(self, path, name="Ready"):
        conditions = (await self.read(path))["status"].get("conditions", [])
        return next(((it["status"], it["reason"]) for it in conditions if it["type"] == name), None)

    async def until_condition(self, path, *wanted):
        async def met():
            return await self.condition(path) == wanted

        await until(met)


@asynccontextmanager
async def controller(connect, name="one", **settings):
    settings = component.Settings(api_port=0, token=TOKEN, **settings)
    async with connect(name) as bus:
        task = asyncio.create_task(component.run(settings, bus))

        def member():
            assert not task.done(), task.result()
            return next((it for it in bus.members.live("controller") if it.name == name), None)

        try:
            url = (await until(member)).urls["api"]
            headers = {"Authorization": f"Bearer {TOKEN}"}
            async with aiohttp.ClientSession(headers=headers) as session:
                api = Api(session, url)
                api.bus = bus
                yield api
        finally:
            await stop(task)


async def join(api, bus, role, **urls):
    await bus.serve(role, **urls)
    await until(lambda: any(it.name == bus.name for it in api.bus.members.live(role)))


async def revision(bus, name="hello"):
    return await bus.plans.get(revision_key("default", name), Revision)


async def footprint(bus):
    """Where every stream ends, but for the members' heartbeats."""
    streams = await bus.jetstream.streams(">")
    ends = {it["config"]["name"]: it["state"]["last_seq"] for it in streams}
    del ends["KV_fissile_members"]
    return ends


def literal(content):
    return {"literal": base64.b64encode(content).decode()}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def manifest(kind, name, /, **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": spec}


def environment(name="python", **spec):
    return manifest("Environment", name, **{"runtime": {"image": "fission/python-env"}} | spec)


def package(name="hello", code=HELLO, **spec):
    archives = {} if "source" in spec else {"deployment": literal(code)}
    return manifest("Package", name, **{"environment": "python"} | archives | spec)


def function(name="hello", package_name=None, entrypoint="", **spec):
    reference = {"packageref": {"name": package_name or name}, "functionName": entrypoint}
    return manifest("Function", name, **{"environment": "python", "package": reference} | spec)


def route(name="hello", url="/hello", **spec):
    defaults = {"functionref": "hello", "relativeurl": url, "methods": ["GET"]}
    return manifest("HTTPTrigger", name, **defaults | spec)


def subscription(name="shout", topic="words.in", **spec):
    return manifest("MessageQueueTrigger", name, **{"functionref": "hello", "topic": topic} | spec)


def timer(name="nightly", **spec):
    return manifest("TimeTrigger", name, **{"functionref": "hello", "cron": "0 3 * * *"} | spec)


def secret(name="db", **values):
    return {"kind": "Secret", "metadata": {"name": name}, "stringData": values}
