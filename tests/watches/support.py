"""Stands where the controller does for a kubewatcher: stores triggers, and hears its reports."""

import pytest

from fissile.bus.events.resources import StatusReported
from tests.kubernetes.watching import announce
from tests.support.waiting import until


class FakeController:
    def __init__(self, bus):
        self._bus = bus
        self.reports = {}

    async def hear(self, report):
        self.reports[report.name] = report

    async def write(self, trigger):
        await self._bus.resources.put(trigger.key, trigger)
        await announce(self._bus, trigger)
        return trigger

    async def start(self, trigger):
        self.reports.pop(trigger.name, None)
        await self.write(trigger)
        await self.ready(trigger)
        return trigger

    async def delete(self, trigger):
        await self._bus.resources.delete(trigger.key)
        await announce(self._bus, trigger)

    async def ready(self, trigger):
        await self._report(trigger, "True")

    async def problem(self, trigger):
        return (await self._report(trigger, "False")).message

    async def _report(self, trigger, status):
        def found():
            report = self.reports.get(trigger.name)
            return report if report and report.status == status else None

        try:
            return await until(found, timeout=60)
        except AssertionError:
            pytest.fail(f"{trigger.name} is not {status}: {self.reports.get(trigger.name)}")


@pytest.fixture
async def controller(bus):
    controller = FakeController(bus)
    await bus.on(StatusReported, controller.hear)
    await bus.share_queue("controller")
    return controller
