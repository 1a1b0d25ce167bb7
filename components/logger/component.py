"""Runs the logger: on each node of a cluster, and wherever there is an InfluxDB to write to."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from pydantic import Field

from fissile.bus.bus import Bus
from fissile.components.logger.copier import Copier
from fissile.components.logger.node import NodeLogs
from fissile.kube.health import monitored
from fissile.kube.settings import KubeSettings
from fissile.service.tasks import together
from fissile.storage.logs.influxdb import InfluxDB, InfluxSettings
from fissile.storage.logs.limiter import DEFAULT_RATE


class Settings(InfluxSettings, KubeSettings):
    # The node whose pods to follow. Without one, no file is read.
    logger_node: str = ""
    # Where function pods run.
    logger_namespaces: list[str] = Field(default_factory=lambda: ["fission-function"])
    # The kubelet's folder of pods' logs.
    logger_pods_dir: Path = Path("/var/log/pods")
    # Bytes a second that one instance may print.
    log_rate: int = Field(default=DEFAULT_RATE, ge=1024)


async def run(settings: Settings, bus: Bus) -> None:
    async with AsyncExitStack() as stack:
        work: dict[str, Coroutine[Any, Any, None]] = {"logger": _serve(bus)}
        if settings.logger_node:
            kube = await stack.enter_async_context(monitored(settings, bus))
            node = NodeLogs(bus, settings.logger_pods_dir, settings.log_rate)
            work["logger.node"] = node.run(kube, settings.logger_node, settings.logger_namespaces)
        if settings.influxdb_url:
            influxdb = await stack.enter_async_context(InfluxDB.connect(settings))
            work["logger.influxdb"] = Copier(bus, influxdb, settings).run()
        await together(work)


async def _serve(bus: Bus) -> None:
    await bus.serve("logger")
    await asyncio.Future()
