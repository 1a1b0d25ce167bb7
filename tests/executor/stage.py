"""Plays the controller and a router to a real executor."""

import asyncio
import base64
import hashlib
from contextlib import asynccontextmanager
from textwrap import dedent

from fissile.bus.events.instances import (
    InstanceDraining,
    InstanceGone,
    SpecializeFailed,
    SpecializeRequested,
    StillBusy,
    Tapped,
)
from fissile.executor import component
from fissile.model.instances import Instance
from fissile.model.plans import Code, Revision
from fissile.model.resources.configuration import ConfigMap, Secret
from fissile.model.resources.environment import Environment
from fissile.service.tasks import stop
from fissile.storage.archives import Archives
from tests.executor.processes import call
from tests.support.waiting import until

PID = "import os\ndef main(): return str(os.getpid())"


class Stage:
    def __init__(self, bus, connect, data_dir, run_dir):
        self.bus = bus
        self.data_dir = data_dir
        self.run_dir = run_dir
        self.busy = set()
        self.asked_to_drain = []
        self.failures = []
        self.gone = []
        self.history = []
        self.mirror = bus.instances.watch(">", Instance, self._note)
        self._connect = connect
        self._tasks = []

    async def open(self):
        await self.bus.on(SpecializeFailed, _into(self.failures))
        await self.bus.on(InstanceGone, _into(self.gone))
        await self.bus.answer(InstanceDraining, self._still_busy)
        await self.bus.serve("router")
        self._tasks += [asyncio.create_task(self.mirror.run()), asyncio.create_task(self._tap())]
        await self.mirror.loaded.wait()

    async def close(self):
        for task in self._tasks:
            await stop(task)

    @asynccontextmanager
    async def executor(self, name="executor", wait=True, **settings):
        settings = component.Settings(data_dir=self.data_dir, run_dir=self.run_dir, **settings)
        async with self._connect(name) as bus:
            task = asyncio.create_task(component.run(settings, bus))
            try:
                if wait:
                    await until(lambda: task.done() or self.executor_serves(name))
                yield task
            finally:
                await stop(task)
                if not task.cancelled():
                    task.result()

    def executor_serves(self, name):
        return name in [member.name for member in self.bus.members.live("executor")]

    async def environment(self, poolsize=0, image="fission/python-env", version=3, **runtime):
        spec = {"version": version, "poolsize": poolsize, "runtime": {"image": image, **runtime}}
        await self._put(Environment, "python", spec=spec)

    async def secret(self, name, **values):
        data = {key: base64.b64encode(value).decode() for key, value in values.items()}
        await self._put(Secret, name, data=data)

    async def configmap(self, name, **values):
        await self._put(ConfigMap, name, data=values)

    async def function(self, name="f", code=PID, entrypoint="", **settings):
        content = dedent(code).encode() if isinstance(code, str) else code
        digest = await Archives(self.bus).put_bytes(content)
        revision = Revision(
            id=hashlib.sha256(repr((name, digest, settings)).encode()).hexdigest()[:16],
            namespace="default",
            name=name,
            code=Code(digest=digest, entrypoint=entrypoint, filename="hello.py"),
            **{"environment": "python"} | settings,
        )
        await self.bus.plans.put(revision.key, revision)
        return revision

    def ask(self, revision, wanted=1, router="test"):
        self.bus.emit(
            SpecializeRequested(
                namespace=revision.namespace,
                function=revision.name,
                revision=revision.id,
                router=router,
                wanted=wanted,
            )
        )

    def instances(self, state, revision=None):
        return [
            instance
            for instance in self.mirror.items.values()
            if instance.state == state and (revision is None or instance.revision == revision.id)
        ]

    async def want(self, revision, wanted=1, expected=None, router="test"):
        """Asks, as a router with waiting calls does, until `expected` instances are ready."""

        def enough():
            ready = self.instances("ready", revision)
            if len(ready) >= (expected or wanted):
                return ready
            self.ask(revision, wanted, router)
            return None

        return await until(enough)

    async def refusal(self, revision):
        def refused():
            self.ask(revision)
            return [failure for failure in self.failures if failure.revision == revision.id]

        return (await until(refused))[0]

    async def answer(self, revision):
        return (await call((await self.want(revision))[0].address)).text

    async def end_of(self, instance):
        """Waits for the instance's end, and returns the reason."""
        (event,) = await until(lambda: [e for e in self.gone if e.instance == instance.id])
        await until(lambda: instance.key not in self.mirror.items)
        return event.reason

    def peak(self, function=None):
        """The most instances that ever held the function, or any function, at one time."""
        return max(
            sum(bool(i.function) and function in (None, i.function) for i in snapshot)
            for snapshot in self.history
        )

    async def _put(self, model, name, **fields):
        resource = model.model_validate({"metadata": {"name": name}, **fields})
        await self.bus.resources.put(resource.key, resource)

    def _note(self, *_):
        self.history.append(list(self.mirror.items.values()))

    async def _still_busy(self, event):
        self.asked_to_drain += event.instances
        return StillBusy(instances=tuple(self.busy.intersection(event.instances)))

    async def _tap(self):
        while True:
            self.bus.emit(Tapped(router="test", instances=tuple(self.busy)))
            await asyncio.sleep(0.1)


def _into(events):
    async def note(event):
        events.append(event)

    return note
