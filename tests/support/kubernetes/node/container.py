"""A container's life: pulled, started, probed, restarted and stopped."""

import asyncio
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime

import aiohttp

from fissile.model.resources.pods import memory_limit
from tests.support.kubernetes.node import images
from tests.support.kubernetes.node.inputs import NotThere
from tests.support.kubernetes.node.sandbox import Sandbox

# A kubelet asks once a period. Asking sooner while a container starts spares the tests the wait.
_EAGER = 0.1
# A kubelet lists its containers once a second, so a caller sees one die before the API server does.
_RELIST = 1


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Container:
    def __init__(self, pod, spec):
        self._pod, self.spec = pod, spec
        self._sandbox = None
        self.status = {"name": spec["name"], "image": spec["image"], "imageID": ""}
        self.status |= {"ready": False, "started": False, "restartCount": 0}
        self.status["state"] = {"waiting": {"reason": "ContainerCreating"}}

    async def run(self, policy):
        """Restarts it as the policy says. Returns its last exit code."""
        while True:
            code = await self._run_once()
            if policy == "Never" or (policy == "OnFailure" and code == 0) or self._pod.stopping:
                return code
            restarts = self.status["restartCount"]
            self.status["lastState"] = self.status["state"]
            if restarts:
                self._waiting("CrashLoopBackOff", f"back-off restarting {self.spec['name']}")
                await asyncio.sleep(min(2 ** (restarts - 1), 60))
            self.status["restartCount"] += 1

    async def stop(self):
        """Asks it to end. The pod kills it when its time is up."""
        if not ((sandbox := self._sandbox) and sandbox.running):
            return
        hook = self.spec.get("lifecycle", {}).get("preStop", {})
        if "sleep" in hook:
            with suppress(TimeoutError):
                await asyncio.wait_for(sandbox.wait(), hook["sleep"]["seconds"])
        elif hook:
            await self._check(hook)
        sandbox.signal(signal.SIGTERM)
        await sandbox.wait()

    async def kill(self):
        if sandbox := self._sandbox:
            sandbox.signal(signal.SIGKILL)
            await sandbox.wait()

    async def _run_once(self):
        sandbox = await self._prepare()
        if message := sandbox.start_error():
            ended = {"exitCode": 128, "reason": "StartError", "message": message}
            self._report(state={"terminated": ended})
            await asyncio.sleep(_RELIST)
            return ended["exitCode"]
        async with self._pod.starting:
            await sandbox.start(self._pod.log(self.spec["name"], self.status["restartCount"]))
            self._sandbox = sandbox
        started = now()
        self._report(state={"running": {"startedAt": started}})
        probing = asyncio.create_task(self._probe())
        limiting = asyncio.create_task(self._limit_memory(sandbox))
        try:
            code = await sandbox.wait()
        finally:
            killed = limiting.done() and limiting.result()
            probing.cancel()
            limiting.cancel()
        ended = {"exitCode": code, "reason": "Error" if code else "Completed"}
        ended |= {"startedAt": started, "finishedAt": now()}
        if killed:
            ended["reason"] = "OOMKilled"
            await asyncio.sleep(_RELIST)
        self._report(state={"terminated": ended}, ready=False, started=False)
        return code

    async def _limit_memory(self, sandbox):
        """Whether it has killed the container for passing its limit."""
        if not (limit := memory_limit(self.spec.get("resources"))):
            return False
        while sandbox.memory() <= limit:  # noqa: ASYNC110
            await asyncio.sleep(_EAGER)
        sandbox.signal(signal.SIGKILL)
        return True

    async def _prepare(self):
        name = self.spec["image"]
        while True:
            if image := images.pull(self._pod.node_folder, name):
                try:
                    variables = await self._pod.inputs.variables(self.spec)
                    return Sandbox(self._pod, self.spec, image, variables)
                except NotThere as problem:
                    self._waiting("CreateContainerConfigError", str(problem))
            else:
                self._waiting("ErrImagePull", f'failed to pull image "{name}": not found')
            await asyncio.sleep(0.5)

    async def _probe(self):
        if probe := self.spec.get("startupProbe"):
            patience = probe["periodSeconds"] * probe["failureThreshold"]
            try:
                await asyncio.wait_for(self._until_passing(probe), patience)
            except TimeoutError:
                return await self.kill()
        self._report(started=True)
        await asyncio.gather(self._probe_readiness(), self._probe_liveness())
        return None

    async def _probe_readiness(self):
        if not (probe := self.spec.get("readinessProbe")):
            self._report(ready=True)
        while probe:
            await self._until_passing(probe)
            self._report(ready=True)
            await self._until_failing(probe)
            self._report(ready=False)

    async def _probe_liveness(self):
        if probe := self.spec.get("livenessProbe"):
            await asyncio.sleep(probe.get("initialDelaySeconds", 0))
            await self._until_failing(probe)
            await self.kill()

    async def _until_passing(self, probe):
        began = time.monotonic()
        while not await self._check(probe):  # noqa: ASYNC110
            await asyncio.sleep(_EAGER if time.monotonic() - began < 20 else 1)

    async def _until_failing(self, probe):
        failures = 0
        while failures < probe["failureThreshold"]:
            await asyncio.sleep(probe["periodSeconds"])
            failures = 0 if await self._check(probe) else failures + 1

    async def _check(self, probe):
        with suppress(OSError, aiohttp.ClientError):
            async with asyncio.timeout(probe.get("timeoutSeconds")):
                if "exec" in probe:
                    return await self._sandbox.execute(probe["exec"]["command"])
                action = probe.get("httpGet") or probe["tcpSocket"]
                named = {
                    one.get("name"): one["containerPort"] for one in self.spec.get("ports", ())
                }
                address, port = self._pod.address, named.get(action["port"], action["port"])
                if "tcpSocket" in probe:
                    (await asyncio.open_connection(address, port))[1].close()
                    return True
                url = f"http://{address}:{port}{action['path']}"
                async with aiohttp.request("GET", url, allow_redirects=False) as reply:
                    return reply.status < 400
        return False

    def _waiting(self, reason, message):
        self._report(state={"waiting": {"reason": reason, "message": message}})

    def _report(self, **changes):
        if self.status != self.status | changes:
            self.status |= changes
            self._pod.changed.set()
