"""A pod's life on the node, from its scheduling to the end of its deletion."""

import asyncio
import shutil
import time
from contextlib import suppress

from tests.support.kubernetes.node import ADDRESS
from tests.support.kubernetes.node.api import Refused
from tests.support.kubernetes.node.container import Container, now
from tests.support.kubernetes.node.inputs import Inputs, NotThere
from tests.support.kubernetes.node.logs import RotatingLog, capture
from tests.support.kubernetes.node.network import pod_network
from tests.support.kubernetes.node.sandbox import shared_process_ids
from tests.support.kubernetes.node.services import DNS_ADDRESS, DOMAIN


class Pod:
    def __init__(self, api, node_folder, document):
        metadata = document["metadata"]
        self.name, self._namespace = metadata["name"], metadata["namespace"]
        self._uid = metadata["uid"]
        self._api, self._document, self.spec = api, document, document["spec"]
        self._path = f"/api/v1/namespaces/{self._namespace}/pods/{self.name}"
        self.node_folder, self._folder = node_folder, node_folder / "pods" / self._uid
        self._logs = (
            node_folder / "host/var/log/pods" / f"{self._namespace}_{self.name}_{self._uid}"
        )
        self._first = [Container(self, one) for one in self.spec.get("initContainers", ())]
        self.containers = [Container(self, one) for one in self.spec["containers"]]
        self.volumes = {}
        self.changed, self._deleted = asyncio.Event(), asyncio.Event()
        # Held while a process starts, so that a deletion cannot miss it.
        self.starting = asyncio.Lock()
        self._kill_at = float("inf")
        self._phase, self._initialized, self._began = "Pending", not self._first, now()
        self._conditions = {}

    @property
    def stopping(self):
        return self._deleted.is_set()

    def log(self, container, run):
        """A pipe for one run of a container to write to."""
        plain = self.node_folder / "logs" / f"{self._namespace}_{self.name}_{container}.log"
        return capture(plain, RotatingLog(self._logs / container / f"{run}.log"))

    def delete(self, grace):
        # A kubelet that is stopping a pod takes no notice of a shorter grace period.
        if not self.stopping:
            self._kill_at = time.monotonic() + grace
        self._deleted.set()

    async def run(self):
        async with (
            pod_network() as (self.network, self.address),
            shared_process_ids(self.spec) as self.process_ids,
            asyncio.TaskGroup() as tasks,
        ):
            self.inputs = Inputs(self._api, self._document, self._addresses())
            work = [tasks.create_task(self._live()), tasks.create_task(self._keep_reporting())]
            await self._deleted.wait()
            async with self.starting:
                await self._stop()
                for task in work:
                    task.cancel()
        shutil.rmtree(self._folder, ignore_errors=True)
        shutil.rmtree(self._logs, ignore_errors=True)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._uid}}
        with suppress(Refused):
            await self._api.call("DELETE", self._path, options)

    async def _live(self):
        await self._make_volumes()
        self._write_system_files()
        policy = self.spec["restartPolicy"]
        for container in self._first:
            if await container.run("Never" if policy == "Never" else "OnFailure"):
                return self._finish("Failed")
        self._initialized = True
        codes = await asyncio.gather(*(container.run(policy) for container in self.containers))
        return self._finish("Failed" if any(codes) else "Succeeded")

    def _finish(self, phase):
        self._phase = phase
        self.changed.set()

    async def _stop(self):
        containers = [*self._first, *self.containers]
        stopping = asyncio.gather(*(container.stop() for container in containers))
        while not stopping.done() and time.monotonic() < self._kill_at:
            await asyncio.wait([stopping], timeout=0.05)
        await asyncio.gather(stopping, *(container.kill() for container in containers))

    async def _make_volumes(self):
        for volume in self.spec.get("volumes", ()):
            name = volume["name"]
            if host := volume.get("hostPath"):
                self.volumes[name] = self.node_folder / "host" / host["path"].lstrip("/")
            while name not in self.volumes:
                try:
                    self.volumes[name] = await self.inputs.volume(volume, self._folder / name)
                except (NotThere, Refused):
                    await asyncio.sleep(0.5)

    def _write_system_files(self):
        search = f"search {self._namespace}.{DOMAIN} {DOMAIN} cluster.local"
        texts = {
            "resolv.conf": f"nameserver {DNS_ADDRESS}\n{search}\noptions ndots:5\n",
            "hosts": f"127.0.0.1 localhost\n{self.address} {self.name}\n",
        }
        self._folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (self._folder / f".{name}").write_text(text)
        self.system_files = {f"/etc/{name}": self._folder / f".{name}" for name in texts}

    async def _keep_reporting(self):
        while True:
            self.changed.clear()
            patch = {"metadata": {"uid": self._uid}, "status": self._status()}
            try:
                await self._api.call("PATCH", f"{self._path}/status", patch)
            except Refused as refusal:
                print(f"{self.name}: {refusal}", flush=True)
            await self.changed.wait()

    def _addresses(self):
        return {"podIP": self.address, "podIPs": [{"ip": self.address}], "hostIP": ADDRESS}

    def _status(self):
        statuses = [container.status for container in self.containers]
        begun = all("waiting" not in one["state"] or "lastState" in one for one in statuses)
        if begun and self._phase == "Pending":
            self._phase = "Running"
        ready = all(status["ready"] for status in statuses)
        truths = {"Initialized": self._initialized, "ContainersReady": ready, "Ready": ready}
        for kind, truth in truths.items():
            if self._conditions.get(kind, {}).get("status") != str(truth):
                change = {"type": kind, "status": str(truth), "lastTransitionTime": now()}
                self._conditions[kind] = change
        return self._addresses() | {
            "phase": self._phase,
            "startTime": self._began,
            "conditions": list(self._conditions.values()),
            "containerStatuses": statuses,
            "initContainerStatuses": [container.status for container in self._first],
        }
