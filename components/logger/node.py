"""Follows the log of every function's container on one node."""

import asyncio
import logging
import time
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

from fissile.bus.bus import Bus
from fissile.bus.jetstream import SECOND
from fissile.components.logger.container import ContainerLog
from fissile.components.logger.files import ContainerFiles
from fissile.kube import client
from fissile.kube.informer import Informer
from fissile.kube.kinds import PODS, Object
from fissile.kube.pods import health, labels
from fissile.kube.pods.labels import label
from fissile.model.errors import Invalid
from fissile.model.instances import Instance
from fissile.model.names import check_name
from fissile.service.tasks import happens, persist, stop_all, together
from fissile.storage.logs.lines import Origin, Selection
from fissile.storage.logs.reading import recent
from fissile.storage.logs.shipper import Shipper

log = logging.getLogger(__name__)

# Seconds between polls of a file that had nothing new, and of one that could not be read.
_POLL = 0.2
_RETRY = 10.0
# Seconds by which the API server's clock may be ahead of the node's.
_CLOCK_SKEW = 60


class NodeLogs:
    def __init__(self, bus: Bus, pods_dir: Path, rate: int) -> None:
        self._bus = bus
        self._pods_dir = pods_dir
        self._rate = rate
        self._shipper = Shipper(bus)
        self._tasks: set[asyncio.Task[None]] = set()
        # By the uid of each pod that is followed: set once the pod is gone.
        self._gone: dict[str, asyncio.Event] = {}
        # By the same: why its containers ran out of memory, by the time of each end.
        self._kills: dict[str, dict[str, str]] = {}

    async def run(self, kube: client.Kube, node: str, namespaces: list[str]) -> None:
        work = {"logger.shipper": self._shipper.run()}
        for namespace in namespaces:
            wanted = f"{labels.ROLE}=function,{labels.FUNCTION}"
            pods = client.Selection(PODS, namespace, labels=wanted, fields=f"spec.nodeName={node}")
            informer = Informer(kube, pods)
            informer.listeners.append(self._on_pod)
            work[f"logger.pods.{namespace}"] = informer.run()
        try:
            await together(work)
        finally:
            await stop_all(list(self._tasks))

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if new and (uid := new["metadata"]["uid"]) not in self._gone:
            self._gone[uid], self._kills[uid] = asyncio.Event(), {}
            task = asyncio.create_task(self._follow(new, self._gone[uid]), name="logger.pod")
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: self._kills.pop(uid))
        elif old and not new:
            self._gone.pop(old["metadata"]["uid"]).set()
        if new:
            self._kills.get(uid, {}).update(health.memory_kills(new))

    async def _follow(self, pod: Object, gone: asyncio.Event) -> None:
        metadata = pod["metadata"]
        # The function's container comes first, before the fetcher and the user's sidecars.
        folder = (
            self._pods_dir
            / f"{metadata['namespace']}_{metadata['name']}_{metadata['uid']}"
            / pod["spec"]["containers"][0]["name"]
        )
        while not gone.is_set():
            try:
                with closing(ContainerFiles(folder)) as files:
                    await self._copy(pod, files, gone)
            except Invalid as error:
                log.warning("cannot keep the log of pod %s: %s", metadata["name"], error)
                return
            except PermissionError as error:
                log.warning("%s; where SELinux forbids it, set logger.enableSecurityContext", error)
            except Exception:
                log.exception("cannot follow %s", folder)
            await happens(gone, _RETRY)

    async def _copy(self, pod: Object, files: ContainerFiles, gone: asyncio.Event) -> None:
        container: ContainerLog | None = None
        kills, told = self._kills[pod["metadata"]["uid"]], set[str]()
        while True:
            # In this order, so that all that was written by then is read.
            is_last, now = gone.is_set(), time.time_ns()
            while entries := files.read():
                container = container or await persist(partial(self._resume, pod))
                self._shipper.add(container.add(entries))
                if not container.understood:
                    raise Invalid("its files are not in the format of containerd and CRI-O")
                # While the bus is away, the files are the buffer.
                await asyncio.sleep(0)
                while self._shipper.crowded:  # noqa: ASYNC110
                    await asyncio.sleep(_POLL)
            for ended in sorted(kills.keys() - told):
                container = container or await persist(partial(self._resume, pod))
                # The time is in whole seconds, and the line belongs after all that was printed.
                time_ns = (int(datetime.fromisoformat(ended).timestamp()) + 1) * SECOND - 1
                self._shipper.add(container.note(f"The instance {kills[ended]}", time_ns))
                told.add(ended)
            if container:
                self._shipper.add(container.end(now) if is_last else container.idle(now))
            if is_last:
                return
            await happens(gone, _POLL)

    async def _resume(self, pod: Object) -> ContainerLog:
        """The stored log gives the position at which an earlier logger stopped."""
        origin = await self._origin(pod)
        created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp()
        own = Selection(
            origin.namespace,
            origin.function,
            since_ns=int(created - _CLOCK_SKEW) * SECOND,
            instance=origin.instance,
        )
        stored = (await recent(self._bus, own, 1)).lines
        return ContainerLog(origin, self._rate, stored[0].time_ns if stored else 0)

    async def _origin(self, pod: Object) -> Origin:
        namespace = check_name(label(pod, labels.FUNCTION_NAMESPACE), "namespace")
        function, version = check_name(label(pod, labels.FUNCTION)), label(pod, labels.VERSION)
        if claim := label(pod, labels.CLAIM):
            record = await self._bus.instances.get(f"{namespace}.{check_name(claim)}", Instance)
            version = record.version if record else version
        return Origin(namespace, function, version, claim or pod["metadata"]["name"])
